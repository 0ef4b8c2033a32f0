"""Detects the columns that hold the time of a reading."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.errors import InputError, format_option
from segmill.inputs.column_names import format_names
from segmill.inputs.columns import is_string_array
from segmill.inputs.meters.layouts.head import TableHead
from segmill.inputs.meters.times import (
    RANGE_PATTERN,
    SECONDS_PER_HOUR,
    ClockKind,
    TimeFormat,
    TimeKind,
    extract_range_starts,
    is_clock_range,
    parse_clock_seconds,
    parse_epoch_seconds,
)
from segmill.inputs.meters.vocabulary import (
    Stamp,
    find_stamp,
    is_attribute_header,
    is_hour_header,
    is_id_header,
    is_metadata_date_header,
    is_time_header,
)
from segmill.inputs.parsing.timestamps import SECONDS_PER_DAY, parse_timestamps, to_epoch_seconds

_MAX_TIME_CANDIDATES = 40  # a wide table has its time columns before its readings
_PROBE_CELLS = 50  # sufficient to rule out a column, since text is parsed in Python
_EPOCH_RANGE = (6e8, 4e9)  # 1989 to 2096, in seconds
_MAX_COMPACT_RANGE_SECONDS = 3600  # beyond this, the end of 10:00-11:00 is taken as a UTC offset
_COMPACT_RANGE = re.compile(r".* (\d\d?:\d\d)-(\d\d?:\d\d)")


@dataclass(frozen=True)
class TimeColumns:
    """The columns that hold the time of a reading, and what the first rows show about them."""

    time_column: str
    clock_column: str | None  # the time of day, if it is separate from the date
    time_format: TimeFormat
    stamp: Stamp | None  # if a header, or the form of the cells, states it
    unused_columns: list[str]  # other dates and times, which are neither ids nor readings
    seconds: np.ndarray  # the valid times among the first cells of `time_column`


@dataclass(frozen=True)
class _DateColumn:
    kind: TimeKind
    seconds: np.ndarray  # of each cell; NaN if invalid
    has_clock: bool  # the cells have a time of day, even if it is midnight


def detect_time_columns(
    head: TableHead, explicit_column: str | None, excluded_columns: list[str]
) -> TimeColumns:
    """Return the time columns, or raise InputError if none or several could hold the time.

    `explicit_column` comes from the option `time`. It may be the clock of a separate date.
    """
    names = [name for name in list(head.cells)[:_MAX_TIME_CANDIDATES] if name != explicit_column]
    names = [name for name in names if name not in excluded_columns]
    names += [explicit_column] if explicit_column else []
    dates = {
        name: column
        for name in names
        if (column := _parse_date_column(head, name, name == explicit_column))
    }
    clocks = {
        name: kind for name in names if name not in dates and (kind := _detect_clock(head, name))
    }
    if explicit_column and explicit_column not in clocks:
        if explicit_column not in dates:
            raise _build_no_time_error(head, clocks, f"Column '{explicit_column}'", "has no")
        time_column = explicit_column
    elif dates:
        time_column = _select_date_column(head, dates, find_stamp(explicit_column or ""))
    else:
        raise _build_no_time_error(head, clocks, "No column", "contains")
    date = dates[time_column]
    clock_column = (
        explicit_column
        if explicit_column in clocks
        else _select_clock_column(head, time_column, date, clocks)
    )
    stamp = find_stamp(clock_column or "") or find_stamp(time_column)
    if date.kind == "range" or (
        clock_column and is_clock_range(head.get_text(clock_column)[0].as_py())
    ):
        stamp = "start"
    elif not stamp and any(_is_interval_end(date, other) for other in dates.values()):
        stamp = "end"
    return TimeColumns(
        time_column=time_column,
        clock_column=clock_column,
        time_format=TimeFormat(date.kind, clocks[clock_column] if clock_column else None),
        stamp=stamp,
        unused_columns=[name for name in dates | clocks if name not in (time_column, clock_column)],
        seconds=date.seconds[~np.isnan(date.seconds)],
    )


def _parse_date_column(head: TableHead, name: str, is_explicit: bool) -> _DateColumn | None:
    """Return column `name` if most of its cells that are not missing are dates or timestamps."""
    cells = head.cells[name]
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _DateColumn("timestamp", to_epoch_seconds(cells), pa.types.is_timestamp(cells.type))
    text = head.get_text(name)
    if not len(text) or (is_id_header(name) and not is_explicit and not is_time_header(name)):
        return None
    probe = text[:_PROBE_CELLS]
    if is_explicit or is_time_header(name):
        seconds = parse_epoch_seconds(probe)
        if np.mean((seconds > _EPOCH_RANGE[0]) & (seconds < _EPOCH_RANGE[1])) > 0.5:
            return _DateColumn("epoch", parse_epoch_seconds(cells), has_clock=True)
    if pa.types.is_floating(cells.type):
        return None
    kind: TimeKind = "range" if is_string_array(cells) and _is_range(probe) else "timestamp"
    all_text = cells.cast(pa.string())
    if kind == "range":
        probe, all_text = extract_range_starts(probe), extract_range_starts(all_text)
    if parse_timestamps(probe).is_valid.mean() <= 0.5:
        return None
    parsed = parse_timestamps(all_text)
    has_clock = pc.any(pc.match_substring(text, ":")).as_py()
    return _DateColumn(kind, np.fmin(parsed.day_first, parsed.month_first), has_clock)


def _is_range(text: pa.Array) -> bool:
    """Return whether most of `text` are intervals, and not timestamps with a negative offset."""
    is_range = np.asarray(pc.match_substring_regex(text, RANGE_PATTERN))
    for index in np.flatnonzero(is_range & parse_timestamps(text).is_valid):
        match = _COMPACT_RANGE.fullmatch(text[index].as_py())
        start, end = parse_clock_seconds(pa.array(match.groups()), "clock") if match else (0, 0)
        is_range[index] = 0 < (end - start) % SECONDS_PER_DAY <= _MAX_COMPACT_RANGE_SECONDS
    return bool(is_range.mean() > 0.5)


def _detect_clock(head: TableHead, name: str) -> ClockKind | None:
    text = head.get_text(name)[:_PROBE_CELLS]
    if not len(text) or is_attribute_header(name):  # such as a duration of 00:30
        return None
    kinds: list[ClockKind] = ["clock", "hour"] if is_hour_header(name) else ["clock"]
    if kinds[-1] == "hour" and re.search(r"\d", name):  # "hour 7" is a slot of a day's row
        kinds.pop()
    return next(
        (kind for kind in kinds if np.isnan(parse_clock_seconds(text, kind)).mean() < 0.5), None
    )


def _select_date_column(head: TableHead, dates: dict[str, _DateColumn], stamp: Stamp | None) -> str:
    """Return the date column that each criterion prefers, in order of precedence."""
    names = list(dates)
    names = [name for name in names if not is_metadata_date_header(name)] or names
    if len(names) > 1 and {find_stamp(name) for name in names} >= {"start", "end"}:
        names = [name for name in names if find_stamp(name) in (stamp or "start", None)]
    names = [
        name
        for name in names
        if not any(_is_interval_end(dates[name], dates[other]) for other in names)
    ]
    names = [name for name in names if dates[name].has_clock] or names
    if len(names) != 1:
        raise _build_ambiguity_error(head, names)
    return names[0]


def _is_interval_end(end: _DateColumn, start: _DateColumn) -> bool:
    """Return whether `end` is later than `start` by a constant that is less than an hour.

    A longer difference may be that between two time zones, so it needs headers that explain it.
    """
    differences = np.unique(end.seconds - start.seconds)
    differences = differences[~np.isnan(differences)]
    return len(differences) == 1 and bool(0 < differences[0] < SECONDS_PER_HOUR)


def _select_clock_column(
    head: TableHead, time_column: str, date: _DateColumn, clocks: dict[str, ClockKind]
) -> str | None:
    if (date.seconds % SECONDS_PER_DAY > 0).any():
        return None
    names = [name for name in clocks if not is_metadata_date_header(name)]
    names = [name for name in names if clocks[name] == "clock"] or names
    stamp = find_stamp(time_column) or "start"
    if date.has_clock:  # the first rows of a table that is sorted by time may all be at midnight
        names = [name for name in names if find_stamp(name) in (stamp, None)]
    names = [name for name in names if find_stamp(name) == stamp] or names
    if len(names) > 1:
        raise _build_ambiguity_error(head, names)
    return names[0] if names else None


def _build_ambiguity_error(head: TableHead, names: list[str]) -> InputError:
    return InputError(
        f"Several columns of {head.source_name} could hold the time of a reading. Set "
        f"{format_option('time')} to one of: {format_names(names)}."
    )


def _build_no_time_error(
    head: TableHead, clocks: dict[str, ClockKind], subject: str, verb: str
) -> InputError:
    for name in clocks:
        text = head.get_text(name)
        if len(dates := text.filter(parse_timestamps(text).is_valid)):
            return InputError(
                f"In {head.source_name}, column '{name}' has each date on a row of its own, such "
                f"as '{dates[0]}', followed by rows with only a time of day. This layout of date "
                "sections is not supported. Add the date to every row."
            )
    return InputError(
        f"{subject} of {head.source_name} {verb} timestamps such as 2026-03-01 14:30. The columns "
        f"are {format_names(head.cells)}. Set {format_option('time')} to the time column, "
        f"or {format_option('header_row')} if these are not the headers."
    )
