"""What every `segment` run reports beyond its segments: cluster quality and a 2-D map."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from segmill.algorithms.clustering.kmeans import LloydStatistics, WeightedPoints
from segmill.algorithms.clustering.tendency import detect_clusters
from segmill.algorithms.metrics.agreement import build_contingency_table
from segmill.algorithms.metrics.cluster_quality import (
    SilhouetteScorer,
    compute_cluster_overlaps,
    compute_davies_bouldin,
    compute_separation,
)
from segmill.algorithms.preprocessing.pca import PrincipalComponents
from segmill.jobs.common.assignment import AssignmentStatistics
from segmill.jobs.common.output import RunFragment
from segmill.jobs.common.selection_summary import summarize_cluster_tendency
from segmill.jobs.segment.model import ClusteringStatistics, SegmentModel
from segmill.jobs.segment.problem import ClusteringProblem
from segmill.profiling.profiles import get_min_group_size
from segmill.storage.format_v1 import Details, Summary
from segmill.storage.format_v1.segment import PlaneGrid

_PLANE_ROWS = 30_000
_PLANE_PCA_ROWS = 5000
_MAX_ISOLATED_OVERLAP = 0.35  # the parts of one uniform column overlap by 0.5, others by more
_GRID_SIZE = 28
_GRID_QUANTILES = (0.002, 0.998)  # so that a few outliers do not compress the grid


@dataclass(frozen=True)
class ClusterMetrics:
    """Each is None where it is undefined, as for one cluster."""

    sse: float
    separation: float | None
    silhouette: float | None
    davies_bouldin: float | None


def compute_cluster_metrics(
    centers: np.ndarray, statistics: LloydStatistics, sample: WeightedPoints, clusters: np.ndarray
) -> ClusterMetrics:
    """Rate a fit on all rows, except for the silhouette, whose cost is quadratic in the rows.

    `clusters` holds the 1-based clusters of the first rows of `sample`.
    """
    mean_distances = statistics.cluster_distance_sums / statistics.sizes
    return ClusterMetrics(
        sse=statistics.sse,
        separation=compute_separation(centers),
        silhouette=SilhouetteScorer(sample.points).score_labels(clusters - 1),
        davies_bouldin=compute_davies_bouldin(centers, mean_distances),
    )


def summarize_clusters(
    problem: ClusteringProblem,
    model: SegmentModel[Any],
    statistics: AssignmentStatistics[ClusteringStatistics[Any]],
) -> RunFragment:
    """Return the quality metrics, the transform's summary and the map of a numbered `model`."""
    sample, transform = problem.sample, model.feature_transform
    head = problem.customers.sample.limit_rows(_PLANE_ROWS)
    clusters = model.predict(head).clusters
    metrics = compute_cluster_metrics(model.centers, statistics.job.lloyd, sample, clusters)
    summary: Summary = {
        "sse": metrics.sse,
        "separation": metrics.separation,
        "silhouette": metrics.silhouette,
        "davies_bouldin": metrics.davies_bouldin,
        "logged": [model.schema.names[index] for index in np.flatnonzero(transform.log_units)],
    }
    if transform.components:
        summary["explained_variance"] = transform.components.explained_variance_ratio.tolist()
    details: Details = {}
    if len(sample.points) > 1:
        details["plane"] = _build_plane_grid(
            sample.points[:, : len(head)],
            model.segment_numbers[clusters],
            statistics.customer_count,
        )
    return (
        RunFragment(summary=summary, details=details)
        + problem.transform_fragment
        + _summarize_tendency(problem, model.centers, statistics.job.lloyd)
    )


def _summarize_tendency(
    problem: ClusteringProblem, centers: np.ndarray, statistics: LloydStatistics
) -> RunFragment:
    """Report whether the data has clusters, if k was given. Selecting k reports it otherwise."""
    # The test assumes convex clusters, so it would deny those that density merging finds.
    if problem.k is None or len(centers) < 2 or problem.options.merge == "density":
        return RunFragment()
    # An isolated cluster may be too small to appear among the tested rows.
    overlaps = compute_cluster_overlaps(
        centers, statistics.cluster_distance_sums / statistics.sizes
    )
    has_clusters = bool(overlaps.min() < _MAX_ISOLATED_OVERLAP) or detect_clusters(problem.sample)
    return summarize_cluster_tendency(has_clusters, len(centers))


def _build_plane_grid(points: np.ndarray, segments: np.ndarray, customer_count: int) -> PlaneGrid:
    """Count `points` on a grid over the first two principal components.

    A cell below the minimum group size is left out, so that no mark is one customer.
    """
    components = PrincipalComponents.from_points(points[:, :_PLANE_PCA_ROWS], 2)
    coordinates = points if len(points) == 2 else components.transform(points)
    lower, upper = np.quantile(coordinates, _GRID_QUANTILES, axis=1)[..., None]
    fractions = (coordinates - lower) / np.where(upper > lower, upper - lower, 1)
    x, y = (fractions * _GRID_SIZE).astype(int).clip(0, _GRID_SIZE - 1)
    counts = build_contingency_table(
        x * _GRID_SIZE + y, segments, (_GRID_SIZE**2, segments.max() + 1)
    )
    cells = np.flatnonzero(counts.sum(axis=1) >= get_min_group_size(customer_count))
    columns = [
        *np.divmod(cells, _GRID_SIZE),
        counts[cells].argmax(axis=1),
        counts[cells].sum(axis=1),
    ]
    return {
        "cells": np.stack(columns, axis=1).tolist(),
        "explained": components.explained_variance_ratio.sum(),
    }
