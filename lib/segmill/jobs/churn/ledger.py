"""Turns a ledger into today's customers to score, and labeled snapshots of the past."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from math import ceil
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.errors import InputError, format_option
from segmill.inputs.ids import build_id_column, compute_hash_threshold
from segmill.inputs.joins import join_tables
from segmill.inputs.sources import Input, Source, open_source
from segmill.jobs.churn.ledger_features import build_feature_measures
from segmill.jobs.indicators.aggregation import (
    LABEL_COLUMN,
    RowStatus,
    add_future_label,
    aggregate_ledger,
    parse_ledger,
    select_status,
)
from segmill.jobs.indicators.ledger_end import check_ledger_end
from segmill.jobs.indicators.table import IndicatorTable, build_indicator_table, resolve_roles
from segmill.options.inputs import JoinOptions, LedgerOptions, ReadOptions, select_ledger_overrides
from segmill.options.jobs.assign import ScoringOptions
from segmill.options.jobs.churn import ChurnOptions
from segmill.options.jobs.indicators import IndicatorsOptions
from segmill.spark.cache import CacheHandle, cache_frame

RECENCY_COLUMN = "recency_days"

_SNAPSHOTS_PER_WINDOW = 3  # closer snapshots would repeat nearly the same rows and labels
_MAX_SNAPSHOTS = 12  # with 90 days, one for each month of the year
_FIT_COUNT = 2  # one model for the test and one for the scores share `limits.training_values`


@dataclass(frozen=True)
class LedgerTables:
    """Two tables with the same indicators, in which `LABEL_COLUMN` is 1 for churned.

    Attributes:
        current: Every customer at `as_of`. The label marks those who have left already.
        history: The customers who were active at each of `snapshot_dates`, in `SNAPSHOT_COLUMN`.
            The label marks those who then left.
        test_date: The latest snapshot, or None if no label was known by then.
        roles: The ledger's columns, by the option that names them.
    """

    ledger: Source
    roles: dict[str, str]
    indicators: IndicatorTable
    current: Source
    history: Source
    snapshot_dates: list[date]
    test_date: date | None
    caches: tuple[CacheHandle | None, ...]

    @property
    def indicator_names(self) -> list[str]:
        return self.indicators.frame.columns[1:]


def build_ledger_tables(
    data: Input, options: ChurnOptions, joins: Sequence[JoinOptions]
) -> LedgerTables:
    """Aggregate the ledger `data`. No row after `options.as_of` affects either table."""
    assert options.churn_days
    churn_days, source = options.churn_days, open_source(data, options)
    ledger_options = IndicatorsOptions(
        **{n: getattr(options, n) for n in LedgerOptions.model_fields}
    )
    roles, ledger = resolve_roles(source, ledger_options), parse_ledger(source, ledger_options)
    rows_cache = cache_frame(ledger.frame) if source.should_cache else None
    if rows_cache:
        ledger = ledger.with_frame(rows_cache.frame)
    indicators = _build_feature_table(ledger, ledger_options, churn_days)
    dates = _list_snapshot_dates(source, indicators, churn_days)

    max_rows = options.limits.training_values / (_FIT_COUNT * len(indicators.frame.columns))
    fraction = max_rows / (len(dates) * indicators.used.customer_count)
    rows = _sample_customers(ledger, ledger_options.id, fraction)
    measures = build_feature_measures(rows, ledger_options, churn_days)
    groups = cache_frame(aggregate_ledger(rows, ledger_options, measures, dates, churn_days))
    active = select_status(groups.frame, RowStatus.USED).where(F.col(RECENCY_COLUMN) < churn_days)
    history = add_future_label(active, groups.frame, churn_days)
    has_earlier_labels = dates[0] + timedelta(churn_days) <= dates[-1]
    return LedgerTables(
        ledger=source,
        roles=roles,
        indicators=indicators,
        current=_open_indicators(_mark_churned(indicators, churn_days), source, options, joins),
        history=replace(_open_indicators(history, source, options, joins), should_cache=True),
        snapshot_dates=dates,
        test_date=dates[-1] if has_earlier_labels else None,
        caches=(rows_cache, groups),
    )


def open_current_customers(
    data: Input, stored_options: Mapping[str, Any], options: ScoringOptions
) -> Source:
    """Return `LedgerTables.current` for a fitted model's `stored_options`, and `options.id`.

    A customer without a usable row has no values, and so is rejected.
    """
    ledger_options = IndicatorsOptions(**{**stored_options, **select_ledger_overrides(options)})
    source, churn_days = open_source(data, options), stored_options["churn_days"]
    indicators = _build_feature_table(
        parse_ledger(source, ledger_options), ledger_options, churn_days
    )
    _check_ledger_end(source, indicators, churn_days)
    current = _open_indicators(_mark_churned(indicators, churn_days), source, options, options.join)
    reject_ids = indicators.rejects.select("customer_id").toDF(current.column_names[0])
    frame = current.frame.unionByName(reject_ids, allowMissingColumns=True)
    return replace(current, frame=frame, cache=indicators.cache)


def _build_feature_table(
    ledger: Source, options: IndicatorsOptions, churn_days: int
) -> IndicatorTable:
    measures = build_feature_measures(ledger, options, churn_days)
    return build_indicator_table(ledger, options, aggregate_ledger(ledger, options, measures))


def _mark_churned(indicators: IndicatorTable, churn_days: int) -> DataFrame:
    has_left = F.col(RECENCY_COLUMN) >= churn_days
    return indicators.frame.withColumn(LABEL_COLUMN, has_left.cast("int"))


def _open_indicators(
    frame: DataFrame, ledger: Source, options: ReadOptions, joins: Sequence[JoinOptions]
) -> Source:
    """Return `frame` with its `joins`, under the ledger's name and with its name for the id."""
    assert options.id
    id_name = ledger.resolve_name(options.id)
    frame = frame.withColumnRenamed("customer_id", id_name)
    source = Source(frame, ledger.name, ledger.format_description, version=ledger.version)
    return join_tables(source, source.get_column(id_name), joins, options)


def _list_snapshot_dates(source: Source, indicators: IndicatorTable, churn_days: int) -> list[date]:
    """Return ascending dates. Each has a label by `as_of`, and at least one step of history."""
    _check_ledger_end(source, indicators, churn_days)
    step, as_of = ceil(churn_days / _SNAPSHOTS_PER_WINDOW), indicators.options.as_of
    day_count = 1 + (indicators.used.max_days_ago or 0)
    ages = range(churn_days, day_count - step + 1, step)[:_MAX_SNAPSHOTS]
    if not ages:
        raise InputError(
            f"{source.name} covers {day_count} days up to {as_of}, expected at least "
            f"{churn_days + step} to learn who left. Add earlier rows, or lower "
            f"{format_option('churn_days')}."
        )
    return [as_of - timedelta(age) for age in reversed(ages)]


def _check_ledger_end(source: Source, indicators: IndicatorTable, churn_days: int) -> None:
    """After the ledger's end every customer is inactive, which must not be taken for churn."""
    gap_days, as_of = indicators.used.min_days_ago or 0, indicators.options.as_of
    check_ledger_end(source.name, as_of, gap_days, churn_days / 2)


def _sample_customers(ledger: Source, id_name: str, fraction: float) -> Source:
    """Return all rows of about `fraction` of the customers."""
    if fraction >= 1:
        return ledger
    # Salted, since later samples and folds expect the plain hash to be uniform.
    hashes = F.xxhash64(F.lit("snapshots"), build_id_column(ledger, id_name).cast("string"))
    return ledger.with_frame(ledger.frame.where(hashes < compute_hash_threshold(fraction)))
