"""Decides whether a DataFrame's rows are exactly the rows of its Parquet files."""

import io
import re
from contextlib import redirect_stdout
from typing import Literal

from pyspark.sql import DataFrame, SparkSession

from segmill.inputs.base import FileTable
from segmill.spark.frames import quote_identifier

# Each pattern matches a whole plan, so an operator or a filter that it does not list fails.
# A catalog table has a name before its columns, so its filters and masks are never bypassed.
_PLAIN_ANALYZED_PLAN = re.compile(
    r"== Analyzed Logical Plan ==\n.*\n(?:[+\- ]*Project \[.*\]\n)*"
    r"[+\- ]*Relation \[.*\] parquet\n\n== Optimized"
)
_PLAIN_PHYSICAL_PLAN = re.compile(
    r"== Physical Plan ==\n(?:[*+\- ]*(?:Project|ColumnarToRow) \(\d+\)\n)*"
    r"[+\- ]*Scan parquet +\(1\)\n+\(1\) Scan parquet.*\nOutput .*\nBatched: \w+\n"
    r"Location: (?P<index>InMemory|PreparedDelta)FileIndex \[(?P<path>.+)\]\nReadSchema: .*\n\n"
)

# None of these changes what a data file means. Any other feature, or a future one, may.
_NEUTRAL_DELTA_FEATURES = {
    *("appendOnly", "invariants", "checkConstraints", "generatedColumns", "identityColumns"),
    *("changeDataFeed", "clustering", "domainMetadata", "inCommitTimestamp", "rowTracking"),
    *("allowColumnDefaults", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
}


def find_plain_format(table: FileTable) -> Literal["parquet", "delta"] | None:
    """Return the format of `table` if it has each row of its input files once, unchanged."""
    frame, identifier = table.frame, table.delta_identifier
    if table.is_user_frame:
        plan = _explain_frame(frame, "formatted")
        match = _PLAIN_PHYSICAL_PLAN.match(plan)
        if not match or " AS " in plan:  # a computed or renamed column
            return None
        if not _PLAIN_ANALYZED_PLAN.search(_explain_frame(frame, "extended")):
            return None
        if match["index"] == "PreparedDelta":
            # The properties are those of the latest version, so an earlier one is not certain.
            latest = frame.sparkSession.read.load(match["path"], "delta")
            if set(latest.inputFiles()) != set(frame.inputFiles()):
                return None
            identifier = f"delta.{quote_identifier(match['path'])}"
    if not identifier:
        return "parquet"
    return "delta" if _has_plain_data_files(frame.sparkSession, identifier) else None


def _explain_frame(frame: DataFrame, mode: str) -> str:
    with redirect_stdout(io.StringIO()) as output:
        frame.explain(mode=mode)
    return output.getvalue()


def _has_plain_data_files(spark: SparkSession, delta_identifier: str) -> bool:
    """Return False for deletion vectors, column mapping, type widening and unknown features."""
    rows = spark.sql(f"SHOW TBLPROPERTIES {delta_identifier}").collect()
    properties = {row["key"]: row["value"] for row in rows}
    prefix = "delta.feature."
    features = {key.removeprefix(prefix) for key in properties if key.startswith(prefix)}
    mapping_mode = properties.get("delta.columnMapping.mode", "none")
    return mapping_mode == "none" and features <= _NEUTRAL_DELTA_FEATURES
