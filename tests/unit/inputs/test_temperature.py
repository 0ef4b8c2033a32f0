import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from segmill.errors import InputError
from segmill.inputs.meters.grid import TimeGrid
from segmill.inputs.meters.temperature import DailyTemperatures, compute_daily_means
from segmill.options.inputs import MeterReadOptions

TIMES = pd.date_range("2024-01-01", periods=20 * 24, freq="h")
GRID = TimeGrid((TIMES[0] - pd.Timestamp(0)).days + 2, 14, 30)
_RNG = np.random.default_rng(0)
CELSIUS = pd.Series(_RNG.normal(1, 3, 20).repeat(24) + _RNG.normal(0, 1, 480), TIMES).round(1)


def read_means(values, time_format="%Y-%m-%d %H:%M", area="", column="temperature_c", **options):
    columns = {"time": values.index.strftime(time_format), column: map(str, values)}
    rows = pa.table({name: list(cells) for name, cells in columns.items()})
    rows = rows.append_column("area", pa.array(np.full(len(rows), area).tolist()))
    return compute_daily_means(rows, "t.csv", MeterReadOptions(**options), GRID)


def test_hourly_means_omit_days_with_too_few_readings():
    values = CELSIUS.drop(TIMES[72:84]).drop(TIMES[120:144]).drop(TIMES[150:152])
    expected = values.resample("D").mean().to_numpy(copy=True)
    expected[3] = np.nan
    means, _ = read_means(values.sample(frac=1, random_state=0))
    np.testing.assert_allclose(means, [expected[2:16]])


def test_daily_rows_are_read_by_area_with_decimal_commas_and_the_day_first():
    daily = CELSIUS[::24]
    text = pd.concat([daily, daily + 5]).map(lambda value: f"{value:.1f}".replace(".", ","))
    means, names = read_means(text, "%d/%m/%Y", ["b"] * 20 + ["a"] * 20)
    assert names == ("a", "b")
    np.testing.assert_allclose(means, [daily[2:16] + 5, daily[2:16]], atol=1e-9)


def test_areas_match_in_any_unicode_form_and_number_type():
    temperatures = DailyTemperatures(np.empty((3, 0)), ("new york / 2", "zürich / 1", ""), (0, 2))
    addresses = ["zu\u0308rich / a / 1", "new\xa0york / b / 2.0", "zürich / a / 2", "zürich", None]
    assert temperatures.find_areas(pa.array(addresses)).tolist() == [1, 0, -1, -1, -1]


def test_serial_dates_are_named():
    with pytest.raises(InputError, match="'45001', which looks like a spreadsheet's serial"):
        read_means(CELSIUS, "45%j")


def test_utc_times_count_on_their_local_day():
    means, _ = read_means(CELSIUS, "%Y-%m-%dT%H:%M:%SZ", timezone="Asia/Tokyo")
    np.testing.assert_allclose(means[0], CELSIUS.shift(9, "h").resample("D").mean()[2:16])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            CELSIUS.shift(365, "D"),
            "covers 0 days of the readings' period, 2024-01-03 to 2024-01-16",
        ),
        (CELSIUS[:120], "covers 3 days"),
        (CELSIUS + 273.15, "Kelvin"),
        (CELSIUS * 1.8 + 32, "Fahrenheit"),
        (CELSIUS * 1.8 + 70, "Fahrenheit"),
        (CELSIUS.mask(TIMES[5] == TIMES, -9999), "has -9999, which is no air temperature"),
        (
            CELSIUS.astype(object).mask(TIMES[5] == TIMES, "cold"),
            "numbers, but a row of t.csv has 'cold'",
        ),
        (pd.concat([CELSIUS, CELSIUS + 1]), "several temperatures for the same time"),
        (CELSIUS * np.nan, "no row with both"),
    ],
)
def test_unusable_temperatures_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        read_means(values)


def test_fahrenheit_is_converted_even_below_freezing():
    celsius = CELSIUS - 20
    means, _ = read_means(celsius * 1.8 + 32, column="temperature_f")
    np.testing.assert_allclose(means[0], celsius.resample("D").mean()[2:16])
    with pytest.raises(InputError, match="'temperature_f' has -999, which is not"):
        read_means(celsius.mask(TIMES[5] == TIMES, -999), column="temperature_f")


def test_a_desert_summer_is_not_taken_for_fahrenheit():
    assert read_means(CELSIUS / 3 + 37)[0].mean() == pytest.approx(37.3, abs=1)
