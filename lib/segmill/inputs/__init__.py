"""Reads files, tables and DataFrames, infers column types and validates rows."""
