"""Quantiles and ranks from one sort, which is faster than NumPy's repeated selection."""

from typing import NamedTuple

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile

QUARTILES = np.array([0.25, 0.5, 0.75])


class GroupRanks(NamedTuple):
    """Each group's values that are not NaN. Arrays start with the axis (group_count,)."""

    counts: np.ndarray
    rank_sums: np.ndarray  # of the midranks among all groups' values, less their mean
    quartiles: np.ndarray  # (group_count, 3)


def sort_present_values(values: np.ndarray) -> np.ndarray:
    """Return `values` (row_count,) in ascending order, without NaN."""
    ordered = np.sort(values)
    return ordered[: np.searchsorted(ordered, np.nan)]


@jit_compile
def interpolate_quantiles(ordered: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Return `np.quantile(ordered, fractions)` for ascending values; NaN if there are none."""
    quantiles = np.full(len(fractions), np.nan)
    for index in range(len(fractions) if len(ordered) else 0):
        position = (len(ordered) - 1) * fractions[index]
        lower, upper = ordered[int(position)], ordered[min(int(position) + 1, len(ordered) - 1)]
        weight, gap = position - int(position), upper - lower
        quantiles[index] = lower + gap * weight if weight < 0.5 else upper - gap * (1 - weight)
    return quantiles


def rank_groups(values: np.ndarray, groups: np.ndarray, group_count: int) -> GroupRanks:
    """Rank `values` (row_count,), whose rows have the indices `groups` (row_count,)."""
    rows = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    return GroupRanks(*_rank_ordered(values[rows], groups[rows].astype(np.int64), group_count))


@jit_compile
def _rank_ordered(
    ordered: np.ndarray, groups: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    counts, rank_sums = np.zeros(group_count, np.int64), np.zeros(group_count)
    for group in groups:
        counts[group] += 1
    stops, grouped, start = np.cumsum(counts) - counts, np.empty(len(ordered)), 0
    for stop in range(1, len(ordered) + 1):
        if stop == len(ordered) or ordered[stop] != ordered[start]:
            for row in range(start, stop):
                rank_sums[groups[row]] += (start + stop - len(ordered)) / 2
                grouped[stops[groups[row]]] = ordered[row]
                stops[groups[row]] += 1
            start = stop
    quartiles, fractions = np.empty((group_count, len(QUARTILES))), QUARTILES.copy()
    for group in range(group_count):
        members = grouped[stops[group] - counts[group] : stops[group]]
        for index, quartile in enumerate(interpolate_quantiles(members, fractions)):
            quartiles[group, index] = quartile
    return counts, rank_sums, quartiles
