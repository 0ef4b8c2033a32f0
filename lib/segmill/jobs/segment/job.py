"""Select features, scale them, find centers on the sample, refine them on all rows, describe."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from segmill.algorithms.clustering.kmeans import WeightedPoints, build_too_few_points_error
from segmill.algorithms.numeric.arrays import rank_descending
from segmill.errors import InputError, format_option
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.customers import CustomerDataset, build_customer_dataset
from segmill.inputs.feature_selection import FeatureSelection
from segmill.inputs.tables import SampledTable, open_table, sample_table
from segmill.jobs.common.description import (
    InputDescription,
    describe_customers,
    list_feature_roles,
)
from segmill.jobs.common.finalize import finalize_run
from segmill.jobs.common.job import Job, JobRequest, TablePlan, list_segmentation_tables
from segmill.jobs.common.output import JobOutput, RunFragment
from segmill.jobs.common.previous_run import PreviousRun, check_table_against_previous
from segmill.jobs.common.renumbering import renumber_segments
from segmill.jobs.common.run import Run
from segmill.jobs.segment.attribution import attribute_segment
from segmill.jobs.segment.features import fit_feature_transform, select_clustering_features
from segmill.jobs.segment.fitting import (
    RefinedFit,
    fit_on_sample,
    refine_on_all_rows,
    summarize_method,
)
from segmill.jobs.segment.metrics import summarize_clusters
from segmill.jobs.segment.model import SegmentModel
from segmill.jobs.segment.models.first_pass import FirstPassModel
from segmill.jobs.segment.models.types import SEGMENT_MODEL_TYPES
from segmill.jobs.segment.problem import ClusteringProblem
from segmill.jobs.segment.sizes import SizeRule, summarize_outliers
from segmill.jobs.segment.steering import restore_method_clusters, steer_segments
from segmill.options.jobs.segment import SegmentOptions
from segmill.reporting.sections.segment import SEGMENT_SECTIONS


@dataclass(frozen=True)
class SegmentPlan(TablePlan[SegmentOptions]):
    """`k` is None if it is to be selected. `recut_model` is the model that `recut` reuses."""

    customers: CustomerDataset
    selection: FeatureSelection
    selection_fragment: RunFragment
    k: int | None
    previous: PreviousRun | None
    recut_model: FirstPassModel | None

    def describe_input(self) -> InputDescription:
        return describe_customers(self.customers, list_feature_roles(self.selection))


def plan_segment(request: JobRequest[SegmentOptions]) -> SegmentPlan:
    """Sample the input, check it against the previous run, and select the features."""
    options = request.options
    table = sample_table(open_table(request.data, options, options.join), options)
    previous = check_table_against_previous(request, table)
    recut_model = _get_recut_model(previous) if options.recut else None
    if recut_model:
        selection, fragment = _reuse_features(table, recut_model), RunFragment()
    else:
        selection, fragment = select_clustering_features(table, options)
    customers = build_customer_dataset(
        table, selection.features, _resolve_grade_column(table, selection, options)
    )
    k = _get_requested_k(options)
    if previous and "k" not in options.model_fields_set and not options.cuts:
        k = restore_method_clusters(previous).model.k
    if k and k > table.row_count:
        raise build_too_few_points_error(k, table.row_count)
    return SegmentPlan(request, customers, selection, fragment, k, previous, recut_model)


def run_segment(plan: SegmentPlan) -> Run:
    """Cluster every customer, and number and describe the segments."""
    options, customers = plan.options, plan.customers
    problem = build_problem(plan)
    outlier_regions = SizeRule.from_problem(problem).find_returning_outliers(plan.previous)
    sample_fit = fit_on_sample(problem, outlier_regions)
    fit = refine_on_all_rows(problem, sample_fit.model)
    model = _number_segments(plan, fit)
    method_fragment = sample_fit.summarize_fit(model.segment_numbers) + summarize_method(
        model, fit.assignment
    )

    model, assignment = steer_segments(problem, model, fit.assignment, plan.previous)
    fragment = (
        RunFragment(summary={"method": options.method})
        + plan.selection_fragment
        + method_fragment
        + fit.fragment
        + summarize_clusters(problem, model, assignment.aggregate)
        + summarize_outliers(model, assignment)
    )
    output = JobOutput(
        customers.table.source, customers.schema, customers.sample, model, assignment, fragment
    )
    return finalize_run(plan, output, plan.previous)


def build_problem(plan: SegmentPlan) -> ClusteringProblem:
    """Fit the feature transform, or reuse that of a recut, and apply it to the sample."""
    customers, recut_model = plan.customers, plan.recut_model
    if recut_model:
        transform, fragment = recut_model.feature_transform, RunFragment()
    else:
        transform, fragment = fit_feature_transform(customers, plan.options)
    points = transform.transform(customers.sample.features)
    sample = WeightedPoints.from_points(points, customers.sample_weight)
    problem = ClusteringProblem(
        customers,
        customers.feature_blocks,
        plan.options,
        transform,
        sample,
        plan.k,
        transform_fragment=fragment,
    )
    if recut_model:
        return replace(problem, first_pass=recut_model.first_pass)
    if plan.previous:
        previous_clusters = restore_method_clusters(plan.previous).find_clusters(
            customers.sample.id_hashes
        )
        return replace(problem, previous_clusters=previous_clusters)
    return problem


def _get_requested_k(options: SegmentOptions) -> int | None:
    """Return `k`, or the first of `cuts`; None for auto."""
    return options.k if isinstance(options.k, int) else next(iter(options.cuts), None)


def _get_recut_model(previous: PreviousRun | None) -> FirstPassModel:
    if previous is None or not isinstance(previous.model, FirstPassModel):
        raise InputError(
            f"{format_option('recut', True)} needs a previous multipass run. Leave it out."
        )
    return previous.model


def _reuse_features(table: SampledTable, model: FirstPassModel) -> FeatureSelection:
    """Return the model's features, with the names and text formats that `table` has."""
    features = []
    for column in model.schema.features:
        current = table.resolve_column(table.resolve_name(column.name), column.kind)
        features.append(replace(column, name=current.name, text_format=current.text_format))
    return FeatureSelection(tuple(features), left_out=(), suspected_codes=())


