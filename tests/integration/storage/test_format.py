"""Destinations that segmill 0.1.0 stored still open, score as they did and accept another run.

Never regenerate the archives: they stand for the data that users have stored.
"""

import contextlib
import functools
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import segmill
from helpers import collect_by_id, collect_labels, create_frame
from pyspark.ml import Pipeline, PipelineModel
from scipy.spatial.distance import cdist
from segmill.storage.model_codec import encode_model

BASIC, EXTENDED = "format-1", "format-1-extended"
STORED_AS_OF, NEXT_AS_OF = "2027-01-01", "2027-02-01"
MIN_STAYED_SHARE = 0.9  # the input is the same, but a refit may move rows near a boundary
MIN_STAYED_SHARE_BY_JOB = {
    "churn": 0.8,  # risk bands are cut anew, from trees that 0.1.0 weighted differently
    "value": 0.8,  # the stored runs computed entropy on magnitudes, not on ranks
}


@dataclass(frozen=True)
class StoredRun:
    """A destination's archive, and the job, input and options that produce its next run."""

    archive: str
    job: str
    input_name: str
    options: dict
    extra_tables: tuple = ()


POWER = {"id": "customer"}
CARS = {"id": "owner", "label": "left"}
METERS = {"id": "meter", "levels": "street,community", "alpha": 0.1}
LOAD_TABLES = ("factors", "address_factors")
SIZE = {"higher": ["yearly_bill", "yearly_kwh"]}
RISK = {"lower": ["days_to_pay"]}
WEIGHTED_DIMENSIONS = {
    "size": SIZE | {"share": 0.5},
    "growth": {"higher": ["use_growth"]},
    "risk": RISK,
}
PCA_FEATURES = "region,yearly_kwh,yearly_bill,price_per_kwh,night_share,use_growth,joined_on"
INDICATORS_OPTIONS = {
    "id": "customer",
    "time": "issued",
    "amount": "amount",
    "due": "due",
    "paid": "paid",
    "churn_days": 30,
    "aggregates": {"largest": "max(amount)"},
}

# Every destination with a model, by directory name.
STORED_RUNS = {
    "value": StoredRun(
        BASIC, "value", "power.csv", POWER | {"dimensions": {"size": SIZE, "risk": RISK}}
    ),
    "som": StoredRun(
        BASIC, "segment", "power.csv", POWER | {"method": "som", "pca": 3, "map_units": 16}
    ),
    "multipass": StoredRun(
        BASIC, "segment", "power.csv", POWER | {"method": "multipass", "cuts": [3, 4]}, ("cuts",)
    ),
    "churn": StoredRun(BASIC, "churn", "cars.csv", CARS | {"value": "yearly_spend"}),
    "load": StoredRun(BASIC, "load", "meters.csv", METERS, LOAD_TABLES),
    "fuzzy": StoredRun(EXTENDED, "segment", "power.csv", POWER | {"method": "fuzzy"}),
    "density": StoredRun(
        EXTENDED,
        "segment",
        "rings.csv",
        {"id": "id", "method": "multipass", "merge": "density", "k": 3, "cuts": [2, 4]},
        ("cuts",),
    ),
    "pca": StoredRun(
        EXTENDED, "segment", "power.csv", POWER | {"pca": 0.8, "features": PCA_FEATURES}
    ),
    "monthly": StoredRun(
        EXTENDED,
        "segment",
        "power_drifted.csv",
        POWER | {"combine": [["3", "4"]]},
        ("migration", "drift"),
    ),
    "dimensions": StoredRun(
        EXTENDED,
        "value",
        "power.csv",
        POWER | {"tiers": "pca", "language": "zh", "dimensions": WEIGHTED_DIMENSIONS},
    ),
    "churn_pca": StoredRun(EXTENDED, "churn", "cars.csv", CARS | {"reduce": "pca"}),
    "churn_som": StoredRun(EXTENDED, "churn", "cars.csv", CARS | {"reduce": "som"}),
    "churn_fuzzy": StoredRun(EXTENDED, "churn", "cars.csv", CARS | {"reduce": "fuzzy"}),
    "churn_snapshot": StoredRun(
        EXTENDED,
        "churn",
        "car_snapshots.csv",
        CARS | {"snapshot": "month", "value": "yearly_spend"},
    ),
    "load_addresses": StoredRun(
        EXTENDED, "load", "meters.csv", METERS | {"addresses": "addresses.csv"}, LOAD_TABLES
    ),
    "load_levels": StoredRun(
        EXTENDED,
        "load",
        "meters_with_levels.csv",
        METERS | {"level_weights": [0.3, 0.6]},
        LOAD_TABLES,
    ),
    "assign": StoredRun(EXTENDED, "assign", "power_drifted.csv", {"model": "fuzzy"}, ("drift",)),
}
# One destination of each job. A Delta write takes seconds, so the others' next runs stay in memory.
WRITTEN_NAMES = ("value", "monthly", "churn", "load_addresses", "assign")
QUICK_NAMES = ("som", "churn")


