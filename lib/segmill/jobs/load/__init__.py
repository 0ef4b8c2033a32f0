"""`load`: who draws power alike."""
