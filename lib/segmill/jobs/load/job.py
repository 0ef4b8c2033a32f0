"""Read the meters, factorize their loads jointly, and cluster the factors by cosine."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pyarrow as pa

from segmill.algorithms.factorization.address_penalty import ADDRESS_SEPARATOR
from segmill.algorithms.factorization.date_factors import orthonormalize_date_factors
from segmill.algorithms.factorization.tuning import tune_factorization
from segmill.algorithms.meters.usage import SHAPE_METRICS
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block, FeatureSchema
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.customers import MAX_PROFILE_CATEGORIES
from segmill.inputs.inference import infer_columns
from segmill.inputs.meters.cleaning import USED_STATUS
from segmill.inputs.meters.layouts.base import MeterLayout
from segmill.inputs.meters.layouts.detection import detect_meter_layout
from segmill.inputs.meters.readings import MeterDataset, read_meters
from segmill.jobs.common.description import InputDescription, describe_source
from segmill.jobs.common.finalize import finalize_run
from segmill.jobs.common.input_checks import (
    MIN_COUNT_RATIO,
    find_scale_violations,
)
from segmill.jobs.common.job import Job, JobRequest, Plan, list_segmentation_tables
from segmill.jobs.common.model import Model
from segmill.jobs.common.output import JobOutput, RunFragment
from segmill.jobs.common.previous_run import PreviousRun, check_against_previous
from segmill.jobs.common.renumbering import renumber_segments
from segmill.jobs.common.run import Run
from segmill.jobs.common.run_checks import find_run_violations
from segmill.jobs.load.analyses import prepare_analyses
from segmill.jobs.load.assignment import MeterAnalyses
from segmill.jobs.load.attribution import attribute_load
from segmill.jobs.load.clustering import LoadClusters, cluster_meters
from segmill.jobs.load.descriptors import join_descriptors, profile_descriptors
from segmill.jobs.load.metrics import summarize_load_segments
from segmill.jobs.load.model import LoadModel
from segmill.jobs.load.solver import (
    FactorizationFit,
    fit_load_model,
    has_address_term,
)
from segmill.messages.catalog import MessageCatalog
from segmill.messages.formatting import format_date
from segmill.options.jobs.load import LoadOptions
from segmill.progress import log_progress
from segmill.reporting.sections.load import LOAD_SECTIONS
from segmill.storage.format_v1.common import Note
from segmill.storage.format_v1.load import STORED_READ_OPTIONS


@dataclass(frozen=True)
class LoadPlan(Plan[LoadOptions]):
    layout: MeterLayout

    def describe_input(self) -> InputDescription:
        return describe_source(
            self.layout.source, self.layout.column_roles, self.layout.description
        )


def plan_load(request: JobRequest[LoadOptions]) -> LoadPlan:
    """Detect the layout. Reading the meters takes a pass, so it is left to the run."""
    return LoadPlan(request, detect_meter_layout(request.data, request.options))


def run_load(plan: LoadPlan) -> Run:
    """Factorize, cluster, and number and describe the segments."""
    options = plan.options
    meters = read_meters(plan.layout, options, has_previous_run=plan.request.previous is not None)
    previous = check_against_previous(plan.request, lambda model: _apply_model(model, meters))
    analyses = prepare_analyses(meters, options)
    fit, clusters = _fit_segments(meters, options, previous, analyses)
    statistics, tables = clusters.assignment.aggregate, clusters.assignment.tables
    model = renumber_segments(clusters.model, fit.sample, statistics.clusters.sizes, previous)
    fragment = (
        clusters.fragment
        + _summarize_input(meters, fit.sample)
        + _summarize_factorization(meters, fit, clusters, options)
        + summarize_load_segments(model, fit.sample, statistics, MessageCatalog(options.language))
        + RunFragment(tables={name: tables[name] for name in _list_meter_tables(options)})
    )
    for analysis, aggregate in zip(analyses.items, statistics.job.analyses.items, strict=True):
        fragment += analysis.summarize(aggregate, model.segment_numbers)
    model = model.with_meter_addresses(tables["factors"])
    output = JobOutput(
        meters.source, model.schema, fit.sample, model, clusters.assignment, fragment
    )
    if options.join or options.profile:
        output = _add_descriptors(plan, output)
    return finalize_run(plan, output, previous)


def _add_descriptors(plan: LoadPlan, output: JobOutput) -> JobOutput:
    tables, model = output.assignment.tables, output.model
    assignments = model.format_output_columns(tables["assignments"])
    source = join_descriptors(assignments, tables["meter_features"], plan.layout, plan.options)
    profiles = profile_descriptors(source, model.segment_numbers.max() + 1, plan.options)
    input_source = replace(output.source, join_matches=source.join_matches)
    return replace(output, source=input_source, further_profiles=profiles)


def _fit_segments(
    meters: MeterDataset,
    options: LoadOptions,
    previous: PreviousRun | None,
    analyses: MeterAnalyses,
) -> tuple[FactorizationFit, LoadClusters]:
    """Fit S to a sample if possible. The assignment pass then verifies it on all meters."""
    fit = fit_load_model(meters, _initialize_model(meters, options), options, prefer_sample=True)
    clusters = cluster_meters(meters, fit, options, previous, analyses)
    if fit.pass_count or clusters.state.is_converged:
        return fit, clusters
    fit = fit_load_model(meters, fit.model, options, prefer_sample=False)
    fit = replace(fit, pass_count=fit.pass_count + clusters.pass_count)
    return fit, cluster_meters(meters, fit, options, previous, analyses)


def _apply_model(model: Model, meters: MeterDataset) -> tuple[LoadModel, Block]:
    assert isinstance(model, LoadModel)
    adapted_model = model.adapt_to_period(meters)
    return adapted_model, adapted_model.transform(meters.sample)


def _initialize_model(meters: MeterDataset, options: LoadOptions) -> LoadModel:
    """Choose the rank, the penalties and the first S on the sample."""
    if options.rank and options.rank > meters.grid.day_count:
        raise InputError(
            f"{format_option('rank', options.rank)} needs at least as many days, but there are "
            f"{meters.grid.day_count}. Lower it."
        )
    log_progress("Choosing the rank and the penalties")
    date_factors, penalties = tune_factorization(
        meters.grid.compute_loads(meters.sample)[0],
        options.rank,
        beta=options.beta,
        gamma=options.gamma,
        ridge=options.ridge,
    )
    return LoadModel(
        id_name=meters.id_column,
        schema=_build_schema(meters, options),
        segment_numbers=np.arange(1),
        grid=meters.grid,
        date_factors=date_factors,
        basis=orthonormalize_date_factors(date_factors).basis,
        penalties=penalties,
        level_weights=np.empty(0),
        centers=np.empty((0, 0)),
        read_options={name: getattr(options, name) for name in STORED_READ_OPTIONS},
        period_starts=tuple(options.period_starts),
        address_columns=tuple(options.levels) if options.addresses is None else (),
    )


def _build_schema(meters: MeterDataset, options: LoadOptions) -> FeatureSchema:
    """Return the columns that describe a meter: its shape, its mean kW and its top-level area."""
    columns = [ColumnSpec(name, "number") for name in (*SHAPE_METRICS, "mean_kw")]
    if addresses := meters.sample["address"].drop_null().to_pylist():
        name = options.levels[0]
        areas = pa.array([address.partition(ADDRESS_SEPARATOR)[0] for address in addresses])
        area_column = infer_columns({name: areas}, options, {name: "category"})[name].column
        columns.append(area_column.limit_categories(MAX_PROFILE_CATEGORIES))
    return FeatureSchema(tuple(columns), len(SHAPE_METRICS))


def _summarize_input(meters: MeterDataset, sample: Block) -> RunFragment:
    mean_kw = sample.values[len(SHAPE_METRICS)]
    return RunFragment(
        summary={
            "rows_read": meters.rows_read,
            "readings": meters.status_counts,
            "coverage": meters.coverage,
            "slots": meters.grid.slot_count,
            "days": meters.grid.day_count,
            "first_day": format_date(meters.grid.first_day),
            "median_kw": np.nanmedian(mean_kw),
        },
        notes=[
            {"note": "readings", "count": f"{count:,}", "fate": [status]}
            for status, count in meters.status_counts.items()
            if status != USED_STATUS
        ],
    )


def _find_violations(earlier: Run, run: Run) -> list[str]:
    """Describe how `run` differs from `earlier`, including its coverage and its apparent unit."""
    before, now = earlier.record.summary, run.record.summary
    violations = find_run_violations(earlier, run)
    violations += find_scale_violations(
        "the median load", np.divide(now["median_kw"], before["median_kw"])
    )
    if now["coverage"] < MIN_COUNT_RATIO * before["coverage"]:
        violations.append(
            f"{now['coverage']:.0%} of the readings are present, "
            f"previously {before['coverage']:.0%}"
        )
    return violations


def _summarize_factorization(
    meters: MeterDataset, fit: FactorizationFit, clusters: LoadClusters, options: LoadOptions
) -> RunFragment:
    model, penalties, state = clusters.model, clusters.model.penalties, clusters.state
    pass_count = fit.pass_count + clusters.pass_count
    notes: list[Note] = [] if fit.is_converged else [{"note": "unsettled", "passes": pass_count}]
    return RunFragment(
        summary={
            "rank": model.rank,
            "penalties": {
                "alpha": penalties.alpha,
                "beta": penalties.beta,
                "gamma": penalties.gamma,
                "ridge": penalties.ridge,
            },
            "level_weights": dict(zip(options.levels, model.level_weights, strict=False)),
            "passes": pass_count,
            "objective": [*fit.objectives, state.objective],
            "gradient_norm": state.compute_gradient_norm(meters),
            "relative_error": state.relative_error,
        },
        notes=notes,
    )


def _list_meter_tables(options: LoadOptions) -> list[str]:
    return ["factors", "meter_features", *["bills"] * (options.tariffs is not None)]


def _list_tables(options: LoadOptions, previous_date: date | None) -> list[str]:
    address_tables = ["address_factors"] * has_address_term(options)
    return [
        *list_segmentation_tables(options, previous_date),
        *_list_meter_tables(options),
        *address_tables,
    ]


LOAD_JOB = Job(
    name="load",
    options_type=LoadOptions,
    model_types=[LoadModel],
    list_tables=_list_tables,
    plan_function=plan_load,
    run_function=run_load,
    find_violations=_find_violations,
    attribute_function=attribute_load,
    report_sections=LOAD_SECTIONS,
)
