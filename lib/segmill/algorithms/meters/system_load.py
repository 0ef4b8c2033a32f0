"""The combined load of all meters, with an estimate for missing readings, and its peaks."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.meters.usage import Usage
from segmill.algorithms.numeric.jit import jit_compile

FIXED_POINT_SCALE = 2.0**20
"""Loads are summed as integer multiples of its inverse, so order cannot affect a sum."""

_MIN_OBSERVED_SHARE = 0.2  # of the usual load; an estimate from less could be anything


@dataclass(frozen=True)
class SystemPeaks:
    """The intervals of highest combined load, highest first. Arrays are `(peak_count,)`.

    `ratios` compare the import then with the usual import at that time of day.
    """

    days: np.ndarray
    slots: np.ndarray
    total_kw: np.ndarray
    ratios: np.ndarray


@dataclass(frozen=True)
class SystemLoad(PartialAggregate):
    """Fixed-point kW. A meter's usual import is its mean at that time of day.

    Attributes:
        observed: Net load, import and usual import of the meters that have a reading, shape
            `(3, day_count, slot_count)`.
        usual: The usual import of all meters, shape `(slot_count,)`.
    """

    observed: np.ndarray
    usual: np.ndarray

    @classmethod
    def from_power(cls, power_kw: np.ndarray, usage: Usage, rows: np.ndarray) -> "SystemLoad":
        """Sum the meters `rows` of net `power_kw`, shape `(meter_count, day_count, slot_count)`."""
        usual = np.rint(compute_usual_imports(usage) * FIXED_POINT_SCALE).astype(np.int64)
        return cls(_sum_observed(power_kw, usual, rows), usual[rows].sum(axis=0))

    def find_peaks(self, count: int) -> SystemPeaks:
        """Return up to `count` peaks, at most one a day.

        Meters without a reading are taken to be as far above their usual import as the others.
        """
        net, imports, observed_usual = self.observed / FIXED_POINT_SCALE
        usual = self.usual / FIXED_POINT_SCALE
        ratios = np.divide(
            imports, observed_usual, out=np.ones(net.shape), where=observed_usual > 0
        )
        observed_shares = np.divide(observed_usual, usual, out=np.ones(net.shape), where=usual > 0)
        is_known = observed_shares >= _MIN_OBSERVED_SHARE * observed_shares[:, usual > 0].max(
            initial=0
        )
        total_kw = np.where(is_known, net + ratios * (usual - observed_usual), -np.inf)
        daily_kw = total_kw.max(axis=1)
        days = np.argsort(-daily_kw, kind="stable")[: min(count, np.isfinite(daily_kw).sum())]
        slots = total_kw[days].argmax(axis=1)
        return SystemPeaks(days, slots, daily_kw[days], ratios[days, slots])


def compute_usual_imports(usage: Usage) -> np.ndarray:
    """Return each meter's mean import by time of day, shape `(meter_count, slot_count)`."""
    return usage.import_sums.sum(axis=1) / usage.reading_counts.sum(axis=1).clip(1)


@jit_compile
def _sum_observed(power_kw: np.ndarray, usual: np.ndarray, rows: np.ndarray) -> np.ndarray:
    sums = np.zeros((3, *power_kw.shape[1:]))  # whole numbers, which floats add exactly
    for meter in rows:
        for day in range(power_kw.shape[1]):
            for slot in range(power_kw.shape[2]):
                kw = power_kw[meter, day, slot]
                load = np.rint(kw * FIXED_POINT_SCALE) if kw == kw else 0.0
                sums[0, day, slot] += load
                sums[1, day, slot] += max(load, 0.0)
                sums[2, day, slot] += usual[meter, slot] if kw == kw else 0
    return sums.astype(np.int64)
