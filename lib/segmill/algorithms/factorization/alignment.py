"""Date factors for a new period, rotated so that its V are comparable with the fitted period's."""

import numpy as np

from segmill.algorithms.factorization.date_factors import (
    initialize_date_factors,
    orthonormalize_date_factors,
)
from segmill.algorithms.factorization.meter_factors import Penalties
from segmill.algorithms.factorization.tuning import fit_factorization
from segmill.algorithms.numeric.arrays import normalize_rows
from segmill.algorithms.numeric.distances import find_nearest_centers

# Fixed counts bound the cost; both loops run on the driver's sample.
_FIT_STEPS = 5
_PROCRUSTES_ITERATIONS = 10
# The weekday estimate determines the axes that too few meters would leave undetermined.
_WEEKDAY_PRIOR_WEIGHT = 0.1


def fit_aligned_date_factors(
    loads: np.ndarray,
    weekdays: np.ndarray,
    reference_factors: np.ndarray,
    reference_weekdays: np.ndarray,
    centers: np.ndarray,
    penalties: Penalties,
) -> np.ndarray:
    """Return Q `(rank, day_count)` for the days of `loads`, aligned with a fitted period.

    A fit determines Q only up to a rotation. The initial rotation matches the two periods by day
    of the week, and Procrustes iterations then minimize the meters' distances to the centers.

    Args:
        loads: Shape `(meter_count, day_count, slot_count)`.
        weekdays: Day of the week (0 to 6) of each day of `loads`.
        reference_factors: The fitted period's Q, shape `(rank, reference_day_count)`.
        reference_weekdays: Day of the week of each day of the fitted period.
        centers: The fitted segments' centers, shape `(k, slot_count * rank)`.
    """
    meter_count, rank = len(loads), len(reference_factors)
    initial_factors = initialize_date_factors(loads, min(rank, loads.shape[1]))
    meter_factors, date_factors = fit_factorization(loads, initial_factors, penalties, _FIT_STEPS)
    basis, orthonormal_rows = orthonormalize_date_factors(date_factors)
    unit_factors = normalize_rows((meter_factors @ basis).reshape(meter_count, -1)).reshape(
        meter_factors.shape
    )
    weekday_means = _average_by_weekday(reference_factors, reference_weekdays)
    weekday_covariance = weekday_means[:, weekdays] @ orthonormal_rows.T
    rotation = _solve_procrustes(weekday_covariance)
    for _ in range(_PROCRUSTES_ITERATIONS):
        points = (unit_factors @ rotation.T).reshape(meter_count, -1).T
        labels = find_nearest_centers(points, centers).labels
        center_covariance = np.einsum(
            "nta,ntb->ab", centers[labels].reshape(meter_count, -1, rank), unit_factors
        )
        rotation = _solve_procrustes(center_covariance + _WEEKDAY_PRIOR_WEIGHT * weekday_covariance)
    return rotation @ orthonormal_rows


def _average_by_weekday(date_factors: np.ndarray, weekdays: np.ndarray) -> np.ndarray:
    """Return shape `(rank, 7)`. A weekday that does not occur gets the mean of all days."""
    masks = (weekdays == weekday for weekday in range(7))
    means = [date_factors[:, mask if mask.any() else slice(None)].mean(axis=1) for mask in masks]
    return np.stack(means, axis=1)


def _solve_procrustes(matrix: np.ndarray) -> np.ndarray:
    """Return the orthogonal matrix nearest to `matrix`."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right
