"""The features that `churn` computes from a ledger.

A stored model computes them whenever it scores, so a change in a definition needs a new name.
"""

from pyspark.sql import Column
from pyspark.sql import functions as F

from segmill.inputs.sources import Source
from segmill.jobs.indicators.growth import build_consecutive_growth
from segmill.jobs.indicators.measures import (
    AS_OF_COLUMN,
    build_lateness_measures,
    build_total_measures,
    sum_amounts,
)
from segmill.options.inputs import LedgerOptions

_PERIOD_DAYS = 30
_PERIOD_COUNT = 12
_MAX_RECENT_WEEKS = 63  # one for each bit of a long
_AMOUNT_FEATURES = ("yearly_monetary", "recent_monetary", "arrears")


def build_feature_measures(
    ledger: Source, options: LedgerOptions, churn_days: int
) -> dict[str, Column]:
    """Return each feature's aggregate expression, for `aggregate_ledger`."""
    measures = build_total_measures(ledger, options)
    measures["growth"] = build_consecutive_growth(options.growth_days)
    measures["regularity"] = _build_active_period_share()
    measures |= _build_recent_measures(measures["frequency"], churn_days)
    if options.due and options.paid:
        due, paid = ledger.get_column(options.due), ledger.get_column(options.paid)
        as_of = F.col(AS_OF_COLUMN)
        measures["arrears"] = sum_amounts((due < as_of) & paid.isNull())
        days_late = F.datediff(F.coalesce(paid, as_of), due)
        measures |= build_lateness_measures(F.when(due < as_of, days_late))
    return {
        name: measure
        for name, measure in measures.items()
        if options.amount or name not in _AMOUNT_FEATURES
    }


def _build_active_period_share() -> Column:
    age = F.col("days_ago")
    period = (age / _PERIOD_DAYS).cast("int")
    period_bit = F.call_function("shiftleft", F.lit(1), period)
    active_bits = F.bit_or(F.when(period.between(0, _PERIOD_COUNT - 1), period_bit).otherwise(0))
    period_count = F.least(F.floor(F.max(age) / _PERIOD_DAYS) + 1, F.lit(_PERIOD_COUNT))
    return F.try_divide(F.bit_count(active_bits), period_count)


def _build_recent_measures(frequency: Column, day_count: int) -> dict[str, Column]:
    """Unlike totals, these do not grow with the length of the ledger."""
    age = F.col("days_ago")
    week_bit = F.call_function("shiftleft", F.lit(1).cast("long"), (age / 7).cast("int"))
    is_counted = age.between(0, min(day_count, 7 * _MAX_RECENT_WEEKS) - 1)
    years = F.greatest(F.max(age) + 1, F.lit(day_count)) / 365
    return {
        "yearly_frequency": frequency / years,
        "yearly_monetary": sum_amounts() / years,
        "recent_weeks": F.bit_count(F.bit_or(F.when(is_counted, week_bit).otherwise(0))),
        "recent_monetary": sum_amounts(age < day_count),
    }
