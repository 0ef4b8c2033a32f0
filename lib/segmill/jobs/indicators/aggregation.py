"""The query that aggregates a ledger by customer and row status."""

from collections.abc import Mapping, Sequence
from datetime import date
from enum import IntEnum

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, GroupedData
from pyspark.sql import functions as F

from segmill.errors import InputError
from segmill.inputs.blocks import NO_ID_REASON
from segmill.inputs.ids import build_id_column
from segmill.inputs.sources import Source
from segmill.inputs.transactions import check_column_types, parse_transactions
from segmill.jobs.indicators.measures import AMOUNT_COLUMN, AS_OF_COLUMN
from segmill.options.jobs.indicators import IndicatorsOptions
from segmill.storage.format_v1.tables import RUN_COLUMNS

STATUS_COLUMN = "__status"
ROW_COUNT_COLUMN = "__row_count"
SNAPSHOT_COLUMN = "__snapshot"
LABEL_COLUMN = "churned"


class RowStatus(IntEnum):
    """Why a row is used or not. A row has the first status after `USED` that applies."""

    USED = 0
    NO_ID = 1
    NO_DATE = 2
    AFTER_AS_OF = 3
    NO_AMOUNT = 4


UNUSED_REASONS = {
    RowStatus.NO_ID: NO_ID_REASON,
    RowStatus.NO_DATE: "no date",
    RowStatus.AFTER_AS_OF: "dated after as_of",
    RowStatus.NO_AMOUNT: "no amount",
}


def build_unused_status(ids: Column, days_ago: Column, amount: Column, sign: int = 1) -> Column:
    """Return `sign` times an unused row's `RowStatus`. Add a used row's value with `otherwise`."""
    return (
        F.when(ids.isNull(), sign * RowStatus.NO_ID)
        .when(days_ago.isNull(), sign * RowStatus.NO_DATE)
        .when(days_ago < 0, sign * RowStatus.AFTER_AS_OF)
        .when(amount.isNull(), sign * RowStatus.NO_AMOUNT)
    )


def aggregate_ledger(
    ledger: Source,
    options: IndicatorsOptions,
    measures: Mapping[str, Column],
    snapshot_dates: Sequence[date] = (),
    label_days: int = 0,
) -> DataFrame:
    """Return `measures` and `options.aggregates` for each customer and `RowStatus` of `ledger`.

    Grouping by status as well lets the same pass account for the rows that are not used.
    With `snapshot_dates`, there are rows for each of them, in `SNAPSHOT_COLUMN`. Each reads the
    ledger up to `label_days` after its date.
    """
    as_of, keys = F.lit(options.as_of), ["customer_id", STATUS_COLUMN]
    # A task has few rows of each customer, so its partial aggregates would exceed its rows.
    ids = build_id_column(ledger, options.id)
    frame = ledger.frame.withColumn("customer_id", ids).repartition("customer_id")
    if snapshot_dates:
        frame = frame.withColumn(SNAPSHOT_COLUMN, F.explode(F.lit(list(snapshot_dates))))
        as_of, keys = F.col(SNAPSHOT_COLUMN), [*keys, SNAPSHOT_COLUMN]
    frame = frame.withColumns(_derive_columns(ledger, options, as_of))
    if snapshot_dates:
        frame = frame.where(F.col("days_ago") >= -label_days)
    groups = frame.groupBy(*keys)
    measures = {ROW_COUNT_COLUMN: F.count("*"), **measures}
    reserved_names = {*measures, *keys, LABEL_COLUMN, *RUN_COLUMNS}
    for name, sql in options.aggregates.items():
        if name in reserved_names:
            raise InputError(f"Aggregate '{name}' has the name of a built-in column. Rename it.")
        measures[name] = _parse_aggregate(groups, name, sql)
    return groups.agg(*(measure.alias(name) for name, measure in measures.items()))


def select_status(groups: DataFrame, status: RowStatus) -> DataFrame:
    """Return the indicators in `groups`, from `aggregate_ledger`, of the rows with `status`."""
    return groups.where(F.col(STATUS_COLUMN) == status.value).drop(STATUS_COLUMN, ROW_COUNT_COLUMN)


def add_future_label(table: DataFrame, groups: DataFrame, churn_days: int) -> DataFrame:
    """Add `LABEL_COLUMN`: 1 for a customer with no row in the next `churn_days`."""
    keys = [name for name in ("customer_id", SNAPSHOT_COLUMN) if name in groups.columns]
    # Over the later rows, the tenure is minus the days until the first of them.
    later_rows = select_status(groups, RowStatus.AFTER_AS_OF)
    returned = later_rows.where(-F.col("tenure_days") <= churn_days)
    labels = returned.select(*keys, F.lit(0).alias(LABEL_COLUMN))
    return table.join(labels, keys, "left").fillna({LABEL_COLUMN: 1})


def parse_ledger(source: Source, options: IndicatorsOptions) -> Source:
    """Return the columns that the indicators need, with typed amounts and dates."""

    def resolve_names(*names: str | None) -> list[str]:
        return [source.resolve_name(name) for name in names if name]

    number_names = resolve_names(options.amount, options.quantity, options.paid_amount)
    date_names = resolve_names(options.time, options.due, options.paid)
    names = [*resolve_names(options.id, options.invoice), *number_names, *date_names]
    check_column_types(source, names)
    sql = " ".join(options.aggregates.values()).casefold()
    names += [name for name in source.column_names if name.replace("`", "``").casefold() in sql]
    unique_names = list(dict.fromkeys(names))
    return parse_transactions(source, unique_names, number_names, date_names, options)


def _derive_columns(source: Source, options: IndicatorsOptions, as_of: Column) -> dict[str, Column]:
    ids = F.col("customer_id")
    amount = source.get_column(options.amount) if options.amount else F.lit(1.0)
    if options.quantity:
        amount = amount * source.get_column(options.quantity)
    days_ago = F.datediff(as_of, source.get_column(options.time))
    columns = {
        STATUS_COLUMN: build_unused_status(ids, days_ago, amount).otherwise(RowStatus.USED.value),
        AMOUNT_COLUMN: amount,
        AS_OF_COLUMN: as_of,
        "days_ago": days_ago,
    }
    if options.amount:
        columns["amount"] = amount
    if options.paid:  # a payment after `as_of` is not known yet
        paid = source.get_column(options.paid)
        columns[source.resolve_name(options.paid)] = F.when(paid <= as_of, paid)
        if options.paid_amount:
            paid_amount = F.when(paid > as_of, 0.0).otherwise(
                source.get_column(options.paid_amount)
            )
            columns[source.resolve_name(options.paid_amount)] = paid_amount
    return columns


def _parse_aggregate(groups: GroupedData, name: str, sql: str) -> Column:
    try:
        groups.agg(F.expr(sql)).schema  # noqa: B018  (analyzed alone, so the error can name it)
    except AnalysisException as error:
        raise InputError(f"Aggregate '{name}': {str(error).splitlines()[0]}") from None
    return F.expr(sql)
