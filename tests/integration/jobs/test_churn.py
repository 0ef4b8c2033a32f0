import numpy as np
import pandas as pd
import pytest
import segmill
from helpers import DISTRIBUTED_LIMITS, collect_by_id, create_frame
from integration.jobs.assertions import assert_declared_format
from segmill import InputError
from segmill.algorithms import reduction
from segmill.algorithms.trees.binning import fit_binner
from segmill.datasets.customers import generate_car_owners
from segmill.jobs.churn import training
from sklearn.metrics import roc_auc_score

TRUE_DRIVERS = {
    "warranty_months_left",
    "distance_to_dealer_km",
    "complaints",
    "visits_last_two_years",
}


def run_churn(data, **options):
    return segmill.churn(data, **{"id": "owner", "label": "left"} | options)


def compute_leaf_magnitude_spreads(ensemble):
    """Return, for each tree, the range of its leaves' absolute scores."""
    leaf_scores = ensemble.node_values[:, ensemble.features.shape[1] :]
    return np.ptp(np.abs(leaf_scores), axis=1)


@pytest.fixture(scope="module")
def result(churn_result):
    return churn_result


@pytest.fixture(scope="module")
def partly_labeled_owners(car_owners):
    labels = car_owners.left.map({"yes": "gone", "no": "here"}).mask(car_owners.index < 100)
    return car_owners[["owner", *sorted(TRUE_DRIVERS)]].assign(left=labels)


def assert_learned_from_true_drivers(result, owners):
    scored = collect_by_id(result)
    assert result.summary["auc"] > 0.65 and len(scored) == len(owners)
    assert scored.already_churned.tolist() == (owners.left == "gone").tolist()
    assert {reason["column"] for reasons in scored.reasons for reason in reasons} == TRUE_DRIVERS
    assert_declared_format(result)


def test_reported_auc_and_calibration_hold_on_new_customers(result):
    new_owners = generate_car_owners(8000, seed=5)
    new_owners.loc[0, "model"] = "unseen category"
    scored = collect_by_id(result.model.assign(new_owners.drop(columns="left")))
    has_left = new_owners.left == "yes"
    auc = roc_auc_score(has_left, scored.churn_probability)
    assert auc > 0.75 and result.summary["auc"] == pytest.approx(auc, abs=0.05)
    assert scored.churn_probability.mean() == pytest.approx(has_left.mean(), abs=0.02)


def test_true_drivers_rank_first_with_their_direction(result):
    assert set(result.summary["drivers"][:5]) >= TRUE_DRIVERS
    drivers = result.run.record.details["drivers"]
    directions = {driver["column"]: driver["direction"] for driver in drivers}
    assert directions["complaints"] == "number up"
    assert directions["visits_last_two_years"] == "number down"


def test_contributions_sum_to_the_log_odds_and_the_largest_are_the_reasons(car_owners, result):
    scored, explained = collect_by_id(result), collect_by_id(result.model.contributions(car_owners))
    effects = pd.DataFrame(list(map(dict, explained.contributions)), explained.index)
    log_odds = explained.base + effects.sum(axis=1)
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), scored.churn_probability)
    for owner, row in car_owners.set_index("owner").head(50).iterrows():
        reasons = scored.reasons[owner]
        assert [reason["effect"] for reason in reasons] == effects.loc[owner].nlargest(3).tolist()
        for reason in reasons:
            cell = row[reason["column"]]
            assert reason["value"] in (str(cell), str(cell).removesuffix(".0")) or pd.isna(cell)


def test_only_retained_customers_get_a_band_and_a_value_at_risk(car_owners, result):
    scored, has_left = collect_by_id(result), (car_owners.left == "yes").to_numpy()
    assert (scored.already_churned == has_left).all() and ((scored.segment == 0) == has_left).all()
    assert scored.value_at_risk[has_left].isna().all()
    retained = scored[~has_left].sort_values("churn_probability")
    assert retained.segment.is_monotonic_decreasing and set(retained.segment) == {1, 2, 3, 4}
    spend = car_owners.set_index("owner").yearly_spend[retained.index]
    np.testing.assert_allclose(retained.value_at_risk, retained.churn_probability * spend)
    assert_declared_format(result)


def test_the_top_band_holds_one_in_twenty_of_the_run_and_of_new_customers(result):
    new_owners = generate_car_owners(4000, seed=6)
    for scored in (
        result,
        *map(result.model.assign, (new_owners, new_owners.drop(columns="left"))),
    ):
        segments = collect_by_id(scored).segment
        assert (segments[segments > 0] == 1).mean() == pytest.approx(0.05, abs=0.02)


