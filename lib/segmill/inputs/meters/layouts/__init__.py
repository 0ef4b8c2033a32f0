"""Layout detection for meter readings, with one detector module per layout."""
