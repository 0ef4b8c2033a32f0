"""Parses dates and times in common formats, in each order of day, month and year."""

import re
from dataclasses import dataclass
from datetime import date
from functools import lru_cache, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.inputs.parsing.clock_times import truncate_to_hours

SECONDS_PER_DAY = 86_400
DATE_ORDERS = ("dmy", "mdy")
"""The orders that a cell can confirm. "ymd", for two-digit years, is only ever requested."""
DEFAULT_MAX_YEAR = 2049
"""The latest year that two digits can mean, unless the caller derives one from `as_of`."""

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_MAX_UTC_OFFSET_HOURS = 14
_MAX_UNTRUNCATED_CELLS = 5000  # distinct values that parse in less time than a kernel loads
_INVALID = (np.nan,) * 4
# A field that spans more values than this looks like days of the month rather than years.
_MAX_YEAR_LIKE_SPAN = 10
_FUTURE_YEAR_WEIGHT = 3  # dates after `as_of` are less common than dates before it
_SHORT_DATE_PATTERN = r"^\D*(?P<first>\d\d)[-/.] ?\d\d?[-/.] ?(?P<last>\d\d)(?:\D|$)"
_NUMERIC_DATE_PATTERN = (
    r"^\D*(?:(?P<slashed>\d\d?[-/] ?\d\d?[-/] ?\d\d+)|(?P<dotted>\d\d\. ?\d\d?\. ?\d\d)(?:\D|$))"
)
_ZONE_PATTERN = r"(?i)(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?) *$"
_TIMESTAMP_PATTERN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    # 2026-03-13, 2026-03, 2026年3月13日
    r"(?:(?P<ymd_year>\d{4})[-/.年] ?(?P<ymd_month>\d\d?)"
    r"(?:[-/.月] ?(?P<ymd_day>\d\d?)日?|(?<=-\d\d)|(?<=/\d\d)|月)"
    # 13/03/2026, 3/13/26
    r"|(?P<first>\d\d?)(?P<separator>[-/.]) ?(?P<middle>\d\d?)(?P=separator) ?"
    r"(?P<year>\d{4}|\d\d)"
    # 13-Mar-26
    r"|(?P<dmy_day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<dmy_month>[a-z]{3,9})\.?[- /,]*"
    r"(?P<dmy_year>\d{4}|\d\d)"
    # March 13, 2026
    r"|(?P<mdy_month>[a-z]{3,9})\.?[- ](?:(?P<mdy_day>\d\d?)(?:st|nd|rd|th)?,? )?"
    r"(?P<mdy_year>\d{4})"
    # 20260313, also as a float
    r"|(?P<compact>(?:19|20)\d{6}|99991231)(?:\.0+)?)"
    r"(?:[t ,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<meridiem>[ap]m)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?[0-5]\d)?)?)?"
)


@dataclass(frozen=True)
class ParsedTimestamps:
    """Every interpretation of each cell. Every array has shape `(cell_count,)`.

    `day_first`, `month_first` and `year_first` are wall-clock seconds since 1970, NaN where that
    order gives no valid date. `utc_offset` is in seconds, NaN where the cell states none.
    """

    day_first: np.ndarray
    month_first: np.ndarray
    year_first: np.ndarray
    utc_offset: np.ndarray

    def get_seconds(self, date_order: str) -> np.ndarray:
        """Return the values in `date_order`. For "", a cell that depends on the order is NaN."""
        seconds = {"dmy": self.day_first, "mdy": self.month_first, "ymd": self.year_first}
        if date_order:
            return seconds[date_order]
        earliest, latest = (reduce(pick, seconds.values()) for pick in (np.fmin, np.fmax))
        return np.where(earliest == latest, earliest, np.nan)

    @property
    def is_valid(self) -> np.ndarray:
        """Whether each cell is a date in at least one order."""
        return ~(np.isnan(self.day_first) & np.isnan(self.month_first) & np.isnan(self.year_first))

    @property
    def is_ambiguous(self) -> np.ndarray:
        """Whether day first and month first give different valid dates for each cell."""
        return np.abs(self.day_first - self.month_first) > 0

    @property
    def confirmed_orders(self) -> frozenset[str]:
        """Those of `DATE_ORDERS` that are valid for some cell for which the other is not."""
        is_day_first, is_month_first = ~np.isnan(self.day_first), ~np.isnan(self.month_first)
        masks = {"dmy": is_day_first & ~is_month_first, "mdy": is_month_first & ~is_day_first}
        return frozenset(order for order, mask in masks.items() if mask.any())


