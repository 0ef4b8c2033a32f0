"""The stored profiles as a tidy table."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from segmill.storage.format_v1.tables import ProfileEntry, SegmentRow

_STATISTICS = ("mean", "deviation", "lower_quartile", "median", "upper_quartile")
_SCHEMA = pa.schema(
    {
        "segment": pa.int64(),
        **dict.fromkeys(("name", "column", "kind"), pa.string()),
        "used": pa.bool_(),
        **dict.fromkeys(("size", "missing"), pa.int64()),
        **dict.fromkeys((*_STATISTICS, "overall_mean", "overall_median"), pa.float64()),
        "level": pa.string(),
        **dict.fromkeys(("share", "overall_share", "index", "lean", "strength"), pa.float64()),
        **dict.fromkeys(("unit", "repeats"), pa.string()),
    }
)


def build_profile_table(
    segments: Sequence[SegmentRow], overall: Sequence[ProfileEntry]
) -> pa.Table:
    """Return a row for each of `segments` and each of its columns, most distinguishing first."""
    overall_entries = {entry["column"]: entry for entry in overall}
    rows = [
        {key: value for key, value in segment.items() if key in ("segment", "name", "size")}
        | dict(entry)
        | _compare_entry(entry, overall_entries.get(entry["column"], {}))
        for segment in segments
        for entry in segment["profile"]
    ]
    return pa.Table.from_pylist(rows, _SCHEMA)


def _compare_entry(entry: ProfileEntry, overall: Mapping[str, Any]) -> dict[str, object]:
    share, index = entry.get("share"), entry.get("index")
    return {
        "overall_mean": overall.get("mean"),
        "overall_median": overall.get("median"),
        "overall_share": 100 * share / index if share and index else None,
    }
