import pytest
from segmill.messages.formatting import (
    format_date,
    format_number,
    format_percent,
    format_value,
    truncate_text,
)


@pytest.mark.parametrize(
    ("value", "expected"),
    [(0.12345, "0.123"), (-0.0, "0"), (99.94, "99.9"), (-1234567.8, "-1,234,568"), (2e15, "2e+15")],
)
def test_numbers_keep_three_significant_digits(value, expected):
    assert format_number(value) == expected


@pytest.mark.parametrize(("days", "expected"), [(0.9, "1970-01-01"), (-0.1, "1969-12-31")])
def test_fractional_days_round_down(days, expected):
    assert format_date(days) == expected


@pytest.mark.parametrize(
    ("share", "expected"),
    [
        (None, "–"),
        (0, "0%"),
        (0.0004, "<0.1%"),
        (0.052, "5.2%"),
        (0.0998, "10%"),
        (0.456, "46%"),
        (0.9902, "99%"),
        (0.996, "99.6%"),
        (0.9998, ">99.9%"),
        (1, "100%"),
    ],
)
def test_percentages_have_a_decimal_near_the_extremes(share, expected):
    assert format_percent(share) == expected


def test_values_are_formatted_by_kind():
    assert format_value(365) == "365"
    assert format_value(365, "date") == "1971-01-01"
    assert format_value("18:30") == "18:30"
    assert format_value(None) == format_value(float("nan"), "date") == "–"


def test_only_long_text_is_truncated():
    assert truncate_text("a" * 26) == "a" * 26
    assert truncate_text("a" * 27) == "aaaaaaaa…"
