"""The change in a customer's total between two periods, from -1 to 1."""

from dataclasses import dataclass
from datetime import date, timedelta

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from segmill.jobs.indicators.aggregation import RowStatus, select_status
from segmill.jobs.indicators.measures import AMOUNT_COLUMN, convert_to_units, sum_amounts
from segmill.spark.frames import collect_arrow
from segmill.storage.format_v1.common import Note

GROWTH_COLUMN = "growth"

_MIN_COVERED_SHARE = 0.1  # of the customers; a few early rows may have wrong dates
# One double per sum is exact up to 2**53 units. Above that, rounding hides the order of the terms.
_DECIMALS = 8


@dataclass(frozen=True)
class _Comparison:
    """Compares the last whole months with as many that end `lag` months earlier.

    `lags` has the `lag` of each period length in months, shortest first. Each length costs up to
    two sums.
    """

    column_name: str
    lags: dict[int, int]

    @property
    def min_months(self) -> int:
        """The shortest tenure that covers both periods."""
        return min(length + lag for length, lag in self.lags.items())


# In order of preference. Periods are whole quarters if possible, so each has a quarterly bill.
_COMPARISONS = (
    _Comparison(GROWTH_COLUMN, {3: 12, 6: 12, 12: 12}),
    _Comparison("__quarterly_growth", {3: 3, 6: 6}),
    _Comparison("__monthly_growth", {1: 1}),
)


def build_growth_measures(as_of: date, day_count: int | None) -> dict[str, Column]:
    """Return the net growth over `day_count` days, or else the candidates for `select_growth`."""
    if day_count:
        return {GROWTH_COLUMN: build_consecutive_growth(day_count)}
    return {item.column_name: _build_calendar_growth(as_of, item) for item in _COMPARISONS}


def build_consecutive_growth(day_count: int) -> Column:
    """Compare the net total of the last `day_count` days with that of as many days before."""
    age = F.col("days_ago")
    earlier_total = sum_amounts(age.between(day_count, 2 * day_count - 1))
    return _compare_totals(sum_amounts(age < day_count), earlier_total)


def select_growth(groups: DataFrame, as_of: date) -> tuple[DataFrame, list[Note]]:
    """Return `groups` with the first candidate that enough tenures cover, and a note on it.

    `groups` is from `aggregate_ledger`, and should be cached, since this counts its customers.
    """
    min_tenures = [_compute_month_start_age(as_of, item.min_months) for item in _COMPARISONS]
    counts = select_status(groups, RowStatus.USED).agg(
        F.count("*"), *(F.count_if(F.col("tenure_days") >= days) for days in min_tenures)
    )
    customer_count, *covered_counts = (
        column[0].as_py() for column in collect_arrow(counts).columns
    )
    candidates = list(zip(_COMPARISONS, covered_counts, strict=True))
    comparison, covered_count = next(
        (item for item in candidates if item[1] >= _MIN_COVERED_SHARE * customer_count),
        candidates[-1],
    )

    notes: list[Note] = []
    if comparison.column_name != GROWTH_COLUMN:
        notes.append({"note": "consecutive growth"})
    if new_count := customer_count - covered_count:
        months, count = comparison.min_months, f"{new_count:,}"
        notes.append({"note": "short_growth_history", "months": months, "count": count})
    groups = groups.withColumn(GROWTH_COLUMN, F.col(comparison.column_name))
    return groups.drop(*(item.column_name for item in _COMPARISONS[1:])), notes


def _build_calendar_growth(as_of: date, comparison: _Comparison) -> Column:
    """Compare the longest periods that the customer's tenure covers. Without any, growth is 0.

    Credit notes are left out, since their dates are not those of the periods that they correct.
    """

    def sum_charges(lag: int, length: int) -> Column:
        start_age = _compute_month_start_age(as_of, lag + length)
        end_age = _compute_month_start_age(as_of, lag) + 1
        amount = F.col(AMOUNT_COLUMN)
        is_included = F.col("days_ago").between(end_age, start_age) & (amount > 0)
        return F.sum(F.when(is_included, convert_to_units(amount)).otherwise(0.0))

    growth = F.lit(0.0)
    for length, lag in comparison.lags.items():
        is_covered = F.max("days_ago") >= _compute_month_start_age(as_of, lag + length)
        change = _compare_totals(sum_charges(0, length), sum_charges(lag, length))
        growth = F.when(is_covered, change).otherwise(growth)
    return F.round(growth, _DECIMALS)


def _compute_month_start_age(as_of: date, month_count: int) -> int:
    """Return the days from the start of the last `month_count` whole months to `as_of`."""
    next_day = as_of + timedelta(1)
    year, month_index = divmod(12 * next_day.year + next_day.month - 1 - month_count, 12)
    return (as_of - date(year, month_index + 1, 1)).days


def _compare_totals(recent: Column, earlier: Column) -> Column:
    return F.coalesce(F.try_divide(recent - earlier, F.abs(recent) + F.abs(earlier)), F.lit(0.0))
