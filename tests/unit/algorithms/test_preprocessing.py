import numpy as np
import pytest
from naive import compute_entropy_scores, compute_rank_entropy_weights
from segmill.algorithms.numeric.logarithm import compute_log
from segmill.algorithms.numeric.moments import ValueRange
from segmill.algorithms.preprocessing.entropy_weights import EntropyWeighting, compute_rank_weights
from segmill.algorithms.preprocessing.factor_selection import select_representative_columns
from segmill.algorithms.preprocessing.indicator_scaler import fit_minmax_scaler, fit_robust_scaler
from segmill.algorithms.preprocessing.pca import PrincipalComponents
from segmill.errors import InputError


def test_pca_subtracts_the_mean_before_projecting():
    points = np.array([[1, 1], [1, 2], [4, 4], [5, 4]], float).T
    scores = PrincipalComponents.from_points(points, 1).transform(points)
    assert abs(scores[0, 0]) == pytest.approx(2.441, abs=1e-3)


def test_pca_rejects_more_components_than_features():
    with pytest.raises(InputError, match="`pca` is 3, expected at most 2"):
        PrincipalComponents.from_covariance(np.zeros(2), np.eye(2), 3)


def test_factor_selection_keeps_one_column_per_factor():
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(size=(3, 2000)), 3, axis=0) + rng.normal(0, 0.5, (9, 2000))
    column_indices = select_representative_columns(values).column_indices
    assert sorted(index // 3 for index in column_indices) == [0, 1, 2]


@pytest.mark.parametrize("outlier", [1, 1e30])
def test_entropy_weights_match_the_published_formula_in_any_row_order(outlier):
    values = np.random.default_rng(0).lognormal(size=(3, 5000))
    values[:2, -1], higher_is_better = outlier, [True, False, True]
    scaler = fit_minmax_scaler(values, higher_is_better, ValueRange.from_values(values))
    weighting, scaled = EntropyWeighting.from_sample(scaler, values), scaler.transform(values)
    sums = weighting.compute_sums(scaled)
    expected = compute_entropy_scores(values.T, higher_is_better)[0]
    np.testing.assert_allclose(weighting.compute_weights(sums, 5000), expected, rtol=1e-9)
    parts = [weighting.compute_sums(part) for part in np.split(scaled[:, ::-1], [0, 7], axis=1)]
    assert np.array_equal((parts[0] + parts[1] + parts[2]).value, sums.value)


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_robust_scaler_matches_its_formula(higher_is_better):
    values = np.random.default_rng(0).lognormal(0, 1.5, (1, 1002)) - 0.2
    values[0, 0] = np.nan
    scaler = fit_robust_scaler(values, [higher_is_better])
    filled = np.nan_to_num(values[0], nan=np.nanmedian(values))
    logs = np.sign(filled) * np.log1p(np.abs(filled) / scaler.log_units[0])
    worst, best = np.quantile(logs[1:], [0.01, 0.99] if higher_is_better else [0.99, 0.01])
    fractions = np.maximum((logs - worst) / (best - worst), 0)
    excess = np.log(np.maximum(fractions, 1))
    expected = (np.minimum(fractions, 1) + 0.02 * excess / (0.25 + excess)) * 100 / 1.02
    np.testing.assert_allclose(scaler.transform(values)[0], expected, atol=1e-12, rtol=0)


def test_rank_weights_match_the_entropy_of_mid_rank_percentiles():
    rng = np.random.default_rng(0)
    flags = rng.random((2, 500)) < 0.05
    values = np.vstack([rng.lognormal(size=(2, 500)), rng.poisson(1, 500), flags, np.ones(500)])
    values[1, :200], higher_is_better = np.nan, [True, False, False, True, False, True]
    weights = compute_rank_weights(values, fit_robust_scaler(values, higher_is_better))
    expected = compute_rank_entropy_weights(values.T, higher_is_better)
    np.testing.assert_allclose(weights, expected, atol=1e-12)
    assert weights[-1] == 0


def test_a_median_row_does_not_rescale_the_others_at_any_row_count():
    values = np.random.default_rng(0).lognormal(0, [[0.3], [0.6], [1], [2]], (4, 420))
    for row_count in range(30, 420):
        rows = values[:, :row_count]
        before, after = (
            fit_robust_scaler(sample, [True] * 4).transform(rows)
            for sample in (rows, np.c_[rows, np.median(rows, axis=1)])
        )
        assert np.abs(after - before).mean(axis=1).max() < 1, row_count


def test_the_scale_of_a_sparse_indicator_does_not_jump_at_one_percent_of_rows():
    scaled_values = []
    for zero_count in (1500, 2500):
        values = np.r_[np.zeros(zero_count), np.arange(1, 21)][None]
        scaled_values.append(fit_robust_scaler(values, [True]).transform(values)[0, -20:])
    np.testing.assert_allclose(*scaled_values, atol=5)
    assert len(set(scaled_values[0])) == 20


def test_compiled_logarithm_matches_numpy():
    rng = np.random.default_rng(0)
    values = np.r_[1, 2, 0.5**0.5, 10 ** rng.uniform(-300, 300, 5000), rng.uniform(0.5, 2, 5000)]
    np.testing.assert_allclose(list(map(compute_log, values)), np.log(values), rtol=1e-15)
