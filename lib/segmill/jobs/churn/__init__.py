"""`churn`: who will leave, how likely, and why."""
