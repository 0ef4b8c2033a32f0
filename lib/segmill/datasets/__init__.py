"""Seeded generators of synthetic customers and meters. No record describes a real person."""
