"""Cluster sums for a sequence of centers, recomputing only the labels that can have changed."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.numeric.distances import find_nearest_centers, find_two_nearest_centers
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_sums
from segmill.algorithms.numeric.jit import jit_compile
from segmill.algorithms.numeric.moments import count_group_sizes

_DISTANCE_TOLERANCE = 1e-9  # far above the relative rounding error of a distance
_ADDITION_TOLERANCE = 1e-15  # above that of two additions
_BATCH_VALUES = 1 << 18  # keeps temporary arrays in the CPU cache
_MAX_THREADS = 8
_INTERVAL_ROWS = 512


class Margins(NamedTuple):
    """Each point's nearest center, and a lower bound on how much farther the second one is.

    A label holds for any other centers whose `compute_drift` is less than its margin.
    """

    labels: np.ndarray  # (point_count,)
    margins: np.ndarray  # (point_count,)


def compute_margins(points: np.ndarray, centers: np.ndarray) -> Margins:
    """Assign `points` (feature_count, point_count) to `centers` (k, feature_count)."""
    nearest = find_two_nearest_centers(points, centers)
    margins = np.sqrt(nearest.second_squared_distances, out=nearest.second_squared_distances)
    margins *= 1 - _DISTANCE_TOLERANCE
    margins -= np.sqrt(nearest.squared_distances, out=nearest.squared_distances)
    return Margins(nearest.labels, margins)


def compute_drift(centers: np.ndarray, other_centers: np.ndarray) -> np.ndarray:
    """Return an upper bound on the change of any margin between two sets of centers.

    Both are (..., k, feature_count), and the result is (...).
    """
    distances = np.sqrt(np.square(centers - other_centers).sum(axis=-1))
    return np.sort(distances)[..., -2:].sum(axis=-1) * (1 + _DISTANCE_TOLERANCE)


@dataclass(frozen=True)
class ClusterSums(PartialAggregate):
    """Each cluster's size and exact sum of points."""

    sizes: np.ndarray  # (k,)
    point_sums: ExactSums  # (k, feature_count)

    @classmethod
    def from_labels(cls, points: np.ndarray, labels: np.ndarray, k: int) -> "ClusterSums":
        """Sum `points` (feature_count, point_count) by `labels` (point_count,), skipping -1."""
        return cls(count_group_sizes(labels, k), compute_exact_sums(points, labels, k))

    @classmethod
    def from_label_changes(
        cls, points: np.ndarray, old_labels: np.ndarray, new_labels: np.ndarray, k: int
    ) -> "ClusterSums":
        """Return the sums by `new_labels` minus those by `old_labels`."""
        rows = np.flatnonzero(old_labels != new_labels)
        moved_points = points.take(rows, axis=1)
        added = cls.from_labels(moved_points, new_labels[rows], k)
        removed = cls.from_labels(-moved_points, old_labels[rows], k)
        return cls(added.sizes - removed.sizes, added.point_sums + removed.point_sums)

    def to_array(self) -> np.ndarray:
        """Return each cluster's rounded sums, then its size: (k, feature_count + 1)."""
        return np.column_stack([self.point_sums.value, self.sizes])


