"""Parquet files as tables. Importing `format` does not import pyarrow."""
