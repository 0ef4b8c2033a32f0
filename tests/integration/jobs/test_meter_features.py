"""`meter_features` against pandas, and what is built on it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import segmill
from helpers import DISTRIBUTED_LIMITS, collect_by_id, get_public_data_path

FAULTY_METER = "m00"


def compute_expected_features(readings, hours, suspect_ids):
    """`readings` has `meter`, local `time` and net `kw`, with a row for each reading present."""
    rows = readings.assign(day=readings["time"].dt.date, slot=readings["time"].dt.time)
    rows = rows.assign(imports=rows["kw"].clip(0), exports=(-rows["kw"]).clip(0))
    by_meter = rows.groupby("meter")
    period = pd.cut(rows["time"].dt.hour, [0, 6, 10, 17, 24], right=False, labels=False)
    shares = rows.groupby(["meter", period])["imports"].sum().unstack()
    shares.columns = ["night_share", "morning_share", "day_share", "evening_share"]
    deviations = rows["kw"] - rows.groupby(["meter", "slot"])["kw"].transform("mean")

    net = rows.pivot_table("kw", "time", "meter")
    trusted = net.drop(columns=suspect_ids)
    usual = rows.pivot_table("imports", "slot", "meter").loc[net.index.time, trusted.columns]
    usual = usual.set_axis(net.index)
    ratios = trusted.clip(0).sum(axis=1) / usual[trusted.notna()].sum(axis=1)
    system = trusted.sum(axis=1) + ratios * usual[trusted.isna()].sum(axis=1)
    peak_times = system[system.groupby(system.index.date).idxmax()].nlargest(10).index
    return shares.div(shares.sum(axis=1), axis=0).assign(
        import_kwh=by_meter["imports"].sum() * hours,
        export_kwh=by_meter["exports"].sum() * hours,
        mean_kw=by_meter["imports"].mean(),
        max_kw=by_meter["imports"].max(),
        load_factor=by_meter["imports"].mean() / by_meter["imports"].max(),
        base_kw=rows.groupby(["meter", "day"])["imports"].min().groupby("meter").median(),
        variability=(deviations**2).groupby(rows["meter"]).mean() ** 0.5
        / rows["kw"].abs().groupby(rows["meter"]).mean(),
        coverage=net.count() * hours / (24 * (1 + (max(rows["day"]) - min(rows["day"])).days)),
        coincident_peak_kw=net.loc[peak_times].clip(0).mean(),
        dependable_kw=trusted.loc[peak_times].clip(0).quantile(0.25),
    )


def assert_features_match(result, readings, hours):
    features = collect_by_id(result.tables["meter_features"])
    suspect_ids = features.index[features["quality_flags"] != ""]
    expected = compute_expected_features(readings, hours, suspect_ids)
    for name in expected:
        np.testing.assert_allclose(
            features[name], expected[name][features.index], 1e-4, 1e-6, err_msg=name
        )
    return features


@pytest.fixture(scope="module")
def readings():
    """Three weeks with a clock change, gaps, export, rare bursts and one faulty meter."""
    rng = np.random.default_rng(0)
    instants = pd.date_range("2026-10-12", "2026-11-01 23:00", freq="h", tz="Europe/Zurich")
    is_midday = np.isin(instants.hour, [11, 12, 13])
    kw = rng.uniform(0.2, 0.6, (30, len(instants)))
    kw[:15] += 2 * (instants.hour == 19)
    kw[15:] -= 3 * is_midday
    kw[1, 100:102] = 22
    kw[0, -120:] *= 45
    kw[:, (instants.hour == 2) & (instants.day == 25)] = kw[:, [30]]  # its mean hides no extreme
    meters = np.repeat([f"m{index:02}" for index in range(30)], len(instants))
    table = pd.DataFrame({"meter": meters, "time": np.tile(instants.tz_localize(None), 30)})
    is_kept = (rng.random(len(table)) > 0.03) | (table["time"].dt.day == 25)
    return table.assign(kw=kw.ravel())[is_kept].reset_index(drop=True)


@pytest.fixture(scope="module")
def result(spark, readings):
    survey = pd.DataFrame(
        {"home": readings["meter"].unique(), "roof": ["tiles"] * 15 + ["pv"] * 15}
    )
    join = [{"input": survey[3:-3], "id": "home"}]
    options = {"id": "meter", "k": 2, "unit": "kW", "limits": DISTRIBUTED_LIMITS}
    return segmill.load(readings, join=join, profile="roof,base_kw", **options)


def test_features_equal_pandas_and_a_faulty_meter_decides_nothing(result, readings):
    features = assert_features_match(result, readings, hours=1)
    assert features["quality_flags"][lambda flags: flags != ""].index.tolist() == [FAULTY_METER]
    assert result.summary["suspect_meters"] == 1
    assert result.summary["system_peaks"][0]["kw"] < 60

    trusted = features.drop(FAULTY_METER).groupby(collect_by_id(result)["segment"])
    segments, energy = result.segments.set_index("segment"), trusted["import_kwh"].sum()
    np.testing.assert_allclose(segments["energy_share"], energy / energy.sum())
    np.testing.assert_allclose(segments["load_factor"], trusted["load_factor"].mean())
    ranked_kw = features["dependable_kw"].sort_values(ascending=False).cumsum()
    curve = result.run.record.details["response_curve"]
    assert len(curve) > 2
    assert [p["kw"] for p in curve] == pytest.approx(
        [ranked_kw.iloc[p["meters"] - 1] for p in curve]
    )


def test_a_partial_survey_describes_the_meters_that_it_covers(result):
    assert result.summary["joins"][0]["matched"] == 24
    entries = [e for row in result.run.segments for e in row["profile"] if e["column"] == "roof"]
    assert sorted((e["level"], e["share"], e["missing"]) for e in entries) == [
        ("pv", 1, 3),
        ("tiles", 1, 3),
    ]
    assert "base kw" in result.html()


def test_the_features_serve_an_export_a_campaign_and_another_job(result, tmp_path):
    features = collect_by_id(result.tables["meter_features"])
    result.export(tmp_path / "meters.csv")
    exported = pd.read_csv(tmp_path / "meters.csv", index_col="customer_id").sort_index()
    np.testing.assert_allclose(exported["load_factor"], features["load_factor"])

    options = {"rank_by": "dependable_kw", "top": 5, "where": "export_kwh = 0"}
    members = collect_by_id(segmill.build_campaign(result, name="flex", **options).members)
    expected_ids = features["dependable_kw"].nlargest(5).index
    assert members.sort_values("rank").index.tolist() == expected_ids.tolist()
    clusters = segmill.segment(result.tables["meter_features"], id="customer_id", k=2)
    assert "load_factor" in clusters.summary["features"]


def test_london_features_equal_pandas(spark):
    directory = Path(get_public_data_path("meters/london"))
    tables = [pd.read_csv(path, na_values="Null") for path in sorted(directory.iterdir())]
    rows = pd.concat(table.assign(tstp=pd.to_datetime(table["tstp"])) for table in tables)
    readings = rows.set_axis(["meter", "time", "kw"], axis=1).dropna().drop_duplicates()
    readings = readings.assign(kw=2 * readings["kw"]).reset_index(drop=True)
    assert_features_match(segmill.load(directory, k=3), readings, hours=0.5)


def test_swiss_features_equal_pandas(spark):
    path = get_public_data_path("meters/swiss_homes.csv.gz")
    rows = pd.read_csv(path, dtype={"VID": str}).melt(["VID", "date"])
    times = pd.to_datetime(rows["date"]) + pd.to_timedelta(rows["variable"] + ":00")
    readings = pd.DataFrame({"meter": rows["VID"], "time": times, "kw": 4 * rows["value"]})
    features = assert_features_match(segmill.load(path, id="VID", k=6), readings, hours=0.25)
    assert features["load_factor"].median() == pytest.approx(0.167, abs=0.0005)
    assert "level_shift" in features["quality_flags"]["2046645"]
