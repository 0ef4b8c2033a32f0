"""The direct scan: pyarrow reads Parquet row groups inside Spark's tasks."""
