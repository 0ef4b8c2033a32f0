"""Regresses each meter's daily import on the degrees below and above two balance temperatures."""

from typing import NamedTuple

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile, jit_inline

MIN_FIT_DAYS = 7
MIN_BIN_C, BIN_COUNT = -40, 90
"""Days are binned by whole degrees. The outer bins take any temperature beyond them."""

_MIN_DAY_COVERAGE = 0.75  # a day with more missing is left out, rather than extrapolated
_COLD_DAY_C, _HOT_DAY_C = 15, 20  # a slope needs days on which a building is heated, or cooled
_MIN_SIDE_DAYS = 5  # on one side of a balance temperature; fewer would fit noise
_HEATING_BALANCES_C, _COOLING_BALANCES_C = (10, 20), (16, 26)  # the usual ranges in buildings
_MIN_DEGREE_VARIANCE = 0.25  # a slope cannot be measured across less variation
_MIN_T_STATISTIC = 3.0  # a weaker slope leaves its balance temperature arbitrary


class WeatherFits(NamedTuple):
    """Each array has shape `(meter_count,)`, and is NaN where the days do not determine it."""

    heating_slope: np.ndarray  # kWh a day per degree
    cooling_slope: np.ndarray
    heating_balance_c: np.ndarray
    cooling_balance_c: np.ndarray
    weather_r2: np.ndarray


def fit_weather(
    power_kw: np.ndarray, temperatures_c: np.ndarray, areas: np.ndarray
) -> tuple[WeatherFits, np.ndarray]:
    """Fit `kwh = base + heating_slope * degrees_below + cooling_slope * degrees_above`.

    Args:
        power_kw: `(meter_count, day_count, slot_count)`, negative for export and NaN in gaps.
        temperatures_c: daily means, `(area_count, day_count)`, NaN where missing.
        areas: each meter's row of `temperatures_c`, or -1 for none.

    Returns:
        The fits, and the mean daily import in each temperature bin, `(BIN_COUNT, meter_count)`.
    """
    fits, bin_kwh = _fit_meters(power_kw, temperatures_c, areas)
    return WeatherFits(*fits), bin_kwh.T


