"""Lloyd's k-means, on a weighted sample and as statistics that merge across blocks."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.numeric.arrays import normalize_rows, require_c_contiguous
from segmill.algorithms.numeric.distances import find_nearest_centers
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_sums
from segmill.algorithms.numeric.jit import jit_compile
from segmill.algorithms.numeric.moments import count_group_sizes
from segmill.algorithms.numeric.top_k import TopKRows
from segmill.errors import InputError, format_option

FARTHEST_ROW_COUNT = 512
"""Rows farthest from their centers that are kept to reseed empty or unsampled clusters."""

_TILE_SIZE = 1024


@dataclass(frozen=True)
class WeightedPoints:
    """Points that each represent `weights` rows. Indexing selects points and copies them.

    If `is_spherical`, points and centers have unit norm, so the nearest center is also the one
    with the highest cosine similarity.
    """

    points: np.ndarray  # (feature_count, point_count)
    weights: np.ndarray  # (point_count,)
    is_spherical: bool = False

    @classmethod
    def from_points(
        cls, points: np.ndarray, weight: float = 1.0, is_spherical: bool = False
    ) -> "WeightedPoints":
        """Give each of `points` (feature_count, point_count) the same `weight`."""
        weights = np.full(points.shape[1], float(weight))
        return cls(require_c_contiguous(points), weights, is_spherical)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, index: np.ndarray | slice) -> "WeightedPoints":
        points = require_c_contiguous(self.points[:, index])
        return WeightedPoints(points, self.weights[index].copy(), self.is_spherical)


@dataclass(frozen=True)
class KMeansFit:
    """Centers and their weighted sum of squared errors (SSE)."""

    centers: np.ndarray  # (k, feature_count)
    sse: float


@dataclass(frozen=True)
class LloydStatistics(PartialAggregate):
    """The sufficient statistics of one Lloyd iteration, and the errors of the current centers."""

    sizes: np.ndarray  # (k,)
    point_sums: ExactSums  # (k, feature_count)
    error_sums: ExactSums  # (k, 2): squared distances, distances
    farthest_rows: TopKRows  # scored by squared distance

    @classmethod
    def from_assignments(
        cls,
        points: np.ndarray,
        id_hashes: np.ndarray,
        labels: np.ndarray,
        squared_distances: np.ndarray,
        k: int,
    ) -> "LloydStatistics":
        """Aggregate `points` (feature_count, row_count), skipping rows with label -1.

        `id_hashes`, `labels` and `squared_distances` are (row_count,).
        """
        scores = np.where(labels < 0, -1.0, squared_distances)
        errors = np.stack([squared_distances, np.sqrt(squared_distances)])
        return cls(
            count_group_sizes(labels, k),
            compute_exact_sums(points, labels, k),
            compute_exact_sums(errors, labels, k),
            TopKRows.from_scores(FARTHEST_ROW_COUNT, scores, id_hashes, points),
        )

    @property
    def sse(self) -> float:
        """The SSE of all clusters."""
        return float(self.error_sums.sum_first_axis().value[0])

    @property
    def cluster_sse(self) -> np.ndarray:
        """Each cluster's sum of squared distances to its center: (k,)."""
        return self.error_sums.value[:, 0]

    @property
    def cluster_distance_sums(self) -> np.ndarray:
        """Each cluster's sum of distances to its center: (k,)."""
        return self.error_sums.value[:, 1]

    def compute_centers(self, is_spherical: bool = False) -> np.ndarray:
        """Return the cluster means (k, feature_count), reseeding empty clusters."""
        return _compute_centers(
            self.point_sums.value, self.sizes, self.farthest_rows.points, is_spherical
        )

    def compute_sse_reduction(self, centers: np.ndarray, is_spherical: bool = False) -> float:
        """Return the decrease in SSE from moving `centers` (k, feature_count) to the means."""
        means, next_centers = self.compute_centers(), self.compute_centers(is_spherical)
        current_excess = np.square(centers - means).sum(axis=1)
        next_excess = np.square(next_centers - means).sum(axis=1)
        return float((self.sizes * (current_excess - next_excess)).sum())


