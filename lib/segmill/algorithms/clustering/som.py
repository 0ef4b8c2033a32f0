"""The batch self-organizing map."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from segmill.algorithms.clustering.kmeans import WeightedPoints
from segmill.algorithms.numeric.distances import compute_squared_distances, find_nearest_centers
from segmill.algorithms.numeric.exact_sum import compute_exact_sums
from segmill.algorithms.preprocessing.pca import PrincipalComponents

MAX_DEFAULT_UNIT_COUNT = 400
"""The largest map that `choose_unit_count` returns."""

FINAL_SIGMA = 0.4
"""The final standard deviation of the Gaussian neighborhood, in grid cells."""

_MIN_UNIT_COUNT = 4  # a 2 x 2 grid
_MAX_ASPECT_RATIO = 2
_INITIALIZATION_ROWS = 20_000  # ample for two principal components
_ANNEALING_EPOCHS = 24
_FINAL_EPOCHS = 4

# A neighborhood with sigma > 1 averages over many units, so fewer rows give the same map.
_WIDE_ROWS_PER_UNIT = 20
_NARROW_ROWS_PER_UNIT = 150

_MIN_NEIGHBORHOOD_WEIGHT = 1e-200  # a unit with less is not updated, since the ratio is unstable


class UnitStatistics(NamedTuple):
    """The sum and the count of the points for which each unit is the best match."""

    point_sums: np.ndarray  # (unit_count, feature_count)
    hit_counts: np.ndarray  # (unit_count,)


@dataclass(frozen=True)
class SelfOrganizingMap:
    """A rectangular grid of units in feature space."""

    row_count: int
    column_count: int
    units: np.ndarray  # (row_count * column_count, feature_count), row-major

    @property
    def grid(self) -> np.ndarray:
        """Each unit's row and column: (2, unit_count)."""
        return np.stack(np.divmod(np.arange(len(self.units)), self.column_count))

    def compute_unit_statistics(self, points: np.ndarray) -> UnitStatistics:
        """Aggregate `points` (feature_count, point_count) by best-matching unit."""
        best_units = find_nearest_centers(points, self.units).labels
        return UnitStatistics(
            compute_exact_sums(points, best_units, len(self.units)).value,
            np.bincount(best_units, minlength=len(self.units)),
        )

    def apply_batch_update(
        self, point_sums: np.ndarray, hit_counts: np.ndarray, sigma: float
    ) -> "SelfOrganizingMap":
        """Return a map with each unit at the neighborhood-weighted mean of all points.

        `point_sums` and `hit_counts` are as in `UnitStatistics`; `sigma` is in grid cells.
        """
        kernel = np.exp(-compute_squared_distances(self.grid, self.grid.T) / (2 * sigma**2))
        weights = (kernel @ hit_counts)[:, None]
        units = np.divide(
            kernel @ point_sums,
            weights,
            out=self.units.copy(),
            where=weights > _MIN_NEIGHBORHOOD_WEIGHT,
        )
        return replace(self, units=units)

    def flag_topographic_errors(
        self, best_units: np.ndarray, second_units: np.ndarray
    ) -> np.ndarray:
        """Return where two unit indices are not adjacent, even diagonally: (point_count,)."""
        return np.abs(self.grid[:, best_units] - self.grid[:, second_units]).max(axis=0) > 1

    def compute_u_matrix(self) -> np.ndarray:
        """Return each unit's mean distance to its 4-neighbors: (row_count, column_count)."""
        is_adjacent = compute_squared_distances(self.grid, self.grid.T) == 1
        distances = np.sqrt(compute_squared_distances(self.units.T, self.units))
        mean_distances = (distances * is_adjacent).sum(axis=1) / is_adjacent.sum(axis=1)
        return mean_distances.reshape(self.row_count, self.column_count)


def choose_unit_count(customer_count: float) -> int:
    """Return the default map size: `5 * sqrt(customer_count)`, clipped to 4 to 400 units."""
    return int(np.clip(5 * np.sqrt(customer_count), _MIN_UNIT_COUNT, MAX_DEFAULT_UNIT_COUNT))


def train_map(sample: WeightedPoints, unit_count: int) -> SelfOrganizingMap:
    """Train a map of about `unit_count` units on `sample`, with a shrinking neighborhood."""
    som = _initialize_map(sample.points[:, :_INITIALIZATION_ROWS], unit_count)
    initial_sigma = max(som.row_count, som.column_count) / 3
    sigmas = np.geomspace(initial_sigma, FINAL_SIGMA, _ANNEALING_EPOCHS)
    for sigma in [*sigmas, *[FINAL_SIGMA] * _FINAL_EPOCHS]:
        rows_per_unit = _WIDE_ROWS_PER_UNIT if sigma > 1 else _NARROW_ROWS_PER_UNIT
        points = sample.points[:, : rows_per_unit * unit_count]
        som = som.apply_batch_update(*som.compute_unit_statistics(points), sigma)
    return som


def _initialize_map(points: np.ndarray, unit_count: int) -> SelfOrganizingMap:
    """Space the units evenly over +-2 standard deviations of the first two principal components."""
    components = PrincipalComponents.from_points(points, min(2, len(points)))
    axis_stds = components.transform(points).std(axis=1)
    aspect_ratio = np.clip(axis_stds[0] / max(axis_stds[-1], 1e-12), 1, _MAX_ASPECT_RATIO)
    row_count = max(2, round(np.sqrt(unit_count / aspect_ratio)))
    column_count = max(2, unit_count // row_count)
    row_offsets, column_offsets = np.meshgrid(
        np.linspace(-2, 2, row_count), np.linspace(-2, 2, column_count), indexing="ij"
    )
    offsets = np.stack([column_offsets.ravel(), row_offsets.ravel()], axis=1)[:, : len(axis_stds)]
    units = components.mean + (offsets * axis_stds) @ components.axes
    return SelfOrganizingMap(row_count, column_count, units)