class IncrementalAssignment(ABC):
    """The labels of fixed points, for centers that change. `sums` is for the latest centers."""

    def __init__(self, points: np.ndarray, centers: np.ndarray) -> None:
        self._points = points  # (point_count, feature_count), so that one row is contiguous
        self._labels = np.empty(len(points), np.int32)
        self.sums = ClusterSums.from_labels(points[:0].T, self._labels[:0], len(centers))

        def assign_batch(rows: np.ndarray) -> ClusterSums:
            batch = _gather_points(points, rows)
            self._labels[rows] = labels = self._assign_rows(rows, batch, centers)
            return ClusterSums.from_labels(batch, labels, len(centers))

        self._add_batches(assign_batch, np.arange(len(points)))

    def update_sums(self, centers: np.ndarray) -> ClusterSums:
        """Assign the points to `centers` (k, feature_count), and return the new `sums`."""

        def reassign_batch(rows: np.ndarray) -> ClusterSums:
            batch, old_labels = _gather_points(self._points, rows), self._labels[rows]
            self._labels[rows] = labels = self._assign_rows(rows, batch, centers)
            return ClusterSums.from_label_changes(batch, old_labels, labels, len(centers))

        self._add_batches(reassign_batch, self._find_stale_rows(centers))
        return self.sums

    def _add_batches(self, kernel: Callable[[np.ndarray], ClusterSums], rows: np.ndarray) -> None:
        """Add `kernel` of each batch of `rows` to `sums`, on several threads."""
        batch_rows = max(_BATCH_VALUES // (self._points.shape[1] + 4), 1)
        batches = [rows[start : start + batch_rows] for start in range(0, len(rows), batch_rows)]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
            self.sums = sum((pool.map if len(batches) > 1 else map)(kernel, batches), self.sums)

    @abstractmethod
    def _find_stale_rows(self, centers: np.ndarray) -> np.ndarray:
        """Advance to `centers`, and return the indices of the rows whose label may change."""

    @abstractmethod
    def _assign_rows(self, rows: np.ndarray, points: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """Return the labels of `rows`, whose `points` are (feature_count, row_count)."""


def build_assignment(chunks: list[np.ndarray], centers: np.ndarray) -> IncrementalAssignment:
    """Assign `chunks`, each (feature_count, point_count), to `centers` (k, feature_count)."""
    points = np.empty((sum(chunk.shape[1] for chunk in chunks), centers.shape[1]))
    np.concatenate([chunk.T for chunk in chunks], out=points)
    is_scalar = centers.shape[1] == 1 and len(points)
    return (_SortedAssignment if is_scalar else _BoundedAssignment)(points, centers)


class _BoundedAssignment(IncrementalAssignment):
    """Reassigns a row once the drift accumulated since its last assignment reaches its margin."""

    def __init__(self, points: np.ndarray, centers: np.ndarray) -> None:
        self._centers, self._total_drift = centers, 0.0
        self._drift_limits = np.empty(len(points))
        super().__init__(points, centers)

    def _find_stale_rows(self, centers: np.ndarray) -> np.ndarray:
        drift = float(compute_drift(self._centers, centers))
        self._centers = centers
        self._total_drift = (self._total_drift + drift) * (1 + _ADDITION_TOLERANCE)
        return np.flatnonzero(self._drift_limits <= self._total_drift)

    def _assign_rows(self, rows: np.ndarray, points: np.ndarray, centers: np.ndarray) -> np.ndarray:
        labels, margins = compute_margins(points, centers)
        self._drift_limits[rows] = self._total_drift + margins
        return labels


class _SortedAssignment(IncrementalAssignment):
    """Sorts scalar points. Clusters are convex, so an interval has the label of both its ends."""

    def __init__(self, points: np.ndarray, centers: np.ndarray) -> None:
        points[:, 0].sort()
        self._endpoints = np.append(points[::_INTERVAL_ROWS], points[-1])[None]
        self._interval_labels = self._label_intervals(centers)
        super().__init__(points, centers)

    def _label_intervals(self, centers: np.ndarray) -> np.ndarray:
        """Return the label of each interval, or -1 if it may contain a boundary."""
        labels, margins = compute_margins(self._endpoints, centers)
        labels[margins <= 0] = -1
        return np.where(labels[:-1] == labels[1:], labels[1:], -1)

    def _find_stale_rows(self, centers: np.ndarray) -> np.ndarray:
        old_labels, self._interval_labels = self._interval_labels, self._label_intervals(centers)
        intervals = np.flatnonzero((old_labels != self._interval_labels) | (old_labels < 0))
        rows = (intervals[:, None] * _INTERVAL_ROWS + np.arange(_INTERVAL_ROWS)).ravel()
        return rows[: np.searchsorted(rows, len(self._points))]

    def _assign_rows(self, rows: np.ndarray, points: np.ndarray, centers: np.ndarray) -> np.ndarray:
        return find_nearest_centers(points, centers).labels


@jit_compile
def _gather_points(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `points[rows].T` for `points` (point_count, feature_count), in C order."""
    gathered = np.empty((points.shape[1], len(rows)))
    for i, row in enumerate(rows):
        for j, value in enumerate(points[row]):
            gathered[j, i] = value
    return gathered
