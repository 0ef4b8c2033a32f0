"""Scaling of value indicators to the range 0 to 100."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.numeric.arrays import compute_median, compute_medians, require_c_contiguous
from segmill.algorithms.numeric.jit import jit_compile
from segmill.algorithms.numeric.moments import ValueRange
from segmill.algorithms.numeric.order_statistics import interpolate_quantiles, sort_present_values
from segmill.algorithms.preprocessing.log_transform import (
    apply_signed_log,
    compute_skewness,
    take_signed_logs,
)

MAX_SCORE = 100.0

_ROBUST_HEADROOM = 0.02
_HALF_SATURATION = 0.25  # the log ratio to `best_values` that uses half of the headroom
_TRIM_FRACTION = 0.01  # of the rows, at each end
_MAX_TRIM_FRACTION = 0.25  # of the rows that differ from the median: a rare flag keeps its range
# The logarithm is phased in over these ranges. At a threshold, one row could rescale all others.
_SKEWNESS_RANGE = (1.0, 2.0)
_SKEWNESS_REDUCTION_RANGE = (0.0, 0.2)
_MIN_LOG_STRENGTH = 1e-3  # a weaker logarithm is linear, and only loses precision


@dataclass(frozen=True)
class IndicatorScaler:
    """Maps each indicator linearly from `worst_values` (0) to `best_values` (100).

    Every array field is (indicator_count,), and both bounds apply after any logarithm. A positive
    `headroom` reserves that fraction of the scale for values beyond `best_values`, which are
    compressed into it: they keep their order, and no outlier can stretch the scale.
    """

    fill_values: np.ndarray
    log_units: np.ndarray  # 0 for no logarithm
    worst_values: np.ndarray
    best_values: np.ndarray
    headroom: float

    @property
    def best_raw_values(self) -> np.ndarray:
        """`best_values` in the indicators' own units."""
        values, is_logged = self.best_values.copy(), self.log_units > 0
        logs = values[is_logged]
        values[is_logged] = np.sign(logs) * np.expm1(np.abs(logs)) * self.log_units[is_logged]
        return values

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Scale `values` (indicator_count, row_count). A constant indicator becomes 0."""
        values, scaled = require_c_contiguous(values), np.empty(values.shape)
        parameters = zip(
            self.fill_values, self.log_units, self.worst_values, self.best_values, strict=True
        )
        for index, (fill_value, log_unit, worst, best) in enumerate(parameters):
            if worst == best:
                scaled[index] = 0.0
            else:
                _scale_indicator(
                    values[index], fill_value, log_unit, worst, best, self.headroom, scaled[index]
                )
        return scaled


def fit_minmax_scaler(
    sample: np.ndarray, higher_is_better: np.ndarray, value_range: ValueRange
) -> IndicatorScaler:
    """Return the published scaler. `sample` (indicator_count, row_count) gives the fill values."""
    bounds = _orient_bounds(value_range.minimum, value_range.maximum, higher_is_better)
    return IndicatorScaler(compute_medians(sample), np.zeros(len(sample)), *bounds, 0.0)


def fit_robust_scaler(sample: np.ndarray, higher_is_better: np.ndarray) -> IndicatorScaler:
    """Fit a scaler that logs heavy tails and excludes the extremes from its bounds.

    `sample` is (indicator_count, row_count), with at least one value for each indicator.
    """
    medians, log_units, lower, upper = np.array(list(map(_fit_robust_indicator, sample))).T
    bounds = _orient_bounds(lower, upper, higher_is_better)
    return IndicatorScaler(medians, log_units, *bounds, _ROBUST_HEADROOM)


def _orient_bounds(
    lower: np.ndarray, upper: np.ndarray, higher_is_better: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the worst and the best values. All arrays are (indicator_count,)."""
    return np.where(higher_is_better, lower, upper), np.where(higher_is_better, upper, lower)


def _fit_robust_indicator(values: np.ndarray) -> tuple[float, float, float, float]:
    """Return the median, the log unit and the bounds after the logarithm of `values` (row_count,).

    The trim count is fractional, so that the bounds do not jump at any row count.
    """
    ordered = sort_present_values(values)
    median = float(interpolate_quantiles(ordered, np.array([0.5]))[0])
    if ordered[0] == ordered[-1]:
        return median, 0.0, median, median
    last_index = len(ordered) - 1
    trim_count = min(
        max(1.0, _TRIM_FRACTION * last_index),
        _MAX_TRIM_FRACTION * (np.count_nonzero(ordered != median) - 1),
    )
    fractions = np.array([trim_count, last_index - trim_count]) / last_index
    log_unit = _fit_gradual_log_unit(ordered.clip(*interpolate_quantiles(ordered, fractions)))
    lower, upper = interpolate_quantiles(apply_signed_log(ordered, log_unit), fractions)
    return median, log_unit, lower, upper


def _fit_gradual_log_unit(values: np.ndarray) -> float:
    """Return the unit for `apply_signed_log` of `values` (row_count,); 0 for no logarithm.

    It is the median nonzero magnitude for a heavy tail, and grows without bound, which makes the
    logarithm linear, as the tail gets lighter or the logarithm stops reducing the skewness.
    """
    skewness = abs(compute_skewness(values))
    if skewness <= _SKEWNESS_RANGE[0]:
        return 0.0
    unit = compute_median(np.abs(values[values != 0]))
    reduction = 1 - abs(compute_skewness(apply_signed_log(values, unit))) / skewness
    strength = np.interp(skewness, _SKEWNESS_RANGE, (0, 1))
    strength *= np.interp(reduction, _SKEWNESS_REDUCTION_RANGE, (0, 1))
    return float(unit / strength) if strength >= _MIN_LOG_STRENGTH else 0.0


@jit_compile
def _scale_indicator(
    values: np.ndarray,
    fill_value: float,
    log_unit: float,
    worst: float,
    best: float,
    headroom: float,
    out: np.ndarray,
) -> None:
    for i in range(len(values)):
        out[i] = fill_value if np.isnan(values[i]) else values[i]
    take_signed_logs(out, log_unit)
    linear_limit = MAX_SCORE / (1 + headroom)
    upper_limit = np.inf if headroom else linear_limit
    for i in range(len(out)):
        out[i] = min(max((out[i] - worst) / (best - worst), 0.0) * linear_limit, upper_limit)
    # Few values exceed the limit. The compiler would vectorize a `for` loop, and log them all.
    row = 0 if headroom else len(out)
    while row < len(out):
        if out[np.uint64(row)] > linear_limit:
            log_ratio = np.log(out[row] / linear_limit)
            out[row] = linear_limit * (1 + headroom * log_ratio / (_HALF_SATURATION + log_ratio))
        row += 1
