"""Tables in CSV and TSV files."""
