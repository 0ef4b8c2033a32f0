"""Metrics of cluster quality, label agreement, ranking quality and drift."""
