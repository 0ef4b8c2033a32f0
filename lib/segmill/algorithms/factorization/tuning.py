"""Factorizes a sample of meters, and selects the rank and penalties on held-out readings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from segmill.algorithms.factorization.date_factors import (
    DateFactorObjective,
    initialize_date_factors,
    orthonormalize_date_factors,
)
from segmill.algorithms.factorization.meter_factors import (
    AddressPenaltyTerms,
    Penalties,
    compute_sufficient_statistics,
    solve_meter_factors,
)
from segmill.algorithms.numeric.arrays import require_c_contiguous
from segmill.algorithms.numeric.jit import jit_compile

# Candidates, simplest first. Penalties are searched one at a time, in this order.
_RANKS = (1, 2, 3, 4, 6, 8)
_PENALTY_GRIDS = {
    "ridge": (0.1, 1.0, 4.0),
    "beta": (1.0, 10.0, 100.0, 1000.0),
    "gamma": (0.01, 0.3, 3.0),
}
_RELATIVE_ALPHAS = (0, 0.01, 0.05, 0.25, 1.25)  # times the mean squared singular value of S
_INITIAL_PENALTIES = Penalties(alpha=0.0, beta=1.0, gamma=0.01, ridge=0.1)

# The fraction by which a more complex candidate must reduce the validation error.
_MIN_RANK_IMPROVEMENT = 0.02
_MIN_PENALTY_IMPROVEMENT = 0.001
_MAX_CONSECUTIVE_REJECTIONS = 2

_VALIDATION_FRACTION = 0.15
_WINDOWS_PER_DAY = 6  # readings are held out in windows, because real outages are contiguous
# The search uses as many meters as fit this budget of readings, but at least the minimum.
_MAX_SEARCH_VALUES = 600_000
_MIN_SEARCH_METERS = 200

# Steps per candidate; then, with the selected settings, on the search's meters and on all.
_VALIDATION_STEPS = 3
_WARM_START_STEPS = 4
_FINAL_STEPS = 2
_MIN_ADDRESS_WEIGHT = 1e-12  # avoids 0 / 0 for a meter with no address


class Factorization(NamedTuple):
    """V, shape `(meter_count, slot_count, rank)`, and S, shape `(rank, day_count)`."""

    meter_factors: np.ndarray
    date_factors: np.ndarray


class TunedFactorization(NamedTuple):
    """S `(rank, day_count)` fitted to the sample, and the selected penalties (`alpha` is 0)."""

    date_factors: np.ndarray
    penalties: Penalties


def fit_factorization(
    loads: np.ndarray,
    date_factors: np.ndarray,
    penalties: Penalties,
    step_count: int,
    address_terms: AddressPenaltyTerms | None = None,
) -> Factorization:
    """Alternate V and S steps `step_count` times from `date_factors` `(rank, day_count)`.

    `loads` has shape `(meter_count, day_count, slot_count)`. `address_terms` come from meters
    outside `loads`, so their group means are held fixed.
    """
    for _ in range(step_count):
        meter_factors = solve_meter_factors(loads, date_factors, penalties, address_terms)
        objective = DateFactorObjective.from_statistics(
            compute_sufficient_statistics(loads, meter_factors, address_terms),
            penalties,
            0.0 if address_terms is None else _compute_group_gram(meter_factors, address_terms),
        )
        step = objective.compute_step(date_factors)
        date_factors = step.date_factors
        if address_terms is not None:
            address_terms = replace(
                address_terms, weighted_means=address_terms.weighted_means @ step.basis_change
            )
    meter_factors = solve_meter_factors(loads, date_factors, penalties, address_terms)
    return Factorization(meter_factors, date_factors)


@dataclass(frozen=True)
class ValidationSplit:
    """Loads split at random into training and validation windows of about four hours."""

    training_loads: np.ndarray  # NaN in the validation windows
    validation_loads: np.ndarray  # NaN in the training windows
    validation_scales: np.ndarray  # (meter_count,): mean squared load times validation readings

    @classmethod
    def from_loads(cls, loads: np.ndarray) -> "ValidationSplit":
        """Split `loads` `(meter_count, day_count, slot_count)` with a fixed seed."""
        meter_count, day_count, slot_count = loads.shape
        draws = np.random.default_rng(0).random((meter_count, day_count, _WINDOWS_PER_DAY))
        slot_windows = np.arange(slot_count) * _WINDOWS_PER_DAY // slot_count
        is_validation = (draws < _VALIDATION_FRACTION)[:, :, slot_windows]
        validation_counts = (is_validation & ~np.isnan(loads)).sum(axis=(1, 2))
        mean_squares = np.nanmean(np.square(loads, dtype=float), axis=(1, 2))
        return cls(
            training_loads=np.where(is_validation, np.nan, loads),
            validation_loads=np.where(is_validation, loads, np.nan),
            validation_scales=validation_counts * mean_squares,
        )

    def compute_validation_error(
        self,
        date_factors: np.ndarray,
        penalties: Penalties,
        address_terms: AddressPenaltyTerms | None = None,
    ) -> float:
        """Fit the training loads from `date_factors` `(rank, day_count)`, and score the rest.

        Each meter's mean squared error is divided by its mean squared load, so that a few meters
        with spikes cannot dominate. Meters then have equal weight, so that those with few
        readings, which depend most on the penalties, affect the result.
        """
        fit = fit_factorization(
            self.training_loads, date_factors, penalties, _VALIDATION_STEPS, address_terms
        )
        squared_errors = _sum_squared_errors(
            self.validation_loads, fit.meter_factors, require_c_contiguous(fit.date_factors)
        )
        scales = self.validation_scales
        if not scales.any():
            return 0.0
        return float((squared_errors[scales > 0] / scales[scales > 0]).mean())


def tune_factorization(
    loads: np.ndarray,
    rank: int | None = None,
    *,
    beta: float | None = None,
    gamma: float | None = None,
    ridge: float | None = None,
) -> TunedFactorization:
    """Select each of `rank`, `beta`, `gamma` and `ridge` that is None, and fit S to `loads`.

    `loads` has shape `(meter_count, day_count, slot_count)`.
    """
    overrides = {"beta": beta, "gamma": gamma, "ridge": ridge}
    fixed = {name: value for name, value in overrides.items() if value is not None}
    penalties = replace(_INITIAL_PENALTIES, **fixed)
    search_meter_count = max(_MIN_SEARCH_METERS, _MAX_SEARCH_VALUES // loads[0].size)
    split = ValidationSplit.from_loads(loads[:search_meter_count])
    max_rank = min(rank or _RANKS[-1], loads.shape[1])
    initial_factors = initialize_date_factors(split.training_loads, max_rank)
    if rank is None:
        rank = _select_simplest(
            [candidate for candidate in _RANKS if candidate <= len(initial_factors)],
            lambda r: split.compute_validation_error(initial_factors[:r], penalties),
            _MIN_RANK_IMPROVEMENT,
        )
    initial_factors = initial_factors[:rank]
    for name, grid in _PENALTY_GRIDS.items():
        if name not in fixed:
            penalties = _select_simplest(
                [replace(penalties, **{name: value}) for value in grid],
                lambda candidate: split.compute_validation_error(initial_factors, candidate),
                _MIN_PENALTY_IMPROVEMENT,
            )
    warm_start = fit_factorization(
        split.training_loads, initial_factors, penalties, _WARM_START_STEPS
    ).date_factors
    date_factors = fit_factorization(loads, warm_start, penalties, _FINAL_STEPS).date_factors
    return TunedFactorization(date_factors, penalties)


def tune_alpha(
    loads: np.ndarray,
    date_factors: np.ndarray,
    penalties: Penalties,
    address_terms: AddressPenaltyTerms,
) -> float:
    """Return the address penalty's weight: 0 unless it reduces the validation error.

    `address_terms` are the leave-one-out terms of the meters in `loads`
    `(meter_count, day_count, slot_count)`. `date_factors` has shape `(rank, day_count)`.
    """
    split = ValidationSplit.from_loads(loads)
    basis = orthonormalize_date_factors(date_factors).basis
    scale = float(np.square(basis).sum() / len(date_factors))
    return _select_simplest(
        [scale * relative_alpha for relative_alpha in _RELATIVE_ALPHAS],
        lambda alpha: split.compute_validation_error(
            date_factors, replace(penalties, alpha=alpha), address_terms
        ),
        _MIN_PENALTY_IMPROVEMENT,
    )


@jit_compile
def _sum_squared_errors(
    loads: np.ndarray, meter_factors: np.ndarray, date_factors: np.ndarray
) -> np.ndarray:
    """Return each meter's `|U - V S|^2` over the `loads` that are not NaN."""
    squared_errors = np.zeros(len(loads))
    for meter, day, slot in np.ndindex(loads.shape):
        if not np.isnan(loads[meter, day, slot]):
            residual = float(loads[meter, day, slot])
            for a in range(len(date_factors)):
                residual -= meter_factors[meter, slot, a] * date_factors[a, day]
            squared_errors[meter] += residual * residual
    return squared_errors


def _compute_group_gram(meter_factors: np.ndarray, terms: AddressPenaltyTerms) -> np.ndarray:
    """Return the `group_gram` `(rank, rank)` of the objective when the group means are fixed."""
    means = terms.weighted_means / np.maximum(terms.weights, _MIN_ADDRESS_WEIGHT)[:, None, None]
    products = np.einsum("nta,ntb->ab", terms.weighted_means, 2 * meter_factors - means)
    gram = products / len(meter_factors)
    return (gram + gram.T) / 2


def _select_simplest[Candidate](
    candidates: Iterable[Candidate],
    compute_error: Callable[[Candidate], float],
    min_improvement: float,
) -> Candidate:
    """Return the last candidate that reduced the best error by the fraction `min_improvement`."""
    best, best_error, rejection_count = None, np.inf, 0
    for candidate in candidates:
        error = compute_error(candidate)
        if error < best_error * (1 - min_improvement) or best is None:
            best, best_error, rejection_count = candidate, error, 0
        elif (rejection_count := rejection_count + 1) == _MAX_CONSECUTIVE_REJECTIONS:
            break
    assert best is not None
    return best
