"""The rules that divide the score into tiers, and how sensitive their tiers are to the weights."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.clustering.intervals import (
    compute_midpoints,
    compute_share_bounds,
    find_intervals,
)
from segmill.algorithms.clustering.kmeans_1d import compute_optimal_centers
from segmill.algorithms.numeric.distances import project_points
from segmill.algorithms.preprocessing.indicator_scaler import MAX_SCORE

# Bounds with nearly equal errors can be far apart, so the optimum alone would move customers whose
# scores have not changed.
_MAX_KEPT_ERROR_RATIO = 1.1
_WEIGHT_FACTORS = (0.75, 1.25)
# Above this product of rows, indicators and tiers, exact bounds would add over 0.2 s to a run.
_MAX_EXACT_SIZE = 1_200_000
_SENSITIVITY_BIN_COUNT = 2000


@dataclass(frozen=True)
class TierRule:
    """Defines `k` tiers by `fixed_bounds`, by `shares`, or by optimal k-means if both are empty.

    k-means keeps `previous_bounds` while they are nearly optimal and leave no tier empty.
    """

    k: int
    shares: np.ndarray  # (k,), top tier first
    fixed_bounds: np.ndarray  # (k - 1,), descending
    previous_bounds: np.ndarray | None = None  # (k - 1,), descending

    def compute_bounds(self, scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the descending bounds for distinct ascending `scores` with `counts` (same shape).

        With fewer than `k` scores, there are fewer than `k - 1` bounds, unless they are fixed.
        """
        if len(self.fixed_bounds):
            return self.fixed_bounds
        if len(scores) <= self.k:
            return compute_midpoints(scores[::-1])
        if len(self.shares):
            return compute_share_bounds(scores, counts, self.shares)
        bounds = compute_midpoints(compute_optimal_centers(scores, counts, self.k)[:, 0])
        if (previous := self.previous_bounds) is None:
            return bounds
        max_error = _MAX_KEPT_ERROR_RATIO * self.compute_error(scores, counts, bounds)
        has_every_tier = np.bincount(find_intervals(scores, previous), minlength=self.k).all()
        is_kept = has_every_tier and self.compute_error(scores, counts, previous) <= max_error
        return previous if is_kept else bounds

    def compute_error(self, scores: np.ndarray, counts: np.ndarray, bounds: np.ndarray) -> float:
        """Return the total error of the cumulative `shares`, or else the within-tier variance."""
        labels = find_intervals(scores, bounds)
        sizes = np.bincount(labels, counts, self.k)
        if len(self.shares):
            return float(np.abs(np.cumsum(sizes / sizes.sum() - self.shares)).sum())
        means = np.bincount(labels, counts * scores, self.k) / sizes.clip(1)
        return float(np.average(np.square(scores - means[labels]), weights=counts))


@dataclass(frozen=True)
class Sensitivity:
    """The share of rows that change tier, by indicator index: for each of `_WEIGHT_FACTORS`."""

    moved_shares: dict[int, list[float]]
    is_exact: bool


def count_score_bins(scores: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the histogram (bin_count,) of `scores` (row_count,) from 0 to `MAX_SCORE`."""
    bins = (scores * (bin_count / MAX_SCORE)).astype(np.int64)
    return np.bincount(bins.clip(0, bin_count - 1), minlength=bin_count)


def list_used_bins(histogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the midpoints and the counts of the non-empty bins of `count_score_bins`."""
    indices = np.flatnonzero(histogram)
    return (indices + 0.5) * MAX_SCORE / len(histogram), histogram[indices]


def compute_sensitivity(scaled: np.ndarray, weights: np.ndarray, rule: TierRule) -> Sensitivity:
    """Change each weight in turn, rescale the others to fill the score, and refit the bounds.

    `scaled` is (indicator_count, row_count), and `weights` (indicator_count,). A weight of 0, or
    the only weight, cannot change and is left out.
    """
    is_exact = scaled.size * rule.k <= _MAX_EXACT_SIZE

    def assign_tiers(changed_weights: np.ndarray) -> np.ndarray:
        scores = project_points(scaled, changed_weights[None])[0]
        distribution = (
            np.unique(scores, return_counts=True)
            if is_exact
            else list_used_bins(count_score_bins(scores, _SENSITIVITY_BIN_COUNT))
        )
        return find_intervals(scores, rule.compute_bounds(*distribution))

    tiers = assign_tiers(weights)

    def compute_moved_share(index: int, factor: float) -> float:
        weight = min(weights[index] * factor, 1.0)
        changed_weights = weights * (1 - weight) / np.delete(weights, index).sum()
        changed_weights[index] = weight
        return np.count_nonzero(assign_tiers(changed_weights) != tiers) / len(tiers)

    indices = np.flatnonzero(weights).tolist() if np.count_nonzero(weights) > 1 else []
    return Sensitivity(
        {i: [compute_moved_share(i, factor) for factor in _WEIGHT_FACTORS] for i in indices},
        is_exact,
    )
