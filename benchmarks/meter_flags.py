"""Measures `has_solar` and `has_ev` on real homes, to a tenth of which a simulated device is added.

Usage: python -m benchmarks.meter_flags DATA_DIRECTORY

The thresholds were tuned on one half of the Swiss homes. This reports on the other half.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from segmill.algorithms.meters.devices import (
    MIN_EV_SCORE,
    detect_charging,
    detect_solar,
    is_export_recorded,
)

SLOTS_PER_HOUR = 4
SLOTS_PER_DAY = 24 * SLOTS_PER_HOUR
ALTERED_SHARE = 0.1
TRIAL_COUNT = 30
FIRST_DAY_OF_YEAR = 302  # 29 October, a Monday
LATITUDE = np.radians(47.4)
SOLAR_NOON_HOUR = 12.25
CHARGER_SHARES = {2.3: 0.05, 3.7: 0.25, 7.4: 0.25, 11.0: 0.4, 22.0: 0.05}  # by power in kW
TIMER_SHARE = 0.25


def read_homes(data_directory):
    """Return the power in kW, shape (home, day, slot), of the tuning half and the test half."""
    rows = pd.read_csv(Path(data_directory, "meters", "swiss_homes.csv.gz"))
    energy_kwh = rows.set_index(["VID", "date"]).sort_index().to_numpy(np.float32)
    power_kw = energy_kwh.reshape(rows["VID"].nunique(), -1, SLOTS_PER_DAY) * SLOTS_PER_HOUR
    is_tuning = np.random.default_rng(0).permutation(len(power_kw)) % 2 == 0
    return power_kw[is_tuning], power_kw[~is_tuning]


def simulate_solar(rng, day_count):
    """Return the output in kW, shape (day, slot), of 2 to 10 kWp under mostly overcast skies."""
    days = FIRST_DAY_OF_YEAR + np.arange(day_count)[:, None]
    declination = np.radians(23.45) * np.sin(2 * np.pi * (284 + days) / 365)
    hour_angle = np.pi / 12 * ((np.arange(SLOTS_PER_DAY) + 0.5) / SLOTS_PER_HOUR - SOLAR_NOON_HOUR)
    meridian = np.cos(declination) * np.cos(hour_angle)
    up = np.sin(LATITUDE) * np.sin(declination) + np.cos(LATITUDE) * meridian
    south = np.sin(LATITUDE) * meridian - np.cos(LATITUDE) * np.sin(declination)
    west = np.cos(declination) * np.sin(hour_angle)
    tilt, azimuth = np.radians(rng.uniform([10, -80], [45, 80]))
    incidence = up * np.cos(tilt) + np.sin(tilt) * (
        south * np.cos(azimuth) + west * np.sin(azimuth)
    )
    beam = 1.353 * 0.7 ** (np.maximum(up, 0.01) ** -0.678) * np.maximum(incidence, 0)  # kW/m²
    sunshine = np.clip(rng.beta(0.4, 1.2, (day_count, 1)) * rng.lognormal(0, 0.4, up.shape), 0, 1)
    diffuse = np.maximum(up, 0) * rng.uniform(0.08, 0.3, (day_count, 1))
    is_snow_free = rng.random((day_count, 1)) > 0.08
    return rng.uniform(2, 10) * 0.85 * (sunshine * beam + diffuse) * (up > 0) * is_snow_free


def simulate_charging(rng, day_count, charger_kw):
    """Return the load in kW, shape (day, slot), of a car plugged in 1.5 to 7 times a week."""
    power_kw = charger_kw * rng.uniform(0.9, 1)
    daily_kwh = np.clip(rng.lognormal(np.log(8), 0.35), 4, 18)  # 8 kWh is about 40 km
    plug_in_probability, arrival_hour = rng.uniform(1.5, 7) / 7, rng.normal(18.5, 1)
    timer_hour = rng.choice([21, 22, 23, 24, 25]) if rng.random() < TIMER_SHARE else None
    minute_kw, deficit_kwh = np.zeros((day_count + 2) * 1440), 0.0
    for day in range(day_count):
        deficit_kwh = min(deficit_kwh + daily_kwh * rng.gamma(3, 1 / 3), 55)
        if rng.random() < plug_in_probability:
            hour = rng.uniform(10, 22) if day % 7 >= 5 else rng.normal(arrival_hour, 1.5)
            start = int((24 * day + (timer_hour or hour)) * 60)
            taper = np.linspace(1, 0.2, rng.integers(0, 40))
            full_minutes = max(int(60 * deficit_kwh / power_kw - taper.sum()), 0)
            session = power_kw * np.r_[np.ones(full_minutes), taper]
            minute_kw[start : start + len(session)], deficit_kwh = session, 0.0
    return minute_kw.reshape(day_count + 2, SLOTS_PER_DAY, -1).mean(axis=2)[:day_count]


def draw_charger(rng):
    """Return a charger's rated power in kW."""
    return rng.choice(list(CHARGER_SHARES), p=list(CHARGER_SHARES.values()))


