"""The significance of the modes of a nearest-neighbor density estimate."""

import numpy as np

from segmill.algorithms.numeric.distances import compute_squared_distances

_DENSITY_NEIGHBORS = 15
_EDGE_NEIGHBORS = 10
_MAX_EDGE_RATIO = 1.3  # to the neighbor's own longest edge; separates sparse from dense regions
_MIN_DIMENSION = 2  # a curve's estimate of 1 would understate the gaps beside it
_MAX_LOG_RATIO = 2.5  # to the saddle's density; any deeper valley counts as empty
_CHUNK_ROWS = 500


def compute_mode_significances(points: np.ndarray) -> np.ndarray:
    """Return the significance of each mode but the main one, in descending order.

    It is the Poisson log-likelihood lost by lowering the mode to the saddle that joins it to a
    more significant one. `points` is (feature_count, point_count); duplicates count once.
    """
    points = np.unique(points, axis=1)
    if points.shape[1] <= _DENSITY_NEIGHBORS:
        return np.zeros(0)
    neighbors, squared_distances = _find_neighbors(points)
    log_densities = _estimate_log_densities(squared_distances)
    rows = np.arange(len(neighbors))[:, None]
    neighbors, lengths = neighbors[:, :_EDGE_NEIGHBORS], squared_distances[:, :_EDGE_NEIGHBORS]
    neighbors = np.where(lengths <= _MAX_EDGE_RATIO**2 * lengths[neighbors, -1], neighbors, rows)

    # Each row ascends to a mode through its nearest denser neighbor.
    targets = np.hstack([rows, neighbors])
    modes = targets[rows[:, 0], (log_densities[targets] > log_densities[rows]).argmax(axis=1)]
    while (modes[modes] != modes).any():
        modes = modes[modes]

    def compute_significance(is_member: np.ndarray, level: float) -> float:
        log_ratios = np.clip(log_densities[is_member] - level, 0, _MAX_LOG_RATIO)
        return float((log_ratios + np.expm1(-log_ratios)).sum())

    sources, columns = np.nonzero(modes[rows] != modes[neighbors])
    edges = np.column_stack([sources, neighbors[sources, columns]])
    levels = log_densities[edges].min(axis=1)
    significances = []
    for index in np.argsort(-levels, kind="stable"):
        first, second = modes[edges[index]]
        if first != second:
            masks = modes == first, modes == second
            significances.append(min(compute_significance(mask, levels[index]) for mask in masks))
            modes[masks[1]] = first
    components = [compute_significance(modes == mode, -np.inf) for mode in np.unique(modes)]
    return np.sort(significances + sorted(components)[:-1])[::-1]


def _find_neighbors(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return indices and squared distances, nearest first: (point_count, neighbor_count) each."""
    indices, squared_distances = [], []
    for start in range(0, points.shape[1], _CHUNK_ROWS):
        chunk = compute_squared_distances(points, points[:, start : start + _CHUNK_ROWS].T)
        nearest = np.argpartition(chunk, _DENSITY_NEIGHBORS)[:, : _DENSITY_NEIGHBORS + 1]
        order = np.lexsort((nearest, np.take_along_axis(chunk, nearest, axis=1)))
        indices.append(np.take_along_axis(nearest, order[:, 1:], axis=1))
        squared_distances.append(np.take_along_axis(chunk, indices[-1], axis=1))
    return np.vstack(indices), np.vstack(squared_distances)


def _estimate_log_densities(squared_distances: np.ndarray) -> np.ndarray:
    """Return each row's log density, up to a constant, in the data's intrinsic dimension."""
    log_distances = np.log(np.maximum(squared_distances, np.finfo(float).tiny)) / 2
    mean_log_ratio = (log_distances[:, -1:] - log_distances[:, :-1]).mean()
    dimension = max(1 / max(mean_log_ratio, 1 / _DENSITY_NEIGHBORS), _MIN_DIMENSION)
    return -dimension / 2 * np.log(squared_distances.mean(axis=1))
