"""Describes segments: statistics, profiles, names, rules and suggested actions."""
