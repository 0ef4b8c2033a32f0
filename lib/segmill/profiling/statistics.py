"""Mergeable per-segment statistics of every column, accumulated in the assignment pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from segmill.algorithms.numeric.exact_sum import ExactSums
from segmill.algorithms.numeric.moments import Moments
from segmill.algorithms.trees.binning import to_category_indices
from segmill.inputs.columns import ColumnSpec


@dataclass(frozen=True)
class SegmentStatistics:
    """Row counts, moments and category counts of each segment. `+` merges two blocks' values."""

    sizes: np.ndarray  # (segment_count,)
    moments: Moments  # (segment_count, column_count)
    # By column index: (segment_count, category_count + 2). The last two are other and missing.
    category_counts: dict[int, np.ndarray]

    @classmethod
    def from_values(
        cls,
        columns: Sequence[ColumnSpec],
        values: np.ndarray,
        origin: np.ndarray,
        segments: np.ndarray,
        segment_count: int,
    ) -> "SegmentStatistics":
        """Return the statistics of `values`, shape `(column_count, row_count)`.

        `origin`, shape `(column_count,)`, is the value about which moments are taken.
        `segments`, shape `(row_count,)`, holds each row's segment, below `segment_count`.
        """
        category_counts = {}
        for column_index, column in enumerate(columns):
            if column.kind == "category":
                width = len(column.categories) + 2
                flat_indices = segments * width + to_category_indices(values[column_index], width)
                counts = np.bincount(flat_indices, minlength=segment_count * width)
                category_counts[column_index] = counts.reshape(segment_count, width)
        sizes = np.bincount(segments, minlength=segment_count)
        moments = Moments.from_values(values, origin, segments, segment_count)
        return cls(sizes, moments, category_counts)

    def __add__(self, other: "SegmentStatistics") -> "SegmentStatistics":
        category_counts = {
            column_index: counts + other.category_counts[column_index]
            for column_index, counts in self.category_counts.items()
        }
        return SegmentStatistics(
            self.sizes + other.sizes, self.moments + other.moments, category_counts
        )

    def drop_missing_categories(self) -> "SegmentStatistics":
        """Return the statistics with category counts of only the rows that have a value."""
        category_counts = {
            column_index: np.pad(counts[:, :-1], ((0, 0), (0, 1)))
            for column_index, counts in self.category_counts.items()
        }
        return replace(self, category_counts=category_counts)

    def renumber(self, segment_numbers: np.ndarray) -> "SegmentStatistics":
        """Return the statistics with row `i` moved to row `segment_numbers[i]`.

        `segment_numbers` has shape `(segment_count,)`. Rows that share a number are merged.
        """

        def sum_by_number(counts: np.ndarray) -> np.ndarray:
            totals = np.zeros((segment_numbers.max() + 1, *counts.shape[1:]), np.int64)
            np.add.at(totals, segment_numbers, counts)
            return totals

        moments = Moments(
            sum_by_number(self.moments.counts),
            ExactSums(sum_by_number(self.moments.sums.limbs)),
            ExactSums(sum_by_number(self.moments.squared_sums.limbs)),
            self.moments.origin,
        )
        category_counts = {
            column_index: sum_by_number(counts)
            for column_index, counts in self.category_counts.items()
        }
        return SegmentStatistics(sum_by_number(self.sizes), moments, category_counts)
