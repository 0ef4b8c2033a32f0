"""Converts meter readings, in any supported layout, to one cleaned power series per meter."""
