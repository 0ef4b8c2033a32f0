"""Delta tables at a destination, the commit protocol, and the stored format."""
