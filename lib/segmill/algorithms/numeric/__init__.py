"""Numeric primitives whose results depend on neither row order nor batch boundaries."""
