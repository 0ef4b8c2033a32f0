"""Exact Lloyd steps over all rows, from only the rows near a cluster boundary.

An anchor is a set of centers that Lloyd's algorithm is predicted to pass, with a radius. One pass
returns the active rows, whose margin at some anchor is below its radius, and each anchor's sums of
the other rows. Those are frozen: no centers within the radius can change their labels. A wrong
prediction therefore costs another pass, and never changes the result.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.clustering.incremental_lloyd import (
    ClusterSums,
    build_assignment,
    compute_drift,
    compute_margins,
)

_MAX_ANCHORS = 24  # each costs the pass one more assignment of every row
_MAX_ANCHOR_VALUES = 20_000  # of all anchors' centers; each task returns an exact sum for each
_MAX_PREDICTED_STEPS = 300
_MIN_ANCHOR_SHARE = 1 / 6  # of the active rows; trades the anchors' radii against their number


@dataclass(frozen=True)
class PartitionedRows(PartialAggregate):
    """The active rows, and the sums of the frozen rows at each anchor."""

    active_chunks: list[np.ndarray]  # each (feature_count, row_count)
    sum_changes: np.ndarray  # (anchor_count,) of `ClusterSums`, relative to the previous anchor


@dataclass(frozen=True)
class Anchors:
    """Predicted centers, of which the first are the current ones, and their radii."""

    centers: np.ndarray  # (anchor_count, k, feature_count)
    radii: np.ndarray  # (anchor_count,)

    @classmethod
    def from_trajectory(
        cls, trajectory: Iterable[np.ndarray], sample: np.ndarray, active_fraction: float
    ) -> "Anchors":
        """Cover a prefix of `trajectory`, a sequence of centers (k, feature_count).

        At most `active_fraction` of `sample` (feature_count, point_count) becomes active.
        """
        anchors: list[np.ndarray] = []
        radii: list[float] = []
        scales = np.full(sample.shape[1], np.inf)  # the factor on `radii` that activates each point
        for centers in trajectory:
            if anchors and compute_drift(anchors[-1], centers) < radii[-1] / 2:
                continue
            margins = np.maximum(compute_margins(sample, centers).margins, 0)
            radius = _compute_quantile(margins, active_fraction * _MIN_ANCHOR_SHARE)
            next_scales = np.minimum(scales, margins / radius) if radius else scales
            if anchors and np.mean(next_scales < 1) > active_fraction:
                break
            anchors.append(centers)
            radii.append(radius)
            scales = next_scales
            if len(anchors) >= min(_MAX_ANCHORS, _MAX_ANCHOR_VALUES / centers.size):
                break
        else:  # the whole trajectory is covered, so the rest of the budget is not needed
            return cls(np.array(anchors), np.array(radii))
        # Slightly less, so that rounding cannot activate the rows tied at the quantile.
        scale = _compute_quantile(scales, active_fraction) * (1 - 1e-9)
        return cls(np.array(anchors), np.array(radii) * scale)

    def find_covering_anchor(self, centers: np.ndarray) -> int | None:
        """Return the index of an anchor whose frozen labels hold for `centers`, if any."""
        is_equal = (self.centers == centers).all(axis=(1, 2))
        indices = np.flatnonzero(is_equal | (compute_drift(self.centers, centers) < self.radii))
        return int(indices[-1]) if len(indices) else None

    def label_rows(self, points: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each anchor's labels of `points` (feature_count, row_count), and `is_active`.

        All are (row_count,). Only the labels of frozen rows are valid.
        """
        labels, margins = compute_margins(points, self.centers[0])
        anchor_labels, is_active = [labels], np.maximum(margins, 0) < self.radii[0]
        for (previous, centers), radius in zip(pairwise(self.centers), self.radii[1:], strict=True):
            margins -= compute_drift(previous, centers)
            rows = np.flatnonzero((margins <= radius) & ~is_active)
            labels = labels.copy()
            labels[rows], margins[rows] = compute_margins(points.take(rows, axis=1), centers)
            is_active[rows] = np.maximum(margins[rows], 0) < radius
            anchor_labels.append(labels)
        return anchor_labels, is_active

    def partition_rows(self, points: np.ndarray) -> PartitionedRows:
        """Split `points` (feature_count, row_count) into active rows and frozen sums."""
        anchor_labels, is_active = self.label_rows(points)
        active_rows, k = np.flatnonzero(is_active), self.centers.shape[1]
        for labels in anchor_labels:
            labels[active_rows] = -1
        sum_changes = [
            ClusterSums.from_labels(points, anchor_labels[0], k),
            *(ClusterSums.from_label_changes(points, *pair, k) for pair in pairwise(anchor_labels)),
        ]
        return PartitionedRows([points.take(active_rows, axis=1)], np.array(sum_changes))


class WorkingSet:
    """Takes the Lloyd steps that the result of one pass determines."""

    def __init__(self, anchors: Anchors, rows: PartitionedRows) -> None:
        self._anchors, self._anchor_index = anchors, 0
        self._frozen_sums: list[ClusterSums] = list(accumulate(rows.sum_changes))
        self._active = build_assignment(rows.active_chunks, anchors.centers[0])

    def compute_sums(self, centers: np.ndarray) -> ClusterSums | None:
        """Return the sums of all rows for `centers` (k, feature_count); None if out of range."""
        if (index := self._anchors.find_covering_anchor(centers)) is None:
            return None
        self._anchor_index = index
        return self._frozen_sums[index] + self._active.update_sums(centers)

    def predict_trajectory(
        self, centers: np.ndarray, sample: np.ndarray, sample_weight: float
    ) -> Iterator[np.ndarray]:
        """Continue from `centers`, estimating only the frozen rows' changes from `sample`."""
        frozen_sample = sample[:, ~self._anchors.label_rows(sample)[1]]
        anchor = self._anchors.centers[self._anchor_index]
        sampled = build_assignment([frozen_sample], anchor)
        offset = self._frozen_sums[self._anchor_index].to_array()
        offset -= sample_weight * sampled.sums.to_array()
        return _iterate_lloyd(
            centers,
            lambda current: (
                offset
                + sample_weight * sampled.update_sums(current).to_array()
                + self._active.update_sums(current).to_array()
            ),
        )


def predict_trajectory(centers: np.ndarray, sample: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `centers` (k, feature_count), then Lloyd's steps on `sample`."""
    sampled = build_assignment([sample], centers)
    return _iterate_lloyd(centers, lambda current: sampled.update_sums(current).to_array())


def _iterate_lloyd(
    centers: np.ndarray, estimate_sums: Callable[[np.ndarray], np.ndarray]
) -> Iterator[np.ndarray]:
    """Yield centers until they converge, or a cluster is empty."""
    for _ in range(_MAX_PREDICTED_STEPS):
        yield centers
        sums = estimate_sums(centers)
        if (sums[:, -1] < 1).any():
            return
        previous_centers, centers = centers, sums[:, :-1] / sums[:, -1:]
        if np.array_equal(previous_centers, centers):
            return


def _compute_quantile(values: np.ndarray, fraction: float) -> float:
    """Return the value that at most `fraction` of `values` are below; 0 if it is infinite."""
    index = min(int(fraction * len(values)), len(values) - 1)
    return float(np.nan_to_num(np.partition(values, index)[index], posinf=0))
