"""Distances and projections whose result for a point does not depend on the rest of its batch.

`points` is (feature_count, point_count), the columnar layout of Arrow, and `centers` is
(k, feature_count). Inner loops run across a tile of points, so they vectorize without reordering
any sum. BLAS may round a point differently at the edge of a batch.
"""

from typing import NamedTuple

import numpy as np

from segmill.algorithms.numeric.arrays import require_c_contiguous
from segmill.algorithms.numeric.jit import jit_compile
from segmill.algorithms.numeric.label_estimates import estimate_labels

_TILE_SIZE = 256
# Below these, computing every distance is as fast as estimating the nearest center first.
_MIN_ESTIMATED_CENTERS = 3
_MIN_ESTIMATED_TERMS = 200_000  # points x features x centers


class NearestCenters(NamedTuple):
    """Each point's nearest center. Both arrays are (point_count,)."""

    labels: np.ndarray
    squared_distances: np.ndarray


class TwoNearestCenters(NamedTuple):
    """Each point's nearest and second-nearest center. All arrays are (point_count,)."""

    labels: np.ndarray
    squared_distances: np.ndarray
    second_labels: np.ndarray
    second_squared_distances: np.ndarray


def find_nearest_centers(points: np.ndarray, centers: np.ndarray) -> NearestCenters:
    """Return the nearest of `centers` for each of `points`. Ties go to the lower index."""
    points, centers = require_c_contiguous(points), require_c_contiguous(centers)
    if len(centers) < _MIN_ESTIMATED_CENTERS or points.size * len(centers) < _MIN_ESTIMATED_TERMS:
        return NearestCenters(*_find_nearest(points, centers))
    labels = estimate_labels(points, centers)
    if len(uncertain := np.flatnonzero(labels < 0)):
        labels[uncertain] = _find_nearest(points.take(uncertain, axis=1), centers)[0]
    return NearestCenters(labels, _compute_assigned_distances(points, centers.T.copy(), labels))


def find_two_nearest_centers(points: np.ndarray, centers: np.ndarray) -> TwoNearestCenters:
    """Return the two nearest of `centers` for each of `points`. Ties go to the lower index."""
    return TwoNearestCenters(
        *_find_two_nearest(require_c_contiguous(points), require_c_contiguous(centers))
    )


def compute_squared_distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the squared distances between `centers` and `points`: (k, point_count)."""
    out = np.empty((len(centers), points.shape[1]))  # unlike numba, NumPy requests huge pages
    _write_squared_distances(require_c_contiguous(points), require_c_contiguous(centers), out)
    return out


def compute_center_distances(centers: np.ndarray) -> np.ndarray:
    """Return the pairwise distances of `centers`, with an infinite diagonal: (k, k)."""
    distances = np.sqrt(compute_squared_distances(centers.T, centers))
    np.fill_diagonal(distances, np.inf)
    return distances


def project_points(points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return `axes @ points` for `axes` (axis_count, feature_count): (axis_count, point_count)."""
    return _project_points(require_c_contiguous(points), require_c_contiguous(axes))


@jit_compile
def _compute_tile_distances(
    points: np.ndarray, start: int, center: np.ndarray, out: np.ndarray
) -> None:
    """Write to `out` the squared distances to `center` of `len(out)` points from `start`."""
    stop, feature_count = start + len(out), len(center)
    out[:] = 0.0
    for j in range(0, feature_count - 3, 4):
        x0, x1 = points[j, start:stop], points[j + 1, start:stop]
        x2, x3 = points[j + 2, start:stop], points[j + 3, start:stop]
        c0, c1, c2, c3 = center[j], center[j + 1], center[j + 2], center[j + 3]
        for i in range(len(out)):
            d0, d1, d2, d3 = x0[i] - c0, x1[i] - c1, x2[i] - c2, x3[i] - c3
            out[i] += (d0 * d0 + d1 * d1) + (d2 * d2 + d3 * d3)
    for j in range(feature_count - feature_count % 4, feature_count):
        x0, c0 = points[j, start:stop], center[j]
        for i in range(len(out)):
            d0 = x0[i] - c0
            out[i] += d0 * d0


