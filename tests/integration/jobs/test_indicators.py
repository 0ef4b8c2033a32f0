import statistics
from datetime import date

import numpy as np
import pandas as pd
import pytest
import segmill
from helpers import collect_by_id
from integration.jobs.assertions import assert_declared_format
from segmill import InputError
from segmill.datasets.customers import generate_invoices

LEDGER = generate_invoices(300, date(2026, 12, 31))
AS_OF = "2026-06-30"
AGE_COLUMNS = ["arrears_1_30", "arrears_31_60", "arrears_61_90", "arrears_over_90"]


def run_indicators(data, **options):
    defaults = {"id": "customer", "time": "issued", "amount": "amount", "as_of": AS_OF}
    return segmill.indicators(data, **defaults | options)


def compare_totals(recent, earlier):
    return (recent - earlier) / (recent + earlier) if recent + earlier else 0.0


def compute_growth(rows, as_of, growth_days):
    if growth_days:
        periods = (as_of - rows.issued).dt.days // growth_days
        return compare_totals(*(rows.amount[periods == index].sum() for index in (0, 1)))
    last_month = (as_of + pd.Timedelta(days=1)).to_period("M") - 1
    months = rows.issued.dt.to_period("M")
    for month_count in (12, 6, 3):
        period = pd.period_range(end=last_month, periods=month_count)
        if rows.issued.min() <= (period[0] - 12).start_time:
            return compare_totals(*(rows.amount[months.isin(period - n)].sum() for n in (0, 12)))
    return 0.0


def compute_regularity(ages):
    """Check each day in turn, for a history of under 768 days."""
    ages = np.unique(ages)
    if len(ages) < 3:
        return 0.0
    cadence = statistics.median_low(np.diff(ages))
    max_interval = max(int(1.25 * cadence), cadence + 3)
    days = np.arange(ages.max() + 1)
    return np.mean(ages[np.searchsorted(ages, days)] - days < max_interval)


def compute_expected_indicators(ledger, as_of=AS_OF, growth_days=None):
    """Return the built-in indicators by pandas, from the rows up to `as_of`."""
    as_of = pd.Timestamp(as_of)
    rows = ledger[ledger.issued <= as_of]
    paid, is_due = rows.paid.where(rows.paid <= as_of), rows.due < as_of
    days_late = (paid.fillna(as_of) - rows.due).dt.days.clip(lower=0).where(is_due)
    unpaid = rows.amount * (is_due & paid.isna())
    buckets = pd.cut(days_late, [0, 30, 60, 90, np.inf], labels=AGE_COLUMNS)
    groups = rows.assign(
        age=(as_of - rows.issued).dt.days,
        unpaid=unpaid,
        days_late=days_late,
        is_late=days_late > 0,
        **{name: unpaid * (buckets == name) for name in AGE_COLUMNS},
    ).groupby("customer")
    return pd.DataFrame(
        {
            "recency_days": groups.age.min(),
            "frequency": groups.size(),
            "monetary": groups.amount.sum(),
            "tenure_days": groups.age.max(),
            "average": groups.amount.mean(),
            "growth": groups[["issued", "amount"]].apply(compute_growth, as_of, growth_days),
            "regularity": groups.age.apply(compute_regularity),
            "arrears": groups.unpaid.sum(),
            "late_share": (groups.is_late.sum() / groups.days_late.count()).fillna(0),
            "mean_days_late": groups.days_late.mean().fillna(0),
            **{name: groups[name].sum() for name in AGE_COLUMNS},
        }
    )


def assert_indicators_equal(result, expected):
    assert len(expected) > 250
    pd.testing.assert_frame_equal(
        collect_by_id(result.indicators),
        expected,
        check_dtype=False,
        check_index_type=False,
        check_names=False,
        rtol=1e-7,
        atol=1e-8,  # growth has eight decimals
    )


def drop_payment_indicators(table):
    return table.drop(columns=["arrears", "late_share", "mean_days_late", *AGE_COLUMNS])


def test_indicators_match_pandas_and_use_no_row_after_as_of(tmp_path):
    path = tmp_path / "ledger.csv"
    LEDGER.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    aggregates = {"largest": "max(amount)"}
    result = run_indicators(path, due="due", paid="paid", churn_days=60, aggregates=aggregates)

    days_after_as_of = (LEDGER.issued - pd.Timestamp(AS_OF)).dt.days
    returning_customers = LEDGER.customer[days_after_as_of.between(1, 60)]
    expected = compute_expected_indicators(LEDGER).assign(
        largest=LEDGER[days_after_as_of <= 0].groupby("customer").amount.max(),
        churned=lambda table: 1 - table.index.isin(returning_customers),
    )
    assert_indicators_equal(result, expected)
    assert_declared_format(result, user_columns=["largest"])


