"""Sums that do not depend on the order of their terms.

A sum is a fixed-point integer, stored as 32-bit limbs in int64 so that two billion terms fit
before a carry is needed. Terms from 2**-204 to 2**307 are exact; smaller ones count as zero.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from segmill.algorithms.numeric.arrays import require_c_contiguous
from segmill.algorithms.numeric.jit import jit_compile, jit_inline

MAX_MAGNITUDE = 1e40
"""Upper bound on input magnitudes, so that their squares fit in an exact sum."""

_LIMB_COUNT = 18
_LIMB_MASK = 0xFFFFFFFF
_MIN_EXPONENT = -256  # the lowest limb counts multiples of 2**_MIN_EXPONENT

# IEEE 754 binary64: magnitude = mantissa * 2**(biased_exponent - _EXPONENT_OFFSET).
_EXPONENT_OFFSET = 1075
_EXPONENT_MASK = 0x7FF  # all bits set means NaN or infinity
_FRACTION_MASK = 0xFFFFFFFFFFFFF
_MIN_TERM_EXPONENT = _EXPONENT_OFFSET + _MIN_EXPONENT
_MAX_TERM_EXPONENT = _MIN_TERM_EXPONENT + 32 * (_LIMB_COUNT - 2)

# The sum of a tile of integers of _PART_BITS bits fits in int64.
_PART_BITS = 51
_TILE_SIZE = 2048

# A sum of 2**16 products of two 18-bit integers is below 2**53, so it is exact in float64.
_GRAM_CHUNK_ROWS = 1 << 16
_GRAM_HALF_BITS = 18


@dataclass(frozen=True)
class ExactSums:
    """An array of exact sums. `+` merges two arrays element by element."""

    limbs: np.ndarray  # (..., _LIMB_COUNT)

    def __add__(self, other: "ExactSums") -> "ExactSums":
        limbs = self.limbs + other.limbs
        _propagate_carries(limbs.reshape(-1, _LIMB_COUNT))
        return ExactSums(limbs)

    def __getitem__(self, index: Any) -> "ExactSums":
        return ExactSums(self.limbs[index])

    def sum_first_axis(self) -> "ExactSums":
        """Return the exact sum along axis 0."""
        return ExactSums(self.limbs.sum(axis=0))

    @property
    def value(self) -> np.ndarray:
        """The sums rounded to float64."""
        limbs = self.limbs.reshape(-1, _LIMB_COUNT).copy()
        return _round_to_floats(limbs).reshape(self.limbs.shape[:-1])

    @property
    def fractions(self) -> np.ndarray:
        """The sums as `Fraction` objects, for formulas prone to catastrophic cancellation."""
        limb_weights = np.array([1 << 32 * limb for limb in range(_LIMB_COUNT)], dtype=object)
        integers = (self.limbs.astype(object) * limb_weights).sum(axis=-1)
        return integers * Fraction(1, 1 << -_MIN_EXPONENT)


def compute_exact_sums(
    values: np.ndarray, groups: np.ndarray | None = None, group_count: int = 1
) -> ExactSums:
    """Sum each column in `values` (column_count, row_count), skipping NaN.

    The result has shape (column_count,), or (group_count, column_count) if `groups` (row_count,)
    gives each row's group index. Rows with a negative group index are skipped.
    """
    return _sum_powers(values, np.zeros(len(values)), groups, group_count, 1)[1][0]


def compute_exact_moments(
    values: np.ndarray, origin: np.ndarray, groups: np.ndarray | None, group_count: int
) -> tuple[np.ndarray, ExactSums, ExactSums]:
    """Return the counts, sums and sums of squares of `values - origin`, as `compute_exact_sums`."""
    counts, (sums, squared_sums) = _sum_powers(values, origin, groups, group_count, 2)
    return counts, sums, squared_sums


def compute_exact_gram(values: np.ndarray, bounds: np.ndarray) -> ExactSums:
    """Return `values @ values.T`, independent of row order, at the speed of BLAS.

    `values` is (column_count, row_count), with magnitudes of at most `bounds` (column_count,).
    Each value is rounded to 36 bits of its bound and split into two 18-bit integers, whose
    products BLAS sums without rounding in any order.
    """
    half_scale = 2.0**_GRAM_HALF_BITS
    quanta = 2.0 ** (np.frexp(bounds)[1] - 2 * _GRAM_HALF_BITS)
    column_count = len(values)
    gram = compute_exact_sums(np.empty((column_count**2, 0)))
    for start in range(0, values.shape[1], _GRAM_CHUNK_ROWS):
        integers = np.rint(values[:, start : start + _GRAM_CHUNK_ROWS] / quanta[:, None])
        high = np.rint(integers * 2.0**-_GRAM_HALF_BITS)
        low = integers - high * half_scale
        cross = high @ low.T * half_scale
        products = np.stack([high @ high.T * half_scale**2, cross, cross.T, low @ low.T], axis=-1)
        gram += compute_exact_sums((products * np.outer(quanta, quanta)[..., None]).reshape(-1, 4))
    return ExactSums(gram.limbs.reshape(column_count, column_count, _LIMB_COUNT))


def _sum_powers(
    values: np.ndarray,
    origin: np.ndarray,
    groups: np.ndarray | None,
    group_count: int,
    max_power: int,
) -> tuple[np.ndarray, list[ExactSums]]:
    row_groups = np.zeros(values.shape[1], np.int64) if groups is None else groups
    counts = np.zeros((group_count, len(values)), np.int64)
    limbs = np.zeros((max_power, *counts.shape, _LIMB_COUNT), np.int64)
    rows, offsets = _sort_by_group(np.require(row_groups, np.int64, ["C", "W"]), group_count)
    _accumulate_columns(
        require_c_contiguous(values), require_c_contiguous(origin), rows, offsets, counts, limbs
    )
    index = 0 if groups is None else slice(None)
    return counts[index], [ExactSums(power_limbs[index]) for power_limbs in limbs]


@jit_compile
def _sort_by_group(groups: np.ndarray, group_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that have a group, by group, and each group's offset among them."""
    offsets = np.zeros(group_count + 1, np.int64)
    for group in groups:
        if group >= 0:
            offsets[group + 1] += 1
    offsets = np.cumsum(offsets)
    rows, positions = np.empty(offsets[-1], np.uint32), offsets.copy()
    for row, group in enumerate(groups):
        if group >= 0:
            rows[positions[group]] = row
            positions[group] += 1
    return rows, offsets


