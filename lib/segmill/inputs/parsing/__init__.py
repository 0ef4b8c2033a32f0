"""Parses numbers and timestamps from text, and infers column types."""
