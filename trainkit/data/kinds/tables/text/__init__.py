"""This package reads a table's column of free text, and turns it into tokens. See docs/text.md."""
