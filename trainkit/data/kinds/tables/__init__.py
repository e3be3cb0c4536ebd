"""This package opens tables in CSV and TSV files."""
