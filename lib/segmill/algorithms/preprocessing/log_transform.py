"""Detection of heavy-tailed columns, and the signed logarithm applied to them."""

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile
from segmill.algorithms.numeric.logarithm import compute_log
from segmill.algorithms.numeric.order_statistics import interpolate_quantiles

_MIN_SKEWNESS = 1.5  # columns with a smaller absolute skewness count as light-tailed
_MAX_SKEWNESS_RATIO = 0.9  # the logarithm must reduce the absolute skewness by 10% to be used
_UNIT_QUANTILE = 0.1  # so that most values are in the logarithmic range


def fit_log_unit(values: np.ndarray) -> float:
    """Return the `unit` for `apply_signed_log`, or 0 if `values` (row_count,) is light-tailed.

    The outer 1% is clipped first, so that a few outliers do not affect the decision. The unit is
    a low quantile of the nonzero magnitudes, so the result is the same for kWh and Wh.
    """
    values = values[~np.isnan(values)]
    if len(values) < 3:
        return 0.0
    values = values.clip(*compute_trimmed_range(values))
    if abs(skewness := compute_skewness(values)) < _MIN_SKEWNESS:
        return 0.0
    unit = float(
        interpolate_quantiles(np.sort(np.abs(values[values != 0])), np.array([_UNIT_QUANTILE]))[0]
    )
    log_skewness = compute_skewness(apply_signed_log(values, unit))
    return unit if abs(log_skewness) < _MAX_SKEWNESS_RATIO * abs(skewness) else 0.0


def apply_signed_log(values: np.ndarray, unit: float) -> np.ndarray:
    """Return `sign(values) * log(1 + |values| / unit)`, or `values` itself if `unit` is 0."""
    logs = np.array(values, np.float64, order="C")
    take_signed_logs(logs.reshape(-1), float(unit))
    return logs


@jit_compile
def take_signed_logs(values: np.ndarray, unit: float) -> None:
    """Apply `apply_signed_log` in place to `values` (row_count,)."""
    if unit:
        for i in range(len(values)):
            value = values[i]
            log = np.copysign(compute_log(1 + abs(value) / unit), value)
            values[i] = log if np.isfinite(value) else value


def compute_trimmed_range(values: np.ndarray) -> tuple[float, float]:
    """Return the minimum and maximum of `values` (row_count,) after trimming 1% from each tail.

    With fewer than 100 values nothing is trimmed.
    """
    trim_count = len(values) // 100
    # Selection is vectorized only for one index at a time.
    lower, upper = (np.partition(values, index)[index] for index in (trim_count, -1 - trim_count))
    return float(lower), float(upper)


def compute_skewness(values: np.ndarray) -> float:
    """Return the third standardized moment of `values` (row_count,); 0 if they are constant."""
    if values.min() == values.max():
        return 0.0
    z_scores = (values - values.mean()) / values.std()
    return float((z_scores * z_scores * z_scores).mean())
