"""Delimited text files. `syntax`, `dialect` and `parser` need no Spark."""