def run_lloyd(
    sample: WeightedPoints, centers: np.ndarray, tolerance: float = 0.0, max_iterations: int = 1000
) -> KMeansFit:
    """Run Lloyd's algorithm on `sample` from `centers` (k, feature_count).

    Stop when no label changes, or when an iteration reduces SSE by at most `tolerance * sse`.
    """
    labels, squared_distances = find_nearest_centers(sample.points, centers)
    sse = _compute_weighted_sum(sample.weights, squared_distances)
    for _ in range(max_iterations):
        centers = compute_cluster_means(sample, labels, len(centers), squared_distances)
        previous_labels, previous_sse = labels, sse
        labels, squared_distances = find_nearest_centers(sample.points, centers)
        sse = _compute_weighted_sum(sample.weights, squared_distances)
        if np.array_equal(previous_labels, labels):
            break
        if tolerance and previous_sse - sse <= tolerance * sse:
            break
    return KMeansFit(centers, sse)


def compute_cluster_means(
    sample: WeightedPoints, labels: np.ndarray, k: int, squared_distances: np.ndarray
) -> np.ndarray:
    """Return the weighted mean of each cluster in `labels` (point_count,): (k, feature_count).

    Empty clusters are reseeded at the points with the largest `squared_distances` (point_count,).
    """
    point_sums, sizes = _sum_clusters(sample.points, sample.weights, labels, k)
    if sizes.all():
        seed_indices = labels[:0]
    else:
        seed_indices = np.argsort(-squared_distances, kind="stable")[:FARTHEST_ROW_COUNT]
    return _compute_centers(point_sums, sizes, sample.points[:, seed_indices], sample.is_spherical)


def count_distinct_points(points: np.ndarray, threshold: int) -> int:
    """Count the distinct `points` (feature_count, point_count).

    A result below `threshold` is exact; any other is a lower bound.
    """
    prefix_count = np.unique(points[:, : 4 * threshold], axis=1).shape[1]
    return prefix_count if prefix_count >= threshold else np.unique(points, axis=1).shape[1]


def build_too_few_points_error(k: int, distinct_count: int) -> InputError:
    """Return the error for an input with only `distinct_count` distinct points, fewer than `k`."""
    remedy = (
        f"Use {format_option('k', int(distinct_count))} or lower, or add"
        if distinct_count > 1
        else "Add"
    )
    return InputError(
        f"Cannot make {k} segments: the input has only {distinct_count} distinct feature "
        f"vector{'s' * (distinct_count != 1)}, expected at least {k}. "
        f"{remedy} columns that differ between customers."
    )


def _compute_centers(
    point_sums: np.ndarray, sizes: np.ndarray, seed_points: np.ndarray, is_spherical: bool
) -> np.ndarray:
    """Divide `point_sums` by `sizes`. Empty clusters take the first distinct `seed_points`."""
    centers = point_sums / np.where(sizes > 0, sizes, 1)[:, None]
    empty_clusters = np.flatnonzero(sizes == 0)
    if len(empty_clusters):
        distinct_indices = np.sort(np.unique(seed_points, axis=1, return_index=True)[1])
        centers[empty_clusters] = seed_points[:, np.resize(distinct_indices, len(empty_clusters))].T
    return normalize_rows(centers) if is_spherical else centers


@jit_compile
def _sum_clusters(
    points: np.ndarray, weights: np.ndarray, labels: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    point_sums, sizes = np.zeros((k, len(points))), np.zeros(k)
    for start in range(0, len(labels), _TILE_SIZE):
        stop = start + _TILE_SIZE
        tile_labels, tile_weights = labels[start:stop], weights[start:stop]
        # Each sum waits for its previous addition, so four features are summed side by side.
        for j in range(0, len(points) - 3, 4):
            x0, x1 = points[j, start:stop], points[j + 1, start:stop]
            x2, x3 = points[j + 2, start:stop], points[j + 3, start:stop]
            for i in range(len(tile_labels)):
                label, weight, first = np.uint64(tile_labels[i]), tile_weights[i], np.uint64(j)
                point_sums[label, first] += weight * x0[i]
                point_sums[label, first + np.uint64(1)] += weight * x1[i]
                point_sums[label, first + np.uint64(2)] += weight * x2[i]
                point_sums[label, first + np.uint64(3)] += weight * x3[i]
        for j in range(len(points) - len(points) % 4, len(points)):
            feature = points[j, start:stop]
            for i in range(len(tile_labels)):
                point_sums[np.uint64(tile_labels[i]), j] += tile_weights[i] * feature[i]
        for i in range(len(tile_labels)):
            sizes[tile_labels[i]] += tile_weights[i]
    return point_sums, sizes


def _compute_weighted_sum(weights: np.ndarray, values: np.ndarray) -> float:
    # Not a BLAS dot product, whose rounding depends on the thread count.
    return float((weights * values).sum())
