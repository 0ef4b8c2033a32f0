"""Quantizes columns to one byte per value, so that trees can be grown from histograms."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segmill.algorithms.numeric.arrays import require_c_contiguous
from segmill.algorithms.numeric.jit import jit_compile

MAX_BIN = 255
"""The highest bin index that fits in a uint8."""

# Above this category count, target encoding is cross-fitted and shrunk toward the mean.
_MAX_LOW_CARDINALITY = 12
_ENCODING_FOLD_COUNT = 5
# Enough values to estimate 254 quantiles; bounds the cost of sorting.
_MAX_EDGE_SAMPLE_SIZE = 100_000
_MAX_DECIMALS = 16  # the precision of a float64
_GRID_CELLS = 2048


@dataclass(frozen=True)
class Binner:
    """Maps input columns to binned features.

    A column with missing values gives two features: missing values fall in the lowest bin of
    one and in the highest bin of the other. Categorical columns are target-encoded first.

    Attributes:
        source_columns: Column index of each feature, shape `(feature_count,)`.
        edges: Shape `(feature_count, MAX_BIN)`, padded with infinity. A value greater than
            `edges[feature, b]` is in a bin greater than `b`.
        missing_bins: Bin of a missing value, shape `(feature_count,)`.
        category_encodings: By column index, the encoded value of each category, then of
            "other", then of missing.
    """

    source_columns: np.ndarray
    edges: np.ndarray
    missing_bins: np.ndarray
    category_encodings: dict[int, np.ndarray]

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Bin `values` `(column_count, row_count)` into uint8 `(row_count, feature_count)`.

        The result is in Fortran order, which the tree kernels read without a copy.
        """
        return self.bin_encoded_values(self.encode_categories(values))

    def encode_categories(self, values: np.ndarray) -> np.ndarray:
        """Return `values` `(column_count, row_count)` with category codes target-encoded."""
        encoded = values.copy() if self.category_encodings else values
        for column, encoding in self.category_encodings.items():
            encoded[column] = encoding[to_category_indices(encoded[column], len(encoding))]
        return encoded

    def bin_encoded_values(self, encoded: np.ndarray) -> np.ndarray:
        """Like `transform`, for values whose categories are already encoded."""
        return _bin_values(
            require_c_contiguous(encoded),
            self.source_columns,
            np.hstack([self.edges, np.full_like(self.edges, np.inf)]),
            self.missing_bins,
        ).T


class BinnedTrainingData(NamedTuple):
    """A fitted binner and its training rows, uint8 of shape `(row_count, feature_count)`."""

    binner: Binner
    binned: np.ndarray


def fit_binner(
    values: np.ndarray, category_counts: np.ndarray, target: np.ndarray, fold_hashes: np.ndarray
) -> BinnedTrainingData:
    """Fit target encodings and bin edges, and bin the training rows.

    In a high-cardinality column, a row's own target would leak into the encoding of a rare
    category. Such columns are encoded out of fold, and shrunk toward the mean target by a prior
    that grows as the variance between categories falls.

    Args:
        values: Shape `(column_count, row_count)`.
        category_counts: Shape `(column_count,)`; 0 for a numeric column.
        target: Boolean, shape `(row_count,)`.
        fold_hashes: Random integers, one per customer, that assign rows to folds. Shape
            `(row_count,)`.
    """
    encoded, encodings = values.copy() if category_counts.any() else values, {}
    for column in map(int, np.flatnonzero(category_counts)):
        index_count = category_counts[column] + 2
        indices = to_category_indices(values[column], index_count)
        is_high_cardinality = category_counts[column] > _MAX_LOW_CARDINALITY
        prior_weight = (
            _estimate_prior_weight(indices, target, index_count) if is_high_cardinality else 1.0
        )
        encodings[column] = _compute_target_encoding(
            indices, target, index_count, prior_weight, target.mean()
        )
        encoded[column] = encodings[column][indices]
        for fold in range(_ENCODING_FOLD_COUNT if is_high_cardinality else 0):
            is_training = fold_hashes % _ENCODING_FOLD_COUNT != fold
            fold_encoding = _compute_target_encoding(
                indices[is_training], target[is_training], index_count, prior_weight, target.mean()
            )
            encoded[column, ~is_training] = fold_encoding[indices[~is_training]]
    binner = fit_bin_edges(encoded, encodings)
    return BinnedTrainingData(binner, binner.bin_encoded_values(encoded))


