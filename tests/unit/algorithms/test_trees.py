from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from segmill.algorithms.metrics.ranking import compute_log_odds_histogram, compute_ranking_metrics
from segmill.algorithms.trees.binning import MAX_BIN, Binner, fit_bin_edges, fit_binner
from segmill.algorithms.trees.boosting import (
    BoostingParams,
    TreeEnsemble,
    generate_boosting_rounds,
)
from segmill.algorithms.trees.cart import grow_tree
from segmill.algorithms.trees.contributions import find_three_largest
from segmill.algorithms.trees.pruning import compute_pruning_path, fit_pruned_tree
from segmill.algorithms.trees.tuning import fit_platt_scaling, tune_boosting
from sklearn.metrics import adjusted_rand_score, average_precision_score, roc_auc_score
from sklearn.tree import DecisionTreeClassifier


def generate_examples(seed, row_count=1500):
    rng = np.random.default_rng(seed)
    binned = rng.integers(0, 40, (row_count, 5)).astype(np.uint8)
    log_odds = (binned[:, 0] - 20.0) / 10 + 2 * ((binned[:, 1] > 25) & (binned[:, 2] < 15)) - 1
    return binned, rng.random(row_count) < 1 / (1 + np.exp(-log_odds))


def run_boosting(binned, target, params, max_rounds):
    rounds = generate_boosting_rounds(binned, target, np.arange(len(target)), params)
    return list(islice(rounds, max_rounds))


def test_missing_values_get_the_lowest_bin_in_one_feature_and_the_highest_in_another():
    values = np.array([[1.0, 2.0, 3.0, np.nan]])
    binned = fit_bin_edges(values, {}).transform(values)
    assert binned.T.tolist() == [[1, 2, 3, 0], [0, 1, 2, MAX_BIN]]


@settings(deadline=None, max_examples=200)
@given(
    edges=st.lists(st.floats(allow_nan=False), max_size=MAX_BIN, unique=True),
    values=st.lists(st.floats(allow_nan=False), max_size=20),
)
def test_bins_match_a_binary_search_for_any_edges(edges, values):
    assert_bins_match_binary_search(np.sort(edges), np.array(values))


@pytest.mark.parametrize("spread", [0.1, 3, 100])
def test_bins_match_a_binary_search_when_many_edges_share_a_grid_cell(spread):
    rng = np.random.default_rng(0)
    edges = np.sort(rng.lognormal(0, spread, MAX_BIN))
    assert_bins_match_binary_search(edges, rng.lognormal(0, spread, 1000))


