"""What both multi-pass methods share: many small clusters, outliers set aside, and cuts."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.algorithms.clustering.density import MIN_ROWS_PER_CLUSTER
from segmill.algorithms.clustering.kmeans import WeightedPoints, count_distinct_points
from segmill.algorithms.clustering.multipass import (
    FirstPass,
    fit_first_pass_centers,
    flag_outlier_clusters,
)
from segmill.algorithms.numeric.distances import find_nearest_centers
from segmill.errors import InputError, format_option
from segmill.jobs.common.assignment import AssignmentStatistics
from segmill.jobs.common.output import RunFragment
from segmill.jobs.common.rank_start import run_lloyd_pass
from segmill.jobs.segment.model import ClusteringStatistics
from segmill.jobs.segment.models.first_pass import FirstPassModel
from segmill.jobs.segment.problem import ClusteringProblem
from segmill.options.base import MAX_K
from segmill.progress import log_progress
from segmill.storage.format_v1.segment import CutSplit


@dataclass(frozen=True)
class FirstPassFit:
    """A first pass, and the sampled rows that it does not set aside."""

    first_pass: FirstPass
    is_inlier: np.ndarray
    inliers: WeightedPoints
    fragment: RunFragment


def get_max_k(problem: ClusteringProblem) -> int:
    """Return the highest k that the second pass may need."""
    return max([problem.k or problem.options.k_range[1], *problem.options.cuts])


def fit_first_pass(problem: ClusteringProblem, default_first_k: int) -> FirstPassFit:
    """Fit a first pass, or reuse the stored one, and check that it has enough clusters."""
    sample = problem.sample
    if problem.k:
        problem.resolve_k(sample)
    if problem.first_pass:
        first_pass, fragment = problem.first_pass, RunFragment()
    else:
        first_pass, fragment = _fit_small_clusters(problem, default_first_k)
    inlier_count = len(first_pass.inlier_clusters)
    if (requested_k := max([problem.k or 0, *problem.options.cuts])) > inlier_count:
        raise InputError(
            f"Cannot make {requested_k} segments from the first pass's {inlier_count} clusters "
            f"that are not outliers. Ask for fewer, or raise {format_option('first_k')}."
        )
    nearest = find_nearest_centers(sample.points, first_pass.centers)
    is_inlier = ~first_pass.flag_outlier_rows(nearest.labels, nearest.squared_distances)
    return FirstPassFit(first_pass, is_inlier, sample[is_inlier], fragment)


def _fit_small_clusters(
    problem: ClusteringProblem, default_first_k: int
) -> tuple[FirstPass, RunFragment]:
    sample, requested_k, max_k = problem.sample, problem.options.first_k, get_max_k(problem)
    if requested_k and requested_k < max_k:
        raise InputError(
            f"{format_option('first_k', requested_k)} is below the {max_k} segments requested. "
            "Raise it."
        )
    first_k = min(
        requested_k or default_first_k,
        max(len(sample) // MIN_ROWS_PER_CLUSTER, max_k),
        MAX_K,
        count_distinct_points(sample.points, MAX_K),
    )
    fragment = RunFragment()
    if requested_k and first_k < requested_k:
        fragment = RunFragment(
            notes=[{"note": "first k lowered", "asked": requested_k, "count": first_k}]
        )
    log_progress(f"First pass: {first_k} clusters")
    centers = fit_first_pass_centers(sample, first_k)
    statistics = run_lloyd_pass(problem.point_blocks, centers)
    return flag_outlier_clusters(centers, statistics.sizes, statistics.cluster_sse, max_k), fragment


def summarize_first_pass(
    model: FirstPassModel,
    statistics: AssignmentStatistics[ClusteringStatistics[np.ndarray | None]],
    assignments: DataFrame,
) -> RunFragment:
    """Return the method's own metrics, from the last pass and its unformatted `assignments`."""
    fragment = RunFragment(
        summary={
            "first_k": len(model.first_pass.centers),
            "set_aside": statistics.clusters.sizes[0],
        }
    )
    if (transitions := statistics.job.method) is None:
        return fragment
    return fragment + RunFragment(
        summary={"splits": _list_splits(model, transitions)},
        tables={"cuts": _build_cuts_table(model, assignments)},
    )


def _list_splits(model: FirstPassModel, transitions: np.ndarray) -> list[CutSplit]:
    def get_number(k: int, cluster: int) -> int:
        return int(model.segment_numbers[cluster] if k == model.k else cluster)

    return [
        {
            "k": k,
            "segment": get_number(k, cluster),
            "next_k": next_k,
            "next_segment": get_number(next_k, next_cluster),
            "size": counts[cluster, next_cluster],
        }
        for (k, next_k), counts in zip(pairwise(model.cut_sizes), transitions, strict=True)
        for cluster, next_cluster in zip(*np.nonzero(counts), strict=True)
    ]


def _build_cuts_table(model: FirstPassModel, assignments: DataFrame) -> DataFrame:
    """Return a row for each customer and k, with the customer's segment at the next k."""
    ks, null = list(map(F.lit, model.cut_sizes)), F.lit(None).cast("int")
    segments = [
        model.get_segment_number(F.col("segment")) if k == model.k else F.col("cuts")[index]
        for index, k in enumerate(model.cut_sizes)
    ]
    rows = [
        F.struct(
            k.alias("k"),
            segment.alias("segment"),
            next_k.alias("next_k"),
            next_segment.alias("next_segment"),
        )
        for k, segment, next_k, next_segment in zip(
            ks, segments, [*ks[1:], null], [*segments[1:], null], strict=True
        )
    ]
    return assignments.select("customer_id", F.inline(F.array(*rows)))