def parse_timestamps(text: pa.Array, max_year: int = DEFAULT_MAX_YEAR) -> ParsedTimestamps:
    """Parse the string array `text`. A two-digit year is in the century ending with `max_year`."""
    encoded, seconds = _encode_timestamps(text)  # each value is parsed once
    parsed = np.array(
        [_parse_timestamp(cell, max_year) for cell in encoded.dictionary.to_pylist()], float
    )
    fields = parsed.reshape(-1, len(_INVALID)).T.take(encoded.indices.to_numpy(), axis=1)
    if seconds is not None:
        fields[:-1] += seconds
    return ParsedTimestamps(*fields)


def list_distinct_hours(text: pa.Array) -> pa.Array:
    """Return the distinct cells of `text`. If they are many, minutes and seconds become zeros."""
    return _encode_timestamps(text)[0].dictionary


def extract_numeric_dates(text: pa.Array) -> pa.Array:
    """Return the distinct dates in `text` whose order of day, month and year is open."""
    matches = pc.extract_regex(text, _NUMERIC_DATE_PATTERN).drop_null()
    return pc.binary_join_element_wise(*matches.flatten(), "").unique()


def extract_utc_offsets(text: pa.Array) -> frozenset[float]:
    """Return the offsets, in seconds, that the times in `text` state."""
    matches = pc.extract_regex(text.filter(pc.match_substring(text, ":")), _ZONE_PATTERN)
    return frozenset(map(_parse_utc_offset, matches.drop_null().field("zone").unique().to_pylist()))


