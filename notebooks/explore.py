# Databricks notebook source
# MAGIC %md
# MAGIC # Explore stored segments
# MAGIC `out` is the destination of any job. Leave `as_of` blank for its latest run.

# COMMAND ----------

import segmill

dbutils.widgets.text("out", "")
dbutils.widgets.text("as_of", "")
dbutils.widgets.text("segment", "1")
destination = dbutils.widgets.get("out")
result = segmill.read(destination, dbutils.widgets.get("as_of") or None, spark=spark)
displayHTML(result.html())

# COMMAND ----------

# MAGIC %md
# MAGIC ## Distinguishing features of one segment
# MAGIC `lean` is the effect size: -1 if every member is below all other customers, 1 if above.

# COMMAND ----------

segment_number = int(dbutils.widgets.get("segment"))
display(result.profiles.query("segment == @segment_number").head(12))

# COMMAND ----------

# MAGIC %md
# MAGIC ## One chart of the report
# MAGIC Each chart displays itself, and `chart.save("profile.svg")` writes it to a file.

# COMMAND ----------

charts = result.charts
print(*charts, sep=", ")
display(charts["profile"])

# COMMAND ----------

# MAGIC %md
# MAGIC ## The segment's customers, and migration since the previous run

# COMMAND ----------

display(result.assignments.where(result.assignments.segment == segment_number).limit(1000))
if "migration" in result.tables:
    display(result.tables["migration"])
