# Each customer's discounted profit in the next year, from a table of invoices.
job: clv
input: out/demo/data/invoices.csv
out: out/demo/clv
id: customer
time: issued
amount: amount
horizon_days: 365
margin: 0.3
discount_rate: 0.1
