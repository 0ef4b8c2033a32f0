"""Reduces readings that are less than a minute apart to one reading per minute."""

import numpy as np

from segmill.inputs.meters.chunks import NO_TIME

_MAX_SUBMINUTE_STEP = 40  # in seconds; a longer typical step is a minute with jitter


def merge_subminute_readings(
    minutes: np.ndarray,
    seconds: np.ndarray,
    values: np.ndarray,
    *,
    is_cumulative: bool,
    is_power: bool,
    has_end_stamps: bool,
) -> None:
    """Update one series' `minutes` and `values` in place, with NaN for the merged readings.

    A reading is at `60 * minutes + seconds`, where `minutes` is the nearest minute. All arrays
    have shape `(reading_count,)`.
    """
    indices = np.flatnonzero(np.isfinite(values) & (minutes != NO_TIME))
    times = 60 * minutes[indices] + seconds[indices]
    steps = np.diff(np.unique(times))
    if not len(steps) or (step := np.median(steps)) > _MAX_SUBMINUTE_STEP:
        return
    if is_cumulative:  # keep the total that is nearest to each minute
        distances = np.abs(2 * seconds[indices].astype(np.int64) + 1)
        order = np.lexsort((values[indices], distances, minutes[indices]))
        is_first = np.diff(minutes[indices[order]], prepend=NO_TIME) != 0
        values[indices[order[~is_first]]] = np.nan
        return
    order = np.lexsort((values[indices], times))  # the sums must not depend on the row order
    indices, times = indices[order], times[order]
    buckets = -(-times // 60) if has_end_stamps else times // 60
    bucket_minutes, starts, counts = np.unique(buckets, return_index=True, return_counts=True)
    means = np.add.reduceat(values[indices], starts, dtype=float) / counts
    values[indices] = np.nan
    values[indices[starts]] = means if is_power else means * 60 / step
    minutes[indices[starts]] = bucket_minutes
