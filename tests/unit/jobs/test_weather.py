from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from segmill.algorithms.meters.weather import fit_weather
from segmill.inputs.meters.grid import TimeGrid
from segmill.inputs.meters.temperature import DailyTemperatures
from segmill.jobs.common.model import build_output_table
from segmill.jobs.load.analysis import MeterBlock
from segmill.jobs.load.devices import DeviceAnalysis
from segmill.jobs.load.weather import WeatherAnalysis
from segmill.storage.format_v1 import TABLE_COLUMNS

HOURS = (np.arange(48) + 0.5) / 2
SEGMENT_NUMBERS = np.array([0, 2, 1, 3])


def generate_temperatures(day_count=365):
    season = 13 - 14 * np.cos(2 * np.pi * np.arange(day_count) / 365)
    return season + np.random.default_rng(0).normal(0, 3, day_count)


def generate_power(celsius, heating, cooling, meter_count=1, noise=0.3):
    """Most of the energy is used at night, so that a gap's time matters."""
    kwh = 10 + heating * np.clip(14.5 - celsius, 0, None) + cooling * np.clip(celsius - 21, 0, None)
    shape = np.where(HOURS < 6, 5.0, 1.0)
    factors = np.random.default_rng(1).normal(1, noise, (meter_count, len(celsius), 48))
    return (kwh[:, None] / 24 * shape / shape.mean() * factors).astype(np.float32)


def fit_meters(power_kw, celsius):
    return fit_weather(power_kw, celsius[None], np.zeros(len(power_kw), np.int64))[0]


def build_block(power_kw, clusters=1, is_suspect=False, addresses=None):
    count = len(power_kw)
    return MeterBlock(
        ids=pa.array(range(count), pa.int64()),
        addresses=pa.array(addresses or [None] * count, pa.string()),
        grid=TimeGrid(4, power_kw.shape[1], 30),
        power_kw=power_kw,
        repeated_slots=np.empty((0, 2), np.int64),
        usage=None,
        clusters=np.full(count, clusters),
        cluster_count=4,
        is_suspect=np.full(count, is_suspect),
    )


@pytest.mark.parametrize("has_gaps", [False, True])
def test_planted_slopes_and_balance_temperatures_are_recovered(has_gaps):
    celsius = generate_temperatures()
    power_kw = generate_power(celsius, 1.5, 0.8, meter_count=20)
    if has_gaps:
        power_kw[:, celsius < 3, :3] = np.nan  # a seventh of a cold day's energy
        power_kw[:, ::9, 10:] = np.nan
        celsius[::11] = np.nan
    fits = fit_meters(power_kw, celsius)
    np.testing.assert_allclose(fits.heating_slope, 1.5, rtol=0.1)
    np.testing.assert_allclose(fits.cooling_slope, 0.8, rtol=0.1)
    np.testing.assert_allclose(fits.heating_balance_c, 14.5, atol=0.5)
    np.testing.assert_allclose(fits.cooling_balance_c, 21, atol=1)


def test_the_fit_equals_an_exhaustive_least_squares_search():
    celsius = generate_temperatures()
    power_kw = generate_power(celsius, 0.7, 1.1, noise=2)  # some readings are export
    kwh = power_kw[0].clip(0).sum(axis=1, dtype=float) / 2
    candidates = []
    for low in range(10, 21):
        for high in range(max(low, 16), 27):
            terms = np.c_[(low - celsius).clip(0), (celsius - high).clip(0), np.ones(365)]
            slopes, (error,), *_ = np.linalg.lstsq(terms, kwh)
            candidates.append((error, *slopes[:2], low, high, 1 - error / kwh.var() / 365))
    np.testing.assert_allclose(np.ravel(fit_meters(power_kw, celsius)), min(candidates)[1:])


def test_metrics_that_the_period_cannot_determine_are_null():
    winter = np.random.default_rng(2).uniform(-5, 9, 28)
    fits = fit_meters(generate_power(winter, 2, 1), winter)
    assert fits.heating_slope[0] == pytest.approx(2, rel=0.1)
    assert np.isnan([fits.cooling_slope, fits.heating_balance_c, fits.cooling_balance_c]).all()
    summer = fit_meters(generate_power(winter + 27, 2, 1, noise=0.1), winter + 27)
    assert summer.cooling_slope[0] == pytest.approx(1, rel=0.1)
    assert np.isnan(summer.heating_slope[0])
    constant = np.full(28, 5.0)
    assert np.isnan(fit_meters(generate_power(constant, 2, 1), constant)).all()
    year = generate_temperatures()
    flat = fit_meters(generate_power(year, 0, 0, noise=0), year)
    assert flat.heating_slope[0] == pytest.approx(0, abs=1e-9)
    assert np.isnan(flat.heating_balance_c[0])


