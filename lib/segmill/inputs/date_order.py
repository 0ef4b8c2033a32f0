"""Detects whether each file of transactions or readings has the day or the month first."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.errors import EmptyInputError, InputError
from segmill.inputs.blocks import to_array
from segmill.inputs.inference import DATE_ORDER_REMEDY
from segmill.inputs.parsing.timestamps import (
    DATE_ORDERS,
    DEFAULT_MAX_YEAR,
    SECONDS_PER_DAY,
    ParsedTimestamps,
    extract_numeric_dates,
    extract_utc_offsets,
    find_year_first_example,
    list_distinct_hours,
    parse_timestamps,
    to_epoch_seconds,
)
from segmill.inputs.source_cells import open_text_blocks
from segmill.inputs.sources import Source
from segmill.options.inputs import ReadOptions

type DateOrders = dict[str, str]
"""Maps a value of `Source.file_path` to "dmy", "mdy" or "ymd"."""


@dataclass(frozen=True)
class TimeEvidence:
    """An aggregate of what timestamp text shows about its format."""

    dates_by_file: dict[str, pa.Array]  # `extract_numeric_dates` by `Source.file_path`
    utc_offsets: frozenset[float]

    def __add__(self, other: "TimeEvidence") -> "TimeEvidence":
        dates_by_file = self.dates_by_file | other.dates_by_file
        for path in self.dates_by_file.keys() & other.dates_by_file.keys():
            both = [self.dates_by_file[path], other.dates_by_file[path]]
            dates_by_file[path] = pa.concat_arrays(both).unique()
        return TimeEvidence(dates_by_file, self.utc_offsets | other.utc_offsets)


class TimeCells(NamedTuple):
    """Wall-clock `seconds` since 1970, NaN if invalid, and `utc_offset`, NaN if not stated."""

    seconds: np.ndarray
    utc_offset: np.ndarray


def collect_time_evidence(source: Source, names: list[str], options: ReadOptions) -> TimeEvidence:
    """Examine all rows of the string columns among `names`, in at most one pass."""
    if text_names := [name for name in names if source.get_type_name(name) == "string"]:
        with suppress(EmptyInputError):
            return open_text_blocks(source, options, text_names).aggregate(_examine_block)
    return TimeEvidence({}, frozenset())


def resolve_date_orders(
    evidence: TimeEvidence, source_name: str, options: ReadOptions, is_daily: bool = False
) -> DateOrders:
    """Return the date order of each file that needs one.

    In order of precedence: `options.dates` if it is "ymd"; the file's own dates; `options.dates`;
    if `is_daily`, the order that makes its days consecutive; and the other files' order, if they
    agree.
    """
    dates_by_file = evidence.dates_by_file
    if options.dates == "ymd":
        return dict.fromkeys(dates_by_file, "ymd")
    all_dates = pa.chunked_array(dates_by_file.values(), pa.string()).unique()
    if not options.dates and (example := find_year_first_example(all_dates, options.as_of.year)):
        raise InputError(
            f"In {source_name}, '{example}' could have the year first or last. {DATE_ORDER_REMEDY}"
        )
    orders: DateOrders = {}
    ambiguous_examples = {}
    for file_path, dates in sorted(dates_by_file.items()):
        parsed = parse_timestamps(dates)
        file_name = file_path.rpartition("/")[2] or source_name
        if len(parsed.confirmed_orders) == 2:
            raise InputError(
                f"{file_name} has the day first in some dates and the month first in others. "
                "Use one date format, preferably YYYY-MM-DD."
            )
        order = min(parsed.confirmed_orders, default=None) or options.dates
        if not order and is_daily:
            order = _find_consecutive_order(parsed)
        if order:
            orders[file_path] = order
        elif parsed.is_ambiguous.any():
            example = pc.min(dates.filter(parsed.is_ambiguous))
            ambiguous_examples[file_path] = f"In {file_name}, '{example}'"
    if ambiguous_examples and len(set(orders.values())) != 1:
        raise InputError(
            f"{next(iter(ambiguous_examples.values()))} could have the day or the month first. "
            f"{DATE_ORDER_REMEDY}"
        )
    return orders | dict.fromkeys(ambiguous_examples, min(orders.values(), default=""))


def parse_time_cells(
    cells: pa.Array, file_paths: pa.Array, orders: DateOrders, max_year: int = DEFAULT_MAX_YEAR
) -> TimeCells:
    """Parse each of `cells` in the order that `orders` gives for its entry of `file_paths`."""
    if pa.types.is_temporal(cells.type):
        utc_offset = 0.0 if getattr(cells.type, "tz", None) else np.nan
        return TimeCells(to_epoch_seconds(cells), np.full(len(cells), utc_offset))
    parsed = parse_timestamps(cells.cast(pa.string()), max_year)
    if "ymd" in orders.values():  # it applies to every file
        return TimeCells(parsed.year_first, parsed.utc_offset)
    if not (month_first_files := [path for path, order in orders.items() if order == "mdy"]):
        return TimeCells(parsed.day_first, parsed.utc_offset)
    is_month_first = np.array(pc.is_in(file_paths, pa.array(month_first_files, file_paths.type)))
    seconds = np.where(is_month_first, parsed.month_first, parsed.day_first)
    return TimeCells(seconds, parsed.utc_offset)


def _examine_block(rows: pa.Table) -> TimeEvidence:
    """`rows` has columns of timestamp text, and then each row's file."""
    *columns, file_paths = map(to_array, rows.columns)
    evidence = TimeEvidence({}, frozenset())
    runs = pc.run_end_encode(file_paths)
    bounds = pairwise([0, *runs.run_ends.to_pylist()])
    for file_path, (start, end) in zip(runs.values.to_pylist(), bounds, strict=True):
        for cells in columns:
            hours = list_distinct_hours(cells[start:end].cast(pa.string()))
            dates = extract_numeric_dates(hours)
            evidence += TimeEvidence(
                {file_path: dates} if len(dates) else {}, extract_utc_offsets(hours)
            )
    return evidence


def _find_consecutive_order(parsed: ParsedTimestamps) -> str | None:
    """Return the order whose median interval between dates is one day, if exactly one has it."""
    orders = [
        order
        for order in DATE_ORDERS
        if len(days := np.unique(parsed.get_seconds(order))) > 2
        and np.median(np.diff(days)) == SECONDS_PER_DAY
    ]
    return orders[0] if len(orders) == 1 else None
