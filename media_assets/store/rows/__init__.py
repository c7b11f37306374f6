"""Rows in sorted Parquet files."""
