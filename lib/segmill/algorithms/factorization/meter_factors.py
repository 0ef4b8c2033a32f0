"""The V step: each meter's factors given S, and the sufficient statistics for the S step.

The kernels work on tiles of meters, with the meter as the last axis. Their inner loops thus
vectorize without reordering any meter's sums.
"""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.numeric.arrays import require_c_contiguous
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_sums
from segmill.algorithms.numeric.jit import jit_compile

_TILE_SIZE = 32


@dataclass(frozen=True)
class Penalties:
    """Regularization weights of the factorization objective."""

    alpha: float  # differences in V between meters with a common address prefix
    beta: float  # differences in V between consecutive slots
    gamma: float  # differences in S between consecutive days
    ridge: float  # squared norms of V and S


@dataclass(frozen=True)
class AddressPenaltyTerms:
    """Each meter's address penalty, `2 alpha (weight |V|^2 - 2 <weighted_mean, V>)`."""

    weights: np.ndarray  # (meter_count,): sum of the level weights of the meter's groups
    weighted_means: np.ndarray  # (meter_count, slot_count, rank): weighted sum of their mean V


@dataclass(frozen=True)
class MeanStatistics:
    """`SufficientStatistics` divided by the meter count."""

    squared_load: float  # |U|^2
    factor_gram: np.ndarray  # (rank, rank): V'V
    difference_gram: np.ndarray  # (rank, rank): dV'dV, with differences between slots
    address_gram: np.ndarray  # (rank, rank): V'V times the meter's address weight
    cross_products: np.ndarray  # (day_count, rank): U'V
    day_grams: np.ndarray  # (day_count, rank, rank): V'V over the slots that have a reading


@dataclass(frozen=True)
class SufficientStatistics:
    """Exact sums over meters that give the objective and its gradient for any S."""

    meter_count: int
    sums: ExactSums  # flat: the first four fields of MeanStatistics, then the last two by day
    rank: int

    def __add__(self, other: "SufficientStatistics") -> "SufficientStatistics":
        return SufficientStatistics(
            self.meter_count + other.meter_count, self.sums + other.sums, self.rank
        )

    def compute_means(self) -> MeanStatistics:
        """Return the statistics averaged over meters."""
        means, rank = self.sums.value / self.meter_count, self.rank
        day_offset = 1 + 3 * rank * rank
        factor_gram, difference_gram, address_gram = means[1:day_offset].reshape(3, rank, rank)
        by_day = means[day_offset:].reshape(-1, rank + rank * rank)
        return MeanStatistics(
            squared_load=means[0],
            factor_gram=factor_gram,
            difference_gram=difference_gram,
            address_gram=address_gram,
            cross_products=by_day[:, :rank],
            day_grams=by_day[:, rank:].reshape(-1, rank, rank),
        )


def solve_meter_factors(
    loads: np.ndarray,
    date_factors: np.ndarray,
    penalties: Penalties,
    address_terms: AddressPenaltyTerms | None = None,
) -> np.ndarray:
    """Return each meter's optimal V, shape `(meter_count, slot_count, rank)`.

    This is a gradient step preconditioned by the meter's Hessian, which reaches the minimum from
    any start. `loads` has shape `(meter_count, day_count, slot_count)`, and `date_factors`
    `(rank, day_count)`.
    """
    ridges = np.full(len(loads), penalties.ridge)
    if address_terms is None:
        rhs = np.zeros((len(loads), loads.shape[2], len(date_factors)))
    else:
        ridges = ridges + 2 * penalties.alpha * address_terms.weights
        rhs = 2 * penalties.alpha * require_c_contiguous(address_terms.weighted_means)
    return _solve_meters(
        loads, require_c_contiguous(date_factors.T), ridges, rhs, float(penalties.beta)
    )


def compute_sufficient_statistics(
    loads: np.ndarray, meter_factors: np.ndarray, address_terms: AddressPenaltyTerms | None = None
) -> SufficientStatistics:
    """Sum the statistics of the S step over meters.

    `loads` has shape `(meter_count, day_count, slot_count)`, and `meter_factors`
    `(meter_count, slot_count, rank)`.
    """
    address_weights = (
        np.zeros(len(loads))
        if address_terms is None
        else require_c_contiguous(address_terms.weights)
    )
    by_meter = _compute_meter_statistics(
        loads, require_c_contiguous(meter_factors), address_weights
    )
    return SufficientStatistics(len(loads), compute_exact_sums(by_meter), meter_factors.shape[2])


