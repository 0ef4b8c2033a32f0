# The 500 customers with the most spend at risk, of whom a fifth are not contacted.
job: campaign
input: out/demo/retention
name: retention
top: 500
control: 0.2
export: out/demo/retention.xlsx
