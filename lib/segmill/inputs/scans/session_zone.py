"""Converts instants to the session's wall-clock time in Arrow, exactly as Spark does.

The JVM's and Arrow's time zone databases may differ, so the UTC offsets come from Spark.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from segmill.spark.frames import collect_arrow

_UTC_NAMES = {"UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00"}
# No zone changes its offset before the first year. From the second, all follow annual rules,
# which repeat with the Gregorian calendar in the 400 years up to the third.
_FIRST_SECOND, _CYCLE_START, _CYCLE_END = (
    int(np.datetime64(year, "s").astype(np.int64)) for year in ("1800", "2100", "2500")
)
_STEP_BITS = 17  # no zone changes its offset twice in 2**17 seconds, which is 36 hours
_MICROSECONDS = 1_000_000


@dataclass(frozen=True)
class ZoneOffsets:
    """`offsets[i]` applies from `starts[i]`. Both are in seconds, and `starts` ascend."""

    starts: np.ndarray
    offsets: np.ndarray

    def to_local_times(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Return the wall-clock times of `cells`, which are timestamps in microseconds."""
        instants = cells.cast(pa.int64())
        seconds = instants.fill_null(0).to_numpy() // _MICROSECONDS
        cycle_seconds = _CYCLE_START + (seconds - _CYCLE_START) % (_CYCLE_END - _CYCLE_START)
        indices = np.searchsorted(self.starts[1:], np.minimum(seconds, cycle_seconds), "right")
        return pc.add(instants, self.offsets[indices] * _MICROSECONDS).cast(pa.timestamp("us"))


def query_session_offsets(spark: SparkSession) -> ZoneOffsets | None:
    """Return the offsets of the session's time zone, or None if it is UTC."""
    zone = str(spark.conf.get("spark.sql.session.timeZone"))
    return None if zone in _UTC_NAMES else _query_offsets(spark, zone)


@lru_cache(maxsize=1)
def _query_offsets(spark: SparkSession, zone: str) -> ZoneOffsets:
    """Find the steps in which the offset changes, and the exact second by bisection."""

    def compute_offset(seconds: Column) -> Column:
        return F.unix_seconds(F.from_utc_timestamp(F.timestamp_seconds(seconds), zone)) - seconds

    def advance_bound(bound: Column, distance: Column) -> Column:
        is_unchanged = compute_offset(bound + distance) == compute_offset(start)
        return F.when(is_unchanged, bound + distance).otherwise(bound)

    start, step = F.col("id"), 1 << _STEP_BITS
    distances = F.lit([1 << bit for bit in reversed(range(_STEP_BITS))])
    changes = (
        spark.range(_FIRST_SECOND, _CYCLE_END, step, 1)
        .where((start == _FIRST_SECOND) | (compute_offset(start) != compute_offset(start + step)))
        .select(F.aggregate(distances, start, advance_bound) + 1, compute_offset(start + step))
    )
    return ZoneOffsets(*(cells.to_numpy() for cells in collect_arrow(changes).columns))
