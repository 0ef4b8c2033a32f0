"""Partitions of a line into intervals, which are numbered from the highest down."""

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile


def compute_midpoints(values: np.ndarray) -> np.ndarray:
    """Return the midpoints (count - 1,) between consecutive `values` (count,)."""
    return (values[1:] + values[:-1]) / 2


def find_intervals(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return how many of `bounds` (k - 1,) exceed each of `values` (row_count,)."""
    return _count_greater_bounds(np.array(values, np.float64), np.array(bounds, np.float64))


def compute_share_bounds(values: np.ndarray, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the descending bounds (k - 1,) whose cumulative counts are nearest to `shares` (k,).

    `values` (at least k) are distinct and ascending, and `counts` has the same shape. Equal rows
    stay in one interval, and every interval gets at least one of `values`.
    """
    values, counts_above = values[::-1], np.cumsum(counts[::-1])[:-1]
    targets = np.cumsum(shares)[:-1] / shares.sum() * counts.sum()
    gap_indices = np.searchsorted(compute_midpoints(counts_above), targets)
    offsets = np.arange(len(targets))
    gap_indices = offsets + np.minimum(
        np.maximum.accumulate(gap_indices - offsets), len(values) - len(shares)
    )
    # The midpoint of adjacent floats may round to the lower one.
    return np.maximum(
        compute_midpoints(values)[gap_indices], np.nextafter(values[gap_indices + 1], np.inf)
    )


@jit_compile
def _count_greater_bounds(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """This loop is vectorized, so for a few bounds it is faster than a binary search."""
    counts = np.zeros(len(values), np.int64)
    for bound in bounds:
        for i in range(len(values)):
            counts[i] += values[i] < bound
    return counts
