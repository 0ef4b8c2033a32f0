# From one ledger to a retention list. `$name` is the output of the earlier step with that name,
# and `$input` is the first step's input.
out: out/demo/chain
id: customer_id
steps:
  - job: indicators
    input: out/demo/data/invoices.csv
    id: customer
    time: issued
    amount: amount
  - job: value
    input: $indicators
    higher: [monetary, frequency]
    lower: [recency_days]
  - job: segment
    input: $indicators
    k: 4
  - job: churn
    input: $input
    id: customer
    time: issued
    amount: amount
    churn_days: 90
    value_run: $value
    join:
      - input: $segment
        columns: {segment: behaviour}
  - job: campaign
    name: retention
    input: $churn
    top: 300
    control: 0.2
