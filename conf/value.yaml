# Eleven indicators of a power customer's value, in three dimensions.
# `segmill demo` writes the input; then: segmill run conf/value.yaml
job: value
input: out/demo/data/power_customers.csv
out: out/demo/value
id: customer
playbook: power
dimensions:
  # Entropy divides each `share` among its indicators, unless `weights` fixes theirs.
  revenue contribution:
    share: 0.5
    higher: [yearly_kwh, yearly_bill, price_per_kwh, night_share]
  risk:
    share: 0.3
    lower: [days_to_pay, late_payments, arrears, negative_news]
  growth:
    share: 0.2
    higher: [use_growth, added_capacity_kva, industry_growth]
labels:
  yearly_kwh: yearly kWh
  price_per_kwh: price per kWh
  added_capacity_kva: added capacity (kVA)
