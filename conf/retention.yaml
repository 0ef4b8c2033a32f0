# Who will buy nothing in the next 90 days, learned from the invoices up to --as-of.
job: churn
input: out/demo/data/invoices.csv
out: out/demo/retention
id: customer
time: issued
amount: amount
churn_days: 90
value: recent_monetary
