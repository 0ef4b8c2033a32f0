"""Recognizes flags and shares among numeric columns, and formats a column's typical value."""

import re
from math import isclose
from typing import Literal

import numpy as np

from segmill.messages.formatting import format_percent, format_value
from segmill.storage.format_v1.tables import ProfileEntry

# Values from 0 to 1 may as well be prices or kW, so the name must agree.
_SHARE_NAME = re.compile(
    r"(?i)share|fraction|proportion|percent|probability|(?<![a-z])(pct|prc)(?![a-z])"
    r"|load.?factor|coverage|utili[sz]ation|占比|比例"
)
_YEAR_NAME = re.compile(r"(?i)year(?![a-z])|年份")
_MIN_YEAR, _MAX_YEAR = 1900, 2100  # shown without a thousands separator


def detect_unit(
    name: str, values: np.ndarray, mean: float, std: float
) -> Literal["flag", "share"] | None:
    """Classify a number column by its sampled `values`, and the `mean` and `std` of all rows."""
    if (values < 0).any() or (values > 1).any() or not 0 <= mean <= 1:
        return None
    if isclose(std * std, mean * (1 - mean), rel_tol=1e-6):  # only 0 and 1 have this variance
        return "flag"
    return "share" if _SHARE_NAME.search(name) else None


def is_mean_shown(overall: ProfileEntry) -> bool:
    """Where most customers share one value, the median would hide every difference."""
    is_flag = overall.get("unit") == "flag"
    return is_flag or overall["median"] in (overall["lower_quartile"], overall["upper_quartile"])


def get_typical_value(entry: ProfileEntry, overall: ProfileEntry) -> float:
    """Return the median of a number or date column, or its mean if that is what reports show."""
    use_mean = is_mean_shown(overall) or entry["median"] is None
    return entry["mean"] if use_mean else entry["median"]


def format_typical_value(entry: ProfileEntry, overall: ProfileEntry) -> str:
    """Return `get_typical_value` in the column's unit. A flag's is the percentage of yes."""
    value = get_typical_value(entry, overall)
    if _YEAR_NAME.search(entry["column"]) and _MIN_YEAR <= (value or 0) <= _MAX_YEAR:
        return f"{value:.0f}"
    return format_percent(value) if overall.get("unit") else format_value(value, entry["kind"])
