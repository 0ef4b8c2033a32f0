"""The direct scan of an object store, and its fallback. test_cluster.py submits this file.

Usage: on_object_store.py INPUT UNREACHABLE_ENDPOINT
"""

import sys

import segmill

input_uri, unreachable_endpoint = sys.argv[1:]


def run_value(expected_scan):
    result = segmill.value(
        input_uri, id="customer", higher="yearly_bill", limits={"sample_rows": 999}
    )
    assert result.summary["scan"] == expected_scan
    return sorted(result.assignments.drop("run_id").collect())


direct_rows = run_value("direct")
# Spark keeps the connection that it has, so only the Python workers get this endpoint.
segmill.spark_session().conf.set("fs.s3a.bucket.lake.endpoint", unreachable_endpoint)
assert run_value("spark") == direct_rows
print(len(direct_rows))
