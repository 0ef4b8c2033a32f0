"""Internal metrics of clustering quality."""

import numpy as np

from segmill.algorithms.numeric.distances import compute_center_distances, compute_squared_distances

SILHOUETTE_ROWS = 3000
"""Points used for the silhouette, whose cost is quadratic in their count."""

_STRIP_ROWS = 250
_MIN_DIVISOR = 1e-300
_MIN_SSE_RATIO = 1e-15  # keeps the Calinski-Harabasz index finite for a perfect fit


class SilhouetteScorer:
    """Scores labelings of the first `max_rows` of `points` (feature_count, point_count).

    Pairwise distances are computed once, so each further labeling costs little.
    """

    def __init__(self, points: np.ndarray, max_rows: int = SILHOUETTE_ROWS) -> None:
        subsample = points[:, :max_rows]
        # Of the symmetric matrix, only the strips from the diagonal on are computed and stored.
        self._strips = {
            start: np.sqrt(
                compute_squared_distances(
                    subsample[:, start:], subsample[:, start : start + _STRIP_ROWS].T
                )
            )
            for start in range(0, subsample.shape[1], _STRIP_ROWS)
        }
        self._row_count = subsample.shape[1]

    def score_labels(self, labels: np.ndarray) -> float | None:
        """Return the mean silhouette of `labels` (point_count,), skipping negative labels.

        Return None if fewer than two clusters remain.
        """
        labels = labels[: self._row_count]
        is_labeled = labels >= 0
        one_hot = labels[:, None] == np.unique(labels[is_labeled])
        if one_hot.shape[1] < 2:
            return None
        distance_sums = self._multiply_distances(one_hot.astype(float))[is_labeled]
        sizes, is_member = one_hot.sum(axis=0), one_hot[is_labeled]
        peer_counts = sizes[is_member.argmax(axis=1)] - 1
        intra_cluster = distance_sums[is_member] / np.maximum(peer_counts, 1)
        inter_cluster = np.where(is_member, np.inf, distance_sums / sizes).min(axis=1)
        divisors = np.maximum(np.maximum(intra_cluster, inter_cluster), _MIN_DIVISOR)
        silhouettes = np.where(peer_counts > 0, (inter_cluster - intra_cluster) / divisors, 0)
        return float(silhouettes.mean())

    def _multiply_distances(self, matrix: np.ndarray) -> np.ndarray:
        product = np.zeros(matrix.shape)
        for start, strip in self._strips.items():
            stop = start + len(strip)
            product[start:stop] += strip @ matrix[start:]
            product[stop:] += strip[:, len(strip) :].T @ matrix[start:stop]
        return product


def compute_separation(centers: np.ndarray) -> float | None:
    """Return the minimum distance between two `centers` (k, feature_count); None if k < 2."""
    return float(compute_center_distances(centers).min()) if len(centers) > 1 else None


def compute_davies_bouldin(centers: np.ndarray, mean_distances: np.ndarray) -> float | None:
    """Return the Davies-Bouldin index of `centers` (k, feature_count); None if k < 2.

    `mean_distances` (k,) is the mean distance of each cluster's points to its center.
    """
    if len(centers) < 2:
        return None
    return float(compute_cluster_overlaps(centers, mean_distances).mean())


def compute_cluster_overlaps(centers: np.ndarray, mean_distances: np.ndarray) -> np.ndarray:
    """Return each cluster's term of `compute_davies_bouldin`, which has the arguments: (k,)."""
    center_distances = np.maximum(compute_center_distances(centers), _MIN_DIVISOR)
    return (np.add.outer(mean_distances, mean_distances) / center_distances).max(axis=1)


def compute_standardized_separation(
    points: np.ndarray, labels: np.ndarray, centers: np.ndarray
) -> float:
    """Return the least distance between two clusters, in their deviations along that direction.

    `labels` (point_count,) assigns `points` (feature_count, point_count) to `centers`
    (k, feature_count). The two halves of one cluster score 2.7 if it is normal, 3.5 if uniform.
    """
    distances = compute_center_distances(centers).clip(_MIN_DIVISOR)
    variances = np.zeros(distances.shape)
    for cluster in np.unique(labels):
        axes = (centers - centers[cluster]) / distances[cluster, :, None]
        variances[cluster] = (axes @ points[:, labels == cluster]).var(axis=1)
    return float((distances / np.sqrt((variances + variances.T).clip(_MIN_DIVISOR) / 2)).min())


def compute_calinski_harabasz(total_sse: float, sse: float, row_count: float, k: int) -> float:
    """Return the index from `total_sse` about the grand mean and `sse` about the `k` centers."""
    between_variance = (total_sse - sse) / max(k - 1, 1)
    within_variance = max(sse, total_sse * _MIN_SSE_RATIO) / max(row_count - k, 1)
    return between_variance / within_variance
