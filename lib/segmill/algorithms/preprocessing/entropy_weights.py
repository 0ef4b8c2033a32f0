"""The entropy weight method: on ranks, or as published, from sums that merge across blocks."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.numeric.arrays import require_c_contiguous
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_sums
from segmill.algorithms.numeric.jit import jit_compile
from segmill.algorithms.numeric.logarithm import compute_log
from segmill.algorithms.preprocessing.indicator_scaler import IndicatorScaler

_REFERENCE_ROWS = 5000  # the reference only has to approximate the mean
_MIN_REFERENCE = 1e-6  # keeps `ln(Y / reference)` finite

# Terms are below 2**11, so a tile's integer sums are below 2**53 and exact as floats.
_TILE_SIZE = 1 << 11
_QUANTUM = 2.0**-30


def compute_rank_weights(values: np.ndarray, scaler: IndicatorScaler) -> np.ndarray:
    """Return the entropy weights (indicator_count,) of the mid-rank percentiles of `values`.

    `values` is (indicator_count, row_count). `scaler` gives the fill values and the directions.
    Indicators without ties get equal weights, ties reduce a weight, and a constant gets 0.
    """
    divergences = np.zeros(len(values))
    for index, indicator in enumerate(values):
        filled = np.where(np.isnan(indicator), scaler.fill_values[index], indicator)
        counts = np.unique(filled, return_counts=True)[1]
        if scaler.best_values[index] < scaler.worst_values[index]:
            counts = counts[::-1]
        # Mid-rank percentiles have the mean 1/2, so this is `n p` for each distinct value.
        ratios = (2 * np.cumsum(counts) - counts) / len(filled)
        divergences[index] = (counts * ratios * np.log(ratios)).sum()
    return divergences / (divergences.sum() or 1.0)


@dataclass(frozen=True)
class EntropyWeighting:
    """Computes the entropy weights of indicators `Y`, as scaled by `scaler`."""

    scaler: IndicatorScaler
    reference_means: np.ndarray  # (indicator_count,); avoids cancellation in `1 - E`

    @classmethod
    def from_sample(cls, scaler: IndicatorScaler, sample: np.ndarray) -> "EntropyWeighting":
        """Estimate the reference means from `sample` (indicator_count, row_count)."""
        means = scaler.transform(sample[:, :_REFERENCE_ROWS]).mean(axis=1)
        return cls(scaler, np.maximum(means, _MIN_REFERENCE))

    def compute_sums(self, scaled: np.ndarray) -> ExactSums:
        """Return `sum Y`, then `sum Y ln(Y / reference_means)`: (2 * indicator_count,).

        `scaled` is (indicator_count, row_count), from `scaler`.
        """
        tile_sums = _sum_entropy_terms(require_c_contiguous(scaled), self.reference_means)
        return compute_exact_sums(tile_sums)

    def compute_weights(self, sums: ExactSums, row_count: int) -> np.ndarray:
        """Return the weights (indicator_count,), given `compute_sums` of `row_count` rows.

        `W = (1 - E) / sum(1 - E)`, where `(1 - E) ln n = sum p ln(n p)`. Constants get 0.
        """
        value_sums, log_sums = sums.value.reshape(2, -1)
        is_varying = value_sums > 0
        divergences = np.zeros(len(value_sums))
        divergences[is_varying] = log_sums[is_varying] / value_sums[is_varying] + np.log(
            self.reference_means[is_varying] * row_count / value_sums[is_varying]
        )
        divergences = np.maximum(divergences, 0)
        return divergences / (divergences.sum() or 1.0)


@jit_compile
def _sum_entropy_terms(scaled: np.ndarray, reference_means: np.ndarray) -> np.ndarray:
    """Return the two parts of each tile's sums: (2 * indicator_count, 2 * tile_count)."""
    indicator_count, row_count = scaled.shape
    tile_count = -(-row_count // _TILE_SIZE)
    tile_sums, products = np.empty((2 * indicator_count, 2 * tile_count)), np.empty(_TILE_SIZE)
    for j in range(indicator_count):
        factor = 1 / reference_means[j]
        for tile in range(tile_count):
            values = scaled[j, tile * _TILE_SIZE : (tile + 1) * _TILE_SIZE]
            for i in range(len(values)):
                products[i] = values[i] * compute_log(values[i] * factor)
            _sum_fixed_point(values, tile_sums[j, 2 * tile :])
            _sum_fixed_point(products[: len(values)], tile_sums[indicator_count + j, 2 * tile :])
    return tile_sums


@jit_compile
def _sum_fixed_point(terms: np.ndarray, out: np.ndarray) -> None:
    """Round `terms` to multiples of `_QUANTUM**2`. Write their sum to `out[:2]`, in two parts."""
    # Adding such an offset rounds a term, and leaves its multiple in the low bits of the result.
    high_offset, low_offset = 1.5 * 2.0**52 * _QUANTUM, 1.5 * 2.0**52 * _QUANTUM**2
    high_sum = low_sum = np.int64(0)
    for i in range(len(terms)):
        high = terms[i] + high_offset
        low = terms[i] - (high - high_offset) + low_offset
        high_sum += np.float64(high).view(np.int64) - np.float64(high_offset).view(np.int64)
        low_sum += np.float64(low).view(np.int64) - np.float64(low_offset).view(np.int64)
    out[0], out[1] = high_sum * _QUANTUM, low_sum * _QUANTUM**2
