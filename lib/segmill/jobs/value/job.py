"""Scale the indicators, weight them by entropy, score, and divide the scores into tiers."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from segmill.inputs.customers import CustomerDataset, build_customer_dataset
from segmill.inputs.tables import open_table, sample_table
from segmill.jobs.common.assignment import AssignmentStatistics
from segmill.jobs.common.description import InputDescription, describe_customers
from segmill.jobs.common.finalize import finalize_run
from segmill.jobs.common.job import Job, JobRequest, TablePlan, list_segmentation_tables
from segmill.jobs.common.naming import build_tier_titles
from segmill.jobs.common.output import JobOutput, RunFragment
from segmill.jobs.common.previous_run import PreviousRun, check_table_against_previous
from segmill.jobs.common.run import Run
from segmill.jobs.value.attribution import attribute_value
from segmill.jobs.value.indicators import Indicators, resolve_indicators
from segmill.jobs.value.model import ValueModel
from segmill.jobs.value.tier_rule import TierRule, compute_sensitivity
from segmill.jobs.value.tiers import Tiers, ValueStatistics, fit_rank_tiers, fit_score_tiers
from segmill.jobs.value.weights import Weighting, fit_weighting
from segmill.messages.catalog import MessageCatalog
from segmill.options.jobs.value import ValueOptions
from segmill.progress import log_progress
from segmill.reporting.sections.value import VALUE_SECTIONS
from segmill.storage.format_v1 import Details, Summary

_DEFAULT_TIER_COUNT = 5
_REPORT_BIN_COUNT = 50


@dataclass(frozen=True)
class ValuePlan(TablePlan[ValueOptions]):
    customers: CustomerDataset
    indicators: Indicators
    previous: PreviousRun | None

    def describe_input(self) -> InputDescription:
        directions = zip(self.indicators.columns, self.indicators.higher_is_better, strict=True)
        roles = {
            column.name: "higher is better" if higher_is_better else "lower is better"
            for column, higher_is_better in directions
        }
        return describe_customers(self.customers, roles)


def plan_value(request: JobRequest[ValueOptions]) -> ValuePlan:
    """Sample the input, check it against the previous run, and resolve the indicators."""
    options = request.options
    table = sample_table(open_table(request.data, options, options.join), options)
    previous = check_table_against_previous(request, table)
    indicators = resolve_indicators(table, options)
    return ValuePlan(
        request, build_customer_dataset(table, indicators.columns), indicators, previous
    )


def run_value(plan: ValuePlan) -> Run:
    """Score every customer, and number the tiers by descending mean score."""
    options, customers, previous = plan.options, plan.customers, plan.previous
    weighting = fit_weighting(customers, plan.indicators, options)
    k = options.tier_count or (previous.model.k if previous else _DEFAULT_TIER_COUNT)
    log_progress(f"Finding {k} tiers")
    model = _initialize_model(plan, weighting, k)
    if options.tiers == "score":
        rule = _build_tier_rule(plan, k)
        tiers = fit_score_tiers(customers, model, rule)
        fragment = _summarize_bounds(customers, tiers, rule)
    else:
        tiers, fragment = fit_rank_tiers(customers, model, weighting.gram), RunFragment()

    model = tiers.model
    fragment += _summarize_tiers(plan, model, weighting, tiers.assignment.aggregate)
    output = JobOutput(
        customers.table.source,
        customers.schema,
        customers.sample,
        model,
        tiers.assignment,
        fragment,
    )
    return finalize_run(plan, output, previous)


def _build_tier_rule(plan: ValuePlan, k: int) -> TierRule:
    shares, model = np.array(plan.options.tier_shares), plan.previous and plan.previous.model
    previous_bounds = model.score_bounds if isinstance(model, ValueModel) and model.k == k else None
    return TierRule(k, shares / shares.sum(), np.array(plan.options.tier_bounds), previous_bounds)


def _initialize_model(plan: ValuePlan, weighting: Weighting, k: int) -> ValueModel:
    """Return a model that computes scores, and has no tiers yet."""
    weights = weighting.weights
    return ValueModel(
        id_name=plan.customers.table.id_name,
        schema=plan.customers.schema.drop_profile_columns(),
        segment_numbers=np.arange(k + 1),
        scaler=weighting.scaler,
        weights=weights,
        dimension_weights={
            name: mask * weights / ((mask * weights).sum() or 1.0)
            for name, mask in plan.indicators.dimension_masks.items()
        },
        axes=weights[None],
        centers=np.empty((0, 0)),
    )


def _summarize_bounds(customers: CustomerDataset, tiers: Tiers, rule: TierRule) -> RunFragment:
    """Return the bounds, and how many customers change tier with each weight."""
    model, customer_count = tiers.model, tiers.assignment.aggregate.customer_count
    assert model.tier_bounds is not None
    scaled = model.scaler.transform(customers.sample.features)
    sensitivity = compute_sensitivity(scaled, model.weights, rule)
    summary: Summary = {
        "tier_bounds": model.tier_bounds.tolist(),
        "weight_sensitivity": {
            model.schema.names[index]: {
                "decreased": round(decreased * customer_count),
                "increased": round(increased * customer_count),
            }
            for index, (decreased, increased) in sensitivity.moved_shares.items()
        },
    }
    details: Details = {
        "requested_shares": rule.shares.tolist(),
        "has_estimated_sensitivity": not (sensitivity.is_exact and customers.table.fits_in_sample),
    }
    return RunFragment(summary=summary, details=details)


def _summarize_tiers(
    plan: ValuePlan,
    model: ValueModel,
    weighting: Weighting,
    statistics: AssignmentStatistics[ValueStatistics],
) -> RunFragment:
    options, names, masks = plan.options, model.schema.names, plan.indicators.dimension_masks
    numbers, mean_scores = model.segment_numbers[1:].tolist(), statistics.job.score_moments.mean[1:]
    used_tiers = {n: i for i, n in enumerate(numbers) if statistics.clusters.sizes[i + 1]}
    summary: Summary = {
        "weights": dict(zip(names, model.weights, strict=True)),
        "textbook_weights": dict(zip(names, weighting.textbook_weights, strict=True)),
        "dimension_weights": {name: model.weights[mask].sum() for name, mask in masks.items()},
    }
    histogram = statistics.job.score_histogram.reshape(_REPORT_BIN_COUNT, -1).sum(axis=1)
    details: Details = {
        "higher": dict(zip(names, plan.indicators.higher_is_better, strict=True)),
        "score_counts": histogram.tolist(),
        "fixed_weights": list(compress(names, ~np.isnan(plan.indicators.fixed_weights))),
        "has_estimated_textbook_weights": not (
            options.textbook or plan.customers.table.fits_in_sample
        ),
        "dimension_scores": {
            name: {str(n): mean_scores[row, index] for n, row in used_tiers.items()}
            for index, name in enumerate(model.dimension_weights, start=1)
        },
    }
    return RunFragment(
        summary=summary,
        details=details,
        titles=build_tier_titles(model.k, MessageCatalog(options.language)),
        segment_metrics={n: {"mean_score": mean_scores[row, 0]} for n, row in used_tiers.items()},
    )


VALUE_JOB: Job[ValueOptions, ValuePlan] = Job(
    name="value",
    options_type=ValueOptions,
    model_types=[ValueModel],
    list_tables=list_segmentation_tables,
    plan_function=plan_value,
    run_function=run_value,
    attribute_function=attribute_value,
    report_sections=VALUE_SECTIONS,
)
