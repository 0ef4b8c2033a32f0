"""One customer's explanation, and the mark on rows that rest on missing values."""

import numpy as np
import pytest
import segmill
from helpers import DISTRIBUTED_LIMITS, collect_by_id
from scipy.special import logit
from scipy.stats import percentileofscore
from segmill.datasets.meters import generate_meters

FEATURES = ["yearly_kwh", "yearly_bill", "night_share", "days_to_pay", "region"]


@pytest.fixture(scope="module")
def customers(spark, power_customers):
    """The first customer lacks three of the five features, and the second lacks two."""
    table = power_customers[["customer", *FEATURES]].dropna()[:600].reset_index(drop=True)
    table.loc[0, FEATURES[:3]] = None
    table.loc[1, FEATURES[2:4]] = None
    return table


@pytest.mark.parametrize("options", [{}, {"pca": 3}], ids=["columns", "components"])
def test_pulls_sum_to_the_lead_over_the_runner_up(customers, options):
    result = segmill.segment(customers, id="customer", k=4, **options)
    assignments, customer = collect_by_id(result), customers.iloc[7]
    explanation = result.explain_customer(customer["customer"], customers)
    metrics, rows = explanation.attrs, explanation.set_index("feature")

    stored = assignments.loc[customer["customer"]]
    assert metrics["segment"] == stored["segment"] != metrics["runner_up"]
    lead = metrics["runner_up_distance"] ** 2 - stored["distance"] ** 2
    assert rows["pull"].sum() == pytest.approx(lead) and lead > 0
    assert rows["pull"].is_monotonic_decreasing
    assert rows["value"].to_dict() == customer[FEATURES].to_dict()
    expected_percentile = percentileofscore(
        customers["days_to_pay"].dropna(), customer["days_to_pay"], "mean"
    )
    assert rows["percentile"]["days_to_pay"] == pytest.approx(expected_percentile)
    assert len(metrics["findings"]) == 2

    assert assignments.index[assignments["mostly_imputed"]].tolist() == [customers["customer"][0]]
    assert result.summary["mostly_imputed"] == 1


def test_churn_effects_sum_to_the_log_odds(spark, car_owners):
    owners = car_owners[:600]
    result = segmill.churn(owners, id="owner", label="left")
    stored = collect_by_id(result).query("not already_churned").iloc[0]
    explanation = result.explain_customer(stored.name, owners)
    log_odds = explanation.attrs["base_log_odds"] + explanation["effect"].sum()
    assert log_odds == pytest.approx(logit(stored["churn_probability"]))
    assert explanation["feature"][0] == stored["reasons"][0]["column"]


def test_a_meter_with_few_readings_is_marked_and_explained(spark):
    readings = generate_meters(30, 7, 24).to_daily_rows().to_pandas()
    sparse_meter = readings["meter"][0]
    readings = readings.drop(readings.index[readings["meter"] == sparse_meter][2:])
    result = segmill.load(readings, id="meter", k=3)
    assignments = collect_by_id(result)
    assert assignments["mostly_imputed"][sparse_meter]
    assert assignments["mostly_imputed"].sum() == result.summary["mostly_imputed"] == 1

    metrics = result.explain_customer(sparse_meter, readings).attrs
    assert metrics["similarity"] == pytest.approx(assignments["similarity"][sparse_meter])
    assert metrics["similarity"] > metrics["runner_up_similarity"] and metrics["mostly_imputed"]


@pytest.fixture(scope="module")
def tiers(customers):
    return segmill.value(
        customers, id="customer", higher="yearly_bill,yearly_kwh", lower="days_to_pay"
    )


def test_points_sum_to_the_score_and_each_target_reaches_the_next_tier(customers, tiers):
    assignments = collect_by_id(tiers)
    customer_id = assignments.query("segment == 3")["score"].idxmax()
    explanation = tiers.explain_customer(customer_id, customers)
    score = assignments["score"][customer_id]
    assert explanation["points"].sum() == pytest.approx(score)
    bound = min(bound for bound in tiers.summary["tier_bounds"] if bound > score)
    assert explanation.attrs["points_to_next_tier"] == pytest.approx(bound - score)

    targets = explanation.set_index("feature")["value_for_next_tier"].dropna()
    row = customers[customers["customer"] == customer_id]
    variants = row.loc[row.index.repeat(2 * len(targets))].reset_index(drop=True)
    variants = variants.astype(dict.fromkeys(targets.index, float))
    for index, (name, target) in enumerate(targets.items()):
        steps = np.array([1.001, 0.999]) * (target - row[name].item())
        variants.loc[2 * index : 2 * index + 1, name] += steps
    scored = collect_by_id(tiers.model.assign(variants.assign(customer=variants.index)))
    assert len(targets) >= 2 and scored["segment"].tolist() == [2, 3] * len(targets)
    assert assignments.index[assignments["mostly_imputed"]].tolist() == [customers["customer"][0]]


def test_a_customer_who_is_changed_new_or_absent_is_told_apart(customers, tiers):
    changed = customers.assign(yearly_bill=customers["yearly_bill"] * 2)
    changed.loc[9, "customer"] = "newcomer"
    findings = tiers.explain_customer(changed["customer"][8], changed).attrs["findings"]
    assert "differ from those that the run read" in findings[-1]
    assert "not in the run" in tiers.explain_customer("newcomer", changed).attrs["findings"][-1]
    with pytest.raises(segmill.InputError, match="'nobody' is not in"):
        tiers.explain_customer("nobody", customers)
    with pytest.raises(segmill.InputError, match="cannot open again"):
        tiers.explain_customer("nobody")


@pytest.mark.slow
def test_the_command_reopens_the_input_with_the_options_of_the_run(
    customers, run_command, tmp_path
):
    customers.fillna({"days_to_pay": -999}).to_csv(tmp_path / "in.csv", index=False)
    options = {"higher": "yearly_bill", "lower": "days_to_pay", "missing": "-999"}
    result = segmill.value(tmp_path / "in.csv", id="customer", limits=DISTRIBUTED_LIMITS, **options)
    result.write(tmp_path / "out")
    arguments = ("explain", tmp_path / "out", "--customer", customers["customer"][1])
    summary = run_command(*arguments, "--json").summary
    assert summary["score"] == pytest.approx(collect_by_id(result)["score"][summary["customer_id"]])
    assert [row["feature"] for row in summary["features"] if row["imputed"]] == ["days_to_pay"]
    assert summary["findings"][0] in run_command(*arguments).stdout
