from datetime import date

import numpy as np
import pandas as pd
import pytest
import segmill
from helpers import DISTRIBUTED_LIMITS, collect_by_id, create_frame
from integration.jobs.assertions import assert_declared_format
from segmill import InputError
from segmill.datasets.customers import generate_invoices
from sklearn.metrics import roc_auc_score

pytestmark = pytest.mark.slow

AS_OF, CHURN_DAYS = pd.Timestamp("2026-03-01"), 90
COLUMNS = {"id": "customer", "time": "issued", "amount": "amount"}


def run_churn(data, **options):
    return segmill.churn(
        data, **COLUMNS | {"churn_days": CHURN_DAYS, "as_of": AS_OF.date()} | options
    )


def compute_snapshot(ledger, as_of):
    """Return the recency of the customers active at `as_of`, and whether they then left."""
    ages = (as_of - ledger.issued).dt.days
    recency = ages[ages >= 0].groupby(ledger.customer).min()
    recency = recency[recency < CHURN_DAYS]
    return recency, ~recency.index.isin(ledger.customer[ages.between(-CHURN_DAYS, -1)])


@pytest.fixture(scope="module")
def ledger():
    return generate_invoices(900, date(2026, 6, 30))


@pytest.fixture(scope="module")
def result(ledger):
    return run_churn(ledger, due="due", paid="paid", value="recent_monetary")


def test_active_customers_are_scored_and_every_other_is_accounted_for(ledger, result):
    scored, (recency, has_left) = collect_by_id(result), compute_snapshot(ledger, AS_OF)
    active = scored[~scored.already_churned]
    assert active.index.equals(recency.index) and 0.1 < has_left.mean() < 0.9
    assert (
        roc_auc_score(has_left, active.churn_probability) > roc_auc_score(has_left, recency) + 0.05
    )
    assert active.churn_probability.mean() == pytest.approx(has_left.mean(), abs=0.05)
    assert (active.segment == 1).mean() == pytest.approx(0.05, abs=0.005)
    is_recent = (AS_OF - ledger.issued).dt.days.between(0, CHURN_DAYS - 1)
    recent_totals = ledger[is_recent].groupby("customer").amount.sum()
    np.testing.assert_allclose(active.value_at_risk, active.churn_probability * recent_totals)
    rejected_ids = set(collect_by_id(result.rejects).index)
    assert rejected_ids == set(ledger.customer) - set(scored.index)
    assert len(rejected_ids) == result.summary["rejected"] > 0
    assert result.summary["rows_read"] == len(ledger)
    assert_declared_format(result)


def test_the_latest_snapshot_is_the_test_and_recency_is_its_baseline(ledger, result):
    summary, test_date = result.summary, AS_OF - pd.Timedelta(days=CHURN_DAYS)
    recency, has_left = compute_snapshot(ledger, test_date)
    assert summary["test_date"] == summary["snapshots"][-1] == str(test_date.date())
    assert summary["test_rows"] == len(recency)
    assert summary["test_churn_rate"] == pytest.approx(has_left.mean())
    assert summary["baseline"]["auc"] == pytest.approx(roc_auc_score(has_left, recency))
    labels = [compute_snapshot(ledger, pd.Timestamp(day))[1] for day in summary["snapshots"]]
    assert summary["training_rows"] == sum(map(len, labels))
    assert summary["churn_rate"] == pytest.approx(np.concatenate(labels).mean())


def test_the_tested_model_learns_from_no_label_that_ends_after_its_date(ledger, result, caplog):
    with caplog.at_level("INFO", "segmill"), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(segmill.progress.logger, "propagate", True)
        # Nothing after `as_of` is known, payments included, and row order does not matter.
        past = ledger[ledger.issued <= AS_OF].sample(frac=1, random_state=0)
        past = past.assign(paid=past.paid.where(past.paid <= AS_OF))
        rerun = run_churn(past, due="due", paid="paid", value="recent_monetary")
    assert rerun.run.record.model == result.run.record.model
    columns = ["segment", "churn_probability", "value_at_risk"]
    assert collect_by_id(rerun)[columns].equals(collect_by_id(result)[columns])
    dates = pd.to_datetime(result.summary["snapshots"])
    known_dates = dates[dates + pd.Timedelta(days=CHURN_DAYS) <= dates[-1]]
    row_count = sum(len(compute_snapshot(ledger, day)[0]) for day in known_dates)
    assert f"Training on {row_count:,} rows" in caplog.messages


def test_the_model_scores_a_ledger_as_the_run_did(ledger, result):
    scored = collect_by_id(result.model.assign(ledger, as_of=AS_OF.date()))
    assert len(scored) == ledger.customer.nunique()
    columns = ["segment", "churn_probability"]
    expected = collect_by_id(result)[columns]
    pd.testing.assert_frame_equal(
        scored[scored.rejected.isna()][columns], expected, check_dtype=False
    )


def test_a_large_ledger_samples_customers_and_a_joined_column_needs_keep(spark, ledger):
    customers = pd.DataFrame({"customer_id": ledger.customer.unique()})
    customers = customers.assign(
        region=np.resize(["north", "south"], 900), status=np.resize(["a", "b", "c"], 900)
    )
    limits = DISTRIBUTED_LIMITS.model_copy(update={"training_values": 100_000, "sample_rows": 500})
    result = run_churn(
        create_frame(spark, ledger).repartition(3),
        join=[{"input": customers}],
        keep="region",
        limits=limits,
    )
    summary = result.summary
    assert 1000 < summary["training_rows"] < 5000 and summary["auc"] > 0.6
    assert summary["customers"] == ledger[ledger.issued <= AS_OF].customer.nunique()
    assert "region" in summary["features"] and list(summary["left_out"]) == ["status"]


def test_a_short_ledger_is_tested_on_other_customers_and_says_so(ledger):
    result = run_churn(ledger[ledger.issued > AS_OF - pd.Timedelta(days=150)])
    assert result.summary["test_date"] is None and len(result.summary["snapshots"]) == 2
    assert "too short to test on a later date" in result.html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"as_of": "2026-12-01"}, "no row in the 154 days.*as_of='2026-06-30'"),
        ({"as_of": "2024-10-01"}, "expected at least 120 .* lower `churn_days`"),
    ],
)
def test_a_ledger_that_misses_the_period_is_refused(ledger, options, message):
    with pytest.raises(InputError, match=message):
        run_churn(ledger, **options)


def test_a_label_of_later_days_is_refused_in_any_form(ledger):
    table = segmill.indicators(ledger, **COLUMNS, as_of=AS_OF.date(), churn_days=90).indicators
    renamed = table.selectExpr("customer_id", "frequency", "churned AS left")
    for data, label in ((collect_by_id(table).reset_index(), "churned"), (renamed, "left")):
        with pytest.raises(InputError, match="known to have stayed.*`churn_days`"):
            segmill.churn(data, id="customer_id", label=label)
