"""Drift of column distributions from the data that a model was fitted on."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.numeric.arrays import compute_median
from segmill.algorithms.numeric.order_statistics import interpolate_quantiles, sort_present_values

DRIFT_THRESHOLD = 0.25
"""The conventional population stability index above which a column has drifted."""

_BIN_COUNT = 10
_MAX_ROWS = 30_000  # ample for deciles
_PSEUDOCOUNT = 0.5  # keeps the logarithm finite for an empty bin


@dataclass(frozen=True)
class ReferenceDistribution:
    """A histogram and summary statistics of each column of a sample."""

    bin_edges: np.ndarray  # (column_count, 9): deciles, or the nine most frequent category codes
    bin_frequencies: np.ndarray  # (column_count, 11): ten bins, then missing values
    medians: np.ndarray  # (column_count,); NaN for a categorical column
    median_magnitudes: np.ndarray  # (column_count,), of the nonzero values
    row_count: int

    @classmethod
    def from_values(
        cls,
        values: np.ndarray,
        categorical_mask: np.ndarray,
        reference: "ReferenceDistribution | None" = None,
    ) -> "ReferenceDistribution":
        """Summarize `values` (column_count, row_count), in the bins of `reference` if given."""
        values = values[:, :_MAX_ROWS]
        bin_edges, frequencies, medians, magnitudes = [], [], [], []
        for index, column in enumerate(values):
            present = sort_present_values(column)
            if categorical_mask[index]:
                edges = np.arange(_BIN_COUNT - 1.0)
                present = np.sort(np.where(present < 0, np.inf, present))  # unknown ones: last bin
            elif reference is not None:
                edges = reference.bin_edges[index]
            else:
                quantiles = np.arange(1, _BIN_COUNT) / _BIN_COUNT
                edges = np.nan_to_num(interpolate_quantiles(present, quantiles))
            counts = np.diff(np.r_[0, np.searchsorted(present, edges, "right"), len(present)])
            bin_edges.append(edges)
            frequencies.append(np.append(counts, len(column) - len(present)) / max(len(column), 1))
            numbers = present[:0] if categorical_mask[index] else present
            medians.append(compute_median(numbers))
            magnitudes.append(compute_median(np.abs(numbers[numbers != 0])))
        return cls(
            np.array(bin_edges),
            np.array(frequencies),
            np.array(medians),
            np.array(magnitudes),
            values.shape[1],
        )

    @property
    def missing_rates(self) -> np.ndarray:
        """The fraction of each column's values that are missing."""
        return self.bin_frequencies[:, -1]

    def compute_stability_index(self, current: "ReferenceDistribution") -> np.ndarray:
        """Return each column's population stability index, minus its expected sampling noise.

        `current` must have been built with this distribution as its `reference`.
        """
        min_frequency = _PSEUDOCOUNT / max(min(self.row_count, current.row_count), 1)
        expected = np.maximum(self.bin_frequencies, min_frequency)
        actual = np.maximum(current.bin_frequencies, min_frequency)
        sampling_noise = _BIN_COUNT * (1 / self.row_count + 1 / max(current.row_count, 1))
        stability_index = ((actual - expected) * np.log(actual / expected)).sum(axis=1)
        return np.maximum(stability_index - sampling_noise, 0)