def add_devices(rng, power_kw):
    """Return the net load with solar and charging in independent tenths of the homes.

    Also return which homes have solar, and each home's charger in kW, or 0.
    """
    home_count, day_count, _ = power_kw.shape
    net_kw, has_solar = power_kw.copy(), np.zeros(home_count, bool)
    charger_kw, altered_count = np.zeros(home_count), round(ALTERED_SHARE * home_count)
    for home in rng.choice(home_count, altered_count, replace=False):
        net_kw[home] -= simulate_solar(rng, day_count)
        has_solar[home] = True
    for home in rng.choice(home_count, altered_count, replace=False):
        charger_kw[home] = draw_charger(rng)
        net_kw[home] += simulate_charging(rng, day_count, charger_kw[home])
    return net_kw, has_solar, charger_kw


def flag_solar(power_kw):
    is_likely = detect_solar(power_kw).is_likely == 1
    is_exporter = is_likely & (power_kw < 0).any(axis=(1, 2))
    return is_exporter if is_export_recorded(is_exporter.sum(), len(power_kw)) else is_likely


def flag_ev(power_kw):
    is_weekend = np.arange(power_kw.shape[1]) % 7 >= 5
    return detect_charging(power_kw, is_weekend).score >= MIN_EV_SCORE


def evaluate_flags(power_kw, slot_count, day_count):
    """Print each flag's quality on the first `day_count` days, averaged to `slot_count` slots."""

    def resample(values):
        return values[:, :day_count].reshape(len(values), day_count, slot_count, -1).mean(axis=3)

    rng = np.random.default_rng(2)
    trials = [add_devices(rng, power_kw) for _ in range(TRIAL_COUNT)]
    net_kw, has_solar, charger_kw = map(np.concatenate, zip(*trials, strict=True))
    exporting, importing = resample(net_kw), resample(net_kw.clip(0))
    print(f"{len(power_kw)} homes, {day_count} days of {slot_count} readings")
    for name, flag_meters, readings, is_altered in (
        ("solar, with export", flag_solar, exporting, has_solar),
        ("solar, import only", flag_solar, importing, has_solar),
        ("EV", flag_ev, exporting, charger_kw > 0),
    ):
        is_flagged = flag_meters(readings)
        print(
            f"  {name}: precision {is_altered[is_flagged].mean():.2f}, "
            f"recall {is_flagged[is_altered].mean():.2f}, "
            f"unaltered homes flagged {flag_meters(resample(power_kw)).sum()}"
        )
    has_ev = flag_ev(exporting)
    recalls = (f"{kw:g} kW {has_ev[charger_kw == kw].mean():.2f}" for kw in CHARGER_SHARES)
    print(f"  EV recall by charger: {', '.join(recalls)}")


if __name__ == "__main__":
    _, test_kw = read_homes(sys.argv[1])
    for period in ((SLOTS_PER_DAY, 49), (48, 28), (24, 49)):
        evaluate_flags(test_kw, *period)