@pytest.mark.slow
def test_two_months_of_one_ledger_each_match_pandas():
    customers_by_month = []
    for as_of in ("2026-06-30", "2026-07-31"):
        result = run_indicators(LEDGER, as_of=as_of, due="due", paid="paid")
        expected = compute_expected_indicators(LEDGER, as_of)
        assert_indicators_equal(result, expected)
        assert result.summary["as_of"] == as_of
        assert result.summary["rows_unused"] == {"dated after as_of": (LEDGER.issued > as_of).sum()}
        customers_by_month.append(set(expected.index))
    assert customers_by_month[0] < customers_by_month[1]


def test_growth_days_sets_both_windows():
    expected = compute_expected_indicators(LEDGER, growth_days=45)
    assert (expected.growth != compute_expected_indicators(LEDGER).growth).mean() > 0.5
    result = run_indicators(LEDGER, growth_days=45)
    assert_indicators_equal(result, drop_payment_indicators(expected))


def build_bills(customer, dates, amount=100.0):
    return pd.DataFrame({"customer": customer, "issued": dates, "amount": amount})


@pytest.mark.parametrize("as_of", ["2025-04-30", "2025-10-17"])
def test_unchanged_bills_have_no_growth_and_full_regularity_in_any_season(as_of):
    months = pd.date_range("2024-01-01", "2025-12-31", freq="MS")
    steady_bills = [
        build_bills("monthly", months),
        build_bills("month_end", months + pd.offsets.MonthEnd()),
        build_bills("business_day", months + pd.offsets.BDay(0)),
        build_bills("heating", months, np.where(months.month.isin(range(5, 11)), 60, 300)),
        build_bills("quarterly", months[1::3]),
        build_bills("yearly", pd.date_range("2020-01-01", "2025-12-31", freq="YS")),
        build_bills("credited", months),
        build_bills("credited", pd.to_datetime(["2025-02-10"]), -40),
        build_bills("joined", months[8:]),
    ]
    other_bills = [
        build_bills("weekly", pd.date_range("2023-01-01", "2025-12-31", freq="W")),
        build_bills("tripled", months, np.where(months.year == 2025, 300, 100)),
        build_bills("stopped", months[:12]),
        build_bills("twice", months[13:15]),
    ]
    result = run_indicators(pd.concat(steady_bills + other_bills, ignore_index=True), as_of=as_of)
    table = collect_by_id(result.indicators)
    steady = table.loc[pd.concat(steady_bills).customer.unique()]
    assert set(steady.growth) == {0} and set(steady.regularity) == {1}
    assert table.regularity["weekly"] == 1 and abs(table.growth["weekly"]) < 0.01
    assert table.growth[["tripled", "stopped", "twice"]].tolist() == [0.5, -1, 0]
    assert table.regularity["twice"] == 0 and 0.5 < table.regularity["stopped"] < 0.8
    assert result.run.record.details["notes"] == [
        {"note": "short_growth_history", "months": 15, "count": "2"}
    ]


