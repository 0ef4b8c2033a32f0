"""`load` with tariffs, from timestamped readings to `bills`."""

import numpy as np
import pandas as pd
import pytest
import segmill

WINDOW = {"days": "weekends", "start": "23:00", "end": "06:00", "price": 0.1}
TARIFFS = {
    "flat": {"price": 0.25, "daily_charge": 0.5},
    "night": {"price": 0.3, "export_price": 0.05, "windows": [WINDOW]},
}


def test_bills_equal_pandas_across_a_clock_change(spark):
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-10-21", periods=14 * 24, freq="h")
    index = pd.MultiIndex.from_product([range(12), times], names=["meter", "time"])
    readings = pd.DataFrame({"kwh": rng.gamma(2, 0.3, len(index))}, index).reset_index()
    readings["kwh"] -= readings.time.dt.hour.between(11, 14) * (readings.meter % 2)
    readings = readings.sample(frac=0.97, random_state=0)
    result = segmill.load(
        readings.astype({"time": str}),
        id="meter",
        k=2,
        utc=True,
        timezone="Europe/London",
        tariffs=TARIFFS,
    )

    time = readings.time.dt.tz_localize("UTC").dt.tz_convert("Europe/London").dt
    is_night = (time.day_of_week >= 5) & ~time.hour.between(6, 22)
    imports, exports = readings.kwh.clip(lower=0), -readings.kwh.clip(upper=0)
    amounts = {
        "flat": imports * 0.25,
        "night": imports * np.where(is_night, 0.1, 0.3) - exports * 0.05,
    }
    expected = pd.DataFrame(amounts).groupby(readings.meter).sum()
    expected["flat"] += 0.5 * time.date.groupby(readings.meter).nunique()
    bills = result.tables["bills"].toPandas().astype({"customer_id": int})
    costs = bills.pivot(index="customer_id", columns="tariff", values="cost")
    np.testing.assert_allclose(costs, expected, rtol=1e-6)
    assert [entry["revenue"] for entry in result.summary["tariffs"]] == pytest.approx(
        expected.sum().tolist()
    )
    assert "Who gains and loses under “night”" in result.html()