def test_band_rules_run_without_the_label_and_have_the_stated_fit(spark, car_owners, result):
    retained = create_frame(spark, car_owners[car_owners.left == "no"].drop(columns="left"))
    segments = collect_by_id(result).segment
    for row in result.segments.query("segment > 0").itertuples():
        matches = segments[retained.where(row.rule).toPandas().owner] == row.segment
        assert (matches.mean(), matches.sum() / row.size) == pytest.approx(
            (row.rule_precision, row.rule_recall)
        )


def test_a_negative_value_puts_nothing_at_risk(car_owners, result):
    owners = car_owners[:50].assign(yearly_spend=-100.0, left="no")
    assert (collect_by_id(result.model.assign(owners)).value_at_risk == 0).all()


def test_an_effect_curve_is_the_mean_probability_at_each_value(car_owners, result):
    drivers = {driver["column"]: driver for driver in result.run.record.details["drivers"]}
    curve = drivers["complaints"]["curve"]
    assert curve["values"][:2] == [0, 1]
    for value, probability in zip(curve["values"], curve["probabilities"], strict=True):
        scored = collect_by_id(result.model.assign(car_owners.assign(complaints=value)))
        assert probability == pytest.approx(scored.churn_probability.mean(), abs=0.015)


def test_the_baseline_is_the_best_single_column(car_owners, result):
    baseline, has_left = result.summary["baseline"], car_owners.left == "yes"
    columns = car_owners[sorted(TRUE_DRIVERS)]
    aucs = columns.fillna(0).apply(lambda values: 0.5 + abs(roc_auc_score(has_left, values) - 0.5))
    assert baseline["column"] == aucs.idxmax()
    assert baseline["auc"] == pytest.approx(aucs.max(), abs=0.05)


def test_each_rule_has_the_stated_size_and_churn_rate(spark, car_owners, result):
    frame = create_frame(spark, car_owners)
    assert len(result.summary["rules"]) > 1
    for rule in result.summary["rules"]:
        has_left = frame.where(rule["rule"]).toPandas().left == "yes"
        assert (len(has_left), has_left.mean()) == (rule["size"], pytest.approx(rule["rate"]))


def test_a_fit_on_limited_training_values_is_repeatable_and_calibrated(spark, car_owners):
    limits = DISTRIBUTED_LIMITS.model_copy(update={"training_values": 20_000})
    result = run_churn(car_owners, limits=limits)
    shuffled = create_frame(spark, car_owners.sample(frac=1, random_state=0)).repartition(4)
    assert run_churn(shuffled, limits=limits).run.record.model == result.run.record.model
    assert result.summary["sampled"] and 1000 < result.summary["training_rows"] < 2000
    mean_probability = collect_by_id(result).churn_probability.mean()
    assert mean_probability == pytest.approx((car_owners.left == "yes").mean(), abs=0.02)
    assert_declared_format(result)


def test_shuffled_labels_give_no_signal(car_owners):
    result = run_churn(
        car_owners.assign(left=np.random.default_rng(0).permutation(car_owners.left))
    )
    assert result.summary["auc"] == pytest.approx(0.5, abs=0.07)
    assert any("found nothing" in note for note in result.summary["notes"])
    assert_declared_format(result)


@pytest.mark.parametrize("reduce", ["pca", "som", "fuzzy"])
def test_reduce_trains_on_derived_features_and_explains_by_input_columns(
    partly_labeled_owners, reduce
):
    result = run_churn(partly_labeled_owners, positive="Gone", reduce=reduce)
    assert_learned_from_true_drivers(result, partly_labeled_owners)
    values = partly_labeled_owners[result.summary["features"]].to_numpy(float).T
    reduced = result.model.reduction.transform(values)
    if reduce == "pca":  # uncorrelated components
        np.testing.assert_allclose(np.corrcoef(reduced), np.eye(len(reduced)), atol=0.05)
    elif reduce == "som":  # a row and a column of the map
        assert len(reduced) >= 2 and not (reduced[:2] % 1).any()
    else:  # memberships
        np.testing.assert_allclose(reduced.sum(axis=0), 1)


