"""Multi-pass k-means: fit many small clusters, exclude outliers, then fit the segments."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.clustering.kmeans import WeightedPoints, run_lloyd
from segmill.algorithms.clustering.local_search import (
    adjust_center_count,
    build_coreset,
    search_centers,
)
from segmill.algorithms.numeric.distances import compute_center_distances, compute_squared_distances

_LLOYD_TOLERANCE = 1e-3  # first-pass clusters only summarize the data

# The outlier distance is this multiple of this quantile of the rows' neighborhood radii.
_OUTLIER_RADIUS_FACTOR = 2.5
_INLIER_QUANTILE = 0.97

# A neighborhood holds 1% of all rows, but less than an average segment and at least 3 rows.
_NEIGHBORHOOD_FRACTION = 0.01
_MAX_SEGMENT_FRACTION = 0.7
_MIN_NEIGHBORHOOD_ROWS = 3


@dataclass(frozen=True)
class FirstPass:
    """The first-pass clusters and the outlier rule derived from them."""

    centers: np.ndarray  # (first_k, feature_count)
    sizes: np.ndarray  # (first_k,)
    radii: np.ndarray  # (first_k,): root mean square distance to the center
    is_outlier: np.ndarray  # (first_k,)
    outlier_distance: float  # a row farther than this from its center is also an outlier

    def flag_outlier_rows(self, labels: np.ndarray, squared_distances: np.ndarray) -> np.ndarray:
        """Return the outlier mask of rows with these first-pass `labels`. All are (row_count,)."""
        return self.is_outlier[labels] | (squared_distances > self.outlier_distance**2)

    @property
    def inlier_clusters(self) -> WeightedPoints:
        """The centers of the clusters that are not outliers, weighted by size."""
        return WeightedPoints(self.centers.T, self.sizes.astype(float))[~self.is_outlier]


def fit_first_pass_centers(sample: WeightedPoints, first_k: int) -> np.ndarray:
    """Fit k-means++ and Lloyd's algorithm to a coreset of `sample`: (first_k, feature_count)."""
    rng = np.random.default_rng(0)
    coreset = build_coreset(sample, max(first_k // 3, 1), rng)
    initial_centers = adjust_center_count(coreset, None, first_k, rng)
    return run_lloyd(coreset, initial_centers, _LLOYD_TOLERANCE).centers


def flag_outlier_clusters(
    centers: np.ndarray, sizes: np.ndarray, cluster_sse: np.ndarray, k: int
) -> FirstPass:
    """Flag the clusters whose neighborhood radius is much larger than is typical.

    The neighborhood radius is the distance that encloses 1% of all rows. It grows with a cluster's
    own radius and with its distance to the others, so diffuse clusters and compact, distant ones
    are both flagged, and merely small ones are not. `centers` is (first_k, feature_count), `sizes`
    and `cluster_sse` are (first_k,), and `k` is the final segment count.
    """
    radii = np.sqrt(cluster_sse / np.maximum(sizes, 1))
    rms_distances = np.sqrt(
        compute_squared_distances(centers.T, centers) + np.add.outer(radii**2, radii**2)
    )
    fraction = max(
        min(_NEIGHBORHOOD_FRACTION, _MAX_SEGMENT_FRACTION / k), _MIN_NEIGHBORHOOD_ROWS / sizes.sum()
    )
    neighborhood_radii = np.array(
        [_compute_weighted_quantile(distances, sizes, fraction) for distances in rms_distances]
    )
    typical_radius = _compute_weighted_quantile(neighborhood_radii, sizes, _INLIER_QUANTILE)
    # If most rows are exact duplicates, the typical radius is 0 and gives no scale.
    spacing = np.median(compute_center_distances(centers).min(axis=1)) if len(centers) > 1 else 0.0
    outlier_distance = _OUTLIER_RADIUS_FACTOR * (typical_radius or spacing)
    is_outlier = (neighborhood_radii > outlier_distance) | (sizes == 0)
    return FirstPass(centers, sizes, radii, is_outlier, float(outlier_distance))


def initialize_second_pass(first_pass: FirstPass, k: int, rule: str) -> np.ndarray:
    """Return `k` well-separated initial centers (k, feature_count) from the inlier clusters.

    `rule="summed"` is the published rule: the largest distance sums, which tend to lie on one side
    of the data. `rule="farthest"` is farthest-first traversal followed by local search.
    """
    inliers = first_pass.inlier_clusters
    distances = np.sqrt(compute_squared_distances(inliers.points, inliers.points.T))
    ranking = np.argsort(-distances.sum(axis=1), kind="stable")
    if rule == "summed":
        return inliers.points[:, ranking[:k]].T
    selected = [ranking[0]]
    while len(selected) < k:
        selected.append(distances[selected].min(axis=0).argmax())
    return search_centers(inliers, k, inliers.points[:, selected].T).centers


def _compute_weighted_quantile(values: np.ndarray, weights: np.ndarray, quantile: float) -> float:
    return float(np.quantile(values, min(quantile, 1), weights=weights, method="inverted_cdf"))