@pytest.mark.parametrize(("month_count", "periods"), [(13, (6, 3)), (4, (1,))])
def test_a_short_ledger_compares_consecutive_periods_despite_a_stray_date(month_count, periods):
    last_month = pd.Period(AS_OF, "M")
    ledger = LEDGER[LEDGER.issued.dt.to_period("M") > last_month - month_count]
    stray_row = ledger[:1].assign(issued=pd.Timestamp("2001-01-01"))
    ledger = pd.concat([ledger, stray_row], ignore_index=True).query("issued <= @AS_OF")

    def compute_consecutive_growth(rows):
        ages = last_month.ordinal - rows.issued.dt.to_period("M").astype("int64")
        for length in periods:
            if rows.issued.min() <= (last_month - 2 * length + 1).start_time:
                return compare_totals(*(rows.amount[ages // length == n].sum() for n in (0, 1)))
        return 0.0

    expected = ledger.groupby("customer")[["issued", "amount"]].apply(compute_consecutive_growth)
    assert (expected != 0).mean() > 0.4
    result = run_indicators(ledger)
    table = collect_by_id(result.indicators)
    assert table.growth.to_dict() == pytest.approx(expected.to_dict(), abs=1e-8)
    assert list(table) == list(drop_payment_indicators(compute_expected_indicators(ledger)))
    assert "growth compares consecutive periods" in result.summary["notes"][0]


def test_partial_payments_and_credits_settle_the_oldest_arrears_first():
    columns = ["customer", "days_overdue", "amount", "received", "paid"]
    ledger = pd.DataFrame(
        [
            ("partial", 45, 100, 30, "2026-05-01"),
            ("partial", 10, 100, 25, None),
            ("paid_later", 90, 100, 100, "2026-07-01"),
            ("credited", 91, 100, None, None),
            ("credited", 30, 100, None, None),
            ("credited", -14, -130, None, None),
            ("canceled", 60, 100, None, None),
            ("canceled", 50, -140, None, None),
            ("refunded", 31, 100, None, None),
            ("refunded", 20, -40, None, "2026-06-10"),
            ("overpaid", 70, 100, 120, "2026-04-01"),
            ("overpaid", 40, 100, 0, None),
        ],
        columns=columns,
    )
    due = pd.Timestamp(AS_OF) - pd.to_timedelta(ledger.days_overdue, "D")
    ledger = ledger.assign(due=due, issued=due - pd.Timedelta(days=14))
    result = run_indicators(ledger, due="due", paid="paid", paid_amount="received")
    table = collect_by_id(result.indicators)
    assert table[["arrears", *AGE_COLUMNS, "late_share", "mean_days_late"]].T.to_dict("list") == {
        "partial": [145, 75, 70, 0, 0, 1, 27.5],
        "paid_later": [100, 0, 0, 100, 0, 1, 90],
        "credited": [70, 70, 0, 0, 0, 1, 60.5],
        "canceled": [0, 0, 0, 0, 0, 0, 0],
        "refunded": [100, 0, 100, 0, 0, 1, 31],
        "overpaid": [80, 0, 80, 0, 0, 0.5, 20],
    }


def test_an_event_log_counts_rows_and_has_no_money_columns():
    expected = drop_payment_indicators(compute_expected_indicators(LEDGER.assign(amount=1.0)))
    result = run_indicators(LEDGER[["customer", "issued"]], amount=None)
    assert_indicators_equal(result, expected.drop(columns=["monetary", "average"]))


def test_quantity_multiplies_the_amount():
    ledger = LEDGER.assign(units=np.random.default_rng(0).integers(1, 9, len(LEDGER)))
    expected = compute_expected_indicators(ledger.assign(amount=ledger.amount * ledger.units))
    result = run_indicators(ledger, quantity="units", due="due", paid="paid")
    assert_indicators_equal(result, expected)


def test_invoice_counts_several_rows_as_one_purchase():
    invoices = LEDGER.assign(number=LEDGER.index)
    lines = pd.concat([invoices.assign(amount=invoices.amount * share) for share in (0.25, 0.75)])
    result = run_indicators(lines.reset_index(drop=True), invoice="number")
    assert_indicators_equal(result, drop_payment_indicators(compute_expected_indicators(LEDGER)))


def test_join_adds_columns_and_keeps_unmatched_customers():
    expected = drop_payment_indicators(compute_expected_indicators(LEDGER))
    accounts = pd.DataFrame({"account": [*expected.index[10:], "9999999"]})
    accounts["credit"] = accounts.index * 1.5
    result = run_indicators(LEDGER, join=[{"input": accounts, "id": "account"}])
    assert_indicators_equal(result, expected.join(accounts.set_index("account")))


def test_every_row_and_customer_is_accounted_for():
    ledger = LEDGER.copy()
    ledger.loc[0, "customer"], ledger.loc[1, "issued"] = None, pd.NaT
    result = run_indicators(ledger)
    summary = result.summary
    assert len(summary["rows_unused"]) == 3
    assert summary["rows_used"] + sum(summary["rows_unused"].values()) == len(ledger)
    ids = [*collect_by_id(result.indicators).index, *collect_by_id(result.rejects).index]
    assert sorted(ids) == sorted(set(LEDGER.customer))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"churn_days": 400}, "expected at least 400 .* lower `churn_days`"),
        ({"aggregates": {"largest": "max(amont)"}}, "Aggregate 'largest'"),
        ({"as_of": "2001-01-01"}, "Check `as_of`"),
        ({"amount": None, "quantity": "amount"}, "`quantity` requires `amount`"),
        ({"paid_amount": "amount"}, "`paid_amount` requires `paid`"),
    ],
)
def test_invalid_options_are_refused_by_keyword(options, message):
    with pytest.raises(InputError, match=message):
        run_indicators(LEDGER, **options)


def test_a_rerun_reads_the_changed_file_while_the_first_result_is_cached(tmp_path):
    path, results = tmp_path / "ledger.csv", []
    for amount in (10, 20):
        LEDGER.assign(amount=amount).to_csv(path, index=False)
        results.append(run_indicators(path))
    assert [set(collect_by_id(result.indicators).average) for result in results] == [{10}, {20}]