@jit_compile
def solve_block_tridiagonal(
    grams: np.ndarray, rhs: np.ndarray, ridges: np.ndarray, smoothing: float
) -> None:
    """Minimize `sum_t x_t' (G_t + ridge) x_t - 2 b_t' x_t + smoothing |x_t - x_(t-1)|^2`.

    Solves one system for each of `ridges` `(system_count,)`, in place: `rhs` (b, shape
    `(block_count, rank, system_count)`) becomes x, and `grams` (G, shape
    `(block_count, rank, rank, system_count)`) is overwritten.
    """
    block_count, rank, system_count = rhs.shape
    block_rhs, multipliers = np.empty((rank, system_count)), np.empty(system_count)
    for t in range(block_count):
        diagonal = smoothing * ((t > 0) + (t < block_count - 1))
        for a in range(rank):
            for i in range(system_count):
                grams[t, a, a, i] += ridges[i] + diagonal
            if t:
                for i in range(system_count):
                    rhs[t, a, i] += smoothing * rhs[t - 1, a, i]
                for b in range(rank):
                    for i in range(system_count):
                        grams[t, a, b, i] -= smoothing * smoothing * grams[t - 1, a, b, i]
        # In-place Gauss-Jordan inversion. The block is positive definite, so needs no pivoting.
        for pivot in range(rank):
            for i in range(system_count):
                multipliers[i], grams[t, pivot, pivot, i] = 1 / grams[t, pivot, pivot, i], 1.0
            for b in range(rank):
                for i in range(system_count):
                    grams[t, pivot, b, i] *= multipliers[i]
            for a in range(rank):
                if a != pivot:
                    for i in range(system_count):
                        multipliers[i], grams[t, a, pivot, i] = grams[t, a, pivot, i], 0.0
                    for b in range(rank):
                        for i in range(system_count):
                            grams[t, a, b, i] -= multipliers[i] * grams[t, pivot, b, i]
        for a in range(rank):
            for i in range(system_count):
                block_rhs[a, i], rhs[t, a, i] = rhs[t, a, i], 0.0
        for a in range(rank):
            for b in range(rank):
                for i in range(system_count):
                    rhs[t, a, i] += grams[t, a, b, i] * block_rhs[b, i]
    for t in range(block_count - 2, -1, -1):
        for a in range(rank):
            for b in range(rank):
                for i in range(system_count):
                    rhs[t, a, i] += smoothing * grams[t, a, b, i] * rhs[t + 1, b, i]


@jit_compile
def _gather_tile(by_meter: np.ndarray, start: int, tile: np.ndarray) -> None:
    """Copy the meters of `by_meter` from `start` to the last axis of `tile`. Both are 3-D."""
    meters = by_meter[start : start + _TILE_SIZE]
    for row in range(len(tile)):
        for meter in range(len(meters)):
            for column in range(tile.shape[1]):
                tile[row, column, meter] = meters[meter, row, column]


@jit_compile
def _sum_products(
    left: np.ndarray, left_index: int, right: np.ndarray, right_index: int, out: np.ndarray
) -> None:
    """Write to `out` the sum, in row order, of `left[left_index] * right[right_index]`.

    `left` and `right` have shape `(any, row_count, _TILE_SIZE)`.
    """
    row_count, p, q = left.shape[1], np.uint64(left_index), np.uint64(right_index)
    for i in range(_TILE_SIZE):
        out[i] = 0.0
    for j in range(0, row_count - 3, 4):
        for i in range(_TILE_SIZE):
            out[i] = (
                out[i]
                + left[p, j, i] * right[q, j, i]
                + left[p, j + 1, i] * right[q, j + 1, i]
                + left[p, j + 2, i] * right[q, j + 2, i]
                + left[p, j + 3, i] * right[q, j + 3, i]
            )
    for j in range(row_count - row_count % 4, row_count):
        for i in range(_TILE_SIZE):
            out[i] += left[p, j, i] * right[q, j, i]


