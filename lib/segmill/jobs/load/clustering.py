"""Spherical k-means on the meters' factors, and the pass that assigns every meter."""

from dataclasses import dataclass, replace

import numpy as np

from segmill.algorithms.clustering.k_selection import select_k
from segmill.algorithms.clustering.kmeans import (
    WeightedPoints,
    build_too_few_points_error,
    count_distinct_points,
)
from segmill.algorithms.clustering.refinement import MAX_REFINEMENT_PASSES, propose_centers
from segmill.algorithms.factorization.continuation import continue_or_fit_centers
from segmill.inputs.meters.readings import MeterDataset
from segmill.jobs.common.assignment import AssignmentPass
from segmill.jobs.common.output import RunFragment
from segmill.jobs.common.previous_run import PreviousRun
from segmill.jobs.common.selection_summary import summarize_k_selection
from segmill.jobs.load.assignment import LoadStatistics, MeterAnalyses, assign_meters
from segmill.jobs.load.model import LoadModel
from segmill.jobs.load.solver import (
    FactorizationFit,
    SolverState,
)
from segmill.options.jobs.load import LoadOptions
from segmill.progress import log_progress

_DISTINCT_DECIMALS = 9  # meters that differ only by rounding are one point


@dataclass(frozen=True)
class LoadClusters:
    """A model with centers, and its last pass over all meters."""

    model: LoadModel
    assignment: AssignmentPass[LoadStatistics]
    state: SolverState
    pass_count: int
    fragment: RunFragment


def cluster_meters(
    meters: MeterDataset,
    fit: FactorizationFit,
    options: LoadOptions,
    previous: PreviousRun | None,
    analyses: MeterAnalyses,
) -> LoadClusters:
    """Find centers on the sample, and refine them on all meters unless they are continued."""
    sample = fit.sample
    points = WeightedPoints.from_points(
        fit.model.compute_points(sample), meters.meter_count / len(sample), is_spherical=True
    )
    k, fragment = _resolve_k(points, options, previous)
    log_progress(f"Finding {k} segments")
    previous_clusters = previous.find_clusters(sample.id_hashes) if previous else None
    centers: np.ndarray | None
    centers, is_continued = continue_or_fit_centers(points, k, previous_clusters)
    pass_count = 0
    while centers is not None and pass_count < MAX_REFINEMENT_PASSES:
        model = replace(fit.model, centers=centers, segment_numbers=np.arange(k + 1))
        assignment, pass_count = assign_meters(meters, model, sample, analyses), pass_count + 1
        if meters.fits_in_sample or is_continued:
            break
        centers = propose_centers(points, sample.id_hashes, centers, assignment.aggregate.job.lloyd)
    state = SolverState.from_pass(model, assignment.aggregate.job.factors, assignment.tables)
    return LoadClusters(model, assignment, state, pass_count, fragment)


def _resolve_k(
    points: WeightedPoints, options: LoadOptions, previous: PreviousRun | None
) -> tuple[int, RunFragment]:
    k, fragment = options.k, RunFragment()
    if previous and "k" not in options.model_fields_set:
        k = previous.model.k
    if k == "auto":
        selection = select_k(points, options.k_range[0], options.k_range[1])
        k, fragment = selection.k, summarize_k_selection(selection)
    if (distinct_count := count_distinct_points(points.points.round(_DISTINCT_DECIMALS), k)) < k:
        raise build_too_few_points_error(k, distinct_count)
    return k, fragment
