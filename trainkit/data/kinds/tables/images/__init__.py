"""This package reads a table whose input is a column that lists image files."""
