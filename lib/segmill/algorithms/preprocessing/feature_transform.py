"""The map from input columns to clustering features: impute, log, scale, one-hot encode, PCA."""

from dataclasses import dataclass, replace

import numpy as np

from segmill.algorithms.numeric.arrays import compute_medians, require_c_contiguous
from segmill.algorithms.numeric.jit import jit_compile
from segmill.algorithms.numeric.moments import Moments, ValueRange
from segmill.algorithms.preprocessing.log_transform import fit_log_unit, take_signed_logs
from segmill.algorithms.preprocessing.pca import PrincipalComponents


@dataclass(frozen=True)
class FeatureTransform:
    """A fitted transform. Every array field is (column_count,).

    A numeric column becomes `(apply_signed_log(x, log_unit) - offset) * weight`. A categorical
    column becomes one feature per category, equal to `weight` for its members; the last of these
    features stands for missing and unknown values.
    """

    one_hot_widths: np.ndarray  # 0 for a numeric column
    fill_values: np.ndarray
    log_units: np.ndarray  # 0 for no logarithm
    offsets: np.ndarray
    weights: np.ndarray
    components: PrincipalComponents | None = None

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Map `values` (column_count, row_count) to points (feature_count, row_count)."""
        points = self._scale_columns(values, self.offsets, self.weights)
        if self.one_hot_widths.any():
            points = self._expand_categories(points, values)
        return self.components.transform(points) if self.components else points

    def impute_and_log(self, values: np.ndarray) -> np.ndarray:
        """Return a copy of `values` (column_count, row_count), with NaN filled and logs taken."""
        return self._scale_columns(values, np.zeros(len(values)), np.ones(len(values)))

    @property
    def source_columns(self) -> np.ndarray:
        """The index of the column that each feature comes from, before PCA."""
        return np.repeat(np.arange(len(self.one_hot_widths)), np.maximum(self.one_hot_widths, 1))

    def _expand_categories(self, scaled: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return `scaled`, with the one-hot features of `values` in place of each category."""
        points = np.zeros((len(self.source_columns), values.shape[1]))
        start, rows = 0, np.arange(values.shape[1])
        for column, width in enumerate(self.one_hot_widths.tolist()):
            if width:
                indices = _to_one_hot_indices(values[column], width)
                points[start + indices, rows] = self.weights[column]
            else:
                points[start] = scaled[column]
            start += max(width, 1)
        return points

    def _scale_columns(
        self, values: np.ndarray, offsets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        out = np.empty(values.shape)
        arrays = (values, self.fill_values, self.log_units, offsets, weights)
        _write_scaled_columns(*map(require_c_contiguous, arrays), out)  # type: ignore[call-arg]
        return out


def initialize_transform(
    sample: np.ndarray, category_counts: np.ndarray, loggable_mask: np.ndarray, scale: str
) -> FeatureTransform:
    """Fit the fill values, log units and category weights to `sample` (column_count, row_count).

    `category_counts` (column_count,) is 0 for numeric columns, and `loggable_mask` marks those
    that may take a logarithm. The result is final if `scale` is "none"; otherwise pass it to
    `fit_scaling`.
    """
    one_hot_widths = np.where(category_counts, category_counts + 1, 0)
    log_units, weights = np.zeros(len(sample)), np.ones(len(sample))
    if scale == "auto":
        log_units[loggable_mask] = [fit_log_unit(column) for column in sample[loggable_mask]]
    for column in np.flatnonzero(one_hot_widths):
        indices = _to_one_hot_indices(sample[column], one_hot_widths[column])
        frequencies = np.bincount(indices) / sample.shape[1]
        # A categorical column has the weight of one numeric column:
        # total variance 1, or distance 1 between two categories.
        squared_scale = 2.0 if scale in ("none", "minmax") else 1 - np.square(frequencies).sum()
        weights[column] = squared_scale**-0.5 if squared_scale else 0.0
    offsets = np.zeros(len(sample))
    return FeatureTransform(one_hot_widths, compute_medians(sample), log_units, offsets, weights)


def fit_scaling(
    transform: FeatureTransform,
    scale: str,
    sample: np.ndarray,
    moments: Moments,
    value_range: ValueRange,
) -> FeatureTransform:
    """Return `transform` with offsets and weights for its numeric columns.

    `moments` and `value_range` describe `transform.impute_and_log` of the rows. `sample`
    (column_count, row_count) supplies the quartiles if `scale` is "robust".
    """
    offsets, scales = moments.mean, moments.std
    if scale == "minmax":
        offsets, scales = value_range.minimum, value_range.maximum - value_range.minimum
    elif scale == "robust":
        lower, offsets, upper = np.quantile(
            transform.impute_and_log(sample), [0.25, 0.5, 0.75], axis=1
        )
        scales = np.where(upper > lower, upper - lower, scales)
    is_varying = value_range.maximum > value_range.minimum
    weights = np.divide(1.0, scales, out=np.zeros(len(scales)), where=is_varying)
    is_numeric = transform.one_hot_widths == 0
    return replace(
        transform,
        offsets=np.where(is_numeric, offsets, 0),
        weights=np.where(is_numeric, weights, transform.weights),
    )


@jit_compile
def _write_scaled_columns(
    values: np.ndarray,
    fill_values: np.ndarray,
    log_units: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    for column, fill_value in enumerate(fill_values):
        source, scaled = values[column], out[column]
        for row in range(len(scaled)):
            scaled[row] = fill_value if np.isnan(source[row]) else source[row]
        take_signed_logs(scaled, log_units[column])
        offset, weight = offsets[column], weights[column]
        for row in range(len(scaled)):
            scaled[row] = (scaled[row] - offset) * weight


def _to_one_hot_indices(codes: np.ndarray, width: int) -> np.ndarray:
    """Map missing (NaN) and unknown (negative) category `codes` to the last index."""
    return np.where(codes >= 0, codes, width - 1).astype(np.int64)
