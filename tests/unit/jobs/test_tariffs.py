"""Bills and their summary, against pandas on one row per reading."""

from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from segmill.inputs.meters.grid import TimeGrid
from segmill.jobs.load.analysis import MeterBlock
from segmill.jobs.load.tariffs import TariffAnalysis
from segmill.messages.catalog import MessageCatalog
from segmill.options.tariffs import load_tariffs
from segmill.reporting.run_view import RunView
from segmill.reporting.sections.tariffs import TARIFF_SECTIONS

GRID = TimeGrid(int(np.datetime64("2024-10-20").astype(int)), 21, 30)
REPEATED_SLOTS = (7 * 48 + 2, 7 * 48 + 3)  # 01:00 and 01:30 on 27 October
METER_COUNT = 120
CLUSTERS = np.repeat([1, 2, 3], [60, 50, 10])
SEGMENT_NUMBERS = np.array([0, 2, 1, 3])
IS_SUSPECT = np.arange(METER_COUNT) % 40 == 39  # leaves 9 meters in cluster 3
WINDOWS = [
    {"days": "weekdays", "start": "17:10", "end": "21:00", "price": 0.45, "export_price": 0.2},
    {"start": "23:00", "end": "06:00", "months": [10], "price": -0.02},
]
TARIFFS = {
    "flat": {"price": 0.25, "daily_charge": 0.5},
    "timed": {"price": 0.3, "export_price": 0.05, "demand_charge": 2, "windows": WINDOWS},
    "same": {"price": 9, "daily_charge": 0.5, "windows": [{"price": 0.25}]},
}
ANALYSIS = TariffAnalysis.from_tariffs(load_tariffs(TARIFFS), GRID)


@pytest.fixture(scope="module")
def power_kw():
    rng = np.random.default_rng(0)
    power_kw = rng.normal(0.8, 1, (METER_COUNT, 21, 48)).astype(np.float32)
    power_kw[:60, :, 34:42] += 2 * rng.random((60, 1, 1))
    power_kw[rng.random(power_kw.shape) < 0.05] = np.nan
    power_kw[rng.random(power_kw.shape[:2]) < 0.1] = np.nan
    power_kw[0, 12:] = np.nan  # no reading in November
    power_kw[1] = -np.abs(power_kw[1])
    return power_kw


def analyze_meters(power_kw, indices):
    repeats = [(i, slot) for i, meter in enumerate(indices) if meter % 2 for slot in REPEATED_SLOTS]
    repeated_slots = np.array(repeats, np.int64).reshape(-1, 2)
    block = MeterBlock(
        ids=pa.array(indices, pa.int64()),
        addresses=pa.nulls(len(indices), pa.string()),
        grid=GRID,
        power_kw=power_kw[indices],
        repeated_slots=repeated_slots,
        usage=None,  # billing reads only the readings
        clusters=CLUSTERS[indices],
        cluster_count=4,
        is_suspect=IS_SUSPECT[indices],
    )
    return ANALYSIS.analyze_block(block)


@pytest.fixture(scope="module")
def analysis(power_kw):
    return analyze_meters(power_kw, np.arange(METER_COUNT))


@pytest.fixture(scope="module")
def expected_costs(power_kw):
    times = pd.date_range("2024-10-20", periods=21 * 48, freq="30min")
    index = pd.MultiIndex.from_product([range(METER_COUNT), times], names=["meter", "time"])
    rows = pd.DataFrame({"kw": power_kw.ravel().astype(float)}, index).dropna().reset_index()
    rows = pd.concat([rows, rows[rows.time.isin(times[[*REPEATED_SLOTS]]) & (rows.meter % 2 == 1)]])
    time, hour = rows.time.dt, rows.time.dt.hour + rows.time.dt.minute / 60
    peak_share = (time.day_of_week < 5) * (hour.between(17.5, 20.5) + (hour == 17) * 2 / 3)
    is_night = (time.month == 10) & ((hour >= 23) | (hour < 6))
    import_kw, export_kw = rows.kw.clip(lower=0), -rows.kw.clip(upper=0)
    rows = rows.assign(
        date=time.date,
        month_length=time.days_in_month,
        import_kw=import_kw,
        timed=import_kw / 2 * np.where(is_night, -0.02, 0.3 + 0.15 * peak_share)
        - export_kw / 2 * (0.05 + 0.15 * peak_share),
    )
    meters, months = rows.groupby("meter"), rows.groupby(["meter", "month_length"])
    demand = (months.import_kw.max() * months.date.nunique() / months.month_length.first()) * 2
    flat = meters.import_kw.sum() / 2 * 0.25 + 0.5 * meters.date.nunique()
    timed = meters.timed.sum() + demand.groupby("meter").sum()
    return pd.DataFrame({"flat": flat, "timed": timed, "same": flat})


