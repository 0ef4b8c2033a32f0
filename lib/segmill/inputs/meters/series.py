"""The cleaned series of a block, before they become rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SeriesBlock:
    """Series of mean kW that cover whole days. Each is a meter, or a channel of one.

    Attributes:
        first_days: days since 1970, shape `(series_count,)`.
        intervals: in minutes, shape `(series_count,)`; not positive if the series is empty.
        bounds: series i is `power_kw[bounds[i] : bounds[i + 1]]`.
        power_kw: NaN where missing.
        repeats: shape `(n, 2)`: a series' index, and a local minute since 1970 that it has twice.
        status_counts: shape `(series_count, STATUS_COUNT)`.
    """

    first_days: np.ndarray
    intervals: np.ndarray
    bounds: np.ndarray
    power_kw: np.ndarray
    repeats: np.ndarray
    status_counts: np.ndarray

    def get_power(self, index: int) -> np.ndarray:
        """Return the power of series `index`."""
        return self.power_kw[self.bounds[index] : self.bounds[index + 1]]
