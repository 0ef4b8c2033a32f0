# Databricks notebook source
# MAGIC %md
# MAGIC # Customer value tiers
# MAGIC Install segmill's wheel on the cluster, or in the notebook's environment. Then fill in the
# MAGIC widgets and run all. `input` is a table or a path; `out` is a catalog prefix or a path.

# COMMAND ----------

import segmill

widget_defaults = {
    "input": "",
    "out": "",
    "as_of": "",
    "id": "",
    "higher": "",
    "lower": "",
    "k": "",
}
for name, default in widget_defaults.items():
    dbutils.widgets.text(name, default)
options = {name: dbutils.widgets.get(name) or None for name in widget_defaults}
data, destination = options.pop("input"), options.pop("out")

# COMMAND ----------

previous_result = segmill.previous(destination, options["as_of"], spark=spark)
result = segmill.value(data, previous=previous_result, **options)
result.write(destination)
displayHTML(result.html())

# COMMAND ----------

display(result.assignments.orderBy("score", ascending=False).limit(1000))