def test_segment_metrics_omit_suspect_meters_and_small_groups_whatever_the_blocks():
    celsius = generate_temperatures()
    analysis = WeatherAnalysis(DailyTemperatures(celsius[None]))
    blocks = [
        build_block(generate_power(celsius, 2, 0, 12), 1),
        build_block(generate_power(celsius, 90, 0, 2), 1, is_suspect=True),
        build_block(generate_power(celsius, 0.5, 1, 200), 2),
        build_block(generate_power(celsius, 1, 0, 3), 3),
    ]
    first, *others = (analysis.analyze_block(block).aggregate for block in blocks)
    fragment = analysis.summarize(sum(others, first), SEGMENT_NUMBERS)
    segments = fragment.summary["weather"]["segments"]
    assert list(segments) == list(fragment.details["temperature_curves"]) == ["1", "2"]
    assert segments["2"]["meters"] == 12
    assert segments["2"]["heating_slope"] == pytest.approx(2, rel=0.1)
    assert segments["2"]["heating_balance_c"] == pytest.approx(14.5, abs=0.5)
    assert segments["2"]["cooling_balance_c"] is None
    assert segments["1"]["cooling_slope"] == pytest.approx(1, rel=0.1)
    curve = dict(zip(*fragment.details["temperature_curves"]["2"], strict=True))
    assert curve[0.5] == pytest.approx(10 + 2 * 14, rel=0.03)
    arrays = {
        name: np.concatenate([getattr(block, name) for block in blocks])[::-1].copy()
        for name in ("power_kw", "clusters", "is_suspect")
    }
    merged = analysis.analyze_block(replace(build_block(arrays["power_kw"]), **arrays))
    assert analysis.summarize(merged.aggregate, SEGMENT_NUMBERS) == fragment


def test_each_meter_takes_the_temperatures_of_its_area():
    celsius = generate_temperatures()
    temperatures = DailyTemperatures(
        np.array([celsius[::-1] / 2, celsius]), ("aarau", "bern"), (1,)
    )
    addresses = ["ch / bern / x", "ch / bern", "bern", "ch / chur", None]
    assert temperatures.find_areas(pa.array(addresses)).tolist() == [1, 1, -1, -1, -1]
    analysis, power_kw = WeatherAnalysis(temperatures), generate_power(celsius, 2, 0, 5)
    result = analysis.analyze_block(build_block(power_kw, addresses=addresses))
    np.testing.assert_allclose(result.columns["heating_slope"], [2, 2, *[np.nan] * 3], rtol=0.1)
    assert not len(analysis.analyze_block(build_block(power_kw[:0])).columns["heating_slope"])


def generate_homes():
    """Return named homes over 28 days, each `(28, 48)`."""
    rng = np.random.default_rng(3)
    base = rng.uniform(0.3, 0.45, (28, 48))
    sun = 3 * np.clip(np.cos((HOURS - 12.5) / 3.5), 0, None) * rng.random((28, 1)) * (HOURS > 6)
    charging, timer, heater = np.zeros((3, 28, 48))
    for day in range(0, 28, 2):
        start = rng.integers(34, 40)
        charging[day, start : start + rng.integers(4, 8)] = 7.4
        timer[day, 2 : rng.integers(6, 12)] = 11
    for day in range(28):
        heater[day, : rng.integers(8, 14)] = 9
    return {
        "plain": base,
        "export": base - sun,
        "import only": (base - sun).clip(0),
        "vacant": base * 0,
        "generator": base - 2,
        "ev": base + charging,
        "ev with gaps": np.where(rng.random(base.shape) < 0.03, np.nan, base + charging),
        "ev on a timer": base + timer,
        "both": base + charging - sun,
        "storage heater": base + heater,
        "heat pump": base + 4 * (np.arange(28 * 48) % 11 < 4).reshape(28, 48),
        "three days": np.where(np.arange(28)[:, None] < 3, base - sun, np.nan),
    }


def test_devices_are_told_from_heaters_and_idle_meters():
    homes, analysis = generate_homes(), DeviceAnalysis()
    block = build_block(np.array(list(homes.values()), np.float32))
    block = replace(block, is_suspect=np.array([name == "both" for name in homes]))
    result = analysis.analyze_block(block)
    rows = dict(zip(homes, build_output_table(block.ids, result.columns).to_pylist(), strict=True))
    assert {name for name in homes if rows[name]["has_solar"]} == {"export", "import only", "both"}
    expected_ev = {"ev", "ev with gaps", "ev on a timer", "both"}
    assert {name for name in homes if rows[name]["has_ev"]} == expected_ev
    assert rows["ev"]["ev_kw"] == pytest.approx(7.4, abs=0.2)
    assert rows["ev"]["ev_sessions_per_week"] == 3.5
    assert rows["plain"]["has_ev"] is False
    assert rows["three days"]["has_ev"] is rows["three days"]["has_solar"] is None
    devices = analysis.summarize(result.aggregate, SEGMENT_NUMBERS).summary["devices"]
    assert devices["segments"] == {"2": {"meters": 11, "solar": 2, "ev": 3}}


@pytest.mark.parametrize("shape", [(0, 28, 48), (2, 28, 1)])
def test_columns_keep_their_types_when_all_are_null(shape):
    block = build_block(np.ones(shape, np.float32))
    weather, devices = (a.analyze_block(block) for a in (WeatherAnalysis(None), DeviceAnalysis()))
    table = build_output_table(block.ids, {**weather.columns, **devices.columns})
    assert table.num_columns == 12 and {*table.column_names} <= {*TABLE_COLUMNS["meter_features"]}
    assert table["has_ev"].type == table["has_solar"].type == pa.bool_()
    assert all(table[name].null_count == shape[0] for name in table.column_names[1:])