def fit_bin_edges(encoded: np.ndarray, category_encodings: dict[int, np.ndarray]) -> Binner:
    """Return a binner for `encoded` `(column_count, row_count)`, without using a target.

    `category_encodings` are those already applied to `encoded`; the binner only stores them.
    """
    features = []
    for column, column_values in enumerate(encoded):
        is_missing = np.isnan(column_values)
        has_missing = is_missing.any()
        observed = column_values[~is_missing] if has_missing else column_values
        observed = np.sort(observed[:_MAX_EDGE_SAMPLE_SIZE])
        edges = _compute_edges(observed)
        if has_missing:
            # A dedicated bin at either end lets one split isolate the missing values.
            features.append((column, np.r_[-np.inf, edges], 0))
            features.append((column, edges, MAX_BIN))
        else:
            median = observed[(len(observed) - 1) // 2 : len(observed) // 2 + 1].mean()
            features.append((column, edges, int(np.searchsorted(edges, median))))
    padded_edges = [
        np.pad(edges, (0, MAX_BIN - len(edges)), constant_values=np.inf) for _, edges, _ in features
    ]
    return Binner(
        source_columns=np.array([column for column, _, _ in features]),
        edges=np.array(padded_edges),
        missing_bins=np.array([missing_bin for _, _, missing_bin in features]),
        category_encodings=category_encodings,
    )


def to_category_indices(codes: np.ndarray, index_count: int) -> np.ndarray:
    """Convert float category `codes` to int64 indices below `index_count`.

    The last two indices are "other" (a negative code) and missing (NaN).
    """
    return np.where(
        codes >= 0, codes, np.where(np.isnan(codes), index_count - 1, index_count - 2)
    ).astype(np.int64)


def _compute_edges(observed: np.ndarray) -> np.ndarray:
    """Return an edge between adjacent distinct values: all pairs, or those at the quantiles.

    `observed` is sorted.
    """
    distinct = np.r_[observed[:1], observed[1:][observed[1:] > observed[:-1]]]
    lower_indices = np.arange(len(distinct) - 1)
    if len(lower_indices) > MAX_BIN - 2:
        fractions = np.arange(1, MAX_BIN - 1) / (MAX_BIN - 1)
        quantiles = observed[((len(observed) - 1) * fractions).astype(int)]
        lower_indices = np.unique(
            np.searchsorted(distinct, quantiles).clip(max=len(lower_indices) - 1)
        )
    bounds = distinct[lower_indices].tolist(), distinct[lower_indices + 1].tolist()
    return np.array(list(map(_round_edge, *bounds)), float)


def _round_edge(lower: float, upper: float) -> float:
    """Return a number in `[lower, upper)` with few significant digits, for readable rules."""
    for decimals in range(-int(math.log10(max(abs(lower), abs(upper)))) - 1, _MAX_DECIMALS + 1):
        for edge in (round((lower + upper) / 2, decimals), round(lower, decimals)):
            if lower <= edge < upper:
                return edge + 0.0  # converts -0.0 to 0.0
    return lower


def _compute_target_encoding(
    indices: np.ndarray,
    target: np.ndarray,
    index_count: int,
    prior_weight: float,
    prior_mean: float,
) -> np.ndarray:
    residual_sums = np.bincount(indices, target - target.mean(), index_count)
    return prior_mean + residual_sums / (np.bincount(indices, None, index_count) + prior_weight)


def _estimate_prior_weight(indices: np.ndarray, target: np.ndarray, index_count: int) -> float:
    """Return the prior's weight in rows: the target's variance over that between categories."""
    counts = np.bincount(indices, None, index_count)
    residual_sums = np.bincount(indices, target - target.mean(), index_count)[counts > 0]
    counts, variance = counts[counts > 0], target.var()
    excess_squares = (residual_sums**2 / counts).sum() - variance * (len(counts) - 1)
    # Within two standard deviations of the null distribution, the column has no signal.
    if excess_squares <= 2 * variance * np.sqrt(2 * len(counts)):
        return np.inf
    return float(variance * len(indices) / excess_squares)


@jit_compile
def _bin_values(
    encoded: np.ndarray, source_columns: np.ndarray, edges: np.ndarray, missing_bins: np.ndarray
) -> np.ndarray:
    """Return the bins, shape `(feature_count, row_count)`.

    A uniform grid over the finite edges narrows each binary search to the edges in one cell.
    `edges` is padded to `2 * MAX_BIN` columns, since a search may probe past the last edge.
    """
    binned = np.empty((len(source_columns), encoded.shape[1]), np.uint8)
    cells = np.empty(encoded.shape[1], np.uint16)
    for feature in range(len(source_columns)):
        values, bins = encoded[source_columns[feature]], binned[feature]
        origin, scale = _fit_grid(edges[feature])
        first_bins, max_cell_edges = np.zeros(_GRID_CELLS + 1, np.uint8), 0
        for edge in edges[feature]:
            if edge < np.inf:
                next_cell = _find_cell(edge, origin, scale) + 1
                first_bins[next_cell] += 1
                max_cell_edges = max(max_cell_edges, first_bins[next_cell])
        for cell in range(_GRID_CELLS):
            first_bins[cell + 1] += first_bins[cell]
        for i in range(len(values)):
            cells[i] = _find_cell(values[i], origin, scale)
        for i in range(len(values)):
            bins[i] = first_bins[cells[i]]
        step = 1
        while 2 * step <= max_cell_edges:
            step *= 2
        while step:
            probe_edges = edges[feature, step - 1 :]
            for i in range(len(values)):
                bins[i] += step * (values[i] > probe_edges[bins[i]])
            step //= 2
        missing_bin = np.uint8(missing_bins[feature])
        for i in range(len(values)):
            bins[i] = missing_bin if np.isnan(values[i]) else bins[i]
    return binned


@jit_compile
def _fit_grid(edges: np.ndarray) -> tuple[float, float]:
    """Return the origin and the cells per unit of a grid that spans the finite `edges`."""
    lowest, highest = np.inf, -np.inf
    for edge in edges:
        if np.isfinite(edge):
            lowest, highest = min(lowest, edge), max(highest, edge)
    if not lowest < highest:
        return 0.0, 1.0
    return lowest, min(max(_GRID_CELLS / (highest - lowest), 1e-300), 1e300)


@jit_compile
def _find_cell(value: float, origin: float, scale: float) -> np.int32:
    """Return a cell index that never decreases as `value` grows; 0 for NaN."""
    position = (value - origin) * scale
    position = position if position > 0 else 0.0
    return np.int32(position if position < _GRID_CELLS - 1 else _GRID_CELLS - 1.0)