def find_year_first_example(text: pa.Array, current_year: int) -> str | None:
    """Return a cell of `text` such as 25/11/13, if its column may well have the year first.

    That requires a valid year-first date in every such cell. It is then plausible if no other
    order is valid, if the last field varies like a day, or if the first varies like a year and
    is nearer to `current_year`.
    """
    fields = pc.extract_regex(text, _SHORT_DATE_PATTERN)
    text, fields = text.filter(fields.is_valid()), fields.drop_null()
    parsed = parse_timestamps(text)
    is_valid = parsed.is_valid
    if not is_valid.any() or np.isnan(parsed.year_first[is_valid]).any():
        return None
    example: str = pc.min(text.filter(is_valid)).as_py()
    rival_days = [
        np.unique(seconds // SECONDS_PER_DAY)
        for order in DATE_ORDERS
        if not np.isnan(seconds := parsed.get_seconds(order)[is_valid]).any()
    ]
    if not rival_days:
        return example
    if any(len(days) > 2 and np.ptp(days) + 1 == len(days) for days in rival_days):
        return None  # consecutive days
    first, last = (
        np.unique(fields.field(name).filter(is_valid).cast(pa.int64()))
        for name in ("first", "last")
    )
    if max(np.ptp(first), np.ptp(last)) > _MAX_YEAR_LIKE_SPAN:
        return example if np.ptp(last) > np.ptp(first) else None
    is_nearer = _measure_year_distance(first, current_year) < _measure_year_distance(
        last, current_year
    )
    return example if is_nearer else None


def to_epoch_seconds(values: pa.Array) -> np.ndarray:
    """Return the Arrow dates or timestamps `values` as seconds since 1970, NaN where null."""
    timestamp_type = pa.timestamp("us", getattr(values.type, "tz", None))
    microseconds = values.cast(timestamp_type).cast(pa.int64())
    return np.floor(microseconds.to_numpy(zero_copy_only=False) / 1e6)


def to_local_seconds(instants: np.ndarray, timezone: str) -> np.ndarray:
    """Return the wall-clock times in `timezone` of `instants`. Both are seconds since 1970."""
    zoned = pa.array(instants.astype(np.int64), pa.timestamp("s", timezone))
    return pc.local_timestamp(zoned).cast(pa.int64()).to_numpy()


def _encode_timestamps(text: pa.Array) -> tuple[pa.DictionaryArray, np.ndarray | None]:
    """Return `text` dictionary-encoded, and any seconds that were removed from its cells."""
    text = text.fill_null("")
    if len(text[: 2 * _MAX_UNTRUNCATED_CELLS].unique()) <= _MAX_UNTRUNCATED_CELLS:
        encoded = text.dictionary_encode()
        if len(encoded.dictionary) <= _MAX_UNTRUNCATED_CELLS:
            return encoded, None
    hours, seconds = truncate_to_hours(text)
    return hours.dictionary_encode(), seconds


def _parse_utc_offset(zone: str | None) -> float:
    """Return the seconds east of UTC of a `zone` such as "z" or "+05:30"; NaN for None or ""."""
    if not zone or zone[0] not in "+-":
        return 0.0 if zone else np.nan
    digits = zone[1:].replace(":", "")
    return (3600 * int(digits[:2]) + 60 * int(digits[2:] or 0)) * (-1 if zone[0] == "-" else 1)


def _measure_year_distance(two_digit_years: np.ndarray, current_year: int) -> float:
    years_ahead = (two_digit_years - current_year + 50) % 100 - 50
    return float(np.maximum(_FUTURE_YEAR_WEIGHT * years_ahead, -years_ahead).mean())


@lru_cache(maxsize=1 << 17)
def _parse_timestamp(text: str, max_year: int) -> tuple[float, ...]:
    """Return one cell's values of the fields of `ParsedTimestamps`."""
    match = _TIMESTAMP_PATTERN.fullmatch(" ".join(text.lower().split()))
    if not match:
        return _INVALID
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    if match["meridiem"]:
        if hour > (12 if match["meridiem"] == "am" else 23):
            return _INVALID
        hour = hour % 12 + 12 * (match["meridiem"] == "pm")
    time_of_day = 3600 * hour + 60 * minute + second
    utc_offset = _parse_utc_offset(match["zone"])
    is_invalid_time = time_of_day > SECONDS_PER_DAY or minute > 59 or second > 60
    if is_invalid_time or abs(utc_offset) > 3600 * _MAX_UTC_OFFSET_HOURS:
        return _INVALID
    day_first, month_first, year_first = _parse_date(match, max_year)
    return day_first + time_of_day, month_first + time_of_day, year_first + time_of_day, utc_offset


def _parse_date(match: re.Match[str], max_year: int) -> tuple[float, float, float]:
    """Return the date's midnight in seconds since 1970, read day, month and year first."""
    if match["first"]:
        first, middle, last = match["first"], match["middle"], match["year"]
        day_first = month_first = _compute_date_seconds(last, middle, first, max_year)
        if match["separator"] != ".":  # no locale writes the month first with dots
            month_first = _compute_date_seconds(last, first, middle, max_year)
        if len(first) == len(last) == 2:
            return day_first, month_first, _compute_date_seconds(first, middle, last, max_year)
        return day_first, month_first, day_first if day_first == month_first else np.nan
    if compact := match["compact"]:
        year, month, day = compact[:4], compact[4:6], compact[6:]
    else:
        month_name = (match["dmy_month"] or match["mdy_month"] or "")[:3]
        month_number = _MONTHS.index(month_name) + 1 if month_name in _MONTHS else 0
        year = match["ymd_year"] or match["dmy_year"] or match["mdy_year"]
        month = match["ymd_month"] or str(month_number)
        day = match["ymd_day"] or match["dmy_day"] or match["mdy_day"] or "1"
    seconds = _compute_date_seconds(year, month, day, max_year)
    return seconds, seconds, seconds


def _compute_date_seconds(year: str, month: str, day: str, max_year: int) -> float:
    full_year = int(year) if len(year) == 4 else max_year - (max_year - int(year)) % 100
    try:
        ordinal = date(full_year, int(month), int(day)).toordinal()
    except ValueError:
        return np.nan
    return (ordinal - _EPOCH_ORDINAL) * SECONDS_PER_DAY