def assert_bins_match_binary_search(edges, values):
    with np.errstate(over="ignore"):
        values = np.r_[values, edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
    padded_edges = np.r_[edges, np.full(MAX_BIN - len(edges), np.inf)]
    binner = Binner(np.array([0]), padded_edges[None], np.array([7]), {})
    bins = binner.transform(np.r_[values, np.nan][None])[:, 0]
    assert bins.tolist() == [*np.searchsorted(edges, values), 7]


def test_high_cardinality_noise_does_not_leak_the_target():
    rng = np.random.default_rng(0)
    codes, target = rng.integers(500, size=(1, 2000)).astype(float), rng.random(2000) < 0.3
    binned = fit_binner(codes, np.array([500]), target, np.arange(2000)).binned
    assert roc_auc_score(target, binned[:, 0]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_splits_and_pruning_path_match_scikit_learn(seed):
    binned, target = generate_examples(seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(target))
    tree = grow_tree(binned, np.where(target, 1.0, -1.0), weights, depth=3)
    reference = DecisionTreeClassifier(max_depth=3, random_state=0).fit(binned, target, weights)
    assert adjusted_rand_score(tree.find_leaves(binned), reference.apply(binned)) == 1
    expected_alphas = reference.cost_complexity_pruning_path(binned, target, weights).ccp_alphas
    alphas = [step.alpha for step in compute_pruning_path(tree)]
    np.testing.assert_allclose(alphas, expected_alphas, atol=1e-12)


def test_one_standard_error_rule_keeps_only_the_true_split():
    binned, _ = generate_examples(0, row_count=4000)
    target = np.random.default_rng(1).random(4000) < np.where(binned[:, 3] > 30, 0.4, 0.03)
    tree = fit_pruned_tree(binned, target, np.arange(4000), depth=4)
    assert (len(tree.list_leaves()), tree.features[0], tree.thresholds[0]) == (2, 3, 30)


def test_discrete_boosting_matches_the_adaboost_formula():
    binned, target = generate_examples(0)
    labels = np.where(target, 1, -1)
    weights = np.where(target, 0.5 / target.sum(), 0.5 / (~target).sum())
    rounds = run_boosting(binned, target, BoostingParams("discrete", 2, 1.0), max_rounds=8)
    assert len(rounds) == 8
    for boosting_round in rounds:
        reference = DecisionTreeClassifier(max_depth=2).fit(binned, labels, weights)
        predictions = reference.predict(binned)
        error = weights[predictions != labels].sum()
        alpha = np.log((1 - error) / error) / 2
        np.testing.assert_allclose(boosting_round.score_rows(slice(None)), alpha * predictions)
        weights = weights * np.exp(-alpha * labels * predictions)
        weights /= weights.sum()


@pytest.mark.parametrize(
    "feature", [np.arange(100) % 2, np.zeros(100)], ids=["separating", "constant"]
)
def test_discrete_boosting_stops_with_finite_scores(feature):
    binned, target = feature[:, None].astype(np.uint8), np.arange(100) % 2 == 1
    rounds = run_boosting(binned, target, BoostingParams("discrete", 1, 1.0), max_rounds=5)
    assert len(rounds) == 1
    assert np.isfinite(rounds[0].score_rows(slice(None))).all()


def test_contributions_sum_to_the_ensemble_score():
    binned, target = generate_examples(0)
    rounds = run_boosting(binned, target, BoostingParams("gentle", 3, 0.2), max_rounds=20)
    assert len(rounds) == 20
    ensemble = TreeEnsemble.from_rounds(rounds)
    contributions = ensemble.compute_contributions(binned, np.arange(5), column_count=5)
    expected_scores = sum(boosting_round.score_rows(slice(None)) for boosting_round in rounds)
    np.testing.assert_allclose(
        ensemble.base_score + contributions.sum(axis=1), expected_scores, atol=1e-12
    )


@pytest.mark.parametrize(("depth", "column_count"), [(1, 3), (1, 30), (4, 21), (6, 8), (6, 70)])
def test_contributions_match_a_traversal_of_each_tree(depth, column_count):
    rng, tree_count, row_count = np.random.default_rng(depth), 11, 2100
    source_columns = np.r_[0, np.arange(column_count)]
    binned = rng.integers(256, size=(row_count, len(source_columns)), dtype=np.uint8)
    ensemble = TreeEnsemble(
        rng.integers(len(source_columns), size=(tree_count, 2**depth - 1)),
        rng.integers(256, size=(tree_count, 2**depth - 1)),
        rng.normal(size=(tree_count, 2 ** (depth + 1) - 1)),
    )
    expected, rows = np.zeros((row_count, column_count)), np.arange(row_count)
    for tree in range(tree_count):
        nodes, values = np.zeros(row_count, int), ensemble.node_values[tree]
        for _ in range(depth):
            features = ensemble.features[tree, nodes]
            children = 2 * nodes + 1 + (binned[rows, features] > ensemble.thresholds[tree, nodes])
            expected[rows, source_columns[features]] += values[children] - values[nodes]
            nodes = children
    contributions = ensemble.compute_contributions(binned, source_columns, column_count)
    np.testing.assert_allclose(contributions, expected, atol=1e-12)
    last_rows = ensemble.compute_contributions(binned[-3:], source_columns, column_count)
    np.testing.assert_array_equal(last_rows, contributions[-3:])


@pytest.mark.parametrize("column_count", [1, 2, 3, 9])
def test_three_largest_contributions_match_a_stable_sort(column_count):
    contributions = np.random.default_rng(0).integers(-2, 3, (500, column_count)).astype(float)
    expected = np.argsort(-contributions, axis=1, kind="stable")[:, :3].T
    np.testing.assert_array_equal(find_three_largest(contributions)[:column_count], expected)


def test_random_roots_give_consistent_trees_with_or_without_threads():
    binned, target = generate_examples(0)
    binned[:, 3], binned[:, 4] = 0, np.arange(len(target)) % 2  # a constant and a flag
    params, rows = BoostingParams("gentle", 4, 0.2, random_roots=True), np.arange(len(target))
    with ThreadPoolExecutor(2) as pool:
        threaded = list(islice(generate_boosting_rounds(binned, target, rows, params, 0, pool), 30))
    for actual, expected in zip(threaded, run_boosting(binned, target, params, 30), strict=True):
        np.testing.assert_array_equal(actual.node_scores, expected.node_scores)
        row_counts = np.bincount(actual.bottom_nodes, minlength=31)
        np.testing.assert_array_equal(actual.tree.row_counts[15:], row_counts[15:])


def test_a_large_table_learns_an_interaction_of_features_with_no_effect_of_their_own():
    rng, training_count = np.random.default_rng(0), 50_000
    values = rng.normal(size=(20, training_count + 20_000))
    log_odds = values[0] * values[1] + 0.5 * values[2]
    target = rng.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))
    binned, fold_hashes = fit_bin_edges(values, {}).transform(values), np.arange(training_count)
    training, test = slice(training_count), slice(training_count, None)
    ensemble = tune_boosting(binned[training], target[training], fold_hashes, "gentle").ensemble
    scores = ensemble.compute_contributions(binned[test], np.arange(20), 20).sum(axis=1)
    best_auc = roc_auc_score(target[test], log_odds[test])
    assert roc_auc_score(target[test], scores) > best_auc - 0.01


def test_platt_scaling_recovers_known_coefficients_at_one_percent_positives():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=200_000)
    y_true = rng.random(len(scores)) < 1 / (1 + np.exp(5.5 - 1.5 * scores))
    calibration = fit_platt_scaling(scores, y_true)
    assert (calibration.slope, calibration.intercept) == pytest.approx((1.5, -5.5), abs=0.08)


def test_histogram_ranking_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-1, 1, 5000)
    y_true = rng.random(5000) < 1 / (1 + np.exp(-log_odds))
    histogram = compute_log_odds_histogram(log_odds, y_true, (-6, 4))
    metrics = compute_ranking_metrics(histogram, (-6, 4))
    assert metrics.auc == pytest.approx(roc_auc_score(y_true, log_odds), abs=1e-4)
    assert metrics.pr_auc == pytest.approx(average_precision_score(y_true, log_odds), abs=1e-3)
    top_decile = y_true[np.argsort(-log_odds)[:500]]
    assert metrics.deciles[0].lift == pytest.approx(top_decile.mean() / y_true.mean(), abs=0.02)
