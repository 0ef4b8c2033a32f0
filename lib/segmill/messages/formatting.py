"""Display formats of numbers, dates, percentages and long text."""

import numpy as np

NO_VALUE = "–"
"""Displayed in place of a missing or suppressed value."""

_MAX_TEXT_LENGTH = 26  # longer category values are usually hashes, which a prefix identifies
_TRUNCATED_LENGTH = 8


def format_number(value: float) -> str:
    """Return `value` with at least three significant digits, and no exponent from 1e-4 to 1e15."""
    # Adding 0.0 converts -0.0 to 0.0.
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"


def format_date(days: float) -> str:
    """Return the ISO date that contains `days`, counted from 1970-01-01."""
    return str(np.datetime64(int(np.floor(days)), "D"))


def format_percent(share: float | None) -> str:
    """Return `share` (0 to 1) as a percentage, with one decimal below 10% and above 99%."""
    if share is None:
        return NO_VALUE
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    rounded = round(100 * share, 1)
    return f"{share:.1%}" if 0 < rounded < 10 or 99 < rounded < 100 else f"{share:.0%}"


def format_points(difference: float, is_signed: bool = False) -> str:
    """Return a `difference` between two shares in percentage points, without the unit."""
    decimals = 2 if abs(difference) < 0.01 else 1
    return f"{100 * difference:{'+' * is_signed}.{decimals}f}"


def format_value(value: float | str | None, kind: str = "number") -> str:
    """Return `value` as a date if the column `kind` is "date", and otherwise as a number.

    A string is returned unchanged. None and NaN give `NO_VALUE`.
    """
    if value is None or value != value:
        return NO_VALUE
    if isinstance(value, str):
        return value
    return format_date(value) if kind == "date" else format_number(value)


def truncate_text(text: str) -> str:
    """Return `text`, or its prefix and an ellipsis if it is too long for a name or a table cell."""
    return text if len(text) <= _MAX_TEXT_LENGTH else text[:_TRUNCATED_LENGTH] + "…"
