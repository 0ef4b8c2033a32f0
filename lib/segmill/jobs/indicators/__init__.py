"""`indicators`: from a ledger to a table with one row per customer."""