def test_bills_equal_pandas_with_gaps_export_and_a_repeated_hour(
    power_kw, analysis, expected_costs
):
    bills = analysis.tables["bills"].to_pandas().pivot(index="customer_id", columns="tariff")
    np.testing.assert_allclose(bills.cost[list(TARIFFS)], expected_costs, rtol=1e-10)
    np.testing.assert_allclose(bills.cost_change.timed, expected_costs.timed - expected_costs.flat)
    np.testing.assert_allclose(
        bills.energy_cost + bills.fixed_cost + bills.demand_cost - bills.export_credit, bills.cost
    )
    np.testing.assert_allclose(bills.coverage.timed, np.isfinite(power_kw).mean(axis=(1, 2)))


def test_results_do_not_depend_on_block_composition(power_kw, analysis):
    blocks = np.split(np.random.default_rng(1).permutation(METER_COUNT), [0, 1, 50])
    parts = [analyze_meters(power_kw, indices) for indices in blocks]
    order = [("customer_id", "ascending"), ("tariff", "ascending")]
    bills = pa.concat_tables(part.tables["bills"] for part in parts)
    assert bills.sort_by(order).equals(analysis.tables["bills"].sort_by(order))
    merged = reduce(add, (part.aggregate for part in parts))
    assert ANALYSIS.summarize(merged, SEGMENT_NUMBERS) == ANALYSIS.summarize(
        analysis.aggregate, SEGMENT_NUMBERS
    )


def test_summary_excludes_suspect_meters_and_small_segments(analysis, expected_costs):
    _, timed, same = ANALYSIS.summarize(analysis.aggregate, SEGMENT_NUMBERS).summary["tariffs"]
    assert list(timed["segments"]) == ["1", "2"]
    assert same["gain_share"] == same["loss_share"] == 0
    for impact, is_member in (
        (timed, True),
        (timed["segments"]["1"], CLUSTERS == 2),
        (timed["segments"]["2"], CLUSTERS == 1),
    ):
        costs = expected_costs[is_member & ~IS_SUSPECT]
        change = costs.timed - costs.flat
        expected = {
            "meters": len(costs),
            "revenue": costs.timed.sum(),
            "revenue_change": change.sum(),
            "relative_change": change.sum() / costs.flat.sum(),
            "gain_share": (change < 0).mean(),
            "loss_share": (change > 0).mean(),
            "large_loss_share": (change > 0.1 * costs.flat).mean(),
        }
        assert {key: impact[key] for key in expected} == pytest.approx(expected)
    assert 0 < timed["large_loss_share"] < timed["loss_share"] < 1


@pytest.mark.parametrize("language", ["en", "zh"])
def test_report_states_revenue_and_who_gains_and_loses(analysis, expected_costs, language):
    summary = ANALYSIS.summarize(analysis.aggregate, SEGMENT_NUMBERS).summary
    segments = [
        {"segment": n, "name": name} for n, name in enumerate(("steady", "peaky", "few"), 1)
    ]
    summary |= {"customers": METER_COUNT, "days": 21}
    run = RunView(summary, {}, segments, segments, 10, MessageCatalog(language))
    costs = expected_costs[~IS_SUSPECT]
    finding, _ = TARIFF_SECTIONS.build_findings(run)
    assert f"{abs((costs.timed - costs.flat).sum()):,.2f}" in finding
    assert finding.index("steady") < finding.index("peaky") and "few" not in finding
    totals, by_segment = TARIFF_SECTIONS.build_tables(run)
    assert [row[2] for row in totals.rows] == [f"{mean:.2f}" for mean in costs.mean()]
    assert [row[0] for row in by_segment.rows] == ["1. steady", "2. peaky"]
    assert [len(table.rows) for table in TARIFF_SECTIONS.build_detail_tables(run)] == [3, 3]
    assert [len(gallery.charts) for gallery in TARIFF_SECTIONS.build_galleries(run)] == [2]
