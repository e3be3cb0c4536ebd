"""This package treats a recipe as text: it parses YAML, applies overrides, and reports mistakes with their lines."""
