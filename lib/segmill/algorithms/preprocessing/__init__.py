"""Imputation, scaling, encoding, weighting and dimensionality reduction."""
