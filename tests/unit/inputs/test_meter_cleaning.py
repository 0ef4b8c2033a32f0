from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from segmill.inputs.meters import cleaning
from segmill.inputs.meters.anomalies import find_spike_limits
from segmill.inputs.meters.chunks import NO_TIME, NO_UTC_OFFSET, UNKNOWN_INTERVAL

DAY = 20_000
MINUTES = 30 * np.arange(48)
KWH = np.arange(1.0, 49.0)


class CleanedSeries(NamedTuple):
    first_day: int
    interval: int
    power_kw: np.ndarray
    repeated_slots: np.ndarray
    status_counts: np.ndarray


def clean_readings(minutes, values, day=DAY, timezone=None, is_end=False, is_cumulative=False):
    """Clean single readings in kWh, at local `minutes` after the start of `day`."""
    status_counts = np.zeros(cleaning.STATUS_COUNT, np.int64)
    series = cleaning.clean_series(
        np.where(minutes == NO_TIME, NO_TIME, minutes + 1440 * day),
        np.full(len(minutes), NO_UTC_OFFSET),
        np.full(len(minutes), UNKNOWN_INTERVAL),
        np.arange(len(minutes) + 1),
        values.astype(np.float32),
        cleaning.compute_zone_transitions(timezone),
        is_end,
        is_cumulative,
        1.0,
        False,
        status_counts,
    )
    return CleanedSeries(*series, status_counts)


def test_energy_is_converted_to_mean_power_in_any_row_order():
    order = np.random.default_rng(0).permutation(48)
    series = clean_readings(MINUTES[order], KWH[order])
    assert (series.first_day, series.interval) == (DAY, 30)
    assert_array_equal(series.power_kw, 2 * KWH)
    assert series.status_counts[cleaning.USED] == series.status_counts.sum() == 48


@pytest.mark.parametrize(
    ("minute", "kwh", "status", "expected_first_kw"),
    [
        (0, 1, cleaning.DUPLICATE, 2),
        (0, 3, cleaning.CONFLICTING, 4),
        (10, 3, cleaning.IRREGULAR, 2),
        (NO_TIME, 3, cleaning.UNDATED, 2),
    ],
    ids=["duplicate", "conflicting", "irregular", "undated"],
)
def test_an_extra_reading_is_counted_under_its_status(minute, kwh, status, expected_first_kw):
    series = clean_readings(np.append(MINUTES, minute), np.append(KWH, kwh))
    assert_array_equal(series.power_kw, [expected_first_kw, *2 * KWH[1:]])
    assert (series.status_counts[status], series.status_counts.sum()) == (1, 49)


@pytest.mark.parametrize("drift", [np.arange(48) % 2, 7], ids=["jitter", "constant phase"])
def test_drifting_times_snap_to_the_grid(drift):
    assert_array_equal(clean_readings(MINUTES + drift, KWH).power_kw, 2 * KWH)


def test_the_interval_can_change_between_days():
    series = clean_readings(np.append(MINUTES, 1440 + 15 * np.arange(96)), np.ones(144))
    assert series.interval == 15
    assert_array_equal(series.power_kw, np.repeat([2, 4], 96))


def test_a_register_is_not_differenced_across_a_gap_or_a_reset():
    totals = np.append(100 + np.arange(30), np.arange(19))
    series = clean_readings(
        np.delete(30 * np.arange(49), 10), np.delete(totals, 10), is_cumulative=True
    )
    assert np.flatnonzero(series.power_kw != 2).tolist() == [9, 10, 29]
    assert np.isnan(series.power_kw).sum() == 3
    assert series.status_counts[cleaning.REGISTER_DECREASED] == 1


def test_a_local_end_stamp_does_not_start_in_the_skipped_hour():
    day = np.datetime64("2026-03-29").astype(int)
    end_minutes = np.setdiff1d(MINUTES + 30, [120, 150])
    series = clean_readings(end_minutes, np.ones(46), day, "Europe/Zurich", is_end=True)
    assert np.flatnonzero(np.isnan(series.power_kw)).tolist() == [4, 5]


def test_a_spike_is_kept_and_has_a_limit_for_the_fit():
    series = clean_readings(MINUTES, np.append(-1e6, np.ones(47)))
    assert_array_equal(series.power_kw, [-2e6] + [2] * 47)
    assert_array_equal(find_spike_limits(series.power_kw, np.array([0, 48])), [[8], [1]])


@pytest.mark.parametrize(
    ("date", "expected_slots"), [("2026-10-25", [4, 5]), ("2026-10-26", []), ("2026-07-26", [])]
)
def test_a_local_hour_listed_twice_is_a_clock_change_only_on_such_a_sunday(date, expected_slots):
    day = np.datetime64(date).astype(int)
    series = clean_readings(np.append(MINUTES, [120, 150]), np.append(KWH, [5, 8]), day)
    assert series.repeated_slots.tolist() == expected_slots
    assert series.power_kw[4:6].tolist() == [10, 14]


def test_an_excessive_span_is_flagged_without_allocating_a_grid():
    series = clean_readings(1440 * np.arange(0, cleaning.MAX_DAYS + 101, 100), np.ones(17))
    assert (series.interval, len(series.power_kw)) == (cleaning.SPAN_TOO_LONG, 0)


@pytest.mark.parametrize("seed", range(4))
def test_distinct_days_are_cleaned_as_they_are_beside_a_repeated_empty_day(seed):
    """Only the days with the repeat take the general path."""
    rng = np.random.default_rng(seed)
    days = DAY + rng.permutation(12)[:8]
    values = rng.choice([np.nan, np.inf, -0.7, 0, 3.3], (8, 48)).astype(np.float32)
    values[days.argsort()[: (0, 1, 3, 8)[seed]]] = np.nan

    def clean_days(days, values):
        status_counts = np.zeros(cleaning.STATUS_COUNT, np.int64)
        headers = 1440 * days, np.full(len(days), NO_UTC_OFFSET), np.full(len(days), 30)
        readings = 48 * np.arange(len(days) + 1), values.ravel()
        settings = cleaning.compute_zone_transitions(None), False, False, 0.001, False
        return *cleaning.clean_series(*headers, *readings, *settings, status_counts), status_counts

    expected = clean_days(np.append(days, days[0]), np.insert(values, 8, np.nan, axis=0))
    np.testing.assert_equal(clean_days(days, values), expected)
