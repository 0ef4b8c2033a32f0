"""`segment`: who behaves alike."""
