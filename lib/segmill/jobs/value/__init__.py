"""`value`: who is worth most."""
