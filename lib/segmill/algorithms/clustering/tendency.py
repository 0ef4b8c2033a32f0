"""Tests whether data has distinct clusters, at any cluster count."""

from itertools import combinations

import numpy as np

from segmill.algorithms.clustering.kmeans import WeightedPoints, run_lloyd
from segmill.algorithms.clustering.local_search import adjust_center_count
from segmill.algorithms.numeric.distances import find_two_nearest_centers
from segmill.algorithms.numeric.modes import label_modes

# These sizes bound the cost of the test, whatever the size of the input.
_MAX_ROWS = 1500
_MAX_DIMENSIONS = 12
_MAX_COLUMNWISE_FEATURES = 50
_POWER_ITERATIONS = 2
_LLOYD_ITERATIONS = 6

_CLUSTER_COUNTS = (2, 3, 5, 8, 13, 20, 35, 60, 100)
_MIN_SILHOUETTE_MARGIN = 0.05  # over data without clusters
_MAX_GAP_TEST_K = 8  # more clusters hide each other in a projection
_MIN_GAP_Z_SCORE = 4.5  # high, as about a thousand histogram bins are tested
_MAX_TIED_SHARE = 0.9  # of the rows that have the median of a tested feature
_MEDIAN_ROWS = 99  # enough to find a value that most rows have
_MIN_SCALE_VALUES = 5  # fewer distinct values are groups, rather than a rounded scale

MIN_ROWS_PER_CLUSTER = 5
"""With nearly one cluster per row, every metric is near its optimum."""


def detect_clusters(sample: WeightedPoints) -> bool:
    """Return whether k-means, at some k, finds a gap in `sample` or a high silhouette.

    The silhouette must exceed those of uniform and normal data with the same principal variances.
    """
    rng = np.random.default_rng(2)
    points = sample.points[:, :_MAX_ROWS]
    # A rare flag is constant for most rows, but would add a whole dimension to the references.
    is_varying = (points == np.median(points[:, :_MEDIAN_ROWS], axis=1)[:, None]).mean(
        axis=1
    ) < _MAX_TIED_SHARE
    points = points[is_varying] if is_varying.any() else points
    if len(points) <= _MAX_COLUMNWISE_FEATURES:
        steps = np.array([_find_rounding_step(feature) for feature in points])
        points = points + rng.random(points.shape) * steps[:, None]  # integers are no clusters
        if any(label_modes(feature, _MIN_GAP_Z_SCORE).any() for feature in points[steps > 0]):
            return True
    points = _project_on_principal_axes(points, rng)
    stds = points.std(axis=1, keepdims=True)
    normal = rng.normal(size=points.shape) * stds
    uniform = rng.uniform(-1, 1, points.shape) * stds * 3**0.5
    centers = uniform_centers = None
    for k in _CLUSTER_COUNTS:
        if k > max(2, points.shape[1] // MIN_ROWS_PER_CLUSTER):
            break
        silhouette, centers = _fit_and_score(points, k, centers)
        if k <= _MAX_GAP_TEST_K and _detect_gap(points, centers):
            return True
        uniform_silhouette, uniform_centers = _fit_and_score(uniform, k, uniform_centers)
        threshold = silhouette - _MIN_SILHOUETTE_MARGIN
        if uniform_silhouette < threshold and _fit_and_score(normal, k, None)[0] < threshold:
            return True
    return False


def _detect_gap(points: np.ndarray, centers: np.ndarray) -> bool:
    """Return whether `points` have several modes along the line through any two `centers`."""
    return any(
        label_modes((first - second) @ points, _MIN_GAP_Z_SCORE).any()
        for first, second in combinations(centers, 2)
    )


def _find_rounding_step(values: np.ndarray) -> float:
    """Return the least difference between distinct `values` (row_count,); 0 if there are few."""
    distinct_values = np.unique(values)
    return np.diff(distinct_values).min() if len(distinct_values) >= _MIN_SCALE_VALUES else 0.0


def _project_on_principal_axes(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Reduce `points` (feature_count, point_count) to their leading axes, by randomized SVD."""
    centered = points - points.mean(axis=1, keepdims=True)
    if len(centered) > _MAX_DIMENSIONS:
        basis = rng.normal(size=(len(centered), _MAX_DIMENSIONS))
        for _ in range(_POWER_ITERATIONS):
            basis = np.linalg.qr(centered @ (centered.T @ basis)).Q
        centered = basis.T @ centered
    return np.linalg.eigh(centered @ centered.T).eigenvectors.T @ centered


def _fit_and_score(
    points: np.ndarray, k: int, initial_centers: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """Return the simplified silhouette and the `k` centers of `points` (feature_count, row_count).

    It measures distances to centers instead of to all points, so its cost is linear in the rows.
    """
    sample = WeightedPoints.from_points(points)
    centers = adjust_center_count(sample, initial_centers, k, np.random.default_rng(k))
    centers = run_lloyd(sample, centers, max_iterations=_LLOYD_ITERATIONS).centers
    nearest = find_two_nearest_centers(sample.points, centers)
    ratios = nearest.squared_distances / nearest.second_squared_distances.clip(1e-300)
    return float(1 - np.sqrt(ratios).mean()), centers
