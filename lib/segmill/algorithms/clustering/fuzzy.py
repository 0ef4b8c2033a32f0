"""Fuzzy c-means. `fuzziness` is the exponent m applied to the memberships u."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.clustering.kmeans import WeightedPoints
from segmill.algorithms.metrics.cluster_quality import compute_separation
from segmill.algorithms.numeric.distances import compute_squared_distances, project_points
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_sums

_FUZZINESS_CANDIDATES = (2.0, 1.5, 1.25, 1.125, 1.0625)  # each has a fast path in `_compute_power`
_SELECTION_ROWS = 10_000  # bounds the cost of fitting every candidate
_MIN_SEPARATION_RATIO = 0.6  # of the k-means separation; below it the centers have collapsed


@dataclass(frozen=True)
class FuzzyStatistics(PartialAggregate):
    """The sufficient statistics of one c-means iteration: sums weighted by `u**m`."""

    point_sums: ExactSums  # (k, feature_count)
    weight_sums: ExactSums  # (k,)
    squared_distance_sums: ExactSums  # (k,)

    @classmethod
    def from_memberships(
        cls,
        points: np.ndarray,
        memberships: np.ndarray,
        squared_distances: np.ndarray,
        fuzziness: float,
    ) -> "FuzzyStatistics":
        """Aggregate `points` (feature_count, row_count). The other arrays are (k, row_count)."""
        weights = _compute_power(memberships, fuzziness)
        limbs = [compute_exact_sums(points * center_weights).limbs for center_weights in weights]
        return cls(
            ExactSums(np.stack(limbs)),
            compute_exact_sums(weights),
            compute_exact_sums(weights * squared_distances),
        )

    @property
    def centers(self) -> np.ndarray:
        """The centers after this iteration: (k, feature_count)."""
        return self.point_sums.value / self.weight_sums.value[:, None]

    @property
    def objective(self) -> float:
        """The c-means objective before this iteration."""
        return float(self.squared_distance_sums.sum_first_axis().value)

    def compute_objective_reduction(self, centers: np.ndarray) -> float:
        """Return a lower bound on the objective's decrease in one iteration from `centers`."""
        squared_shifts = np.square(self.centers - centers).sum(axis=1)
        return float((self.weight_sums.value * squared_shifts).sum())


def compute_memberships(squared_distances: np.ndarray, fuzziness: float) -> np.ndarray:
    """Convert `squared_distances` (k, point_count) to memberships that sum to 1 for each point.

    A point that coincides with a center has membership 1 in it.
    """
    affinities = np.divide(
        squared_distances.min(axis=0),
        squared_distances,
        out=np.ones_like(squared_distances),
        where=squared_distances > 0,
    )
    affinities = _compute_power(affinities, 1 / (fuzziness - 1))
    return affinities / project_points(affinities, np.ones((1, len(squared_distances))))


def run_c_means(
    sample: WeightedPoints,
    centers: np.ndarray,
    fuzziness: float,
    tolerance: float = 1e-4,
    max_iterations: int = 300,
) -> np.ndarray:
    """Iterate from `centers` (k, feature_count) and return the final centers.

    Stop when no center moves more than `tolerance` times the RMS radius of `sample`.
    """
    rms_radius = np.sqrt(sample.points.var(axis=1).sum())
    for _ in range(max_iterations):
        weights = (
            _compute_power(
                compute_memberships(compute_squared_distances(sample.points, centers), fuzziness),
                fuzziness,
            )
            * sample.weights
        )
        previous_centers = centers
        centers = weights @ sample.points.T / weights.sum(axis=1, keepdims=True)
        if np.linalg.norm(centers - previous_centers, axis=1).max() <= tolerance * rms_radius:
            break
    return centers


def select_fuzziness(sample: WeightedPoints, initial_centers: np.ndarray) -> float:
    """Return the largest candidate, from 2 down, that keeps the centers distinct.

    `initial_centers` (k, feature_count) are the k-means centers. If every candidate collapses
    them, return the smallest.
    """
    for fuzziness in _FUZZINESS_CANDIDATES:
        centers = run_c_means(sample[:_SELECTION_ROWS], initial_centers, fuzziness)
        if has_distinct_centers(initial_centers, centers):
            break
    return fuzziness


def has_distinct_centers(initial_centers: np.ndarray, centers: np.ndarray) -> bool:
    """Return whether `centers` keep at least 60% of the separation of `initial_centers`."""
    initial_separation = compute_separation(initial_centers) or 0
    return (compute_separation(centers) or 0) >= _MIN_SEPARATION_RATIO * initial_separation


def _compute_power(base: np.ndarray, exponent: float) -> np.ndarray:
    """Return `base**exponent`, by squares or square roots where possible: pow is far slower."""
    for depth in range(5):
        if exponent == 2**depth:
            for _ in range(depth):
                base = base * base
            return base
        if exponent == 1 + 2.0**-depth and depth:
            root = base
            for _ in range(depth):
                root = np.sqrt(root)
            return base * root
    return base**exponent
