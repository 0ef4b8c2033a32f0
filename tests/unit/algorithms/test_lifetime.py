from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from segmill.algorithms.clustering.intervals import find_intervals
from segmill.algorithms.lifetime.amounts import GammaAmounts
from segmill.algorithms.lifetime.billing import RegularBilling
from segmill.algorithms.lifetime.forecast import compute_tier_bounds, count_distinct_values
from segmill.algorithms.lifetime.histories import Histories, summarize_histories
from segmill.algorithms.lifetime.purchases import RandomPurchases
from segmill.datasets.purchases import PURCHASE_PARAMETERS, generate_purchases
from segmill.jobs.clv.fitting import describe_shortfall, detect_cadence, fit_sample
from segmill.options.jobs.clv import ClvOptions

END_DATE = date(2024, 12, 31)
OPTIONS = ClvOptions(id="id", time="day", amount="amount")
PURCHASES = RandomPurchases(0.243, 4.414, 0.793, 2.426)
BILLING = RegularBilling(1.5, 60.0, 30.0, 0.02)
AMOUNTS = GammaAmounts(6.25, 3.74, 15.44)


def summarize_ledger(ledger, end_age=0):
    ages = (pd.Timestamp(END_DATE) - ledger["day"]).dt.days.to_numpy(np.int32)
    ids, amounts = ledger["id"].to_numpy(np.int32), ledger["amount"].to_numpy(float)
    return Histories(*summarize_histories(ids, ages, amounts, ids.max() + 1, [end_age]))


def build_history(repeat_count, span_days, tenure_days, amount=10):
    values = [repeat_count + 1, span_days, tenure_days, amount, tenure_days - span_days, 0, 0, 0]
    return Histories(*np.array(values, float)[:, None])


