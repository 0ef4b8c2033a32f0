# From electricity payments with Chinese headers to value tiers, reported in Chinese.
#   segmill run conf/power_payments.yaml --input power_payments.csv
out: out/power_payments
as_of: 2019-12-31
language: zh
steps:
  - job: indicators
    input: power_payments.csv
    id: 用户编号
    time: 缴费日期
    amount: 缴费金额（元）
  - job: value
    input: $indicators
    id: customer_id
    higher: [monetary, frequency]
    lower: [recency_days]
    k: 4
    playbook: power
