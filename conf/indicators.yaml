# Recency, frequency, spend and arrears from a table of invoices.
job: indicators
input: out/demo/data/invoices.csv
out: out/demo/indicators
id: customer
time: issued
amount: amount
due: due
paid: paid
aggregates:
  largest_invoice: max(amount)
