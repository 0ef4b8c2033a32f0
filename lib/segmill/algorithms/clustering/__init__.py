"""Clustering algorithms and the selection of k."""
