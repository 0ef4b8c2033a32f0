"""Centers for a rerun of `load`: the previous segments, unless a new load shape appears.

Load shapes form a continuum, where Lloyd's algorithm can relabel many meters and reduce SSE by 10%
only by moving boundaries. An SSE reduction alone therefore does not justify a refit.
"""

from typing import NamedTuple

import numpy as np

from segmill.algorithms.clustering.kmeans import WeightedPoints, compute_cluster_means
from segmill.algorithms.clustering.refinement import MIN_RESEGMENTATION_GAIN, fit_centers
from segmill.algorithms.numeric.distances import find_nearest_centers

_ABSOLUTE_TOLERANCE = 1e-18  # absorbs rounding error when SSE is 0


class RerunCenters(NamedTuple):
    """`is_continued` is true if `centers` are the previous segments' means, and are final."""

    centers: np.ndarray  # (k, feature_count)
    is_continued: bool


def continue_or_fit_centers(
    sample: WeightedPoints, k: int, previous_clusters: np.ndarray | None
) -> RerunCenters:
    """Return the means of `previous_clusters`, or a refit that has a new center.

    The refit must reduce SSE by `MIN_RESEGMENTATION_GAIN`. A center is new if its squared distance
    to every mean exceeds the points' mean squared distance to their nearest mean.

    `previous_clusters` (point_count,) is each point's 1-based cluster under the previous model, or
    0 for none. The result is also a refit unless they give exactly `k` nonempty clusters.
    """
    refit = RerunCenters(fit_centers(sample, k, previous_clusters), is_continued=False)
    if previous_clusters is None:
        return refit
    is_labeled = previous_clusters > 0
    clusters, labels = np.unique(previous_clusters[is_labeled], return_inverse=True)
    if len(clusters) != k:
        return refit
    means = compute_cluster_means(sample[is_labeled], labels, k, np.zeros(len(labels)))
    nearest = find_nearest_centers(sample.points, means)
    continued_mse, refit_mse = (
        np.average(assigned.squared_distances, weights=sample.weights)
        for assigned in (nearest, find_nearest_centers(sample.points, refit.centers))
    )
    is_improved = refit_mse < continued_mse * (1 - MIN_RESEGMENTATION_GAIN) - _ABSOLUTE_TOLERANCE
    center_distances = find_nearest_centers(refit.centers.T, means).squared_distances
    has_new_center = center_distances.max() > continued_mse
    if (is_improved and has_new_center) or len(np.unique(nearest.labels)) < k:
        return refit
    return RerunCenters(means, is_continued=True)