def test_reduced_features_stay_within_the_training_budget(monkeypatch):
    rng, shapes = np.random.default_rng(0), []
    table = pd.DataFrame({"owner": range(3000), "usage": rng.normal(size=3000)})
    table["dealer"] = rng.choice([f"dealer {index}" for index in range(30)], 3000)
    table["left"] = table["usage"] + rng.logistic(0, 0.3, 3000) > 0

    def record_shape(values, *arguments):
        shapes.append(values.shape)
        return fit_binner(values, *arguments)

    monkeypatch.setattr(training, "fit_binner", record_shape)
    monkeypatch.setattr(reduction, "_BATCH_VALUES", 1000)
    limits = {"training_values": 10_000}
    result = segmill.churn(table, id="owner", label="left", reduce="pca", limits=limits)
    assert shapes[-1][0] > 20
    assert max(width * row_count for width, row_count in shapes) <= 20_000
    assert result.summary["auc"] > 0.9


def test_discrete_boosting_gives_all_leaves_of_a_tree_one_magnitude(partly_labeled_owners, result):
    discrete = run_churn(partly_labeled_owners, positive="Gone", boosting="discrete")
    assert_learned_from_true_drivers(discrete, partly_labeled_owners)
    assert compute_leaf_magnitude_spreads(discrete.model.ensemble).max() < 1e-12
    assert np.median(compute_leaf_magnitude_spreads(result.model.ensemble)) > 1e-3


def test_split_by_tests_on_the_latest_fifth():
    rng = np.random.default_rng(0)
    usage, is_latest = rng.normal(size=1000), np.arange(1000) >= 800
    # The effect of `usage` reverses in the latest fifth, which only a split by date reveals.
    has_left = np.where(is_latest, -usage, usage) + rng.logistic(0, 0.6, 1000) > 0
    signup_dates = pd.date_range("2023-01-01", periods=1000)
    table = pd.DataFrame({"owner": range(1000), "usage": usage, "left": has_left})
    summary = run_churn(table.assign(signup=signup_dates), split_by="signup").summary
    assert (summary["features"], summary["test_rows"]) == (["usage"], 200)
    assert summary["test_churn_rate"] == pytest.approx(has_left[is_latest].mean())
    expected_auc = roc_auc_score(has_left[is_latest], usage[is_latest])
    assert expected_auc < 0.25 and summary["auc"] == pytest.approx(expected_auc, abs=0.05)


@pytest.mark.parametrize("split_by", [None, "month"])
def test_snapshots_are_split_by_customer_and_the_latest_is_scored(split_by):
    rng = np.random.default_rng(0)
    owners = pd.DataFrame(rng.normal(size=(800, 3)), columns=list("abc"))
    owners = owners.assign(owner=range(800), left=rng.integers(2, size=800))
    snapshots = pd.concat(
        [owners.assign(month=f"2026-0{month}-01", spend=float(month)) for month in range(1, 6)],
        ignore_index=True,
    )
    result = run_churn(snapshots, snapshot="month", split_by=split_by, value="spend")
    retained = collect_by_id(result).query("not already_churned")
    assert result.summary["auc"] < 0.62  # a customer on both sides of the split would be memorized
    assert (result.summary["rows_read"], result.summary["customers"]) == (4000, 800)
    assert len(retained) == (owners.left == 0).sum()
    np.testing.assert_allclose(retained.value_at_risk, 5 * retained.churn_probability)
    assert_declared_format(result)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"left": "no"}, "two values, but has 1"),
        ({"left": lambda table: table.model}, "two values, but has 4"),
        ({"left": lambda table: table.index < 5}, "Too few"),
        ({"left": lambda table: table.left.map({"yes": "A", "no": "B"})}, "with `positive`"),
        ({"copy": lambda table: table.left == "no"}, "'copy' leaks the label.*keep='copy'"),
        ({"ended": lambda table: table.left.map({"yes": "2026-01-13"})}, "'ended' leaks the label"),
    ],
)
def test_an_invalid_label_or_target_leakage_is_refused(car_owners, columns, message):
    with pytest.raises(InputError, match=message):
        run_churn(car_owners.assign(**columns))


def test_keep_allows_a_leaking_column_and_an_identifier_is_left_out(car_owners):
    table = car_owners.assign(copy=car_owners.left, contract_id=car_owners.index * 7)[:1000]
    summary = run_churn(table, keep="copy").summary
    assert summary["drivers"][0] == "copy" and summary["left_out"] == {"contract_id": "an id"}


def test_exclude_removes_a_leaking_column(car_owners, result):
    table = car_owners.assign(copy=car_owners.left)
    excluded = run_churn(table, exclude="copy", value="yearly_spend")
    assert collect_by_id(excluded).churn_probability.equals(collect_by_id(result).churn_probability)
    assert excluded.summary["auc"] == result.summary["auc"]
