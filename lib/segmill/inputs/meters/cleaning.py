"""Kernels that convert one meter's readings to mean kW on a regular grid in local time.

The steps update one `readings` array of shape `(reading_count, 4)` in place, and add to the
output buffer `status_counts`, which is indexed like `READING_STATUSES`.
"""

from functools import cache

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile
from segmill.inputs.meters.anomalies import (
    MIN_STRAY_GAP_DAYS,
    MIN_VALID_MINUTE,
    find_main_period,
    find_repeated_hours,
    has_daily_resets,
)
from segmill.inputs.meters.chunks import NO_TIME, NO_UTC_OFFSET, UNKNOWN_INTERVAL
from segmill.inputs.parsing.timestamps import to_local_seconds
from segmill.options.time_of_day import MINUTES_PER_DAY

USED_STATUS = "used"
READING_STATUSES = (  # stored in run summaries
    USED_STATUS,
    "repeated, and counted once",
    "in conflict with another for the same time, and averaged",
    "off the meter's usual interval, and left out",
    "far above the meter's usual load, and capped for the segmentation only",
    "after a register fell back, and left out",
    "without a time, and left out",
    "far from the meter's other dates, and left out",
    "equal to a placeholder such as -999, and left out",
    "estimated in advance, and left out",
    "substituted by the data provider, and used",
    "replaced by a later revision",
)
STATUS_COUNT = len(READING_STATUSES)
USED, DUPLICATE, CONFLICTING, IRREGULAR, CAPPED, REGISTER_DECREASED, UNDATED = range(7)
STRAY, SENTINEL, ESTIMATED, SUBSTITUTED, SUPERSEDED = range(UNDATED + 1, STATUS_COUNT)

MAX_DAYS = 1500  # about four years; bounds the memory that one erroneous date can claim
SPAN_TOO_LONG = -1  # returned as the interval of a meter that exceeds MAX_DAYS

# Columns of `readings`. All except the value are in minutes.
_READING_COLUMN_COUNT = 4
_MINUTE, _VALUE, _UTC_OFFSET, _INTERVAL = range(_READING_COLUMN_COUNT)
# Rows of `zone_transitions`.
_TRANSITION_MINUTE, _TRANSITION_OFFSET = range(2)

