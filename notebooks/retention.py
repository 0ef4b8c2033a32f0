# Databricks notebook source
# MAGIC %md
# MAGIC # Retention: score, contact, measure
# MAGIC Install segmill's wheel, fill in the widgets and run all, once a month. `input` is a ledger
# MAGIC of purchases or payments; `out` is a catalog prefix or a path.

# COMMAND ----------

from datetime import date, timedelta

import segmill

widget_defaults = {
    "input": "",
    "out": "",
    "as_of": "",
    "id": "",
    "time": "",
    "amount": "",
    "churn_days": "90",
}
for name, default in widget_defaults.items():
    dbutils.widgets.text(name, default)
options = {name: dbutils.widgets.get(name) or None for name in widget_defaults}
ledger, destination = options.pop("input"), options.pop("out")

# COMMAND ----------

# MAGIC %md
# MAGIC ## Score today's active customers

# COMMAND ----------

previous_result = segmill.previous(destination, options["as_of"], spark=spark)
result = segmill.churn(ledger, previous=previous_result, value="recent_monetary", **options)
result.write(destination)

# COMMAND ----------

# MAGIC %md
# MAGIC ## List whom to contact
# MAGIC Both arms are stored. Give only the treatment arm to whoever makes the calls.

# COMMAND ----------

campaign = segmill.build_campaign(result, name="retention", top=500, control=0.2)
display(campaign.members.where("arm = 'treatment'").orderBy("rank"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Measure the latest run whose window has passed

# COMMAND ----------

window_start = date.fromisoformat(result.summary["as_of"]) - timedelta(result.summary["churn_days"])
if earlier_result := segmill.previous(destination, window_start, spark=spark):
    print(segmill.evaluate_run(earlier_result, ledger, time=options["time"], campaign="retention"))
displayHTML(result.html())
