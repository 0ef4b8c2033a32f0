# Segments of power customers. Columns that are not in `features` are still profiled.
job: segment
input: out/demo/data/power_customers.csv
out: out/demo/segment
id: customer
features: [yearly_kwh, price_per_kwh, night_share, days_to_pay, use_growth]
k: 5
playbook: power
labels:
  yearly_kwh: yearly use
  price_per_kwh: price
  night_share: night use
  use_growth: growth