def _resolve_grade_column(
    table: SampledTable, selection: FeatureSelection, options: SegmentOptions
) -> list[ColumnSpec]:
    """Return the `order_by` column, unless it is already a feature."""
    if not options.order_by:
        return []
    name = table.resolve_name(options.order_by)
    kinds = {column.name: column.kind for column in selection.features}
    if kinds.get(name) == "category":
        raise InputError(
            f"{format_option('order_by')} needs numbers, but '{name}' is a category. "
            "Name another column."
        )
    return [] if name in kinds else [table.resolve_column(name, "number")]


def _number_segments(plan: SegmentPlan, fit: RefinedFit) -> SegmentModel[Any]:
    customers, clusters = plan.customers, fit.assignment.aggregate.clusters
    if not plan.options.order_by:
        previous = plan.previous and restore_method_clusters(plan.previous)
        return renumber_segments(fit.model, customers.sample, clusters.sizes, previous)
    column_index = customers.schema.names.index(customers.table.resolve_name(plan.options.order_by))
    means = np.nan_to_num(clusters.moments.mean[1:, column_index], nan=-np.inf)
    return replace(fit.model, segment_numbers=rank_descending(means))


def _list_tables(options: SegmentOptions, previous_date: date | None) -> list[str]:
    has_further_cuts = bool(set(options.cuts) - {_get_requested_k(options)})
    return list_segmentation_tables(options, previous_date) + ["cuts"] * has_further_cuts


SEGMENT_JOB = Job(
    name="segment",
    options_type=SegmentOptions,
    model_types=SEGMENT_MODEL_TYPES,
    list_tables=_list_tables,
    plan_function=plan_segment,
    run_function=run_segment,
    attribute_function=attribute_segment,
    report_sections=SEGMENT_SECTIONS,
)
