"""Finds the nearest center in float32, for the points where rounding cannot change the answer."""

import numpy as np

from segmill.algorithms.numeric.jit import jit_estimate

_TILE_SIZE = 256
# The rounding error of the difference between two scores is at most
# (feature_count + 3) * 2**-22 * (|point|**2 + |center|**2). Twice that leaves a reserve.
_ERROR_PER_FEATURE = 2.0**-21
_UNDERFLOW_ERROR = 1e-30
_MAX_NORM = 1e37  # below it, no score overflows


def estimate_labels(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the index of each point's nearest center, or -1 where another is nearly as close.

    `points` (feature_count, point_count) and `centers` (k, feature_count) are C-contiguous.
    """
    origin = centers.mean(axis=0)
    shifted = centers - origin
    (k, feature_count), squared_norms = centers.shape, np.square(shifted).sum(axis=1)
    # Padded to the kernel's blocks of 2 centers by 4 features.
    weights = np.zeros((k + k % 2, feature_count + -feature_count % 4))
    intercepts = np.full(len(weights), np.inf)
    weights[:k, :feature_count], intercepts[:k] = -2 * shifted, squared_norms
    with np.errstate(over="ignore"):
        weights, intercepts = weights.astype(np.float32), intercepts.astype(np.float32)
    return _find_lowest_scores(points, origin, weights, intercepts, intercepts[:k].max())


@jit_estimate
def _find_lowest_scores(
    points: np.ndarray,
    origin: np.ndarray,
    weights: np.ndarray,
    intercepts: np.ndarray,
    max_squared_norm: np.float32,
) -> np.ndarray:
    """A score is the squared distance to a center, less the point's squared norm."""
    labels = np.empty(points.shape[1], np.int64)
    tile = np.zeros((weights.shape[1], _TILE_SIZE), np.float32)
    scores_a, scores_b = np.empty(_TILE_SIZE, np.float32), np.empty(_TILE_SIZE, np.float32)
    lowest, second = np.empty(_TILE_SIZE, np.float32), np.empty(_TILE_SIZE, np.float32)
    norms, tile_labels = np.empty(_TILE_SIZE, np.float32), np.zeros(_TILE_SIZE, np.int32)
    error_ratio = (len(points) + 3) * _ERROR_PER_FEATURE
    for start in range(0, len(labels), _TILE_SIZE):
        size = min(_TILE_SIZE, len(labels) - start)
        norms[:], lowest[:], second[:] = max_squared_norm, np.inf, np.inf
        for j in range(len(points)):
            feature, shift = points[j, start : start + size], origin[j]
            for i in range(size):
                value = np.float32(feature[i] - shift)
                tile[j, i] = value
                norms[i] += value * value
        for a in range(0, len(weights), 2):
            b = a + 1
            scores_a[:], scores_b[:] = intercepts[a], intercepts[b]
            for j in range(0, len(tile), 4):
                a0, a1, a2, a3 = (
                    weights[a, j],
                    weights[a, j + 1],
                    weights[a, j + 2],
                    weights[a, j + 3],
                )
                b0, b1, b2, b3 = (
                    weights[b, j],
                    weights[b, j + 1],
                    weights[b, j + 2],
                    weights[b, j + 3],
                )
                for i in range(size):
                    x0, x1, x2, x3 = tile[j, i], tile[j + 1, i], tile[j + 2, i], tile[j + 3, i]
                    scores_a[i] = scores_a[i] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                    scores_b[i] = scores_b[i] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3
            for i in range(size):
                score_a, score_b, minimum, label = (
                    scores_a[i],
                    scores_b[i],
                    lowest[i],
                    tile_labels[i],
                )
                lower, higher = min(score_a, score_b), max(score_a, score_b)
                pair_label = np.int32(a) if score_a < score_b else np.int32(b)
                tile_labels[i] = pair_label if lower < minimum else label
                second[i] = min(min(second[i], higher), max(lower, minimum))
                lowest[i] = min(lower, minimum)
        for i in range(size):
            is_certain = second[i] - lowest[i] > error_ratio * norms[i] + _UNDERFLOW_ERROR
            labels[start + i] = tile_labels[i] if is_certain and norms[i] < _MAX_NORM else -1
    return labels