@jit_compile
def _accumulate_columns(
    values: np.ndarray,
    origin: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    limbs: np.ndarray,
) -> None:
    """Add each power of `values - origin` to `limbs` (power, group, column, _LIMB_COUNT)."""
    terms = np.empty(_TILE_SIZE)
    for column in range(len(values)):
        column_values, shift = values[column], origin[column]
        for group in range(len(counts)):
            for start in range(offsets[group], offsets[group + 1], _TILE_SIZE):
                size, first = (
                    np.uint64(min(_TILE_SIZE, offsets[group + 1] - start)),
                    np.uint64(start),
                )
                for i in range(size):
                    terms[i] = column_values[rows[first + i]]
                count = 0
                for i in range(size):
                    term = terms[i] - shift
                    count += term == term
                    terms[i] = term if term == term else 0.0
                counts[group, column] += count
                for power in range(len(limbs)):
                    if power:
                        for i in range(size):
                            terms[i] *= terms[i]
                    _add_terms(terms, size, limbs[power, group, column])


@jit_inline
def _add_terms(terms: np.ndarray, size: np.uint64, limbs: np.ndarray) -> None:
    """Add `terms[:size]` to one sum's `limbs`.

    Adding a constant of 1.5 * 2**52 units rounds a term to whole units, which the low bits of the
    result then count. Two such steps nearly always leave no remainder, and they vectorize.
    """
    max_exponent = 0
    for i in range(size):
        max_exponent = max(max_exponent, _get_bits(terms[i]) >> 52 & _EXPONENT_MASK)
    if not max_exponent:
        return
    high_exponent = max_exponent + 3
    low_exponent = high_exponent - _PART_BITS
    if low_exponent >= _MIN_TERM_EXPONENT + 52 and high_exponent < _MAX_TERM_EXPONENT:
        high_bits, low_bits = high_exponent << 52 | 1 << 51, low_exponent << 52 | 1 << 51
        high_constant = np.int64(high_bits).view(np.float64)
        low_constant = np.int64(low_bits).view(np.float64)
        high_sum = low_sum = inexact_count = 0
        for i in range(size):
            high = terms[i] + high_constant
            remainder = terms[i] - (high - high_constant)
            low = remainder + low_constant
            high_sum += _get_bits(high) - high_bits
            low_sum += _get_bits(low) - low_bits
            inexact_count += low - low_constant != remainder
        if not inexact_count:
            _add_integer(high_sum, high_exponent, limbs)
            _add_integer(low_sum, low_exponent, limbs)
            return
    for i in range(size):
        bits = _get_bits(terms[i])
        exponent = bits >> 52 & _EXPONENT_MASK
        if _MIN_TERM_EXPONENT <= exponent < _EXPONENT_MASK:
            if exponent >= _MAX_TERM_EXPONENT:
                raise OverflowError("exact sum overflow: expected term magnitudes below 2**308")
            _add_integer((bits >> 63 | 1) * (bits & _FRACTION_MASK | 1 << 52), exponent, limbs)


@jit_inline
def _add_integer(value: int, exponent: int, limbs: np.ndarray) -> None:
    """Add `value` units in the last place of a float64 with the biased `exponent`."""
    bit_position = exponent - _MIN_TERM_EXPONENT
    limb, shift = bit_position >> 5, bit_position & 31
    upper_bits = value >> (32 - shift)
    limbs[limb] += (value << shift) & _LIMB_MASK
    limbs[limb + 1] += upper_bits & _LIMB_MASK
    limbs[limb + 2] += upper_bits >> 32


@jit_inline
def _get_bits(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@jit_compile
def _propagate_carries(limbs: np.ndarray) -> None:
    """Reduce all but the highest limb of each sum to 32 bits, in place."""
    for sum_limbs in limbs:
        for limb in range(_LIMB_COUNT - 1):
            sum_limbs[limb + 1] += sum_limbs[limb] >> 32
            sum_limbs[limb] &= _LIMB_MASK


@jit_compile
def _round_to_floats(limbs: np.ndarray) -> np.ndarray:
    """Return each sum in `limbs` (sum_count, _LIMB_COUNT) as float64. Overwrites `limbs`."""
    # Sign-magnitude form with carries propagated is canonical, so equal sums round identically.
    _propagate_carries(limbs)
    values = np.ones(len(limbs))
    for index in range(len(limbs)):
        if limbs[index, -1] < 0:
            values[index] = -1.0
            for limb in range(_LIMB_COUNT):
                limbs[index, limb] = -limbs[index, limb]
    _propagate_carries(limbs)
    for index in range(len(limbs)):
        magnitude = 0.0
        for limb in range(_LIMB_COUNT):
            magnitude = magnitude * 2.0**-32 + limbs[index, limb]
        values[index] *= magnitude * 2.0 ** (32 * (_LIMB_COUNT - 1) + _MIN_EXPONENT)
    return values