_SUPPORTED_INTERVALS = (1, 2, 3, 5, 6, 10, 12, 15, 20, 30, 60, 120, 180, 240)
# The interval that a time difference in minutes represents, with a tolerance for clock drift.
_INTERVAL_BY_DIFFERENCE = np.array(
    [
        next(
            (size for size in _SUPPORTED_INTERVALS if abs(difference - size) <= size // 15),
            UNKNOWN_INTERVAL,
        )
        for difference in range(260)
    ]
)
_MIN_DAY_FRACTION = 0.6  # an interval that covers most of a day overrides the meter's modal one
_SNAP_TOLERANCE_DIVISOR = 10  # a time may deviate from the grid by a tenth of the interval


@cache
def compute_zone_transitions(timezone: str | None) -> np.ndarray:
    """Return the UTC minute at which each offset of `timezone` begins, and that offset.

    The shape is `(2, transition_count)`, with no transitions if `timezone` is None.
    """
    if timezone is None:
        return np.empty((2, 0), np.int64)
    minutes = np.arange(10_000_000 // 30, 45_000_000 // 30) * 30  # half hours, 1989 to 2055
    utc_offsets = to_local_seconds(minutes * 60, timezone) // 60 - minutes
    indices = np.flatnonzero(np.diff(utc_offsets, prepend=10_000))  # always includes index 0
    return np.stack([minutes[indices], utc_offsets[indices]])


@jit_compile
def clean_series(
    run_starts: np.ndarray,
    run_utc_offsets: np.ndarray,
    run_intervals: np.ndarray,
    value_bounds: np.ndarray,
    values: np.ndarray,
    zone_transitions: np.ndarray,
    has_end_stamps: bool,
    is_cumulative: bool,
    unit_factor: float,
    is_power: bool,
    status_counts: np.ndarray,
) -> tuple[int, int, np.ndarray, np.ndarray]:
    """Return one meter's first day, its interval in minutes, its power in kW, and repeated slots.

    The `run_*` arrays have shape `(run_count,)`, and run j has the readings
    `values[value_bounds[j] : value_bounds[j + 1]]`. `unit_factor` converts a reading to kW if
    `is_power`, or else to kWh. The power covers whole days, with NaN where it is missing. The
    interval is 0 if no reading is usable, and `SPAN_TOO_LONG` if the span exceeds `MAX_DAYS`.
    Repeated slots are the indices of those that occurred twice when clocks went back.
    """
    no_power, no_slots = np.empty(0, np.float32), np.empty(0, np.int64)
    if not is_cumulative and _are_distinct_local_days(run_starts, run_utc_offsets, run_intervals):
        interval = run_intervals[0]
        scale = unit_factor if is_power else unit_factor * 60 / interval
        first_day, power_kw = _copy_days(run_starts, value_bounds, values, scale, status_counts)
        return first_day, interval * (len(power_kw) > 0), power_kw, no_slots
    readings = _sort_readings(
        run_starts,
        run_utc_offsets,
        run_intervals,
        value_bounds,
        values,
        is_cumulative,
        status_counts,
    )
    start, stop = find_main_period(readings[:, _MINUTE], MAX_DAYS)
    status_counts[STRAY] += len(readings) - (stop - start)
    readings = readings[start:stop]
    if len(readings) and readings[-1, _MINUTE] - readings[0, _MINUTE] > MAX_DAYS * MINUTES_PER_DAY:
        return int(readings[0, _MINUTE] // MINUTES_PER_DAY), SPAN_TOO_LONG, no_power, no_slots
    is_timestamped = len(run_intervals) > 0 and run_intervals[0] == UNKNOWN_INTERVAL
    if is_timestamped:
        _infer_intervals(readings, status_counts)
    if is_cumulative:
        _mask_transient_totals(readings, status_counts)
        _difference_register_totals(readings, status_counts)
    is_end_stamped = is_timestamped and (has_end_stamps or is_cumulative)
    grid_interval, first_minute, last_minute = _localize_readings(
        readings, is_end_stamped, zone_transitions
    )
    if grid_interval == 0:
        return 0, 0, no_power, no_slots
    first_day = int(first_minute // MINUTES_PER_DAY)
    day_count = int(last_minute // MINUTES_PER_DAY) + 1 - first_day
    power_kw, repeated_slots = _fill_grid(
        readings, first_day, day_count, grid_interval, unit_factor, is_power, status_counts
    )
    return first_day, grid_interval, power_kw, repeated_slots


@jit_compile
def _are_distinct_local_days(
    run_starts: np.ndarray, run_utc_offsets: np.ndarray, run_intervals: np.ndarray
) -> bool:
    """Return whether the runs are days that need no sorting, merging or conversion of times."""
    if not len(run_starts) or run_intervals[0] == UNKNOWN_INTERVAL:
        return False
    first_minute = run_starts.min()
    if first_minute < MIN_VALID_MINUTE:
        return False
    is_seen = np.zeros(MIN_STRAY_GAP_DAYS, np.bool_)  # a longer span may have stray dates
    for run, start in enumerate(run_starts):
        day = (start - first_minute) // MINUTES_PER_DAY
        if start % MINUTES_PER_DAY or day >= len(is_seen) or is_seen[day]:
            return False
        if run_utc_offsets[run] != NO_UTC_OFFSET or run_intervals[run] != run_intervals[0]:
            return False
        is_seen[day] = True
    return True


@jit_compile
def _copy_days(
    run_starts: np.ndarray,
    value_bounds: np.ndarray,
    values: np.ndarray,
    scale: float,
    status_counts: np.ndarray,
) -> tuple[int, np.ndarray]:
    """Return the first day and the power of distinct days, without empty days at either end."""
    days, slot_count = run_starts // MINUTES_PER_DAY, value_bounds[1] - value_bounds[0]
    origin = days.min()
    power_kw = np.full((days.max() + 1 - origin, slot_count), np.nan, np.float32)
    start, stop = len(power_kw), 0
    for run, day in enumerate(days - origin):
        first_value, used_count = np.uint64(value_bounds[run]), 0
        for slot in range(slot_count):
            value = values[first_value + np.uint64(slot)]
            is_finite = abs(value) < np.inf
            power_kw[day, slot] = value * scale if is_finite else np.nan
            used_count += is_finite
        if used_count:
            status_counts[USED] += used_count
            start, stop = min(start, day), max(stop, day + 1)
    return (origin + start) * (stop > 0), power_kw[start:stop].ravel()


@jit_compile
def _sort_readings(
    run_starts: np.ndarray,
    run_utc_offsets: np.ndarray,
    run_intervals: np.ndarray,
    value_bounds: np.ndarray,
    values: np.ndarray,
    is_cumulative: bool,
    status_counts: np.ndarray,
) -> np.ndarray:
    """Return `readings` in time order, with one row per time except in a repeated hour."""
    readings = np.empty((value_bounds[-1] - value_bounds[0], _READING_COLUMN_COUNT))
    count, is_increasing = 0, True
    for run in np.argsort(run_starts, kind="mergesort"):
        for index in range(value_bounds[run], value_bounds[run + 1]):
            if not np.isfinite(values[index]):
                continue
            if run_starts[run] == NO_TIME:
                status_counts[UNDATED] += 1
                continue
            if run_starts[run] < MIN_VALID_MINUTE:
                status_counts[STRAY] += 1
                continue
            minute = run_starts[run] + (index - value_bounds[run]) * run_intervals[run]
            is_increasing = is_increasing and (count == 0 or minute > readings[count - 1, _MINUTE])
            readings[count, _MINUTE] = minute
            readings[count, _VALUE] = values[index]
            readings[count, _UTC_OFFSET] = run_utc_offsets[run]
            readings[count, _INTERVAL] = run_intervals[run]
            count += 1
    if is_increasing:
        return readings[:count]
    # Sorting by every column makes the result independent of the input's row order.
    for column in (_INTERVAL, _UTC_OFFSET, _VALUE, _MINUTE):
        readings = readings[np.argsort(readings[:count, column].copy(), kind="mergesort")]
    is_repeated = find_repeated_hours(readings[:, _MINUTE].copy())
    is_repeated &= (readings[:, _UTC_OFFSET] == NO_UTC_OFFSET) & (not is_cumulative)
    return _merge_equal_times(readings, is_repeated, status_counts)


@jit_compile
def _merge_equal_times(
    readings: np.ndarray, is_kept: np.ndarray, status_counts: np.ndarray
) -> np.ndarray:
    """Replace sorted `readings` of one time, unless `is_kept`, by their distinct values' mean."""
    merged_count, start = 0, 0
    while start < len(readings):
        stop, total, distinct_count = start + 1, readings[start, _VALUE], 1
        while stop < len(readings) and readings[stop, _MINUTE] == readings[start, _MINUTE]:
            if is_kept[stop]:
                break
            if readings[stop, _VALUE] == readings[stop - 1, _VALUE]:
                status_counts[DUPLICATE] += 1
            else:
                status_counts[CONFLICTING] += 1
                total, distinct_count = total + readings[stop, _VALUE], distinct_count + 1
            stop += 1
        readings[merged_count] = readings[start]
        readings[merged_count, _VALUE] = total / distinct_count
        merged_count, start = merged_count + 1, stop
    return readings[:merged_count]


@jit_compile
def _find_modal_interval(minutes: np.ndarray) -> tuple[int, int]:
    """Return the most frequent interval between consecutive `minutes`, and its frequency."""
    counts = np.zeros(len(_INTERVAL_BY_DIFFERENCE), np.int64)
    for i in range(1, len(minutes)):
        if minutes[i] - minutes[i - 1] < len(counts):
            counts[_INTERVAL_BY_DIFFERENCE[int(minutes[i] - minutes[i - 1])]] += 1
    counts[UNKNOWN_INTERVAL] = 0
    return int(counts.argmax()), int(counts.max())


@jit_compile
def _infer_intervals(readings: np.ndarray, status_counts: np.ndarray) -> None:
    """Set each reading's interval, and snap its time to that interval's grid.

    The interval is inferred per day, because a replacement meter can have a different one.
    Readings far from the grid keep `UNKNOWN_INTERVAL`, which excludes them.
    """
    meter_interval, start = _find_modal_interval(readings[:, _MINUTE])[0], 0
    while start < len(readings):
        day, stop = readings[start, _MINUTE] // MINUTES_PER_DAY, start
        while stop < len(readings) and readings[stop, _MINUTE] // MINUTES_PER_DAY == day:
            stop += 1
        interval, frequency = _find_modal_interval(readings[start:stop, _MINUTE])
        if interval * frequency < _MIN_DAY_FRACTION * MINUTES_PER_DAY:
            interval = meter_interval
        phase = 0
        if interval:
            phase_counts = np.zeros(interval, np.int64)
            for i in range(start, stop):
                phase_counts[np.int64(readings[i, _MINUTE]) % interval] += 1
            if phase_counts.max() > max(2, (stop - start) / 2):
                phase = int(phase_counts.argmax())
        for i in range(start, stop):
            minute = readings[i, _MINUTE]
            snapped = np.rint((minute - phase) / interval) * interval if interval else np.inf
            if abs(snapped + phase - minute) <= interval // _SNAP_TOLERANCE_DIVISOR:
                readings[i, _MINUTE] = snapped + interval * (phase > interval / 2)
                readings[i, _INTERVAL] = interval
            else:
                status_counts[IRREGULAR] += 1
        start = stop


@jit_compile
def _mask_transient_totals(readings: np.ndarray, status_counts: np.ndarray) -> None:
    """Set to NaN the totals of a register that drops, as to zero, and then jumps back.

    Unlike the rises after a reset, the jump back is not consumption.
    """
    indices = np.flatnonzero(readings[:, _INTERVAL] != UNKNOWN_INTERVAL)
    totals = readings[:, _VALUE][indices]
    dip_start, high_total = 0, 0.0
    for i in range(1, len(totals)):
        rise = totals[i] - totals[i - 1]
        if rise < 0:
            dip_start, high_total = i, totals[i - 1]
        elif rise > 0 and dip_start >= 0:
            if dip_start == 0:  # with no earlier total, a jump must exceed all later consumption
                is_recovery = totals[0] == 0 and rise > totals[i:].max() - totals[i] > 0
            else:
                is_recovery = totals[i] >= high_total and rise > 2 * (totals[i] - high_total)
            if is_recovery:
                status_counts[REGISTER_DECREASED] += i - dip_start
                for index in indices[dip_start:i]:
                    readings[index, _VALUE] = np.nan
            dip_start = -1


@jit_compile
def _difference_register_totals(readings: np.ndarray, status_counts: np.ndarray) -> None:
    """Convert totals to consumption. It is NaN across a gap, where its timing is unknown.

    If the register resets every midnight, the first total after a reset is consumption too.
    """
    previous_minute, previous_total = -np.inf, 0.0
    totals_after_reset, used_minutes = np.full(len(readings), np.nan), 0.0
    for i in range(len(readings)):
        if readings[i, _INTERVAL] != UNKNOWN_INTERVAL:
            is_consecutive = readings[i, _MINUTE] - previous_minute == readings[i, _INTERVAL]
            consumption = readings[i, _VALUE] - previous_total if is_consecutive else np.nan
            status_counts[REGISTER_DECREASED] += consumption < 0
            used_minutes += readings[i, _INTERVAL]
            if consumption < 0 and _is_first_total_of_day(readings[i]):
                totals_after_reset[i] = readings[i, _VALUE]
            previous_minute, previous_total = readings[i, _MINUTE], readings[i, _VALUE]
            readings[i, _VALUE] = consumption if consumption >= 0 else np.nan
    reset_indices = np.flatnonzero(totals_after_reset >= 0)
    if has_daily_resets(len(reset_indices), used_minutes / MINUTES_PER_DAY):
        status_counts[REGISTER_DECREASED] -= len(reset_indices)
        for index in reset_indices:
            readings[index, _VALUE] = totals_after_reset[index]


@jit_compile
def _is_first_total_of_day(reading: np.ndarray) -> bool:
    """Return whether `reading` can cover a day's first interval. A zero at 00:00 covers none."""
    utc_offset = 0.0 if reading[_UTC_OFFSET] == NO_UTC_OFFSET else reading[_UTC_OFFSET]
    minute = (reading[_MINUTE] + utc_offset) % MINUTES_PER_DAY
    return minute == reading[_INTERVAL] or (minute == 0 and reading[_VALUE] > 0)


@jit_compile
def _localize_readings(
    readings: np.ndarray, is_end_stamped: bool, zone_transitions: np.ndarray
) -> tuple[int, float, float]:
    """Set each usable reading's time to the local start of its interval.

    Return the greatest common divisor of the intervals, and the first and last minute covered.
    """
    grid_interval, interval, first_minute, last_minute = 0, 0.0, np.inf, -np.inf
    # In reverse, because `_compute_local_start` reads the unconverted preceding row.
    for i in range(len(readings) - 1, -1, -1):
        if readings[i, _INTERVAL] == UNKNOWN_INTERVAL or np.isnan(readings[i, _VALUE]):
            continue
        if readings[i, _INTERVAL] != interval:
            interval = readings[i, _INTERVAL]
            grid_interval = np.gcd(grid_interval, np.int64(interval))
        if is_end_stamped or readings[i, _UTC_OFFSET] != NO_UTC_OFFSET:
            readings[i, _MINUTE] = _compute_local_start(
                readings, i, is_end_stamped, zone_transitions
            )
        first_minute = min(first_minute, readings[i, _MINUTE])
        last_minute = max(last_minute, readings[i, _MINUTE] + interval - 1)
    return grid_interval, first_minute, last_minute


@jit_compile
def _compute_local_start(
    readings: np.ndarray, index: int, is_end_stamped: bool, zone_transitions: np.ndarray
) -> float:
    start = readings[index, _MINUTE] - readings[index, _INTERVAL] * is_end_stamped
    utc_offset = readings[index, _UTC_OFFSET]
    if zone_transitions.shape[1] == 0:
        if utc_offset == NO_UTC_OFFSET:
            return start
        # An interval that ends at a clock change started under the preceding reading's offset.
        if is_end_stamped and index and readings[index - 1, _MINUTE] == start:
            return start + readings[index - 1, _UTC_OFFSET]
        return start + utc_offset
    if utc_offset != NO_UTC_OFFSET:
        transition = np.searchsorted(zone_transitions[_TRANSITION_MINUTE], start, "right") - 1
        return start + zone_transitions[_TRANSITION_OFFSET, max(transition, 0)]
    # In local time, 03:00 minus 30 minutes falls in the hour that daylight saving time skips.
    transition = np.searchsorted(zone_transitions[_TRANSITION_MINUTE], start - MINUTES_PER_DAY)
    if 0 < transition < zone_transitions.shape[1]:
        utc_minute = zone_transitions[_TRANSITION_MINUTE, transition]
        skipped_start = utc_minute + zone_transitions[_TRANSITION_OFFSET, transition - 1]
        skipped_end = utc_minute + zone_transitions[_TRANSITION_OFFSET, transition]
        if skipped_start <= start < skipped_end:
            return start - (skipped_end - skipped_start)
    return start


@jit_compile
def _fill_grid(
    readings: np.ndarray,
    first_day: int,
    day_count: int,
    grid_interval: int,
    unit_factor: float,
    is_power: bool,
    status_counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the power in each slot of `day_count` days, and the indices of repeated slots."""
    size = day_count * (MINUTES_PER_DAY // grid_interval)
    power_kw, fill_counts = np.full(size, np.nan, np.float32), np.zeros(size, np.uint8)
    for i in range(len(readings)):
        interval, value = readings[i, _INTERVAL], readings[i, _VALUE]
        if interval == UNKNOWN_INTERVAL or np.isnan(value):
            continue
        status_counts[USED] += 1
        kw = value * (unit_factor if is_power else unit_factor * 60 / interval)
        first_slot = int((readings[i, _MINUTE] - first_day * MINUTES_PER_DAY) / grid_interval)
        slot_count = 1 if interval == grid_interval else int(interval / grid_interval)
        for slot in range(first_slot, min(size, first_slot + slot_count)):
            # The repeated hour of a 25-hour day is the mean of its two readings.
            power_kw[slot] = (power_kw[slot] + kw) / 2 if fill_counts[slot] else kw
            fill_counts[slot] += 1
    return power_kw, np.flatnonzero(fill_counts > 1)