@jit_compile
def _expand_factors(factors: np.ndarray) -> np.ndarray:
    """Return the columns of `factors` `(row_count, rank, _TILE_SIZE)`, then their products.

    The shape is `(term_count, row_count, _TILE_SIZE)`, with a product for each `b <= a`.
    """
    row_count, rank = factors.shape[:2]
    terms, term = np.empty((rank + rank * (rank + 1) // 2, row_count, _TILE_SIZE)), rank
    for a in range(rank):
        for b in range(a + 1):
            for j in range(row_count):
                for i in range(_TILE_SIZE):
                    terms[a, j, i] = factors[j, a, i]
                    terms[term, j, i] = factors[j, a, i] * factors[j, b, i]
            term += 1
    return terms


@jit_compile
def _compute_masked_products(
    masked: np.ndarray, terms: np.ndarray, products: np.ndarray, grams: np.ndarray
) -> None:
    """For each meter, write `F'u` to `products` `(rank, _TILE_SIZE)` and `F'F` to `grams`.

    `masked[0]` `(row_count, _TILE_SIZE)` holds u, and `masked[1]` is 1 in the rows that have a
    reading. F is restricted to those rows, and `terms` is its `_expand_factors`.
    """
    term = len(products)
    for a in range(len(products)):
        _sum_products(terms, a, masked, 0, products[a])
        for b in range(a + 1):
            _sum_products(terms, term, masked, 1, grams[a, b])
            for i in range(_TILE_SIZE):
                grams[b, a, i] = grams[a, b, i]
            term += 1


@jit_compile
def _solve_meters(
    loads: np.ndarray, factors_by_day: np.ndarray, ridges: np.ndarray, rhs: np.ndarray, beta: float
) -> np.ndarray:
    """Overwrite `rhs` `(meter_count, slot_count, rank)` with V, and return it."""
    (meter_count, day_count, slot_count), rank = loads.shape, rhs.shape[2]
    terms = _expand_factors(factors_by_day.repeat(_TILE_SIZE).reshape(day_count, rank, _TILE_SIZE))
    tile_loads = np.zeros((day_count, slot_count, _TILE_SIZE), np.float32)
    tile_rhs, tile_ridges = np.zeros((slot_count, rank, _TILE_SIZE)), np.ones(_TILE_SIZE)
    masked, products = np.empty((2, day_count, _TILE_SIZE)), np.empty((rank, _TILE_SIZE))
    grams = np.empty((slot_count, rank, rank, _TILE_SIZE))
    for start in range(0, meter_count, _TILE_SIZE):
        _gather_tile(loads, start, tile_loads)
        _gather_tile(rhs, start, tile_rhs)
        size = min(_TILE_SIZE, meter_count - start)
        for i in range(size):
            tile_ridges[i] = ridges[start + i]
        for slot in range(slot_count):
            for day in range(day_count):
                for i in range(_TILE_SIZE):
                    load = tile_loads[day, slot, i]
                    masked[0, day, i] = load if load == load else 0.0
                    masked[1, day, i] = load == load
            _compute_masked_products(masked, terms, products, grams[slot])
            for a in range(rank):
                for i in range(_TILE_SIZE):
                    tile_rhs[slot, a, i] += products[a, i]
        solve_block_tridiagonal(grams, tile_rhs, tile_ridges, beta)
        for i in range(size):
            factors = rhs[start + i]
            for slot in range(slot_count):
                for a in range(rank):
                    factors[slot, a] = tile_rhs[slot, a, i]
    return rhs


@jit_compile
def _compute_meter_statistics(
    loads: np.ndarray, meter_factors: np.ndarray, address_weights: np.ndarray
) -> np.ndarray:
    """Return one column per meter, in the layout of `SufficientStatistics.sums`."""
    (meter_count, day_count, slot_count), rank = loads.shape, meter_factors.shape[2]
    day_offset = 1 + 3 * rank * rank
    statistics = np.empty((day_offset + day_count * (rank + rank * rank), meter_count))
    sums = np.zeros((len(statistics), _TILE_SIZE))
    grams = sums[1:day_offset].reshape(3, rank, rank, _TILE_SIZE)
    by_day = sums[day_offset:].reshape(day_count, 1 + rank, rank, _TILE_SIZE)
    tile_loads = np.zeros((day_count, slot_count, _TILE_SIZE), np.float32)
    factors = np.zeros((slot_count, rank, _TILE_SIZE))
    differences = np.empty((rank, slot_count - 1, _TILE_SIZE))
    masked, squares = np.empty((2, slot_count, _TILE_SIZE)), np.empty(_TILE_SIZE)
    for start in range(0, meter_count, _TILE_SIZE):
        size = min(_TILE_SIZE, meter_count - start)
        _gather_tile(loads, start, tile_loads)
        _gather_tile(meter_factors, start, factors)
        terms = _expand_factors(factors)
        for a in range(rank):
            for slot in range(slot_count - 1):
                for i in range(_TILE_SIZE):
                    differences[a, slot, i] = terms[a, slot + 1, i] - terms[a, slot, i]
        for a in range(rank):
            for b in range(rank):
                _sum_products(terms, a, terms, b, grams[0, a, b])
                _sum_products(differences, a, differences, b, grams[1, a, b])
                for i in range(size):
                    grams[2, a, b, i] = address_weights[start + i] * grams[0, a, b, i]
        sums[0] = 0.0
        for day in range(day_count):
            for slot in range(slot_count):
                for i in range(_TILE_SIZE):
                    load = tile_loads[day, slot, i]
                    masked[0, slot, i] = load if load == load else 0.0
                    masked[1, slot, i] = load == load
            _compute_masked_products(masked, terms, by_day[day, 0], by_day[day, 1:])
            _sum_products(masked, 0, masked, 0, squares)
            for i in range(_TILE_SIZE):
                sums[0, i] += squares[i]
        for row in range(len(sums)):
            out = statistics[row, start : start + size]
            for i in range(size):
                out[i] = sums[row, i]
    return statistics
