"""`explain`: why one customer is in their segment."""
