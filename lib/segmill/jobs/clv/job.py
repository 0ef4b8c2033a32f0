"""Summarize the ledger, fit, cut the values into tiers, then score and backtest in one pass."""

from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.lifetime.billing import RegularBilling
from segmill.algorithms.numeric.arrays import compute_medians
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_sums
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block
from segmill.inputs.sources import open_source
from segmill.jobs.clv.attribution import attribute_clv
from segmill.jobs.clv.backtest import Backtest, fit_backtest
from segmill.jobs.clv.fitting import Fit, describe_shortfall, detect_cadence, fit_sample, refine_fit
from segmill.jobs.clv.ledger import (
    HISTORY_SCHEMA,
    CustomerHistories,
    Ledger,
    get_histories,
    read_histories,
    read_ledger,
)
from segmill.jobs.clv.model import ClvModel, ClvPrediction
from segmill.jobs.clv.tiers import fit_tier_bounds
from segmill.jobs.common.assignment import AssignmentPass, AssignmentStatistics, BlockAssigner
from segmill.jobs.common.description import InputDescription, describe_source
from segmill.jobs.common.finalize import finalize_run
from segmill.jobs.common.job import ExportQuery, Job, JobRequest, Plan, list_segmentation_tables
from segmill.jobs.common.naming import build_tier_titles
from segmill.jobs.common.output import JobOutput, RunFragment
from segmill.jobs.common.previous_run import PreviousRun, check_against_previous
from segmill.jobs.common.run import Run
from segmill.jobs.indicators.ledger_end import list_stale_notes
from segmill.jobs.indicators.table import resolve_roles
from segmill.messages.catalog import MessageCatalog
from segmill.options.jobs.clv import Cadence, ClvOptions
from segmill.progress import log_progress
from segmill.reporting.sections.clv import CLV_SECTIONS
from segmill.storage.format_v1 import Summary
from segmill.storage.format_v1.clv import STORED_PURCHASE_OPTIONS
from segmill.storage.format_v1.common import Note

_MIN_HISTORY_DAYS = 56  # eight weekly cycles; less cannot tell a pause from a departure
_MAX_HOLDOUT_SHARE = 1 / 3  # of the history, so that the backtest fits on twice what it predicts
_MAX_HORIZON_RATIO = 1.5  # to the history; a longer horizon gets a note
_MAX_STALE_DAYS = 7  # at the end of a ledger of random purchases; a longer gap gets a note


@dataclass(frozen=True)
class ClvPlan(Plan[ClvOptions]):
    ledger: Ledger
    customers: CustomerHistories
    cadence: Cadence
    holdout_days: int
    previous: PreviousRun | None

    def describe_input(self) -> InputDescription:
        return describe_source(self.ledger.source, resolve_roles(self.ledger.source, self.options))


@dataclass(frozen=True)
class ClvStatistics(PartialAggregate):
    forecast_sums: ExactSums  # (k, field count of Forecast)
    backtest_sums: ExactSums | None


def plan_clv(request: JobRequest[ClvOptions]) -> ClvPlan:
    """Summarize the ledger by customer, and check that it can support a fit."""
    options = request.options
    ledger = read_ledger(open_source(request.data, options), options)
    ledger.check_end()
    if ledger.history_days < _MIN_HISTORY_DAYS:
        raise InputError(
            f"{ledger.source.name} covers {ledger.history_days} days up to {options.as_of}, "
            f"expected at least {_MIN_HISTORY_DAYS} to estimate lifetime value. Add earlier rows, "
            f"or choose a later {format_option('as_of')}."
        )
    holdout_days = min(options.horizon_days, round(_MAX_HOLDOUT_SHARE * ledger.history_days))
    customers = read_histories(ledger, holdout_days)
    sample = get_histories(customers.sample)
    cadence = detect_cadence(sample) if options.cadence == "auto" else options.cadence
    if shortfall := describe_shortfall(sample, cadence):
        raise InputError(f"Cannot estimate lifetime value from {ledger.source.name}: {shortfall}")
    if cadence == "regular":
        ledger.check_end(RegularBilling.from_histories(sample))
    previous = check_against_previous(request, lambda model: (model, customers.sample))
    return ClvPlan(request, ledger, customers, cadence, holdout_days, previous)


def run_clv(plan: ClvPlan) -> Run:
    """Forecast every customer's value. Tier 1 has the highest."""
    options, customers, previous = plan.options, plan.customers, plan.previous
    log_progress(f"Fitting on {customers.customer_count:,} customers")
    fit = refine_fit(fit_sample(get_histories(customers.sample), plan.cadence), customers)
    model = _build_model(plan, fit)
    backtest = fit_backtest(customers.sample, plan.cadence, plan.holdout_days, options)
    assignment = _assign_customers(customers, model, backtest)
    fragment = (
        _summarize_fit(plan, fit, model)
        + _summarize_tiers(model, assignment.aggregate, MessageCatalog(options.language))
        + _summarize_backtest(plan, backtest, assignment.aggregate.job)
    )
    output = JobOutput(
        plan.ledger.source, HISTORY_SCHEMA, customers.sample, model, assignment, fragment
    )
    return finalize_run(plan, output, previous)