def mark_slow_runs(names):
    """Return `names` as test parameters, marked slow unless they are in `QUICK_NAMES`."""
    return [
        pytest.param(name, marks=() if name in QUICK_NAMES else pytest.mark.slow) for name in names
    ]


@pytest.fixture(scope="module")
def archive_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("archives")
    for archive in (BASIC, EXTENDED):
        shutil.unpack_archive(Path(__file__).with_name(f"{archive}.zip"), root / archive)
    return root


@pytest.fixture(scope="module")
def read_stored_result(spark, archive_root):
    return functools.cache(
        lambda name: segmill.read(archive_root / STORED_RUNS[name].archive / name)
    )


def run_next_month(archive_root, name, previous):
    stored_run = STORED_RUNS[name]
    with contextlib.chdir(archive_root / stored_run.archive):
        return getattr(segmill, stored_run.job)(
            Path(stored_run.input_name).resolve(),
            previous=previous,
            as_of=NEXT_AS_OF,
            **stored_run.options,
        )


def assert_nearly_everyone_stayed(result):
    assert result.summary["previous_as_of"] == STORED_AS_OF
    migration = result.summary["migration"]
    assert migration["joined"] == migration["left"] == 0
    min_share = MIN_STAYED_SHARE_BY_JOB.get(result.summary["job"], MIN_STAYED_SHARE)
    assert migration["stayed"] >= min_share * result.summary["customers"] > 0
    if (
        result.summary["job"] != "assign"
    ):  # the input is the stored run's, so only the model changed
        assert result.summary["moved_by_refit"] == migration["moved"]
        assert result.summary["drifted"] == []
    has_note = any("Drift is not measured" in note for note in result.summary["notes"])
    assert has_note == (result.summary["job"] == "load")


def assert_tables_match(actual, expected):
    """Compare floats with a tolerance, since their last bits depend on the CPU."""
    assert len(expected) > 0
    assert actual.index.equals(expected.index)
    for column_name in expected:
        actual_cells, expected_cells = (
            flatten_cells(table[column_name].tolist()) for table in (actual, expected)
        )
        assert actual_cells == pytest.approx(expected_cells, nan_ok=True), column_name


def flatten_cells(cells):
    """Return the scalars of nested array, map and struct cells as one list."""
    if not pd.api.types.is_list_like(cells):
        return [cells]
    items = cells.items() if isinstance(cells, dict) else cells
    return [scalar for item in items for scalar in flatten_cells(item)]


def select_stored_keys(value, stored):
    """Return the JSON `value` without the keys that were added after `stored` was written."""
    if isinstance(value, dict):
        return {key: select_stored_keys(value[key], item) for key, item in stored.items()}
    if isinstance(value, list):
        return [select_stored_keys(*pair) for pair in zip(value, stored, strict=True)]
    return value


def collect_predictions(frame):
    return frame.select("id", "cluster").toArrow().sort_by("id").to_pydict()


def test_every_archived_destination_is_listed(archive_root):
    archived_names = {path.parent.name for path in archive_root.glob("*/*/runs")}
    assert archived_names == {*STORED_RUNS, "indicators"}


@pytest.mark.parametrize("name", mark_slow_runs(STORED_RUNS))
def test_stored_run_opens_with_every_table(read_stored_result, name):
    result, stored_run = read_stored_result(name), STORED_RUNS[name]
    assert (result.summary["job"], result.summary["as_of"]) == (stored_run.job, STORED_AS_OF)
    assert set(result.tables) == {"assignments", "rejects", *stored_run.extra_tables}
    assert all(result.tables[table_name].head() for table_name in stored_run.extra_tables)
    assert result.rejects.count() == result.summary["rejected"]
    sizes = result.segments.set_index("segment")["size"]
    assert collect_labels(result).value_counts().to_dict() == sizes.to_dict()
    assert sizes.sum() == result.summary["customers"] > 0
    assert result.segments["name"].iloc[-1] in result.html()


@pytest.mark.parametrize("name", mark_slow_runs(STORED_RUNS))
def test_stored_model_reproduces_the_stored_assignments(archive_root, read_stored_result, name):
    result, stored_run = read_stored_result(name), STORED_RUNS[name]
    scored = result.model.assign(archive_root / stored_run.archive / stored_run.input_name)
    assert_tables_match(collect_by_id(scored.where("rejected IS NULL")), collect_by_id(result))


@pytest.mark.parametrize("name", mark_slow_runs(STORED_RUNS))
def test_loaded_model_encodes_to_the_stored_json(read_stored_result, name):
    result = read_stored_result(name)
    stored = result.run.record.model
    assert select_stored_keys(encode_model(result.model), stored) == stored


