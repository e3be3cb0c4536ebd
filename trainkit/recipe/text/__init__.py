"""A recipe as text: parsing YAML, overrides, and reporting mistakes with their lines."""
