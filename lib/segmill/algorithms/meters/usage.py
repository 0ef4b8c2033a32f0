"""Each meter's energy, peak, base load and daily pattern, from its readings as they are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile

PERIOD_NAMES = ("night", "morning", "day", "evening")
DEFAULT_PERIOD_STARTS = (0.0, 6.0, 10.0, 17.0)
SHARE_NAMES = tuple(f"{period}_share" for period in PERIOD_NAMES)
SHAPE_METRICS = (*SHARE_NAMES, "weekend_ratio", "load_factor")

_MAX_RATIO = 1e12  # a larger ratio comes from a denominator that is effectively 0


@dataclass(frozen=True)
class Usage:
    """Sums of a block's readings in kW. The first axis of each array is the meter.

    Arrays by day type have shape `(meter_count, 2, slot_count)`: weekdays, then weekends.
    Arrays by day have shape `(meter_count, day_count)`, and are NaN on a day without a reading.
    """

    reading_counts: np.ndarray  # by day type, as are the next two
    import_sums: np.ndarray
    export_sums: np.ndarray
    squared_sums: np.ndarray  # (meter_count, slot_count), of net kW
    min_imports: np.ndarray  # by day, as are the next two
    max_imports: np.ndarray
    mean_magnitudes: np.ndarray
    coverage: np.ndarray  # (meter_count,)

    @classmethod
    def from_power(
        cls, power_kw: np.ndarray, repeated_slots: np.ndarray, is_weekend: np.ndarray
    ) -> "Usage":
        """Sum net `power_kw` `(meter_count, day_count, slot_count)`, which is NaN in gaps.

        Each row of `repeated_slots`, a meter's index and a flat slot index, counts twice.
        """
        day_types = is_weekend.astype(np.int64)
        (counts, imports, exports), squares, (minima, maxima, magnitudes) = _sum_readings(
            power_kw, day_types
        )
        coverage = _sum_by_meter(counts) / (power_kw.shape[1] * power_kw.shape[2])
        meters, (days, slots) = (
            repeated_slots[:, 0],
            divmod(repeated_slots[:, 1], power_kw.shape[2]),
        )
        kw, cells = power_kw[meters, days, slots].astype(float), (meters, day_types[days], slots)
        for sums, terms in ((counts, 1), (imports, kw.clip(0)), (exports, (-kw).clip(0))):
            np.add.at(sums, cells, terms)
        np.add.at(squares, (meters, slots), kw * kw)
        return cls(counts, imports, exports, squares, minima, maxima, magnitudes, coverage)

    @property
    def import_kwh(self) -> np.ndarray:
        """Shape `(meter_count,)`."""
        return _sum_by_meter(self.import_sums) * 24 / self.squared_sums.shape[1]

    @property
    def has_export(self) -> np.ndarray:
        """Shape `(meter_count,)`."""
        return self.export_sums.any(axis=(1, 2))

    @property
    def mean_abs_kw(self) -> np.ndarray:
        """The mean of import plus export, shape `(meter_count,)`."""
        magnitudes = _sum_by_meter(self.import_sums) + _sum_by_meter(self.export_sums)
        return _divide(magnitudes, _sum_by_meter(self.reading_counts))

    def compute_features(self, period_starts: Sequence[float]) -> dict[str, np.ndarray]:
        """Return each feature by name, shape `(meter_count,)`; NaN where it is undefined.

        `period_starts` are the hours at which `PERIOD_NAMES` begin.
        """
        slot_count = self.squared_sums.shape[1]
        imports, counts = self.import_sums.sum(axis=1), self.reading_counts.sum(axis=1)
        total_import, total_count = _sum_by_meter(imports), _sum_by_meter(counts)
        mean_kw, max_kw = (
            _divide(total_import, total_count),
            np.fmax.reduce(self.max_imports, axis=1),
        )
        shares = [
            _divide(_sum_by_meter(imports * weights), total_import)
            for weights in compute_period_weights(period_starts, slot_count)
        ]
        weekday_kw, weekend_kw = _divide(
            self.import_sums.sum(axis=2), self.reading_counts.sum(axis=2)
        ).T
        net_sums = imports - self.export_sums.sum(axis=1)
        squared_deviations = self.squared_sums - net_sums * net_sums / counts.clip(1)
        deviation_kw = np.sqrt(_divide(_sum_by_meter(squared_deviations).clip(0), total_count))
        return {
            "import_kwh": self.import_kwh,
            "export_kwh": _sum_by_meter(self.export_sums) * 24 / slot_count,
            "mean_kw": mean_kw,
            "max_kw": max_kw,
            "load_factor": _divide(mean_kw, max_kw),
            "base_kw": compute_row_quantiles(self.min_imports, 0.5),
            **dict(zip(SHARE_NAMES, shares, strict=True)),
            "weekend_ratio": _divide(weekend_kw, weekday_kw),
            "variability": _divide(deviation_kw, self.mean_abs_kw),
            "coverage": self.coverage,
        }


def compute_period_weights(period_starts: Sequence[float], slot_count: int) -> np.ndarray:
    """Return each slot's fraction in each period, shape `(period_count, slot_count)`."""
    starts = np.rint(np.array(period_starts) * 60)[:, None]
    lengths = (np.roll(starts, -1) - starts) % 1440
    is_in_period = (np.arange(1440) - starts) % 1440 < lengths
    return is_in_period.reshape(len(starts), slot_count, -1).mean(axis=2)