@jit_compile
def _compute_assigned_distances(
    points: np.ndarray, coordinates: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Sum in the order of `_compute_tile_distances`. `coordinates` is (feature_count, k)."""
    out, indices, feature_count = np.zeros(len(labels)), labels.view(np.uint64), len(points)
    for j in range(0, feature_count - 3, 4):
        x0, x1, x2, x3 = points[j], points[j + 1], points[j + 2], points[j + 3]
        c0, c1, c2, c3 = coordinates[j], coordinates[j + 1], coordinates[j + 2], coordinates[j + 3]
        for i in range(len(out)):
            c = indices[i]
            d0, d1, d2, d3 = x0[i] - c0[c], x1[i] - c1[c], x2[i] - c2[c], x3[i] - c3[c]
            out[i] += (d0 * d0 + d1 * d1) + (d2 * d2 + d3 * d3)
    for j in range(feature_count - feature_count % 4, feature_count):
        x0, c0 = points[j], coordinates[j]
        for i in range(len(out)):
            d0 = x0[i] - c0[indices[i]]
            out[i] += d0 * d0
    return out


@jit_compile
def _find_nearest(points: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    point_count = points.shape[1]
    labels, minima = np.zeros(point_count, np.int64), np.full(point_count, np.inf)
    buffer = np.empty(_TILE_SIZE)
    for start in range(0, point_count, _TILE_SIZE):
        stop = min(point_count, start + _TILE_SIZE)
        candidates = buffer[: stop - start]
        tile_labels, tile_minima = labels[start:stop], minima[start:stop]
        for center_index in range(len(centers)):
            _compute_tile_distances(points, start, centers[center_index], candidates)
            for i in range(len(candidates)):
                candidate, minimum, label = candidates[i], tile_minima[i], tile_labels[i]
                tile_labels[i] = center_index if candidate < minimum else label
                tile_minima[i] = candidate if candidate < minimum else minimum
    return labels, minima


@jit_compile
def _find_two_nearest(
    points: np.ndarray, centers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    point_count = points.shape[1]
    labels, second_labels = np.zeros(point_count, np.int64), np.zeros(point_count, np.int64)
    minima, second_minima = np.full(point_count, np.inf), np.full(point_count, np.inf)
    buffer = np.empty(_TILE_SIZE)
    for start in range(0, point_count, _TILE_SIZE):
        stop = min(point_count, start + _TILE_SIZE)
        candidates = buffer[: stop - start]
        tile_labels, tile_second_labels = labels[start:stop], second_labels[start:stop]
        tile_minima, tile_second_minima = minima[start:stop], second_minima[start:stop]
        for center_index in range(len(centers)):
            _compute_tile_distances(points, start, centers[center_index], candidates)
            for i in range(len(candidates)):
                candidate, minimum, label = candidates[i], tile_minima[i], tile_labels[i]
                tile_second_labels[i] = (
                    label
                    if candidate < minimum
                    else center_index
                    if candidate < tile_second_minima[i]
                    else tile_second_labels[i]
                )
                tile_second_minima[i] = min(tile_second_minima[i], max(candidate, minimum))
                tile_labels[i] = center_index if candidate < minimum else label
                tile_minima[i] = min(candidate, minimum)
    return labels, minima, second_labels, second_minima


@jit_compile
def _write_squared_distances(points: np.ndarray, centers: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, points.shape[1], _TILE_SIZE):
        for center_index in range(len(centers)):
            tile = out[center_index, start : start + _TILE_SIZE]
            _compute_tile_distances(points, start, centers[center_index], tile)


@jit_compile
def _project_points(points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    scores = np.zeros((len(axes), points.shape[1]))
    for start in range(0, points.shape[1], _TILE_SIZE):
        for axis in range(len(axes)):
            tile = scores[axis, start : start + _TILE_SIZE]
            for j in range(len(points)):
                feature, weight = points[j, start : start + _TILE_SIZE], axes[axis, j]
                for i in range(len(tile)):
                    tile[i] += weight * feature[i]
    return scores