@jit_compile
def _fit_meters(
    power_kw: np.ndarray, temperatures_c: np.ndarray, areas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    meter_count, day_count, _ = power_kw.shape
    fits, bin_kwh = np.full((5, meter_count), np.nan), np.full((meter_count, BIN_COUNT), np.nan)
    daily_kwh, sums = np.empty(day_count), np.empty((BIN_COUNT + 1, 6))
    for meter in range(meter_count):
        if areas[meter] < 0:
            continue
        _compute_daily_import(power_kw[meter], daily_kwh)
        sums[:] = 0
        for day in range(day_count):
            celsius, kwh = temperatures_c[areas[meter], day], daily_kwh[day]
            if not np.isnan(celsius + kwh):
                row = min(max(int(np.floor(celsius)) - MIN_BIN_C, 0), BIN_COUNT - 1) + 1
                terms = (1.0, celsius, celsius * celsius, kwh, celsius * kwh, kwh * kwh)
                for term in range(6):
                    sums[row, term] += terms[term]
        for row in range(1, BIN_COUNT + 1):
            if sums[row, 0]:
                bin_kwh[meter, row - 1] = sums[row, 3] / sums[row, 0]
            for term in range(6):
                sums[row, term] += sums[row - 1, term]
        if sums[-1, 0] >= MIN_FIT_DAYS:
            _search_balances(sums, fits[:, meter])
    return fits, bin_kwh


@jit_compile
def _compute_daily_import(power_kw: np.ndarray, daily_kwh: np.ndarray) -> None:
    """Write each day's import to `daily_kwh`, scaled up by its gaps' share of the mean day."""
    day_count, slot_count = power_kw.shape
    # Summing all days at once, slot by slot, keeps the additions independent of each other.
    daily_kwh[:] = 0
    for slot in range(slot_count):
        for day in range(day_count):
            kw = power_kw[day, slot]
            daily_kwh[day] += np.float32(0) if kw < 0 else kw
    if np.isnan(daily_kwh.sum()):
        mean_kw, counts = np.zeros(slot_count), np.zeros(slot_count)
        for day in range(day_count):
            for slot in range(slot_count):
                kw = power_kw[day, slot]
                mean_kw[slot] += kw if kw > 0 else 0.0
                counts[slot] += kw == kw
        mean_kw /= np.maximum(counts, 1)
        mean_kw += 1e-9  # a meter that never imports has equal weights
        # A slot that is never present takes the mean of the others.
        mean_kw[counts == 0] = mean_kw.sum() / (counts > 0).sum()
        total_kw = mean_kw.sum()
        for day in range(day_count):
            if np.isnan(daily_kwh[day]):
                import_kw = expected_kw = present_count = 0.0
                for slot in range(slot_count):
                    kw = power_kw[day, slot]
                    if kw == kw:
                        import_kw += max(kw, 0.0)
                        expected_kw += mean_kw[slot]
                        present_count += 1
                if min(expected_kw / total_kw, present_count / slot_count) >= _MIN_DAY_COVERAGE:
                    daily_kwh[day] = import_kw * total_kw / expected_kw
    daily_kwh *= 24 / slot_count


@jit_compile
def _search_balances(sums: np.ndarray, fit: np.ndarray) -> None:
    """Write the `WeatherFits` of the balance temperatures with the least squared error to `fit`.

    Row `celsius - MIN_BIN_C` of `sums` covers the days below `celsius`. It holds their count and
    their sums of t, t², kwh, t * kwh and kwh².
    """
    day_count, kwh_sum = sums[-1, 0], sums[-1, 3]
    variation = sums[-1, 5] - kwh_sum**2 / day_count
    has_heating = sums[_COLD_DAY_C - MIN_BIN_C, 0] >= _MIN_SIDE_DAYS
    has_cooling = day_count - sums[_HOT_DAY_C - MIN_BIN_C, 0] >= _MIN_SIDE_DAYS
    if not (has_heating or has_cooling):
        return
    # An absent side has one candidate, beyond the other side's range, and a term of zero.
    min_heating_c, max_heating_c = _HEATING_BALANCES_C if has_heating else (0, 0)
    min_cooling_c, max_cooling_c = _COOLING_BALANCES_C if has_cooling else (40, 40)
    max_explained = -1.0
    for heating_c in range(min_heating_c, max_heating_c + 1):
        cold_days, h_sum, hh, hy = _sum_degrees(sums, heating_c, False, has_heating)
        for cooling_c in range(max(min_cooling_c, heating_c), max_cooling_c + 1):
            hot_days, c_sum, cc, cy = _sum_degrees(sums, cooling_c, True, has_cooling)
            hc = -h_sum * c_sum / day_count  # no day is both cold and hot
            determinant = hh * cc - hc * hc
            heating, cooling = (hy * cc - cy * hc) / determinant, (cy * hh - hy * hc) / determinant
            explained = heating * hy + cooling * cy
            if not (determinant > 1e-9 * hh * cc and explained > max_explained):
                continue
            max_explained = explained
            # A slope is significant if its square exceeds this times the other term's variation.
            bound = _MIN_T_STATISTIC**2 * (variation - explained) / (day_count - 3) / determinant
            for side, is_present, slope, balance_c, side_days, other_variation in (
                (0, has_heating, heating, heating_c, cold_days, cc),
                (1, has_cooling, cooling, cooling_c, hot_days, hh),
            ):
                is_located = (
                    slope > 1e-6
                    and slope**2 > bound * other_variation
                    and day_count - side_days >= _MIN_SIDE_DAYS
                )
                fit[side] = slope if is_present else np.nan
                fit[2 + side] = balance_c if is_located else np.nan
            fit[4] = min(explained / variation, 1.0) if variation > 1e-9 * sums[-1, 5] else 0.0


@jit_inline
def _sum_degrees(
    sums: np.ndarray, balance_c: int, is_above: bool, is_present: bool
) -> tuple[float, float, float, float]:
    """Return the day count beyond `balance_c`, and the sum, variation and covariation of degrees.

    The variation is NaN if those days are too few or too alike to give a slope.
    """
    if not is_present:
        return 0.0, 0.0, 1.0, 0.0
    row, day_count = balance_c - MIN_BIN_C, sums[-1, 0]
    count, t, tt, y, ty = sums[row, 0], sums[row, 1], sums[row, 2], sums[row, 3], sums[row, 4]
    if is_above:
        count, t, tt = day_count - count, sums[-1, 1] - t, sums[-1, 2] - tt
        y, ty = sums[-1, 3] - y, sums[-1, 4] - ty
    sign = 1.0 if is_above else -1.0
    degrees = sign * (t - balance_c * count)
    variation = tt - 2 * balance_c * t + balance_c**2 * count - degrees**2 / day_count
    if count < _MIN_SIDE_DAYS or variation < _MIN_DEGREE_VARIANCE * count:
        variation = np.nan
    return (
        count,
        degrees,
        variation,
        sign * (ty - balance_c * y) - degrees * sums[-1, 3] / day_count,
    )
