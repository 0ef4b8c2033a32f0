"""Each meter's bill under several tariffs, from one scan of its readings."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile

_HOURS_PER_DAY = 24


@dataclass(frozen=True)
class Bills:
    """Amounts have shape `(tariff_count, meter_count)`, and the rest `(meter_count,)`."""

    energy_cost: np.ndarray
    fixed_cost: np.ndarray
    demand_cost: np.ndarray
    export_credit: np.ndarray
    billed_days: np.ndarray
    coverage: np.ndarray

    @property
    def cost(self) -> np.ndarray:
        """The amount due, which is negative if the export credit exceeds the charges."""
        return self.energy_cost + self.fixed_cost + self.demand_cost - self.export_credit


@dataclass(frozen=True)
class PriceSchedule:
    """The prices of several tariffs on a time grid. Days with equal prices share a day type.

    Attributes:
        day_types: Each day's index into `prices`, shape `(day_count,)`.
        prices: Per kWh, shape `(type_count, slot_count, tariff_count, 2)`: import, then export.
        daily_charges: Per day with a reading, shape `(tariff_count,)`.
        demand_charges: Per kW of a calendar month's highest import, shape `(tariff_count,)`.
        month_indices: Each day's calendar month, counted from the first. Shape `(day_count,)`.
        month_lengths: The days in each of those months, shape `(month_count,)`.
    """

    day_types: np.ndarray
    prices: np.ndarray
    daily_charges: np.ndarray
    demand_charges: np.ndarray
    month_indices: np.ndarray
    month_lengths: np.ndarray

    def compute_bills(self, power_kw: np.ndarray, repeated_slots: np.ndarray) -> Bills:
        """Bill the readings that are present, and the days that have one.

        Args:
            power_kw: Net power, NaN where missing. Shape `(meter_count, day_count, slot_count)`.
            repeated_slots: The meter index and flat slot index of each slot whose energy counts
                twice, shape `(repeat_count, 2)`.
        """
        _, day_count, slot_count = power_kw.shape
        amounts, demand_kw_months, billed_days, reading_counts = _sum_charges(
            np.ascontiguousarray(power_kw, np.float32),
            np.ascontiguousarray(repeated_slots, np.int64),
            self.day_types,
            self.prices * (_HOURS_PER_DAY / slot_count),
            self.month_indices,
            self.month_lengths,
        )
        return Bills(
            energy_cost=amounts[0],
            fixed_cost=np.outer(self.daily_charges, billed_days),
            demand_cost=np.outer(self.demand_charges, demand_kw_months),
            export_credit=amounts[1],
            billed_days=billed_days,
            coverage=reading_counts / (day_count * slot_count),
        )


@jit_compile
def _sum_charges(
    power_kw: np.ndarray,
    repeated_slots: np.ndarray,
    day_types: np.ndarray,
    prices_per_kw: np.ndarray,
    month_indices: np.ndarray,
    month_lengths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the amounts `(2, tariff_count, meter_count)`, kW-months, days and reading counts.

    Power is summed by day type and slot before it is priced. That loop vectorizes without
    reordering any sum, and its cost does not depend on the number of tariffs.
    """
    meter_count, day_count, slot_count = power_kw.shape
    type_count, _, tariff_count, _ = prices_per_kw.shape
    amounts, demand_kw_months = np.zeros((2, tariff_count, meter_count)), np.zeros(meter_count)
    billed_days, reading_counts = np.zeros(meter_count, np.int64), np.zeros(meter_count, np.int64)
    imports, exports = np.empty((type_count, slot_count)), np.empty((type_count, slot_count))
    month_peak_bits = np.empty(len(month_lengths), np.int32)
    month_peaks, month_days = month_peak_bits.view(np.float32), np.empty_like(month_lengths)
    zero = np.float32(0)
    for meter in range(meter_count):
        imports.fill(0)
        exports.fill(0)
        month_peak_bits.fill(0)
        month_days.fill(0)
        for day in range(day_count):
            day_type, month = day_types[day], month_indices[day]
            # Non-negative floats are ordered like their bits, and an integer maximum vectorizes.
            reading_count, peak_bits = 0, month_peak_bits[month]
            for slot in range(slot_count):
                kw = power_kw[meter, day, slot]
                import_kw = kw if kw > zero else zero
                imports[day_type, slot] += import_kw
                exports[day_type, slot] -= kw if kw < zero else zero
                reading_count += kw == kw
                peak_bits = max(peak_bits, np.float32(import_kw).view(np.int32))
            month_peak_bits[month] = peak_bits
            month_days[month] += reading_count > 0
            reading_counts[meter] += reading_count
        for month in range(len(month_lengths)):
            billed_days[meter] += month_days[month]
            demand_kw_months[meter] += month_peaks[month] * month_days[month] / month_lengths[month]
        for tariff in range(tariff_count):
            cost = credit = 0.0
            for day_type in range(type_count):
                for slot in range(slot_count):
                    cost += imports[day_type, slot] * prices_per_kw[day_type, slot, tariff, 0]
                    credit += exports[day_type, slot] * prices_per_kw[day_type, slot, tariff, 1]
            amounts[0, tariff, meter], amounts[1, tariff, meter] = cost, credit
    for repeat in range(len(repeated_slots)):
        meter, flat_slot = repeated_slots[repeat, 0], repeated_slots[repeat, 1]
        day, slot = flat_slot // slot_count, flat_slot % slot_count
        kw = power_kw[meter, day, slot]
        if not np.isnan(kw):
            direction = int(kw < 0)
            for tariff in range(tariff_count):
                price = prices_per_kw[day_types[day], slot, tariff, direction]
                amounts[direction, tariff, meter] += abs(kw) * price
    return amounts, demand_kw_months, billed_days, reading_counts
