# Churn of a dealer's car owners, ranked by the yearly spend at risk.
job: churn
input: out/demo/data/car_owners.csv
out: out/demo/churn
id: owner
label: left
value: yearly_spend
playbook: car
