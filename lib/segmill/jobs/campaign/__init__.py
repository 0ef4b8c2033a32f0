"""`campaign`: a ranked list from a run, with a control group."""
