"""Refuses cleaned meters that show a wrong id, unit or kind of reading."""

import numpy as np
import pyarrow as pa

from segmill.errors import InputError, format_option
from segmill.inputs.column_names import format_names
from segmill.inputs.meters.cleaning import CONFLICTING, USED
from segmill.inputs.meters.cleaning_pass import (
    MIN_HOURS,
    REGISTER_REASON,
    CleaningStatistics,
)
from segmill.inputs.meters.evidence import RowEvidence
from segmill.inputs.meters.grid import TimeGrid
from segmill.inputs.meters.layouts.base import DaySlots, MeterLayout
from segmill.inputs.meters.layouts.day_per_row import build_no_time_of_day_error
from segmill.inputs.meters.units import DEFAULT_UNIT, UNIT_SCALES, find_units
from segmill.inputs.meters.vocabulary import is_export_label, is_other_quantity_label
from segmill.options.time_of_day import MINUTES_PER_DAY
from segmill.spark.frames import collect_arrow

MAX_CONFLICT_FRACTION = 0.05  # more indicates mixed channels or a wrong id column
_MIN_CONCURRENT_METERS = 1.25  # on average; a status column only divides one meter's time, giving 1
_MAX_CHANNEL_COUNT = 8  # among more ids, one named "Solar" is a meter
_MAX_UNSTATED_KW = 100  # a home's readings in W or Wh exceed this if they are taken as kWh


def check_usable_meters(layout: MeterLayout, statistics: CleaningStatistics) -> None:
    """Raise InputError if most meters have register totals, or if none is usable."""
    name, usable_count = layout.source.name, statistics.interval_counts.total()
    if (register_count := statistics.reject_counts[REGISTER_REASON]) >= max(usable_count, 1):
        raise InputError(
            f"In {name}, the readings of {register_count:,} of {statistics.total_meter_count:,} "
            "meters keep rising, as register totals do. "
            f"Pass {format_option('cumulative', True)} to use the differences between them."
        )
    if usable_count:
        return
    is_daily = isinstance(layout.reading_format.row_format, DaySlots)
    if not is_daily and statistics.evidence and not statistics.evidence.intraday_count:
        raise build_no_time_of_day_error(name, layout.time_column)
    counts = sorted(statistics.reject_counts.items())
    raise InputError(
        f"No meter in {name} has at least {MIN_HOURS} hours of readings at a regular interval, "
        f"with a nonzero value ({'; '.join(f'{reason}: {count:,}' for reason, count in counts)}). "
        f"Check {format_option('id')}, {format_option('time')} and {format_option('value')}; a "
        "dry run shows the detected columns."
    )


def check_conflicts(layout: MeterLayout, statistics: CleaningStatistics) -> None:
    """Raise InputError if many readings differ from another for the same meter and time."""
    conflict_count = statistics.status_counts[CONFLICTING]
    used_count = statistics.status_counts[USED]
    if conflict_count > MAX_CONFLICT_FRACTION * used_count:
        names = layout.source.column_names if layout.column_roles else []
        unused_names = [name for name in names if name not in layout.column_roles]
        raise InputError(
            f"{conflict_count:,} readings differ from another for the same meter and time (for "
            f"example, meter '{min(statistics.conflicting_ids)}'), expected at most "
            f"{MAX_CONFLICT_FRACTION:.0%} of the {used_count:,} used. If the rows mix several "
            f"channels, add them up with {format_option('channel')} or select one with "
            f"{format_option('where')}. Otherwise set {format_option('id')} to the column that "
            f"identifies a meter, or pass {format_option('id_from_file', True)}."
            + (f" The unused columns are {format_names(unused_names)}." * bool(unused_names))
        )


def check_address_matches(layout: MeterLayout, statistics: CleaningStatistics) -> None:
    """Raise InputError if the address table gives no usable meter an address."""
    if not statistics.address_groups.estimate_count():
        raise InputError(
            f"No meter of {layout.source.name} has an address in {format_option('addresses')}. "
            f"Give both tables the same ids, and check the first of {format_option('levels')}."
        )


def check_provisional_id(
    layout: MeterLayout, statistics: CleaningStatistics, grid: TimeGrid, ids: pa.ChunkedArray
) -> None:
    """Raise InputError unless the values of `layout.id_column` behave like those of meters."""
    source, meter_count = layout.source, statistics.total_meter_count
    names = sorted(map(str, ids.to_pylist())) if meter_count <= _MAX_CHANNEL_COUNT else []
    concurrent_meters = statistics.covered_minutes / (grid.day_count * MINUTES_PER_DAY)
    if meter_count == 1:
        files = source.frame.select(source.file_path).distinct().limit(2)
        problem = "has the same value in all files" * (collect_arrow(files).num_rows > 1)
    elif any(is_export_label(name) or is_other_quantity_label(name) for name in names):
        problem = f"has the values {format_names(names)}, which may be channels"
    else:
        problem = "has few values at the same time" * (concurrent_meters < _MIN_CONCURRENT_METERS)
    if problem:
        column = layout.id_column
        raise InputError(
            f"Column '{column}' is the only one in {source.name} that could identify the meter, "
            f"but it {problem}. Pass {format_option('id', column)} if it does, or "
            f"{format_option('id_from_file', True)} if each file is one meter, with "
            f"{format_option('channel', column)} if its values are channels."
        )


def check_default_unit(layout: MeterLayout, evidence: RowEvidence, sample: pa.Table) -> None:
    """Raise InputError if no unit is stated, and the readings look like W or Wh."""
    is_stated = layout.reading_format.unit or any(find_units(text) for _, text in evidence.labels)
    if is_stated or evidence.fractional_block_count:
        return
    mean_kw = np.nanmean(np.abs(sample["power_kw"].combine_chunks().flatten().to_numpy()))
    if mean_kw > _MAX_UNSTATED_KW:
        raise InputError(
            f"{layout.source.name} states no unit, and its readings are integers that average "
            f"{mean_kw:,.0f} kW if they are {DEFAULT_UNIT}, so they may be W or Wh. Set "
            f"{format_option('unit')} to one of {', '.join(UNIT_SCALES)}."
        )


def check_default_stamp(layout: MeterLayout, sample: pa.Table) -> None:
    """Raise InputError if every meter runs from one interval after midnight to exactly midnight.

    End stamps give that pattern, but so does an export that includes its closing instant.
    """
    for series, interval in zip(sample["power_kw"], sample["interval_minutes"], strict=True):
        is_missing = np.isnan(series.values.to_numpy())
        last_day = is_missing[-(MINUTES_PER_DAY // interval.as_py()) :]
        if not is_missing[0] or is_missing[1] or last_day[0] or not last_day[1:].all():
            return
    raise InputError(
        f"The times in {layout.source.name} begin one interval after midnight and end at midnight, "
        f"so they probably mark the ends of intervals. Pass {format_option('stamp', 'end')} if "
        f"they do, or else {format_option('stamp', 'start')}."
    )
