"""`evaluate`: a run's scores and a campaign's effect, against later outcomes."""