def _build_model(plan: ClvPlan, fit: Fit) -> ClvModel:
    options, sample = plan.options, get_histories(plan.customers.sample)
    forecaster = fit.build_forecaster(sample, options)
    bounds = fit_tier_bounds(forecaster, plan.customers, options.tier_shares)
    return ClvModel(
        id_name=plan.ledger.source.resolve_name(options.id),
        schema=HISTORY_SCHEMA.drop_profile_columns(),
        segment_numbers=np.arange(len(bounds) + 2),
        forecaster=forecaster,
        tier_bounds=bounds,
        ledger_options={name: getattr(options, name) for name in STORED_PURCHASE_OPTIONS},
    )


def _assign_customers(
    customers: CustomerHistories, model: ClvModel, backtest: Backtest | None
) -> AssignmentPass[ClvStatistics]:
    log_progress(f"Assigning {customers.customer_count:,} customers")

    def score_block(block: Block) -> tuple[ClvPrediction, ClvStatistics]:
        prediction = model.predict(block)
        sums = compute_exact_sums(np.array(prediction.forecast), prediction.clusters - 1, model.k)
        return prediction, ClvStatistics(sums, backtest.sum_block(block) if backtest else None)

    origin = compute_medians(customers.sample.values[: len(HISTORY_SCHEMA.columns)])
    # Grouping by id has made the ids unique.
    return BlockAssigner(HISTORY_SCHEMA, origin, model).run_pass(
        customers.blocks, customers.sample[np.arange(1)], score_block, lambda hashes: None
    )


def _summarize_fit(plan: ClvPlan, fit: Fit, model: ClvModel) -> RunFragment:
    options, ledger = plan.options, plan.ledger
    summary: Summary = {
        "rows_read": ledger.row_count,
        "rows_used": ledger.rows_used,
        "rows_unused": ledger.rows_unused,
        "cadence": plan.cadence,
        "parameters": fit.parameters,
        "passes": fit.pass_count,
        "horizon_days": options.horizon_days,
        "discount_rate": options.discount_rate,
        "margin": options.margin,
    }
    notes: list[Note] = []
    if plan.cadence == "random" and not model.forecaster.amounts:
        notes.append({"note": "own amounts"})
    if plan.cadence == "random":
        notes += list_stale_notes(options.as_of, int(ledger.ages[0]), _MAX_STALE_DAYS)
    if options.horizon_days > _MAX_HORIZON_RATIO * ledger.history_days:
        notes.append({"note": "long horizon", "count": ledger.history_days})
    if not fit.has_converged:
        notes.append({"note": "fit unconverged", "passes": fit.pass_count})
    if model.k < len(options.tier_shares):
        notes.append({"note": "tiers merged", "k": model.k, "asked": len(options.tier_shares)})
    return RunFragment(summary=summary, notes=notes)


def _summarize_tiers(
    model: ClvModel, statistics: AssignmentStatistics[ClvStatistics], messages: MessageCatalog
) -> RunFragment:
    sums, sizes = statistics.job.forecast_sums, statistics.clusters.sizes
    total_clv, expected_purchases, *_ = sums.sum_first_axis().value
    return RunFragment(
        summary={
            "total_clv": total_clv,
            "expected_purchases": expected_purchases,
            "tier_bounds": model.tier_bounds.tolist(),
        },
        titles=build_tier_titles(model.k, messages),
        segment_metrics={
            n: {
                "mean_clv": clv / sizes[n],
                "total_clv": clv,
                "mean_purchases": purchases / sizes[n],
                "mean_probability_alive": alive / sizes[n],
            }
            for n, (clv, purchases, _, alive) in enumerate(sums.value, start=1)
        },
    )


def _summarize_backtest(
    plan: ClvPlan, backtest: Backtest | None, statistics: ClvStatistics
) -> RunFragment:
    if backtest is None or statistics.backtest_sums is None:
        return RunFragment(summary={"backtest": None}, notes=[{"note": "no backtest"}])
    summary = backtest.summarize(statistics.backtest_sums, plan.options.as_of)
    return RunFragment(summary={"backtest": summary})


def _order_by_value(assignments: DataFrame) -> ExportQuery:
    return ExportQuery(assignments, [F.desc("clv")])


CLV_JOB: Job[ClvOptions, ClvPlan] = Job(
    name="clv",
    options_type=ClvOptions,
    model_types=[ClvModel],
    list_tables=list_segmentation_tables,
    plan_function=plan_clv,
    run_function=run_clv,
    attribute_function=attribute_clv,
    report_sections=CLV_SECTIONS,
    build_export_query=_order_by_value,
)
