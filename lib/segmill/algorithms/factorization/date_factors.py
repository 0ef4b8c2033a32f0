"""The S step: the objective in the shared date factors, its gradient, and a monotone update."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segmill.algorithms.factorization.meter_factors import (
    Penalties,
    SufficientStatistics,
    solve_block_tridiagonal,
)
from segmill.algorithms.numeric.arrays import require_c_contiguous
from segmill.algorithms.preprocessing.pca import compute_principal_axes

_INITIAL_EIGENVALUE_OFFSET = 1e-6  # keeps every row of the initial S nonzero
# Floors on eigenvalues, so that negative powers of a singular matrix are finite.
_MIN_RELATIVE_EIGENVALUE = 1e-12
_MIN_EIGENVALUE = 1e-30


class DateFactorStep(NamedTuple):
    """The result of one S step."""

    date_factors: np.ndarray  # (rank, day_count)
    basis_change: np.ndarray  # (rank, rank): V must be replaced by `V @ basis_change`
    objective: float  # at the new S and V


class OrthonormalFactors(NamedTuple):
    """The decomposition `S = basis @ rows`."""

    basis: np.ndarray  # R: (rank, rank)
    rows: np.ndarray  # Q: (rank, day_count), orthonormal, by decreasing singular value


@dataclass(frozen=True)
class DateFactorObjective:
    """The objective per meter as a quadratic in S, with every V fixed.

    All methods take `date_factors` of shape `(rank, day_count)`.
    """

    squared_load: float
    cross_products: np.ndarray  # (day_count, rank)
    day_grams: np.ndarray  # (day_count, rank, rank)
    meter_penalty: np.ndarray  # (rank, rank); its trace is the sum of the penalties on V
    penalties: Penalties

    @classmethod
    def from_statistics(
        cls,
        statistics: SufficientStatistics,
        penalties: Penalties,
        group_gram: np.ndarray | float = 0.0,
    ) -> "DateFactorObjective":
        """Build the objective from the statistics of a pass over the meters.

        `group_gram` `(rank, rank)` is what the group means subtract from the address penalty:
        `AddressGroups.compute_gram` divided by the meter count.
        """
        means = statistics.compute_means()
        meter_penalty = (
            penalties.ridge * means.factor_gram
            + penalties.beta * means.difference_gram
            + 2 * penalties.alpha * (means.address_gram - group_gram)
        )
        return cls(
            means.squared_load, means.cross_products, means.day_grams, meter_penalty, penalties
        )

    def compute_squared_error(self, date_factors: np.ndarray) -> float:
        """Return the squared reconstruction error per meter, without penalties."""
        squared_fit = np.einsum("ad,dab,bd->", date_factors, self.day_grams, date_factors)
        cross_term = (self.cross_products * date_factors.T).sum()
        return max(float(self.squared_load - 2 * cross_term + squared_fit), 0.0)

    def compute_value(self, date_factors: np.ndarray) -> float:
        """Return the squared error plus all penalties."""
        penalty = np.trace(self.meter_penalty) + np.trace(self._compute_date_penalty(date_factors))
        return self.compute_squared_error(date_factors) + float(penalty)

    def compute_gradient(self, date_factors: np.ndarray) -> np.ndarray:
        """Return the gradient with respect to S, shape `(rank, day_count)`."""
        laplacian = -np.diff(np.diff(date_factors, axis=1), axis=1, prepend=0, append=0)
        error_term = np.einsum("dab,bd->ad", self.day_grams, date_factors) - self.cross_products.T
        return 2 * (
            error_term + self.penalties.gamma * laplacian + self.penalties.ridge * date_factors
        )

    def compute_step(self, date_factors: np.ndarray) -> DateFactorStep:
        """Take a Hessian-preconditioned gradient step in S, then rebalance V against S."""
        newton_step = require_c_contiguous(self.compute_gradient(date_factors).T / 2).copy()
        solve_block_tridiagonal(
            self.day_grams.reshape(*self.day_grams.shape, 1).copy(),
            newton_step.reshape(*newton_step.shape, 1),
            np.full(1, float(self.penalties.ridge)),
            float(self.penalties.gamma),
        )
        return self._rebalance_factors(date_factors - newton_step.T)

    def _rebalance_factors(self, date_factors: np.ndarray) -> DateFactorStep:
        """Apply the change of basis A that minimizes the penalties.

        `V A` and `A^-1 S` have the same error for any A, but different penalties. Alternating
        steps need hundreds of passes to converge in that direction, so A is solved in closed form.
        """
        meter_penalty, date_penalty = self.meter_penalty, self._compute_date_penalty(date_factors)
        root = _compute_matrix_power(meter_penalty, 0.5)
        inverse_root = _compute_matrix_power(meter_penalty, -0.5)
        product_root = _compute_matrix_power(root @ date_penalty @ root, 0.5)
        basis_change = _compute_matrix_power(inverse_root @ product_root @ inverse_root, 0.5)
        rebalanced = np.linalg.solve(basis_change, date_factors)
        reduction = np.trace(meter_penalty + date_penalty) - np.trace(
            basis_change.T @ meter_penalty @ basis_change + self._compute_date_penalty(rebalanced)
        )
        objective = self.compute_value(date_factors)
        if not reduction > 0:  # also true for NaN
            return DateFactorStep(date_factors, np.eye(len(date_factors)), objective)
        return DateFactorStep(rebalanced, basis_change, objective - float(reduction))

    def _compute_date_penalty(self, date_factors: np.ndarray) -> np.ndarray:
        """Return the `(rank, rank)` matrix whose trace is the sum of the penalties on S."""
        differences = np.diff(date_factors, axis=1)
        return (
            self.penalties.ridge * date_factors @ date_factors.T
            + self.penalties.gamma * differences @ differences.T
        )


def initialize_date_factors(loads: np.ndarray, rank: int) -> np.ndarray:
    """Return an initial S `(rank, day_count)` for `loads` `(meter_count, day_count, slot_count)`.

    Its rows are the scaled top eigenvectors of `sum U'U`, with each entry of that matrix averaged
    over the readings present on both days.
    """
    day_count, slot_count = loads.shape[1:]
    by_day = loads.transpose(1, 0, 2).reshape(day_count, -1)
    is_observed, zero_filled = (~np.isnan(by_day)).astype(np.float32), np.nan_to_num(by_day)
    gram = (zero_filled @ zero_filled.T).astype(float) / np.maximum(is_observed @ is_observed.T, 1)
    eigenvalues, axes = compute_principal_axes(gram)
    scales = (slot_count * eigenvalues[:rank, None] + _INITIAL_EIGENVALUE_OFFSET) ** 0.25
    return axes[:rank] * scales


def orthonormalize_date_factors(date_factors: np.ndarray) -> OrthonormalFactors:
    """Decompose `date_factors` `(rank, day_count)` as `S = R Q`, with orthonormal rows in Q.

    The trace cosine between two meters' `V R` equals the cosine between their fitted loads,
    in whichever basis the fit ended.
    """
    left, singular_values, rows = np.linalg.svd(date_factors, full_matrices=False)
    signs = np.sign(rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1)])
    return OrthonormalFactors(left * singular_values * signs, rows * signs[:, None])


def _compute_matrix_power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    eigenvalues, eigenvectors = np.linalg.eigh((matrix + matrix.T) / 2)
    floor = _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1] + _MIN_EIGENVALUE
    return eigenvectors * np.maximum(eigenvalues, floor) ** exponent @ eigenvectors.T
