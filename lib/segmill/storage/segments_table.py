"""Converts the rows of `segments` to and from their table."""

import json
from collections.abc import Sequence
from typing import cast

import pyarrow as pa
from pyspark.sql import DataFrame

from segmill.spark.frames import collect_arrow
from segmill.storage.format_v1.tables import RUN_COLUMNS, SegmentRow
from segmill.storage.json_values import dump_json

_COMMON_SCHEMA = pa.schema(
    {
        "segment": pa.int32(),
        "name": pa.string(),
        "size": pa.int64(),
        "share": pa.float64(),
        "rule": pa.string(),
        "rule_text": pa.string(),
        "rule_precision": pa.float64(),
        "rule_recall": pa.float64(),
        "action": pa.string(),
        "action_evidence": pa.string(),
        "typical": pa.list_(pa.string()),
        "profile": pa.string(),
    }
)


def build_segments_table(segments: Sequence[SegmentRow]) -> pa.Table:
    """Return the common columns, then each job-specific column that has a value."""
    rows = [{**segment, "profile": dump_json(segment["profile"])} for segment in segments]
    table = pa.Table.from_pylist(rows, _COMMON_SCHEMA)
    metric_names = (name for row in rows for name in row if name not in _COMMON_SCHEMA.names)
    for name in dict.fromkeys(metric_names):
        values = pa.array([row.get(name) for row in rows])
        if values.type == pa.list_(pa.null()):  # a curve with no readings
            values = values.cast(pa.list_(pa.float64()))
        if values.null_count < len(values):
            table = table.append_column(name, values)
    return table


def collect_segment_rows(frame: DataFrame) -> list[SegmentRow]:
    """Return one run's stored segments, by number."""
    rows = collect_arrow(frame.drop(*RUN_COLUMNS)).sort_by("segment").to_pylist()
    return [cast(SegmentRow, row | {"profile": json.loads(row["profile"])}) for row in rows]
