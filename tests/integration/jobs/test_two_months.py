"""Each job on two consecutive months. For `indicators`, see test_indicators.py.

In every second month some customers leave, some join, some change segment, and a feature drifts.
"""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
import segmill
from helpers import build_feature_table, collect_by_id, collect_labels, generate_blobs
from integration.jobs.assertions import (
    assert_declared_format,
    assert_drift_matches_tables,
    assert_migration_matches_assignments,
    find_format_violations,
)
from segmill import InputError
from segmill.datasets.meters import generate_meters
from segmill.storage.format_v1 import Details

JANUARY, FEBRUARY = "2026-01-31", "2026-02-28"
CUSTOM_NAMES = {2: "Custom name"}


@dataclass(frozen=True)
class TwoMonths:
    """Both results, the features that drift compares, and the features that must have drifted."""

    january: segmill.Result
    february: segmill.Result
    reference_features: pd.DataFrame
    february_features: pd.DataFrame
    drifted_names: list[str]


def get_names(result):
    return dict(zip(result.segments.segment, result.segments.name, strict=True))


def build_february_meters(unit_factor=1):
    """Return January's meters, less 5, with 5 changed and 60 new ones of one load shape."""
    meters = generate_meters(240, 7, 24, seed=1, community_share=0, first_day=date(2026, 2, 2))
    copied_indices = np.resize(np.flatnonzero(meters.true_labels == 1), 65)
    indices = np.r_[copied_indices[:5], 10:240, copied_indices[5:]]
    kwh = meters.kwh[indices] * unit_factor
    return replace(meters, ids=np.arange(5, 300), true_labels=meters.true_labels[indices], kwh=kwh)


JANUARY_METERS = generate_meters(240, 7, 24, community_share=0, first_day=date(2026, 1, 5))


@pytest.fixture(scope="module")
def segment_months():
    table = build_feature_table(generate_blobs(2000, 4, 3)[0] + 20)
    january = segmill.segment(table, id="id", as_of=JANUARY, k=4, names=CUSTOM_NAMES)
    # The smallest segment becomes the largest.
    new_customers = table[collect_labels(january) == 4].assign(id=lambda t: t.id + 5000)
    next_table = pd.concat([table[10:], new_customers], ignore_index=True)
    next_table.loc[:4, ["x0", "x1", "x2"]] = new_customers.iloc[0, 1:].to_numpy()
    next_table["x2"] += 1.5
    february = segmill.segment(next_table, id="id", as_of=FEBRUARY, previous=january)
    return TwoMonths(january, february, table, next_table, ["x2"])


@pytest.fixture(scope="module")
def assign_months(segment_months):
    model, table = segment_months.january, segment_months.reference_features
    next_table = segment_months.february_features
    january = segmill.assign(table, model=model, as_of=JANUARY)
    february = segmill.assign(next_table, model=model, as_of=FEBRUARY, previous=january)
    return TwoMonths(january, february, table, next_table, ["x2"])


@pytest.fixture(scope="module")
def value_months(power_customers):
    table, next_table = power_customers[:900], power_customers[50:1000]
    next_table = next_table.assign(days_to_pay=next_table.days_to_pay * 2)
    options = {"id": "customer", "higher": "yearly_bill,use_growth", "lower": "days_to_pay"}
    january = segmill.value(table, as_of=JANUARY, k=4, names=CUSTOM_NAMES, **options)
    february = segmill.value(next_table, as_of=FEBRUARY, previous=january, **options)
    return TwoMonths(january, february, table, next_table, ["days_to_pay"])


@pytest.fixture(scope="module")
def churn_months(car_owners):
    table, next_table = car_owners[:1900], car_owners[100:2000]
    next_table = next_table.assign(mileage_km=next_table.mileage_km * 3)
    options = {"id": "owner", "label": "left", "names": CUSTOM_NAMES}
    january = segmill.churn(table, as_of=JANUARY, **options)
    february = segmill.churn(next_table, as_of=FEBRUARY, previous=january, **options)
    return TwoMonths(january, february, table, next_table, ["mileage_km"])


@pytest.fixture(scope="module")
def load_months():
    table = JANUARY_METERS.to_daily_rows().to_pandas()
    january = segmill.load(table, id="meter", as_of=JANUARY, k=6, names=CUSTOM_NAMES)
    meters = build_february_meters()
    meters.kwh[:, 5:] *= 1.5  # the weekend
    next_table = meters.to_daily_rows().to_pandas()
    february = segmill.load(next_table, id="meter", as_of=FEBRUARY, previous=january)
    features = (collect_by_id(result.tables["factors"]) for result in (january, february))
    # The higher weekends raise each meter's maximum more than its mean.
    return TwoMonths(january, february, *features, ["weekend_ratio", "load_factor"])


@pytest.fixture(params=["value", "segment", "load", "churn", "assign"])
def months(request):
    return request.getfixturevalue(f"{request.param}_months")


def test_segment_numbers_and_names_are_kept(months):
    names = get_names(months.january)
    assert len(names) >= 4 and names[2] == "Custom name"
    assert get_names(months.february) == names


def test_migration_matches_pandas(months):
    assert_migration_matches_assignments(months.january, months.february)


def test_drift_matches_pandas(months):
    assert_drift_matches_tables(
        months.february, months.reference_features, months.february_features
    )
    assert months.february.summary["drifted"] == months.drifted_names


def test_results_have_only_declared_keys_and_columns(months):
    assert_declared_format(months.january)
    assert_declared_format(months.february)


def test_the_format_check_detects_an_undeclared_nested_key():
    violations = find_format_violations(Details, {"notes": [{"note": "stale", "undeclared": 1}]})
    assert violations == [(("notes", 0, "undeclared"), "extra_forbidden")]


@pytest.mark.parametrize("job", ["segment", "assign"])
def test_unchanged_customers_keep_their_segment_when_the_size_order_changes(request, job):
    months = request.getfixturevalue(f"{job}_months")
    before, after = collect_labels(months.january), collect_labels(months.february)
    assert (after.loc[15:1999] == before.loc[15:]).sum() >= 1980
    assert set(after.loc[10:14]) == {4} and after.value_counts().idxmax() == 4


def test_each_load_shape_keeps_its_segment_in_the_next_period(load_months):
    before, after = collect_labels(load_months.january), collect_labels(load_months.february)
    segment_by_true_label = before.groupby(JANUARY_METERS.true_labels).median()
    expected = segment_by_true_label[build_february_meters().true_labels]
    assert (after.to_numpy() == expected).mean() > 0.97
    assert not load_months.february.segments["size"].is_monotonic_decreasing


def test_load_refuses_a_change_of_unit_without_accept_changes(load_months):
    table = build_february_meters(unit_factor=1000).to_daily_rows().to_pandas()
    options = {"id": "meter", "as_of": FEBRUARY, "previous": load_months.january}
    with pytest.raises(InputError, match="the median load is .* times.*accept_changes=True"):
        segmill.load(table, **options)
    assert segmill.load(table, accept_changes=True, **options).summary["customers"] == 295


@pytest.mark.parametrize(("job", "column"), [("value", "score"), ("churn", "churn_probability")])
def test_tiers_and_bands_stay_numbered_from_the_highest_down(request, job, column):
    rows = collect_by_id(request.getfixturevalue(f"{job}_months").february).query("segment > 0")
    assert set(rows.segment) == {1, 2, 3, 4}
    assert rows.sort_values(column).segment.is_monotonic_decreasing
