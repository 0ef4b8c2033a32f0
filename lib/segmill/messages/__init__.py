"""Localized messages, and the display format of numbers and dates."""
