"""Aggregate a ledger as of a date, and account for every row and customer."""

import re
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.errors import InputError, format_option
from segmill.inputs.joins import join_tables
from segmill.inputs.sources import Source, open_source
from segmill.jobs.common.description import InputDescription, describe_source
from segmill.jobs.common.input_checks import find_scale_violations
from segmill.jobs.common.job import ExportQuery, Job, JobRequest, Plan
from segmill.jobs.common.record import build_run
from segmill.jobs.common.run import Run
from segmill.jobs.common.run_checks import (
    find_count_violations,
    find_customer_count_violations,
    find_id_type_violations,
    find_rate_violations,
)
from segmill.jobs.indicators.aggregation import (
    LABEL_COLUMN,
    UNUSED_REASONS,
    RowStatus,
    add_future_label,
    aggregate_ledger,
    parse_ledger,
)
from segmill.jobs.indicators.growth import build_growth_measures
from segmill.jobs.indicators.measures import build_total_measures
from segmill.jobs.indicators.payments import build_payment_measures
from segmill.jobs.indicators.regularity import build_charge_bitmap, convert_bitmap_to_regularity
from segmill.jobs.indicators.table import IndicatorTable, build_indicator_table, resolve_roles
from segmill.options.jobs.indicators import IndicatorsOptions
from segmill.storage.format_v1 import Details, Summary
from segmill.storage.format_v1.tables import FUTURE_LABEL_KEY
from segmill.storage.id_types import describe_id_type
from segmill.storage.runs import add_run_columns

_INVALID_NAME_CHARACTER = re.compile(r"[ ,;{}()\n\t=]")
_STALE_DAYS = 180  # an active ledger, even of quarterly bills, has a more recent row


@dataclass(frozen=True)
class IndicatorsPlan(Plan[IndicatorsOptions]):
    """`roles` maps each named column to the option that names it."""

    source: Source
    roles: dict[str, str]

    def describe_input(self) -> InputDescription:
        return describe_source(self.source, self.roles)


def plan_indicators(request: JobRequest[IndicatorsOptions]) -> IndicatorsPlan:
    """Open the ledger, and check that it has the named columns."""
    source = open_source(request.data, request.options)
    return IndicatorsPlan(request, source, resolve_roles(source, request.options))


def run_indicators(plan: IndicatorsPlan) -> Run:
    """Compute each customer's indicators. A customer with no usable row is rejected."""
    options, source = plan.options, plan.source
    ledger = parse_ledger(source, options)
    indicators = build_indicator_table(ledger, options, aggregate_indicators(ledger, options))
    table = _add_label_and_joins(indicators, options)
    summary = (
        indicators.summarize_rows(is_guarded=True)
        | {
            "customers": indicators.used.customer_count,
            "k": 0,
            "scan": "spark",  # the job is SQL aggregates, for which Spark reads columns itself
            "id_type": describe_id_type(table.frame),
            "indicators": table.column_names[1:],
            "typical_amount": indicators.used.typical_amount,
        }
    )
    notes = indicators.list_stale_notes(options.growth_days or _STALE_DAYS)
    details: Details = {"notes": notes + indicators.growth_notes}
    frames = {"indicators": table.frame, "rejects": indicators.rejects}
    source = replace(table, name=source.name, version=source.version)
    run = build_run(plan, source, summary, details, frames, indicators.cache)

    def guard_tables() -> dict[str, DataFrame]:
        return {"indicators": add_run_columns(indicators.checksum.guard(table.frame), run.record)}

    return replace(run, guard_tables=guard_tables)


def aggregate_indicators(ledger: Source, options: IndicatorsOptions) -> DataFrame:
    """Return `aggregate_ledger` of a parsed `ledger`, with the built-in indicators."""
    measures = build_total_measures(ledger, options)
    measures |= build_growth_measures(options.as_of, options.growth_days)
    measures["regularity"] = build_charge_bitmap()
    measures |= build_payment_measures(ledger, options)
    return convert_bitmap_to_regularity(aggregate_ledger(ledger, options, measures), "regularity")


def _add_label_and_joins(indicators: IndicatorTable, options: IndicatorsOptions) -> Source:
    table = indicators.frame
    if options.churn_days:
        days_after_as_of = -min(t.min_days_ago or 0 for t in indicators.totals.values())
        _check_churn_window(options, days_after_as_of, options.churn_days)
        table = add_future_label(table, indicators.groups, options.churn_days)
        table = table.withMetadata(LABEL_COLUMN, {FUTURE_LABEL_KEY: options.churn_days})
    joined = join_tables(
        Source(table, "the indicators"), F.col("customer_id"), options.join, options
    )
    if invalid_names := list(filter(_INVALID_NAME_CHARACTER.search, joined.column_names)):
        raise InputError(
            f"Delta cannot store a column named '{invalid_names[0]}'. "
            "Give it a name without spaces or any of ,;{}()=."
        )
    return joined


def _check_churn_window(options: IndicatorsOptions, days_after_as_of: int, churn_days: int) -> None:
    if days_after_as_of < churn_days:
        raise InputError(
            f"The ledger ends {days_after_as_of} days after {options.as_of}, expected at least "
            f"{churn_days} to show who was inactive that long. Choose an earlier "
            f"{format_option('as_of')}, or lower {format_option('churn_days')}."
        )


def _find_violations(earlier: Run, run: Run) -> list[str]:
    """A ledger only grows, so only a fall in its rows or customers is suspect."""
    before, now = earlier.record.summary, run.record.summary
    violations = find_customer_count_violations(before, now, may_grow=True)
    violations += find_count_violations(
        "count of rows used", before["rows_used"], now["rows_used"], may_grow=True
    )
    violations += find_rate_violations(
        "lack an id, a date or an amount", _compute_invalid_rate(before), _compute_invalid_rate(now)
    )
    if (previous_amount := before.get("typical_amount")) and (amount := now["typical_amount"]):
        violations += find_scale_violations("the typical amount", amount / previous_amount)
    return violations + find_id_type_violations(before, now)


def _compute_invalid_rate(summary: Summary) -> float:
    later_row_count = summary["rows_unused"].get(UNUSED_REASONS[RowStatus.AFTER_AS_OF], 0)
    return 1 - summary["rows_used"] / (summary["rows_read"] - later_row_count)


INDICATORS_JOB: Job[IndicatorsOptions, IndicatorsPlan] = Job(
    name="indicators",
    options_type=IndicatorsOptions,
    commit_table="indicators",
    list_tables=lambda options, previous_date: ["indicators", "rejects", "runs"],
    plan_function=plan_indicators,
    run_function=run_indicators,
    find_violations=_find_violations,
    build_export_query=ExportQuery,
)
