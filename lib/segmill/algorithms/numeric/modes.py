"""The modes of one-dimensional data."""

import numpy as np

_MAX_VALLEY_RATIO = 0.6  # of the density between two modes to that at the lower mode
_SMOOTHING_KERNEL = (1, 2, 1)
_VARIANCE_RATIO = 1.5  # of a smoothed Poisson count: the kernel's sum of squares over its sum


def label_modes(values: np.ndarray, min_z_score: float = 0.0) -> np.ndarray:
    """Label `values` (row_count,) from 0 by the mode of their histogram that they belong to.

    The density must fall by at least `min_z_score` standard errors between two modes.
    """
    bin_count = max(int(len(values) ** 0.5), len(_SMOOTHING_KERNEL))
    bins = np.digitize(values, np.linspace(values.min(), values.max(), bin_count + 1)[1:-1])
    density = np.convolve(np.bincount(bins, minlength=bin_count), _SMOOTHING_KERNEL, "same")
    lower_peak = np.minimum(
        np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
    )
    is_valley = (density < _MAX_VALLEY_RATIO * lower_peak) & (
        lower_peak - density >= min_z_score * np.sqrt(_VARIANCE_RATIO * (lower_peak + density))
    )
    is_valley[1:-1] &= (density[1:-1] < density[:-2]) & (density[1:-1] <= density[2:])
    return np.cumsum(is_valley)[bins]
