"""This package opens tables in text files, workbooks, Parquet files and DataFrames."""
