"""Column statistics that merge exactly: counts, means, standard deviations and ranges."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_moments


@dataclass(frozen=True)
class Moments:
    """Count, sum and sum of squares of `values - origin`, skipping NaN.

    Statistics have shape (column_count,), or (group_count, column_count) if grouped.
    """

    counts: np.ndarray
    sums: ExactSums
    squared_sums: ExactSums
    origin: np.ndarray  # (column_count,); prevents catastrophic cancellation at a large offset

    @classmethod
    def from_values(
        cls,
        values: np.ndarray,
        origin: np.ndarray,
        groups: np.ndarray | None = None,
        group_count: int = 1,
    ) -> "Moments":
        """Compute the moments of `values` (column_count, row_count) about `origin`.

        `groups` (row_count,) gives each row's group index; rows with index -1 are skipped.
        """
        return cls(*compute_exact_moments(values, origin, groups, group_count), origin)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.counts + other.counts,
            self.sums + other.sums,
            self.squared_sums + other.squared_sums,
            self.origin,
        )

    def sum_groups(self) -> "Moments":
        """Return the moments of all groups combined."""
        return Moments(
            self.counts.sum(axis=0),
            self.sums.sum_first_axis(),
            self.squared_sums.sum_first_axis(),
            self.origin,
        )

    @property
    def mean(self) -> np.ndarray:
        """The mean; NaN where the count is 0."""
        return self.origin + self._divide_by_counts(self.sums)

    @property
    def std(self) -> np.ndarray:
        """The population standard deviation; NaN where the count is 0."""
        mean_square = self._divide_by_counts(self.squared_sums)
        return np.sqrt(np.maximum(mean_square - self._divide_by_counts(self.sums) ** 2, 0))

    def _divide_by_counts(self, sums: ExactSums) -> np.ndarray:
        return sums.value / np.where(self.counts > 0, self.counts, np.nan)


@dataclass(frozen=True)
class ValueRange:
    """Each column's minimum and maximum: (column_count,). An empty column has (inf, -inf)."""

    minimum: np.ndarray
    maximum: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray) -> "ValueRange":
        """Compute the range of `values` (column_count, row_count), skipping NaN."""
        return cls(
            np.fmin.reduce(values, axis=1, initial=np.inf),
            np.fmax.reduce(values, axis=1, initial=-np.inf),
        )

    def __add__(self, other: "ValueRange") -> "ValueRange":
        return ValueRange(
            np.minimum(self.minimum, other.minimum), np.maximum(self.maximum, other.maximum)
        )


def count_group_sizes(groups: np.ndarray, group_count: int) -> np.ndarray:
    """Count each group index in `groups` (row_count,), skipping -1: (group_count,)."""
    return np.bincount(groups + 1, minlength=group_count + 1)[1:]
