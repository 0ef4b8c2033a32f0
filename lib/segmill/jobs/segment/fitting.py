"""Fits a clustering method on the sample, and refines its centers on all rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segmill.algorithms.clustering.min_size import OutlierRegion, flag_outliers
from segmill.algorithms.clustering.refinement import MAX_REFINEMENT_PASSES, augment_sample
from segmill.inputs.blocks import Block
from segmill.jobs.common.assignment import AssignmentPass, run_assignment_pass
from segmill.jobs.common.output import RunFragment
from segmill.jobs.segment.methods.density import fit_density
from segmill.jobs.segment.methods.first_pass import summarize_first_pass
from segmill.jobs.segment.methods.fuzzy import fit_fuzzy, summarize_fuzzy
from segmill.jobs.segment.methods.kmeans import fit_kmeans
from segmill.jobs.segment.methods.multipass import fit_multipass
from segmill.jobs.segment.methods.som import fit_som, summarize_som
from segmill.jobs.segment.model import ClusteringStatistics, SegmentModel
from segmill.jobs.segment.models.first_pass import FirstPassModel
from segmill.jobs.segment.models.fuzzy import FuzzyModel
from segmill.jobs.segment.models.som import SomModel
from segmill.jobs.segment.problem import ClusteringProblem, SampleFit
from segmill.jobs.segment.sizes import SizeRule

_MAX_SAMPLE_FITS = 3  # a fit without the known outliers seldom finds more
_MAX_REQUIRED_FRACTION = 0.8  # nearest centers rarely give clusters of more equal sizes

FIT_FUNCTIONS: dict[str, Callable[[ClusteringProblem], SampleFit]] = {
    "kmeans": fit_kmeans,
    "fuzzy": fit_fuzzy,
    "som": fit_som,
    "multipass": fit_multipass,
}


@dataclass(frozen=True)
class RefinedFit:
    """The final model, and its pass over all rows."""

    model: SegmentModel[Any]
    assignment: AssignmentPass[ClusteringStatistics[Any]]
    fragment: RunFragment


def fit_on_sample(
    problem: ClusteringProblem, outlier_regions: tuple[OutlierRegion, ...] = ()
) -> SampleFit:
    """Fit the method that the problem's options name, without the rows in `outlier_regions`.

    If the sample is the whole table, small and distant groups are set aside and the method is
    fitted again. Otherwise only a pass over all rows gives their sizes.
    """
    options, rule = problem.options, SizeRule.from_problem(problem)
    fit_method = fit_density if options.merge == "density" else FIT_FUNCTIONS[options.method]
    rule.check_capacity(problem.k or 1)
    problem = _limit_k_range(problem, rule)
    for _ in range(_MAX_SAMPLE_FITS):
        inlier_problem = _remove_outliers(problem, outlier_regions)
        fit = fit_method(inlier_problem)
        model = replace(fit.model, outlier_regions=outlier_regions)
        has_first_pass = isinstance(model, FirstPassModel)
        fits_in_sample = problem.customers.table.fits_in_sample
        if has_first_pass or not fits_in_sample or not rule.can_adjust(model):
            break
        model = rule.set_aside_groups(model, inlier_problem.sample)
        if len(model.outlier_regions) == len(outlier_regions):
            break
        outlier_regions = model.outlier_regions
    return replace(fit, model=model)


def refine_on_all_rows(problem: ClusteringProblem, model: SegmentModel[Any]) -> RefinedFit:
    """Assign all rows, and again while a pass suggests better centers or finds a small cluster."""
    customers, rule = problem.customers, SizeRule.from_problem(problem)
    has_seen_all_rows = customers.table.fits_in_sample or problem.options.init == "rank"
    should_refine = model.is_refinable and not has_seen_all_rows
    for pass_count in range(1, MAX_REFINEMENT_PASSES + 1):
        assignment = run_assignment_pass(customers, model, model.score_with_statistics)
        statistics = assignment.aggregate.job
        has_small_cluster = (
            rule.can_adjust(model) and 0 < statistics.lloyd.sizes.min() < rule.min_size
        )
        if not (should_refine or has_small_cluster) or pass_count == MAX_REFINEMENT_PASSES:
            break
        sample, id_hashes = problem.sample, customers.sample.id_hashes
        if (is_used := model.select_refinement_rows(customers.sample)) is not None:
            sample, id_hashes = sample[is_used], id_hashes[is_used]
        centers = model.propose_centers(sample, id_hashes, statistics) if should_refine else None
        if centers is None and not has_small_cluster:
            break
        next_model = model if centers is None else replace(model, centers=centers)
        if rule.can_adjust(model):
            sample = augment_sample(sample, id_hashes, model.centers, statistics.lloyd)
            next_model = rule.set_aside_groups(next_model, sample)
            sample = sample[~flag_outliers(sample.points, next_model.outlier_regions)]
            if (centers := rule.absorb_groups(next_model, sample)) is not None:
                # Further Lloyd iterations would restore the small cluster.
                next_model, should_refine = replace(next_model, centers=centers), False
        has_same_regions = len(next_model.outlier_regions) == len(model.outlier_regions)
        if has_same_regions and np.array_equal(next_model.centers, model.centers):
            break
        model = next_model
    model.check_clusters_nonempty(statistics.lloyd)
    rule.check_sizes(model, statistics.lloyd.sizes)
    fragment = RunFragment(summary={"passes": pass_count})
    if pass_count == MAX_REFINEMENT_PASSES:
        fragment += RunFragment(notes=[{"note": "unsettled", "passes": pass_count}])
    return RefinedFit(model, assignment, fragment)


def _limit_k_range(problem: ClusteringProblem, rule: SizeRule) -> ClusteringProblem:
    """Keep the selection of k to the values at which a required size leaves some slack."""
    if problem.k or not rule.is_required:
        return problem
    min_k, max_k = problem.options.min_k, problem.options.k_range[1]
    rule.check_capacity(min_k)
    capacity = int(_MAX_REQUIRED_FRACTION * problem.customers.table.row_count / rule.min_size)
    k_range = [min_k, max(min_k, min(max_k, capacity))]
    return replace(problem, options=problem.options.model_copy(update={"k_range": k_range}))


def _remove_outliers(
    problem: ClusteringProblem, regions: tuple[OutlierRegion, ...]
) -> ClusteringProblem:
    if not regions:
        return problem
    is_inlier, clusters = ~flag_outliers(problem.sample.points, regions), problem.previous_clusters
    transform = problem.feature_transform.transform

    def select_inliers(block: Block) -> Block:
        return block[np.flatnonzero(~flag_outliers(transform(block.features), regions))]

    return replace(
        problem,
        blocks=problem.blocks.map(select_inliers),
        sample=problem.sample[is_inlier],
        previous_clusters=None if clusters is None else clusters[is_inlier],
    )


def summarize_method(
    model: SegmentModel[Any], assignment: AssignmentPass[ClusteringStatistics[Any]]
) -> RunFragment:
    """Return the metrics that only the method of `model` has, from its last pass."""
    statistics = assignment.aggregate
    match model:
        case FuzzyModel():
            return summarize_fuzzy(model, statistics.job.method)
        case SomModel():
            return summarize_som(model, statistics)
        case FirstPassModel():
            return summarize_first_pass(model, statistics, assignment.tables["assignments"])
    return RunFragment()
