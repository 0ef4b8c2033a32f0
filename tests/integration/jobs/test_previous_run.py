"""How a run uses the previous one: segment numbers, `fresh`, and the input checks."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import segmill
from helpers import build_feature_table, collect_labels, generate_blobs
from segmill import InputError
from segmill.jobs.common.migration import compute_migration
from segmill.spark.frames import create_frame

pytestmark = pytest.mark.slow

JANUARY_TABLE = build_feature_table(generate_blobs(2000, 4, 3)[0] + 20)


def run_segment(table, month, previous=None, **options):
    as_of = f"2026-{month:02}-01"
    return segmill.segment(table, id="id", as_of=as_of, previous=previous, **options)


@pytest.fixture(scope="module")
def january():
    return run_segment(JANUARY_TABLE, 1, k=4)


def test_fresh_numbers_by_size_and_makes_no_comparison(january):
    new_customers = JANUARY_TABLE[collect_labels(january) == 4].assign(id=lambda t: t.id + 5000)
    table = pd.concat([JANUARY_TABLE, new_customers], ignore_index=True)
    result = run_segment(table, 2, january, k=4, fresh=True)
    assert set(collect_labels(result)[new_customers.id]) == {1}
    assert set(result.tables) == {"assignments", "rejects"}
    assert "previous_as_of" not in result.summary


def test_a_new_segment_never_gets_a_retired_number(january):
    february = run_segment(JANUARY_TABLE[collect_labels(january) != 4], 2, january, k=3)
    march = run_segment(JANUARY_TABLE, 3, february, k=4)
    assert february.segments.segment.tolist() == [1, 2, 3]
    assert march.segments.segment.tolist() == [1, 2, 3, 5]


@pytest.mark.parametrize(
    ("change_table", "message"),
    [
        (lambda t: t[:1000], "customer count is 1,000, expected 1,400 to 6,000"),
        (lambda t: t.assign(x0=t.x0 * 1000), "'x0' is 1,000 times"),
        (lambda t: t.assign(x1=np.nan), "'x1' is missing in 100%"),
        (lambda t: t.assign(id="C" + t.id.astype(str)), "id type is string, previously integer"),
        (lambda t: t.assign(id=t.id.astype("Int64").mask(t.id % 4 == 0)), "25% of rows are rej"),
    ],
    ids=["count", "unit", "missing", "id type", "rejects"],
)
def test_a_large_input_change_is_refused_without_accept_changes(january, change_table, message):
    table = change_table(JANUARY_TABLE)
    with pytest.raises(InputError, match=f"{message}.*accept_changes=True"):
        run_segment(table, 2, january)
    summary = run_segment(table, 2, january, accept_changes=True).summary
    assert (summary["k"], summary["customers"]) == (4, table.id.count())


def test_a_seasonal_change_is_accepted_and_reported_as_drift(january):
    table = JANUARY_TABLE.assign(x0=JANUARY_TABLE.x0 * 2)
    assert run_segment(table, 2, january).summary["drifted"] == ["x0"]


@pytest.mark.parametrize("k", [4, 3])
def test_moves_are_attributed_to_the_refit_or_to_changed_data(january, k):
    table = JANUARY_TABLE.assign(id=np.r_[np.roll(np.arange(300), 1), np.arange(300, 2000)])
    february = run_segment(table, 2, january, k=k)
    before, after = collect_labels(january), collect_labels(february)
    rescored = pd.Series(before.to_numpy(), table.id).sort_index()
    expected = ((after != before) & (rescored == before)).sum()
    assert february.summary["moved_by_refit"] == expected < february.summary["migration"]["moved"]
    assert ("Most moves come from the refitted model" in february.html()) == (k == 3)


@pytest.mark.parametrize(("sample_size", "expected"), [(400, 150), (100, None)])
def test_refit_moves_are_estimated_only_from_enough_sampled_moves(spark, sample_size, expected):
    ids = np.arange(1200)
    previous, current, rescored = (
        pa.table({"customer_id": ids, "segment": segments})
        for segments in (ids * 0, ids % 2, (ids % 8 > 1) * 1)
    )
    frames = create_frame(spark, previous), create_frame(spark, current)
    migration = compute_migration(*frames, len(ids), rescored[:sample_size])
    assert (migration.counts["moved"], migration.refit_move_count) == (600, expected)


def test_a_previous_run_with_a_later_date_is_refused(january):
    with pytest.raises(InputError, match="future"):
        segmill.segment(JANUARY_TABLE, id="id", as_of="2025-12-01", previous=january)


def test_assign_reproduces_the_training_labels_without_drift(january):
    result = segmill.assign(JANUARY_TABLE, model=january)
    assert result.summary["customers"] == 2000 and result.summary["drifted"] == []
    assert collect_labels(result).equals(collect_labels(january))


def test_assign_refuses_a_missing_feature(january):
    with pytest.raises(InputError, match="no column 'x2'"):
        segmill.assign(JANUARY_TABLE.drop(columns="x2"), model=january)


def test_assign_refuses_a_change_of_unit_without_accept_changes(january):
    table = JANUARY_TABLE.assign(x2=JANUARY_TABLE.x2 * 1000)
    with pytest.raises(InputError, match="'x2' is 1,000 times.*accept_changes=True"):
        segmill.assign(table, model=january)
    summary = segmill.assign(table, model=january, accept_changes=True).summary
    assert (summary["customers"], summary["drifted"]) == (2000, ["x2"])


def test_assign_accepts_new_customers_with_small_totals_and_no_history(january):
    table = JANUARY_TABLE[:300].assign(id=lambda t: t.id + 5000, x0=lambda t: t.x0 / 20)
    table["x1"] = table.x1.where(table.id % 4 == 0)
    first = segmill.assign(JANUARY_TABLE, model=january, as_of="2026-01-01")
    summary = segmill.assign(table, model=january, previous=first, as_of="2026-02-01").summary
    assert summary["customers"] == 300 and "x0" in summary["drifted"]
    with pytest.raises(InputError, match="'x0' is"):
        segmill.assign(table.assign(x0=JANUARY_TABLE.x0 / 1000), model=january)


def test_assign_refuses_a_partial_input_of_the_same_customers(january):
    first = segmill.assign(JANUARY_TABLE, model=january, as_of="2026-01-01")
    with pytest.raises(InputError, match="customer count is 300"):
        segmill.assign(JANUARY_TABLE[:300], model=january, previous=first, as_of="2026-02-01")


def test_assign_joins_further_tables(january):
    joined_table = JANUARY_TABLE[["id", "x2"]][:1900]
    result = segmill.assign(
        JANUARY_TABLE.drop(columns="x2"), model=january, join=[{"input": joined_table, "id": "id"}]
    )
    assert collect_labels(result)[:1900].equals(collect_labels(january)[:1900])
    assert result.summary["joins"][0]["match_rate"] == 0.95
    assert "matched 1,900 of 2,000 rows" in result.html()


def test_row_numbers_give_no_migration():
    table = JANUARY_TABLE.drop(columns="id")
    first = segmill.segment(table, k=4, as_of="2026-01-01")
    second = segmill.segment(table[::-1], as_of="2026-02-01", previous=first)
    assert "migration" not in second.summary and set(second.tables) >= {"drift"}
    assert "migration" not in second.tables


LEDGER = pd.DataFrame({"id": np.arange(900) % 300, "day": "2025-12-15", "amount": 10.0})


@pytest.mark.parametrize(
    ("ledger", "message"),
    [
        (LEDGER[:100], "customer count is 100"),
        (LEDGER[:300], "rows used is 300"),
        (LEDGER.assign(amount=1000.0), "typical amount is 100 times"),
        (LEDGER.assign(amount=LEDGER.amount.mask(LEDGER.index >= 720)), "20% of rows lack"),
    ],
    ids=["customers", "rows", "unit", "invalid rows"],
)
def test_indicators_refuses_a_bad_ledger_without_accept_changes(ledger, message):
    options = {"id": "id", "time": "day", "amount": "amount"}
    options["previous"] = segmill.indicators(LEDGER, as_of="2026-01-01", **options)
    with pytest.raises(InputError, match=f"{message}.*accept_changes=True"):
        segmill.indicators(ledger, as_of="2026-02-01", **options)
    result = segmill.indicators(ledger, as_of="2026-02-01", accept_changes=True, **options)
    assert result.summary["previous_as_of"] == "2026-01-01"


def test_a_recut_keeps_the_migration_of_its_date(january, tmp_path):
    january.write(tmp_path)
    run_segment(JANUARY_TABLE[100:], 2, january, method="multipass", k=4).write(tmp_path)
    options = {"method": "multipass", "k": 3, "recut": True}
    result = run_segment(JANUARY_TABLE[100:], 2, segmill.read(tmp_path), **options)
    assert result.summary["previous_as_of"] == "2026-01-01"
    assert result.summary["migration"]["left"] == 100
    assert sum(row.customers for row in result.tables["migration"].collect()) == 2000
