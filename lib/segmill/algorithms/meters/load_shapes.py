"""Each segment's mean load by time of day, and by day and time."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.meters.system_load import FIXED_POINT_SCALE
from segmill.algorithms.meters.usage import Usage
from segmill.algorithms.numeric.jit import jit_compile

# Thresholds of `classify_load_shape`. Loads are relative to the meter's mean absolute load.
_EXPORT_LOAD = -0.3
_MAX_FLAT_PEAK_RATIO = 1.3
_SOLAR_START_HOUR, _SOLAR_END_HOUR = 9, 16
_DARK_END_HOUR = 4  # export before this hour is not solar
# A peak at dawn indicates an early start rather than a night tariff.
_NIGHT_PEAK_START_HOUR, _NIGHT_PEAK_END_HOUR = 22, 4.5
_PEAK_END_HOURS = {"morning": 10, "day": 17, "evening": 24}


@dataclass(frozen=True)
class LoadCurves(PartialAggregate):
    """Totals by group, day type and slot: int64 of shape `(group_count, 2, slot_count)`.

    The sums are in fixed point. A relative load is net kW over the meter's mean absolute kW.
    """

    reading_counts: np.ndarray
    relative_sums: np.ndarray
    kw_sums: np.ndarray

    @classmethod
    def from_usage(cls, usage: Usage, groups: np.ndarray, group_count: int) -> "LoadCurves":
        """Sum the meters by `groups`, shape `(meter_count,)`."""
        net_sums = usage.import_sums - usage.export_sums
        return cls(
            *_sum_curves(usage.reading_counts, net_sums, usage.mean_abs_kw, groups, group_count)
        )

    def compute_curves(self, group: int, is_relative: bool = True) -> np.ndarray:
        """Return the mean weekday, weekend day and day, `(3, slot_count)`; NaN in gaps."""
        sums = (self.relative_sums if is_relative else self.kw_sums)[group]
        counts = self.reading_counts[group]
        return _compute_mean_load(*(np.vstack([x, x.sum(axis=0)]) for x in (sums, counts)))


@dataclass(frozen=True)
class LoadCalendars(PartialAggregate):
    """As `LoadCurves`, of shape `(segment_count, day_count, slot_count)`."""

    reading_counts: np.ndarray
    relative_sums: np.ndarray

    @classmethod
    def from_power(
        cls, power_kw: np.ndarray, mean_abs_kw: np.ndarray, segments: np.ndarray, segment_count: int
    ) -> "LoadCalendars":
        """Sum `power_kw` `(meter_count, day_count, slot_count)` by segment, skipping -1."""
        totals = _sum_calendars(power_kw, mean_abs_kw, segments, segment_count)
        return cls(*totals.reshape(2, segment_count, *power_kw.shape[1:]))

    def compute_mean_calendar(
        self, segment: int, slots_per_bin: int, min_reading_count: int
    ) -> np.ndarray:
        """Return the mean load by day and bin, shape `(day_count, slot_count // slots_per_bin)`.

        A bin with fewer than `min_reading_count` readings is NaN.
        """
        shape = self.relative_sums.shape[1], -1, slots_per_bin
        counts = self.reading_counts[segment].reshape(shape).sum(axis=2)
        sums = self.relative_sums[segment].reshape(shape).sum(axis=2)
        return _compute_mean_load(sums, counts * (counts >= min_reading_count))


def classify_load_shape(curve: np.ndarray) -> str:
    """Return "solar", "export", "flat", or the period in which `curve` `(slot_count,)` peaks."""
    curve = np.nan_to_num(curve)
    if curve.min() < _EXPORT_LOAD:
        hours = np.arange(len(curve)) * 24 / len(curve)
        is_solar = (
            _SOLAR_START_HOUR <= hours[curve.argmin()] < _SOLAR_END_HOUR
            and curve[hours < _DARK_END_HOUR].min() >= _EXPORT_LOAD
        )
        return "solar" if is_solar else "export"
    if curve.max() < _MAX_FLAT_PEAK_RATIO * curve.mean():
        return "flat"
    peak_hour = curve.argmax() * 24 / len(curve)
    if not _NIGHT_PEAK_END_HOUR <= peak_hour < _NIGHT_PEAK_START_HOUR:
        return "night"
    return next(name for name, end_hour in _PEAK_END_HOURS.items() if peak_hour < end_hour)


def _compute_mean_load(load_sums: np.ndarray, reading_counts: np.ndarray) -> np.ndarray:
    return load_sums / FIXED_POINT_SCALE / np.where(reading_counts > 0, reading_counts, np.nan)


@jit_compile
def _sum_curves(
    counts: np.ndarray,
    kw_sums: np.ndarray,
    mean_abs_kw: np.ndarray,
    groups: np.ndarray,
    group_count: int,
) -> np.ndarray:
    totals = np.zeros((3, group_count, *counts.shape[1:]), np.int64)
    for meter, group in enumerate(groups):
        scale = 1 / mean_abs_kw[meter] if mean_abs_kw[meter] > 0 else 0.0
        for day_type, slot in np.ndindex(*counts.shape[1:]):
            load = kw_sums[meter, day_type, slot] * FIXED_POINT_SCALE
            totals[0, group, day_type, slot] += np.int64(counts[meter, day_type, slot])
            totals[1, group, day_type, slot] += np.int64(np.rint(load * scale))
            totals[2, group, day_type, slot] += np.int64(np.rint(load))
    return totals


@jit_compile
def _sum_calendars(
    power_kw: np.ndarray, mean_abs_kw: np.ndarray, segments: np.ndarray, segment_count: int
) -> np.ndarray:
    """Return the fields of `LoadCalendars`, shape `(2, segment_count, day_count * slot_count)`."""
    flat_kw = power_kw.reshape(len(power_kw), power_kw.shape[1] * power_kw.shape[2])
    totals = np.zeros((2, segment_count, flat_kw.shape[1]))
    for meter, segment in enumerate(segments):
        if segment < 0 or not mean_abs_kw[meter] > 0:
            continue
        counts, sums = totals[0, segment], totals[1, segment]
        readings, scale = flat_kw[meter], FIXED_POINT_SCALE / mean_abs_kw[meter]
        for i in range(len(readings)):
            counts[i] += readings[i] == readings[i]
            sums[i] += np.rint(readings[i] * scale) if readings[i] == readings[i] else 0.0
    return totals.astype(np.int64)
