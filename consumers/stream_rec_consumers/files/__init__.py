"""Parquet, CSV, TSV and JSON Lines files as a source."""
