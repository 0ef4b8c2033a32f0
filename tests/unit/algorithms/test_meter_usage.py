import numpy as np
import pytest
from numpy.testing import assert_allclose
from segmill.algorithms.meters.load_shapes import LoadCalendars, LoadCurves
from segmill.algorithms.meters.quality import (
    CODE_COUNT,
    compute_flag_codes,
    format_flags,
    select_suspect_codes,
)
from segmill.algorithms.meters.system_load import SystemLoad
from segmill.algorithms.meters.usage import Usage, compute_period_weights

IS_WEEKEND = np.arange(42) % 7 >= 5


def generate_power(meter_count):
    return np.random.default_rng(0).uniform(0.3, 0.7, (meter_count, 42, 24)).astype(np.float32)


def measure_usage(power_kw):
    return Usage.from_power(power_kw, np.empty((0, 2), np.int64), IS_WEEKEND)


def test_each_fault_has_its_flag_and_ordinary_behavior_has_none():
    power_kw = generate_power(9)
    power_kw[0, 36:] *= 45
    power_kw[1, 10:] *= 0.05
    power_kw[2, 3, 3] = 400
    power_kw[3] *= 0.01
    power_kw[4, :20] = np.nan
    power_kw[5, ::6, 19:22] = 11  # car charging
    power_kw[6, 20:30] *= 0.1  # a holiday
    power_kw[7] *= np.linspace(1, 12, 42)[:, None]  # the heating season
    power_kw[8] *= 300  # a factory
    flags = list(map(format_flags, compute_flag_codes(measure_usage(power_kw))))
    expected = ["level_shift", "level_shift", "implausible_peak", "near_vacant", "low_coverage"]
    assert flags == [*expected, "", "", "", ""]


@pytest.mark.parametrize(
    ("codes", "expected"), [([0, 0, 1], [1]), ([8, 8, 9], [9]), ([1, 2], []), ([1], [])]
)
def test_a_common_flag_makes_no_meter_suspect(codes, expected):
    is_suspect = select_suspect_codes(np.bincount(codes, minlength=CODE_COUNT))
    assert [code for code in codes if is_suspect[code]] == expected


def test_gaps_do_not_move_the_system_peak():
    power_kw = generate_power(20)
    power_kw[:, 15, 18], power_kw[:, 15, 19], power_kw[:, 28, 18] = 3, 2.9, 2.5
    power_kw[:12, 15] = np.nan
    power_kw[1:, 40], power_kw[0, 40] = np.nan, 9  # one meter is no basis for an estimate
    usage = measure_usage(power_kw)
    halves = [SystemLoad.from_power(power_kw, usage, rows) for rows in np.split(np.arange(20), 2)]
    peaks = (halves[0] + halves[1]).find_peaks(2)
    assert (peaks.days.tolist(), peaks.slots.tolist()) == ([15, 28], [18, 18])
    assert peaks.total_kw == pytest.approx([60, 50], rel=0.1)


def test_a_period_may_pass_midnight_and_split_a_slot():
    weights = compute_period_weights([22.5, 6, 10, 17], 24)
    assert weights[0].tolist() == [1] * 6 + [0] * 16 + [0.5, 1]
    assert (weights.sum(axis=0) == 1).all()


def test_curves_and_calendars_are_means_of_the_readings_present():
    power_kw = generate_power(3) - np.float32(0.4)
    power_kw[0, :5], power_kw[1, 3] = np.nan, np.nan
    usage, groups = measure_usage(power_kw), np.zeros(3, np.int64)
    relative = power_kw / np.nanmean(np.abs(power_kw), axis=(1, 2))[:, None, None]
    curves = LoadCurves.from_usage(usage, groups, 1)
    for values, is_relative in ((power_kw, False), (relative, True)):
        expected = np.nanmean(values[:, IS_WEEKEND], axis=(0, 1))
        assert_allclose(curves.compute_curves(0, is_relative)[1], expected, atol=1e-5)
    calendars = LoadCalendars.from_power(power_kw, usage.mean_abs_kw, groups, 1)
    expected = np.nanmean(relative, axis=0)
    expected[3] = np.nan  # one meter's readings are not shown
    assert_allclose(calendars.compute_mean_calendar(0, 1, 2), expected, atol=1e-5)
