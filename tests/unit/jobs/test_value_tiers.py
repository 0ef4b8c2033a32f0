"""Weights, tier bounds and the model of `value`, without Spark."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from segmill.algorithms.clustering.intervals import compute_share_bounds, find_intervals
from segmill.algorithms.numeric.moments import ValueRange
from segmill.algorithms.preprocessing.entropy_weights import compute_rank_weights
from segmill.algorithms.preprocessing.indicator_scaler import fit_minmax_scaler, fit_robust_scaler
from segmill.errors import InputError
from segmill.jobs.value.indicators import resolve_indicators
from segmill.jobs.value.model import ValueModel
from segmill.jobs.value.tier_rule import TierRule, compute_sensitivity
from segmill.options.jobs.value import ValueOptions
from segmill.options.parsing import parse_options

EMPTY = np.empty(0)
KMEANS_RULE = TierRule(5, EMPTY, EMPTY)
TABLE = SimpleNamespace(
    resolve_name=str.lower,
    source=SimpleNamespace(resolve_name=str.lower),
    resolve_column=lambda name, _kind: SimpleNamespace(name=name),
    inferred_columns=dict.fromkeys("abcd", SimpleNamespace(column=SimpleNamespace(kind="number"))),
)
DIMENSIONS = {"higher": "c,d", "dimensions": {"size": {"higher": "a,b", "share": 0.6}}}


def allocate_weights(options, entropy_weights=(0.1, 0.2, 0.3, 0.4)):
    indicators = resolve_indicators(
        TABLE, parse_options(ValueOptions, {"higher": "a,b,c,d"} | options)
    )
    weights = indicators.allocate_weights(np.array(entropy_weights))
    return [weights[index] for index in np.argsort([c.name for c in indicators.columns])]


def compute_bounds(rule, scores):
    return rule.compute_bounds(*np.unique(scores, return_counts=True))


def fit_model(values, scaler):
    weights = compute_rank_weights(values, scaler)
    return ValueModel(
        id_name=None,
        schema=None,
        segment_numbers=np.arange(6),
        scaler=scaler,
        weights=weights,
        dimension_weights={},
        axes=weights[None],
        centers=np.empty((0, 0)),
        tier_bounds=compute_bounds(KMEANS_RULE, weights @ scaler.transform(values)),
    )


def predict_rows(model, values):
    return model.predict(SimpleNamespace(features=values))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"weights": "a=4,b=3,c=1,d=0"}, [0.5, 0.375, 0.125, 0]),
        ({"weights": "D=0.7"}, [0.05, 0.1, 0.15, 0.7]),
        ({"weights": {"a": 0.5, "b": 0.5}}, [0.5, 0.5, 0, 0]),
        (DIMENSIONS | {"weights": "a=0.5,c=0.1"}, [0.5, 0.1, 0.1, 0.3]),
        (DIMENSIONS | {"weights": "a=3,b=3,c=3,d=1"}, [0.3, 0.3, 0.3, 0.1]),
    ],
)
def test_entropy_divides_what_fixed_weights_leave(options, expected):
    assert allocate_weights(options) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"weights": "e=0.1"}, "'e', which is not an indicator"),
        ({"weights": "a=0.1,A=0.2"}, "names 'a' twice"),
        ({"weights": "a=3,b=1"}, "adds up to 4, expected at most 1.*'c' has none"),
        ({"weights": "a=0,b=0,c=0,d=0"}, "Every weight"),
        ({"weights": "a=-1"}, "greater than or equal to 0"),
        ({"weights": "a=nan"}, "finite"),
        (DIMENSIONS | {"weights": "a=0.7"}, "dimension 'size' add up to 0.7, but its share is 0.6"),
        (DIMENSIONS | {"weights": "a=0.1,b=0.1"}, "'size' add up to 0.2, but its share is 0.6"),
        ({"tier_shares": "0.1,0.2"}, "add up to 0.3, expected 1 or 100"),
        ({"tier_shares": "0,100"}, "greater than 0"),
        ({"tier_shares": "10,90", "k": 3}, "makes 2 tiers"),
        ({"tier_shares": "10,90", "tier_bounds": 50}, "not both"),
        ({"tier_bounds": "50,50"}, "50 is listed twice"),
        ({"tier_bounds": 120}, "less than or equal to 100"),
        ({"tier_bounds": 50, "tiers": "pca"}, "cuts the score"),
    ],
)
def test_inconsistent_options_are_refused(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        allocate_weights(options)


@pytest.mark.parametrize("weights", ["a=0.5", "b=0.2,c=0.2,d=0.2"])
def test_a_constant_indicator_cannot_have_a_weight(weights):
    with pytest.raises(InputError, match="'a'.* constant"):
        allocate_weights({"weights": weights}, (0, 0.3, 0.3, 0.4))


@pytest.mark.parametrize(
    ("counts", "expected_sizes"),
    [
        ([1] * 100, [10, 20, 70]),
        ([60, 25, 3, 12], [12, 28, 60]),
        ([20, 20, 10, 50], [50, 10, 40]),
        ([96, 1, 1, 1, 1], [3, 1, 96]),
    ],
)
def test_shares_keep_ties_together_and_leave_no_tier_empty(counts, expected_sizes):
    scores = 50 + np.spacing(50.0) * np.arange(len(counts))
    bounds = compute_share_bounds(scores, np.array(counts), np.array([0.1, 0.2, 0.7]))
    assert np.bincount(find_intervals(scores, bounds), counts).tolist() == expected_sizes


def test_previous_bounds_are_kept_until_the_scores_shift():
    scores = np.random.default_rng(0).normal(50, 10, 1000)
    previous_bounds = compute_bounds(KMEANS_RULE, scores) + 0.5
    rule = replace(KMEANS_RULE, previous_bounds=previous_bounds)
    assert np.array_equal(compute_bounds(rule, scores), previous_bounds)
    np.testing.assert_allclose(compute_bounds(rule, scores + 10), previous_bounds + 9.5)


@pytest.mark.parametrize("row_count", [1000, 150_000])
def test_sensitivity_matches_bounds_at_quantiles(row_count):
    scaled = np.random.default_rng(0).uniform(0, 100, (3, row_count))
    rule = TierRule(3, np.array([0.1, 0.2, 0.7]), EMPTY)
    sensitivity = compute_sensitivity(scaled, np.array([0.6, 0.4, 0]), rule)
    tiers, *changed_tiers = (
        np.digitize(scores, np.quantile(scores, [0.7, 0.9]))
        for scores in np.array([[0.6, 0.4, 0], [0.45, 0.55, 0], [0.75, 0.25, 0]]) @ scaled
    )
    expected = [(changed != tiers).mean() for changed in changed_tiers]
    assert sensitivity.is_exact == (row_count == 1000)
    assert list(sensitivity.moved_shares) == [0, 1]
    assert sensitivity.moved_shares[0] == pytest.approx(expected, abs=5e-4)


def test_a_rare_flag_does_not_outweigh_margin_and_arrears():
    rng = np.random.default_rng(0)
    values = np.array([rng.lognormal(6, 1.1, 200), np.arange(200) % 10 == 0, np.zeros(200)])
    values[:, :2], values[2, 2:8] = [[5, 50_000], [1, 0], [20_000, 0]], rng.uniform(50, 900, 6)
    model = fit_model(values, fit_robust_scaler(values, [True, True, False]))
    tiers = predict_rows(model, values).clusters
    assert tiers[0] >= 4 and tiers[1] == 1


@pytest.mark.parametrize("seed", range(20))
def test_improving_an_indicator_never_lowers_a_score_or_a_tier(seed):
    rng = np.random.default_rng(seed)
    row_count, higher_is_better = rng.integers(20, 400), rng.random(4) < 0.5
    values = np.array(
        [
            rng.lognormal(0, 2, row_count),
            rng.standard_cauchy(row_count),
            rng.poisson(1, row_count),
            np.arange(row_count) < 2,
        ]
    )
    rows = values[:, rng.integers(row_count, size=2000)] * rng.choice([-9, 1, 1, 1e6], (4, 2000))
    steps = 10 ** rng.uniform(-6, 12, rows.shape) * (rng.integers(4, size=2000) == np.c_[:4])
    improved_rows = rows + np.where(higher_is_better[:, None], steps, -steps)
    for scaler in (
        fit_robust_scaler(values, higher_is_better),
        fit_minmax_scaler(values, higher_is_better, ValueRange.from_values(values)),
    ):
        model = fit_model(values, scaler)
        before, after = predict_rows(model, rows), predict_rows(model, improved_rows)
        assert (after.scores >= before.scores).all() and (after.scores > before.scores).any()
        assert (after.clusters <= before.clusters).all()
        assert after.scores.min() >= 0 and after.scores.max() < 100 + 1e-9
