# What happened after the latest run whose 90 days have passed, and what its campaign changed.
job: evaluate
input: out/demo/retention
outcomes: out/demo/data/invoices.csv
time: issued
campaign: retention
completed: true
