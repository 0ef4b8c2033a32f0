"""Metrics of single meters, from their readings in kW."""
