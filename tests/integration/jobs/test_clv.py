import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
import segmill
from helpers import DISTRIBUTED_LIMITS, collect_by_id, create_frame, get_public_data_path
from integration.jobs.assertions import assert_declared_format, find_format_violations
from segmill.datasets.purchases import generate_purchases
from segmill.storage.format_v1.follow_ups import EvaluateSummary

COLUMNS = {"id": "id", "time": "day", "amount": "amount"}
AS_OF = pd.Timestamp("2024-09-30")
OPTIONS = COLUMNS | {"as_of": AS_OF.date(), "horizon_days": 90, "limits": DISTRIBUTED_LIMITS}


@pytest.fixture(scope="module")
def ledger():
    purchases = generate_purchases(3000, date(2024, 12, 31))
    unusable = pd.DataFrame({"id": [-1, -2], "day": AS_OF, "amount": [-5, np.nan]})
    return pd.concat([purchases, unusable], ignore_index=True)


@pytest.fixture(scope="module")
def frame(spark, ledger):
    return create_frame(spark, ledger)


@pytest.fixture(scope="module")
def result(frame):
    return segmill.estimate_clv(frame, **OPTIONS)


def sum_period(ledger, start, days):
    """Return the purchases and the spend in `days` after `start`, of those who bought before."""
    known_ids = ledger.id[(ledger.day <= start) & (ledger.amount >= 0)]
    is_later = (ledger.day > start) & (ledger.day <= start + pd.Timedelta(days=days))
    rows = ledger[is_later & ledger.id.isin(known_ids)]
    return len(rows.drop_duplicates(["id", "day"])), pytest.approx(rows.amount.sum())


def test_every_customer_is_tiered_by_value_or_rejected(result, ledger):
    assert_declared_format(result)
    table, rejects = collect_by_id(result), collect_by_id(result.rejects).reason
    assert sorted([*table.index, *rejects.index]) == sorted(set(ledger.id))
    assert list(rejects[[-1, -2]]) == ["every row: a refund", "every row: no amount"]
    assert table.sort_values("clv", ascending=False).segment.is_monotonic_increasing
    assert list(table.clv) == pytest.approx(list(table.expected_purchases * table.expected_amount))
    assert result.summary["total_clv"] == pytest.approx(table.clv.sum())


def test_tiers_have_their_shares_of_all_customers_and_not_of_the_sample(result):
    table = collect_by_id(result)
    assert len(table) > 2 * DISTRIBUTED_LIMITS.sample_rows
    expected_sizes = len(table) * np.array([0.05, 0.15, 0.2, 0.3, 0.3])
    np.testing.assert_allclose(np.bincount(table.segment)[1:], expected_sizes, atol=3)


def test_the_distributed_fit_is_that_of_all_customers(result, frame):
    local = segmill.estimate_clv(frame, **OPTIONS | {"limits": {}})
    assert (result.summary["scan"], local.summary["scan"]) == ("spark", "driver")
    assert result.summary["parameters"] == pytest.approx(local.summary["parameters"], rel=5e-3)


def test_partitioning_and_later_rows_change_nothing(result, frame):
    other = segmill.estimate_clv(frame.where(frame.day <= AS_OF).repartition(3), **OPTIONS)
    pd.testing.assert_frame_equal(collect_by_id(other), collect_by_id(result), check_exact=True)


def test_a_direct_scan_equals_the_spark_scan(result, ledger, tmp_path):
    unusable = pd.DataFrame({"id": [0, None], "day": [None, AS_OF], "amount": 1.0})
    table = pd.concat([ledger, unusable.astype({"id": "Int64", "day": ledger.day.dtype})])
    table.assign(day=table.day + pd.Timedelta(hours=23)).to_parquet(path := tmp_path / "a.parquet")
    direct = segmill.estimate_clv(str(path), **OPTIONS)
    assert direct.summary["scan"] == "direct"
    assert direct.summary["rejects"] == result.summary["rejects"]
    pd.testing.assert_frame_equal(collect_by_id(direct), collect_by_id(result), check_exact=True)


def test_the_backtest_and_the_evaluation_have_the_actual_totals(result, ledger, frame):
    evaluation = segmill.evaluate_run(result, frame, time="day").summary
    assert find_format_violations(EvaluateSummary, evaluation) == []
    cutoff = AS_OF - pd.Timedelta(days=90)
    for totals, start in ((result.summary["backtest"], cutoff), (evaluation, AS_OF)):
        assert (totals["actual_purchases"], totals["actual_spend"]) == sum_period(ledger, start, 90)
        assert totals["predicted_spend"] == pytest.approx(totals["actual_spend"], rel=0.15)
        assert f"{totals['actual_spend']:,.0f}" in result.html()


