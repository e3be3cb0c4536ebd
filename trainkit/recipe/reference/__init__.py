"""This package generates the recipe reference and the JSON Schema from the code."""
