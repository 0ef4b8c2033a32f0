"""The types and steps that all jobs share."""