def test_the_report_does_not_mark_recency_as_unused(result):
    (heading,) = re.findall(r"<tr><th>(\w+ days since last purchase[^<]*)</th>", result.html())
    assert not heading.endswith("*")


def test_a_campaign_ranks_by_value(result):
    members = segmill.build_campaign(result, name="top", top=20).members.toArrow().sort_by("rank")
    assert members["clv"].to_pylist() == list(collect_by_id(result).clv.nlargest(20))


@pytest.mark.parametrize(
    ("as_of", "message"),
    [("2023-02-01", "expected at least 56"), ("2025-06-01", "as_of='2024-12-31'")],
)
def test_a_short_or_stale_ledger_is_refused(frame, as_of, message):
    with pytest.raises(segmill.InputError, match=message):
        segmill.estimate_clv(frame, **COLUMNS, as_of=as_of)


def test_monthly_bills_are_valued_unless_they_end_weeks_before_as_of(spark):
    months = pd.DataFrame({"day": pd.date_range("2023-01-01", "2024-12-01", freq="MS")})
    bills = pd.DataFrame({"id": range(50), "amount": range(100, 150)}).merge(months, "cross")
    result = segmill.estimate_clv(bills, **COLUMNS, as_of="2024-12-31")
    assert list(collect_by_id(result).clv) == pytest.approx(12 * np.arange(100, 150), rel=2e-3)
    assert "billed regularly, about every 30 days" in result.html()
    with pytest.raises(segmill.InputError, match="no row in the 50 days"):
        segmill.estimate_clv(bills, **COLUMNS, as_of="2025-01-20")


@pytest.mark.slow
def test_a_stored_run_serves_assign_churn_and_the_next_month(frame, tmp_path):
    options, destination = OPTIONS | {"limits": {}}, str(tmp_path / "clv")
    first = segmill.estimate_clv(frame, **options, margin=0.3, discount_rate=0.1)
    first.write(destination)
    expected = collect_by_id(first)
    assigned = segmill.assign(frame, model=destination, as_of=AS_OF.date())
    pd.testing.assert_frame_equal(collect_by_id(assigned), expected, check_exact=True)

    churn = segmill.churn(
        frame, **COLUMNS, as_of=AS_OF.date(), churn_days=90, value_run=destination
    )
    risks = collect_by_id(churn).dropna(subset="value_at_risk")
    assert len(risks) > 1000
    value_if_active = (expected.clv / expected.probability_alive)[risks.index]
    assert (value_if_active > 2 * expected.clv[risks.index]).any()
    np.testing.assert_allclose(risks.value_at_risk, risks.churn_probability * value_if_active)

    previous = segmill.previous(destination, "2024-10-31")
    second = segmill.estimate_clv(frame, previous=previous, **options | {"as_of": "2024-10-31"})
    moved_count = (collect_by_id(second).segment[expected.index] != expected.segment).sum()
    assert second.summary["migration"]["moved"] == moved_count > 0
    assert re.findall(r"run used (\S+)", str(second.summary["notes"])) == [
        "--discount-rate",
        "--margin",
    ]


def test_cdnow_gives_the_published_parameters(spark):
    summary = segmill.estimate_clv(
        get_public_data_path("ledgers/cdnow_sample.csv"),
        **COLUMNS | {"id": "customer", "time": "date"},
        as_of="1997-09-30",
        horizon_days=273,
    ).summary
    published = {
        "r": 0.243,
        "alpha": 4.41,
        "a": 0.793,
        "b": 2.43,
        "p": 6.25,
        "q": 3.74,
        "gamma": 15.4,
    }
    assert {name: float(f"{v:.3g}") for name, v in summary["parameters"].items()} == published
    assert round(summary["expected_purchases"]) == 1653


def test_refunds_and_wholesalers_give_finite_values(spark):
    columns = {"id": "CustomerID", "time": "InvoiceDate", "amount": "UnitPrice"}
    path = get_public_data_path("ledgers/online_retail.csv.gz")
    table = collect_by_id(
        segmill.estimate_clv(path, **columns, quantity="Quantity", as_of="2011-12-09")
    )
    assert np.isfinite(table).all(axis=None) and (table >= 0).all(axis=None)
