"""Presents a stored run: the terminal summary, the HTML report and exports."""