def generate_bills(month_count, jitter_days=0, seed=0):
    """Return 3,000 customers' bills. Every fifth is billed quarterly; dropout is Beta(2, 80)."""
    rng = np.random.default_rng(seed)
    ids = np.arange(3000)
    steps, lifetimes = np.where(ids % 5, 1, 3), rng.geometric(rng.beta(2, 80, len(ids)))
    counts = np.minimum(lifetimes, month_count // steps)
    bill_ids = np.repeat(ids, counts)
    months = np.concatenate([np.arange(count) for count in counts]) * steps[bill_ids]
    offsets = bill_ids % 20 + rng.integers(0, jitter_days + 1, len(months))
    days = (np.datetime64("2023-01") + months).astype("datetime64[D]") + offsets
    return pd.DataFrame({"id": bill_ids, "day": days, "amount": 50.0 + bill_ids % 100})


@pytest.fixture(scope="module")
def ledger():
    return generate_purchases(10_000, END_DATE)


def test_histories_match_pandas_in_any_row_order(ledger):
    histories = summarize_ledger(ledger, end_age=100)
    end = pd.Timestamp(END_DATE) - pd.Timedelta(days=100)
    daily = ledger[ledger.day <= end].groupby(["id", "day"], as_index=False).amount.sum()
    by_id = daily.groupby("id")
    known = histories.select(histories.purchase_count > 0)
    repeat_means = daily[by_id.cumcount() > 0].groupby("id").amount.mean()
    assert list(known.purchase_count) == list(by_id.size())
    assert list(known.purchase_span_days) == list((by_id.day.max() - by_id.day.min()).dt.days)
    assert list(known.tenure_days) == list((end - by_id.day.min()).dt.days)
    assert known.purchase_amount == pytest.approx(
        repeat_means.combine_first(by_id.amount.first()).to_numpy()
    )
    dense = ledger.assign(id=ledger.id % 3)  # many rows for each customer and day
    shuffled = dense.sample(frac=1, random_state=0)
    assert np.array_equal(summarize_ledger(dense), summarize_ledger(shuffled))


def test_a_refund_is_no_purchase_and_lowers_the_amount_to_at_least_zero():
    rows = [(0, 1, 100), (0, 5, 300), (0, 9, -100), (1, 1, 10), (1, 2, -50), (2, 3, -5)]
    table = pd.DataFrame(rows, columns=["id", "day", "amount"])
    histories = summarize_ledger(table.assign(day=pd.to_datetime(table.day, unit="D")))
    assert list(histories.purchase_count) == [2, 1, 0]
    assert list(histories.purchase_amount) == [300 * 0.75, 0, 0]
    assert list(histories.net_amount) == [300, -40, -5]


@pytest.mark.parametrize("model", [PURCHASES, BILLING, AMOUNTS])
def test_gradients_match_finite_differences(model, ledger):
    histories, step = summarize_ledger(ledger), 1e-5
    for index, name in enumerate(model.fitted_names, start=1):
        high, low = (
            replace(model, **{name: getattr(model, name) * np.exp(shift)}).compute_likelihood_terms(
                histories
            )[0]
            for shift in (step, -step)
        )
        gradient = model.compute_likelihood_terms(histories)[index]
        np.testing.assert_allclose(gradient, (high - low) / (2 * step), atol=1e-5)


def test_the_fit_recovers_generated_parameters(ledger):
    histories = summarize_ledger(ledger)
    assert detect_cadence(histories) == "random"
    assert fit_sample(histories, "random").parameters == pytest.approx(PURCHASE_PARAMETERS, rel=0.2)


@pytest.mark.parametrize("history", [(0, 0, 200), (2, 213, 272), (29, 250, 266), (1, 3, 7)])
def test_expected_purchases_match_the_published_closed_form(history):
    (x, last_days, tenure_days), (r, alpha, a, b) = history, vars(PURCHASES).values()
    end, last = alpha + tenure_days / 7, alpha + last_days / 7

    def compute_purchases(days):
        z = days / 7 / (end + days / 7)
        series = special.hyp2f1(r + x, b + x, a + b + x - 1, z)
        return (a + b + x - 1) / (a - 1) * (1 - (1 - z) ** (r + x) * series)

    odds = a / (b + x - 1) * (end / last) ** (r + x) if x else 0
    daily = np.diff(compute_purchases(np.arange(731))) / 1.1 ** ((np.arange(730) + 0.5) / 365)
    predicted = PURCHASES.predict_purchases(build_history(*history), 730, 0.1)[:, 0]
    assert predicted == pytest.approx([compute_purchases(730), daily.sum()], rel=1e-5)
    assert PURCHASES.predict_alive(build_history(*history)) == pytest.approx(1 / (1 + odds))


def test_a_daily_buyer_of_ten_years_gets_a_finite_forecast():
    history = build_history(3650, 3650, 3650)
    assert np.isfinite(PURCHASES.compute_likelihood_terms(history)).all()
    assert 330 < PURCHASES.predict_purchases(history, 365, 0)[0, 0] < 365


def test_the_expected_amount_is_the_posterior_mean():
    def compute_density(rate):
        prior = stats.gamma.pdf(rate, AMOUNTS.q, scale=1 / AMOUNTS.gamma)
        return prior * stats.gamma.pdf(80, 3 * AMOUNTS.p, scale=1 / (3 * rate))

    total = integrate.quad(lambda rate: AMOUNTS.p / rate * compute_density(rate), 0, 1)[0]
    expected = total / integrate.quad(compute_density, 0, 1)[0]
    assert AMOUNTS.predict_amount(build_history(3, 50, 60, 80)) == pytest.approx(expected)


def test_amounts_without_a_finite_mean_fall_back_to_each_customers_own(ledger):
    scales = np.random.default_rng(0).lognormal(0, 3, ledger.id.max() + 1)
    histories = summarize_ledger(ledger.assign(amount=ledger.amount * scales[ledger.id]))
    fit = fit_sample(histories, "random")
    forecast = fit.build_forecaster(histories, OPTIONS).predict(histories)
    assert fit.parameters["q"] < 1
    assert np.array_equal(forecast.expected_amount, histories.purchase_amount)


@pytest.mark.parametrize("jitter_days", [0, 8])
def test_regular_bills_predict_the_next_year(jitter_days):
    bills = generate_bills(36, jitter_days)
    is_past = bills.day <= pd.Timestamp(END_DATE)
    histories = summarize_ledger(bills[is_past])
    assert detect_cadence(histories) == "regular"
    forecast = (
        fit_sample(histories, "regular").build_forecaster(histories, OPTIONS).predict(histories)
    )
    assert forecast.clv.sum() == pytest.approx(bills.amount[~is_past].sum(), rel=0.03)
    is_monthly = np.arange(3000) % 5 > 0
    assert forecast.probability_alive[is_monthly & (histories.recency_days > 80)].max() < 0.01
    assert forecast.probability_alive[histories.recency_days < 31].min() > 0.9
    assert forecast.expected_purchases[~is_monthly].max() < 4.2


def test_too_few_repeat_purchases_are_described(ledger):
    def describe(max_rows):
        return describe_shortfall(summarize_ledger(ledger.groupby("id").head(max_rows)), "random")

    assert "0 of 10,000 customers made a repeat purchase" in describe(1)
    assert "0 purchases are a customer's third or later" in describe(2)
    assert describe(3) is None


def test_tiers_have_their_shares_and_keep_ties_together():
    values = np.random.default_rng(0).pareto(1.5, 1000) + 1
    bounds = compute_tier_bounds(*count_distinct_values(values), [10, 30, 60])
    tiers = 1 + find_intervals(values, bounds)
    assert list(np.bincount(tiers)) == [0, 100, 300, 600] and tiers[values.argmax()] == 1
    values[50:] = np.linspace(0, 1e-9, 950)
    bounds = compute_tier_bounds(*count_distinct_values(values), [10, 30, 60])
    tiers = 1 + find_intervals(values, bounds)
    assert list(np.bincount(tiers)) == [0, 50, 950]