@jit_compile
def compute_row_quantiles(values: np.ndarray, quantile: float) -> np.ndarray:
    """Return the interpolated `quantile` of each row of `values`, without its NaN."""
    quantiles, row = np.full(len(values), np.nan), np.empty(values.shape[1])
    for index in range(len(values)):
        count = 0
        for value in values[index]:
            row[count] = value
            count += value == value
        if count:
            row[:count].sort()
            position = quantile * (count - 1)
            lower, upper = row[int(position)], row[min(int(position) + 1, count - 1)]
            quantiles[index] = lower + (upper - lower) * (position - int(position))
    return quantiles


def _sum_by_meter(values: np.ndarray) -> np.ndarray:
    # A contiguous row is summed in the same order for any block size.
    return np.ascontiguousarray(values).reshape(-1, math.prod(values.shape[1:])).sum(axis=1)


def _divide(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = numerators / denominators
    return np.where(np.abs(ratios) < _MAX_RATIO, ratios, np.nan)


@jit_compile
def _sum_readings(
    power_kw: np.ndarray, day_types: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the three arrays of `Usage` by day type, its squared sums, and its three by day."""
    meter_count, day_count, slot_count = power_kw.shape
    by_type, squares = (
        np.zeros((3, meter_count, 2, slot_count)),
        np.zeros((meter_count, slot_count)),
    )
    by_day = np.full((3, meter_count, day_count), np.nan)
    for meter in range(meter_count):
        for day in range(day_count):
            readings, day_type = power_kw[meter, day], day_types[day]
            for slot in range(slot_count):
                is_present = readings[slot] == readings[slot]
                kw = np.float64(readings[slot]) if is_present else 0.0
                by_type[0, meter, day_type, slot] += is_present
                by_type[1, meter, day_type, slot] += max(kw, 0.0)
                by_type[2, meter, day_type, slot] += max(-kw, 0.0)
                squares[meter, slot] += kw * kw
            minimum, maximum, total, count = np.inf, -np.inf, 0.0, 0
            for slot in range(slot_count):
                kw = np.float64(readings[slot])
                minimum = kw if kw < minimum else minimum
                maximum = kw if kw > maximum else maximum
                total, count = total + (abs(kw) if kw == kw else 0.0), count + (kw == kw)
            if count:
                by_day[0, meter, day], by_day[1, meter, day] = max(minimum, 0.0), max(maximum, 0.0)
                by_day[2, meter, day] = total / count
    return by_type, squares, by_day