@pytest.mark.parametrize(
    "name", mark_slow_runs(name for name in STORED_RUNS if name not in WRITTEN_NAMES)
)
def test_next_run_keeps_the_stored_segments(archive_root, read_stored_result, name):
    assert_nearly_everyone_stayed(run_next_month(archive_root, name, read_stored_result(name)))


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITTEN_NAMES)
def test_next_run_is_written_beside_the_stored_run(
    archive_root, read_stored_result, tmp_path, name
):
    destination = shutil.copytree(archive_root / STORED_RUNS[name].archive / name, tmp_path / name)
    next_result = run_next_month(archive_root, name, segmill.previous(destination, NEXT_AS_OF))
    next_result.write(destination)

    latest = segmill.read(destination)
    assert_nearly_everyone_stayed(latest)
    assert latest.summary == next_result.summary
    assert collect_labels(latest).equals(collect_labels(next_result))
    earlier = segmill.read(destination, STORED_AS_OF)
    assert earlier.summary == read_stored_result(name).summary
    assert collect_labels(earlier).equals(collect_labels(read_stored_result(name)))


@pytest.mark.slow
def test_stored_migration_and_drift_describe_the_two_stored_dates(archive_root, read_stored_result):
    directory = archive_root / EXTENDED
    first, second = segmill.read(directory / "monthly", "2026-12-01"), read_stored_result("monthly")
    assert set(first.tables) == {"assignments", "rejects"}
    first_labels, second_labels = collect_labels(first), collect_labels(second)
    rescored = first.model.assign(directory / "power.csv").where("rejected IS NULL")
    assert collect_labels(rescored).equals(first_labels)
    assert set(first_labels) == set(second_labels) == {1, 2, 3}  # 4 is combined with 3

    assert second.summary["migration"] == {"stayed": 288, "moved": 2, "joined": 20, "left": 9}
    transitions = pd.concat([first_labels, second_labels], axis=1, keys=["from", "to"])
    assert {
        (row.from_segment, row.to_segment): row.customers
        for row in second.tables["migration"].fillna(-1).collect()
    } == transitions.fillna(-1).value_counts().to_dict()
    drifted_columns = [row.column for row in second.tables["drift"].where("drifted").collect()]
    assert drifted_columns == second.summary["drifted"] == ["use_growth"]


@pytest.mark.slow
def test_stored_indicators_are_reproduced_and_accept_the_next_month(spark, archive_root, tmp_path):
    invoices_path = archive_root / EXTENDED / "invoices.csv"
    destination = shutil.copytree(archive_root / EXTENDED / "indicators", tmp_path / "indicators")
    segmill.indicators(invoices_path, as_of=NEXT_AS_OF, **INDICATORS_OPTIONS).write(destination)

    latest, stored = segmill.read(destination), segmill.read(destination, STORED_AS_OF)
    assert latest.summary["as_of"] == NEXT_AS_OF
    assert latest.indicators.count() == latest.summary["customers"] > 0
    assert set(stored.tables) == {"indicators", "rejects"}
    assert stored.rejects.count() == stored.summary["rejected"]
    recomputed = segmill.indicators(
        invoices_path, as_of=STORED_AS_OF, growth_days=180, **INDICATORS_OPTIONS
    )
    stored_names = stored.summary["indicators"]
    expected_summary = recomputed.summary | {"run_id": stored.summary["run_id"]}
    expected_summary["indicators"] = [
        n for n in recomputed.summary["indicators"] if n in stored_names
    ]
    assert stored.summary == select_stored_keys(expected_summary, stored.summary)
    unchanged_names = [name for name in stored_names if name != "regularity"]
    assert_tables_match(
        collect_by_id(recomputed.indicators), collect_by_id(stored.indicators)[unchanged_names]
    )
    assert collect_by_id(latest.indicators)["arrears_1_30"].notna().all()


@pytest.mark.slow
def test_saved_ml_model_reproduces_the_stored_predictions(spark, archive_root):
    directory = archive_root / EXTENDED
    points = create_frame(spark, pd.read_csv(directory / "rings.csv"))
    model = PipelineModel.load(str(directory / "pipeline_model"))
    expected = pd.read_csv(directory / "pipeline_predictions.csv")
    assert expected["cluster"].nunique() == len(model.stages[-1].clusterCenters()) == 4
    assert collect_predictions(model.transform(points)) == expected.to_dict("list")


@pytest.mark.slow
def test_saved_ml_pipeline_fits_as_well_as_it_did(spark, archive_root):
    """The rings have many nearly equal partitions, so a refit is compared by its cost."""
    directory = archive_root / EXTENDED
    points = create_frame(spark, pd.read_csv(directory / "rings.csv"))
    stored_model = PipelineModel.load(str(directory / "pipeline_model"))
    kmeans = stored_model.stages[-1]
    rows = stored_model.transform(points).select(kmeans.getFeaturesCol()).collect()
    distances = cdist(np.array([row[0] for row in rows]), kmeans.clusterCenters(), "sqeuclidean")
    summary = Pipeline.load(str(directory / "pipeline")).fit(points).stages[-1].summary
    assert (summary.k, summary.predictionCol) == (4, "cluster")
    assert summary.trainingCost == pytest.approx(distances.min(axis=1).sum(), rel=0.01)
