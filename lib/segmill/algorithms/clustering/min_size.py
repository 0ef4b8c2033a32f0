"""K-means with a minimum cluster size: small groups are set aside if distant, else absorbed."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.clustering.kmeans import (
    KMeansFit,
    WeightedPoints,
    compute_cluster_means,
    count_distinct_points,
    run_lloyd,
)
from segmill.algorithms.clustering.local_search import search_centers
from segmill.algorithms.clustering.refinement import MIN_RESEGMENTATION_GAIN, OUTLIER_ERROR_RATIO
from segmill.algorithms.numeric.distances import compute_squared_distances, find_nearest_centers

# A larger group, or more rows in all, is a part of the population and not a set of outliers.
_MAX_GROUP_FRACTION = 0.02
_MAX_SET_ASIDE_FRACTION = 0.1

# Each member of a group of under ten can have its own sphere. A larger group that needs more
# spheres is a tail that adjoins the other rows.
_MAX_SPHERES_PER_GROUP = 9

_MAX_SET_ASIDE_ROUNDS = 40  # a round frees fewer than k centers, so scattered outliers need many
_MAX_ABSORPTION_ITERATIONS = 200
_ITERATIONS_AFTER_FEASIBLE = 10  # most of the remaining SSE reduction comes in the first few
_SIZE_MARGIN = 2  # standard errors of a size that is estimated from a sample


@dataclass(frozen=True)
class OutlierRegion:
    """A sphere around outliers, which reaches halfway to the nearest other row."""

    center: np.ndarray  # (feature_count,)
    squared_radius: float

    def flag_points(self, points: np.ndarray) -> np.ndarray:
        """Return the mask of `points` (feature_count, point_count) that are in the sphere."""
        return compute_squared_distances(points, self.center[None])[0] <= self.squared_radius


def flag_outliers(points: np.ndarray, regions: tuple[OutlierRegion, ...]) -> np.ndarray:
    """Return the mask of `points` (feature_count, point_count) that are in any of `regions`."""
    is_outlier = np.zeros(points.shape[1], bool)
    for region in regions:
        is_outlier |= region.flag_points(points)
    return is_outlier


def compute_cluster_sizes(sample: WeightedPoints, centers: np.ndarray) -> np.ndarray:
    """Return the weight nearest to each of `centers` (k, feature_count), rounded: (k,)."""
    labels = find_nearest_centers(sample.points, centers).labels
    return np.bincount(labels, sample.weights, len(centers)).round()


def set_aside_small_groups(
    sample: WeightedPoints, centers: np.ndarray, min_size: int, set_aside_count: int = 0
) -> tuple[np.ndarray, tuple[OutlierRegion, ...]]:
    """Enclose the distant clusters below `min_size` in regions, and refit `centers` without them.

    `centers` is (k, feature_count). `set_aside_count` rows have been removed from `sample` already.
    """
    k, row_count = len(centers), sample.weights.sum() + set_aside_count
    regions: tuple[OutlierRegion, ...] = ()
    for _ in range(_MAX_SET_ASIDE_ROUNDS):
        if not (new_regions := enclose_distant_groups(sample, centers, min_size, row_count)):
            break
        sample = sample[~flag_outliers(sample.points, new_regions)]
        if (
            round(sample.weights.sum()) < k * min_size
            or count_distinct_points(sample.points, k) < k
        ):
            break
        regions += new_regions
        is_occupied = compute_cluster_sizes(sample, centers) > 0
        centers = search_centers(sample, k, centers[is_occupied]).centers
    return centers, regions


def enclose_distant_groups(
    sample: WeightedPoints, centers: np.ndarray, min_size: int, row_count: float
) -> tuple[OutlierRegion, ...]:
    """Return regions around the clusters below `min_size` that are far from all larger ones.

    `centers` is (k, feature_count). `row_count` includes the rows already removed from `sample`.
    """
    sizes = compute_cluster_sizes(sample, centers)
    is_small = sizes < min_size
    if is_small.all() or not is_small.any():
        return ()
    labels = find_nearest_centers(sample.points, centers).labels
    errors = find_nearest_centers(sample.points, centers[~is_small]).squared_distances
    is_in_large = ~is_small[labels]
    typical_error = np.average(errors[is_in_large], weights=sample.weights[is_in_large])
    mean_errors = np.bincount(labels, sample.weights * errors, len(centers)) / sizes.clip(1)
    is_distant = is_small & (mean_errors > OUTLIER_ERROR_RATIO * typical_error)
    is_distant &= sizes <= max(_MAX_GROUP_FRACTION * row_count, _MAX_SPHERES_PER_GROUP)
    if sizes[~is_distant].sum() < (1 - _MAX_SET_ASIDE_FRACTION) * row_count:
        return ()
    return tuple(
        region
        for cluster in np.flatnonzero(is_distant)
        for region in _enclose_group(sample.points, labels == cluster, ~is_distant[labels])
    )


def _enclose_group(
    points: np.ndarray, is_member: np.ndarray, is_inlier: np.ndarray
) -> tuple[OutlierRegion, ...]:
    """Return regions that hold every member and no inlier; none if that takes too many.

    `points` is (feature_count, point_count), and both masks are (point_count,).
    """
    regions: list[OutlierRegion] = []
    is_uncovered = is_member.copy()
    while is_uncovered.any():
        uncovered = points[:, is_uncovered]
        mean = uncovered.mean(axis=1)
        center = uncovered[:, compute_squared_distances(uncovered, mean[None])[0].argmin()].copy()
        squared_distances = compute_squared_distances(points, center[None])[0]
        squared_radius = float(squared_distances[is_inlier].min()) / 4
        if len(regions) == _MAX_SPHERES_PER_GROUP or not squared_radius:
            return ()
        regions.append(OutlierRegion(center, squared_radius))
        is_uncovered &= squared_distances > squared_radius
    return tuple(regions)


def absorb_small_clusters(
    sample: WeightedPoints,
    centers: np.ndarray,
    min_size: int,
    previous_centers: np.ndarray | None = None,
) -> np.ndarray | None:
    """Return as many centers as `centers`, each nearest to `min_size` rows; None if none are found.

    The small clusters join their neighbors and the largest clusters are divided. If that fails,
    the small clusters grow instead. `previous_centers` are preferred as a start unless they fit
    clearly worse. Both arrays are (k, feature_count).
    """
    k, is_small = len(centers), compute_cluster_sizes(sample, centers) < min_size
    if not is_small.any():
        return centers
    if k * min_size > round(sample.weights.sum()):
        return None
    is_absorbed = is_small[find_nearest_centers(sample.points, centers).labels]
    fit = None
    if not is_small.all():
        start = _divide_largest_clusters(sample[~is_absorbed], centers[~is_small], k)
        # An extreme row moves any mean out of the data, so the second try leaves it out of means.
        fit = _run_constrained_lloyd(sample, start, min_size) or _run_constrained_lloyd(
            sample, start, min_size, is_absorbed
        )
    fit = fit or _run_constrained_lloyd(sample, centers, min_size)
    if previous_centers is not None and len(previous_centers) == k:
        previous_fit = _run_constrained_lloyd(sample, previous_centers, min_size)
        if previous_fit and not (
            fit and fit.sse < previous_fit.sse * (1 - MIN_RESEGMENTATION_GAIN)
        ):
            fit = previous_fit
    return fit.centers if fit else None


def _divide_largest_clusters(sample: WeightedPoints, centers: np.ndarray, k: int) -> np.ndarray:
    """Return `k` centers, by dividing the largest cluster at the mean of its widest axis."""
    while len(centers) < k:
        cluster = compute_cluster_sizes(sample, centers).argmax()
        members = sample[find_nearest_centers(sample.points, centers).labels == cluster]
        values = members.points[members.points.var(axis=1).argmax()]
        labels = (values > values.mean()).astype(np.int64)
        halves = compute_cluster_means(members, labels, 2, np.zeros(len(members)))
        halves = run_lloyd(members, halves, max_iterations=3).centers
        centers = np.vstack([np.delete(centers, cluster, axis=0), halves])
    return centers


def _run_constrained_lloyd(
    sample: WeightedPoints,
    centers: np.ndarray,
    min_size: int,
    is_ignored: np.ndarray | None = None,
) -> KMeansFit | None:
    """Return the best of Lloyd's iterates whose clusters all have `min_size` rows, if any has.

    A cluster that is too small gets a quota, which grows by its deficit in each iteration. Its
    center is the mean of that many rows, those that cost least to reassign. Rows in `is_ignored`
    (point_count,) count toward sizes, and not toward means.
    """
    k, weights = len(centers), sample.weights
    mean_weights = weights if is_ignored is None else np.where(is_ignored, 0.0, weights)
    mean_sample = WeightedPoints(sample.points, mean_weights)
    quotas, best_fit, feasible_count = np.zeros(k), None, 0
    for _ in range(_MAX_ABSORPTION_ITERATIONS):
        labels, errors = find_nearest_centers(sample.points, centers)
        sizes = np.bincount(labels, weights, k)
        size_errors = np.sqrt(np.bincount(labels, weights * (weights - 1).clip(0), k))
        deficits = (min_size - sizes + _SIZE_MARGIN * size_errors).round().clip(0)
        if not deficits.any():
            sse, feasible_count = float((weights * errors).sum()), feasible_count + 1
            if best_fit is None or sse < best_fit.sse:
                best_fit = KMeansFit(centers, sse)
            if feasible_count > _ITERATIONS_AFTER_FEASIBLE:
                break
        quotas = np.where(deficits > 0, np.maximum(quotas, sizes) + deficits, quotas)
        if quotas.max() > weights.sum():
            break
        means = compute_cluster_means(mean_sample, labels, k, errors)
        for cluster in np.flatnonzero(quotas > sizes):
            costs = compute_squared_distances(sample.points, centers[cluster][None])[0] - errors
            order = np.argsort(costs, kind="stable")
            rows = order[: np.searchsorted(np.cumsum(mean_weights[order]), quotas[cluster]) + 1]
            means[cluster] = np.average(sample.points[:, rows], 1, mean_weights[rows])
        centers = means
    return best_fit
