"""`clv`: expected purchases and discounted value of each customer of a ledger."""
