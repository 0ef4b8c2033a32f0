import math
from fractions import Fraction

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata
from segmill.algorithms.numeric.arrays import compute_median, rank_descending
from segmill.algorithms.numeric.distances import (
    compute_squared_distances,
    find_nearest_centers,
    find_two_nearest_centers,
)
from segmill.algorithms.numeric.exact_sum import compute_exact_gram, compute_exact_sums
from segmill.algorithms.numeric.moments import Moments
from segmill.algorithms.numeric.order_statistics import QUARTILES, rank_groups
from segmill.algorithms.numeric.threads import limit_blas_threads
from threadpoolctl import threadpool_info

TERMS = st.lists(st.floats(-1e30, 1e30).filter(lambda x: x == 0 or abs(x) > 1e-30), max_size=60)


@settings(deadline=None)  # the first example compiles the kernels
@given(TERMS, st.randoms())
def test_exact_sum_is_independent_of_order_and_partitioning(values, random):
    total = compute_exact_sums(np.array([values]))
    random.shuffle(values)
    split_index = random.randint(0, len(values))
    left, right = np.array([values[:split_index]]), np.array([values[split_index:]])
    assert (compute_exact_sums(left) + compute_exact_sums(right)).value == total.value
    assert total.fractions[0] == sum(map(Fraction, values))
    assert math.isclose(total.value[0], math.fsum(values), rel_tol=1e-15)


def test_exact_gram_is_independent_of_order_and_partitioning():
    values = np.random.default_rng(0).normal(size=(5, 3000)) * [[1], [10], [1e6], [1e-3], [1]]
    bounds = np.abs(values).max(axis=1)
    gram = compute_exact_gram(values, bounds).value
    left, right = values[:, :777], values[:, 777:][:, ::-1]
    merged = compute_exact_gram(right, bounds) + compute_exact_gram(left, bounds)
    assert np.array_equal(gram, merged.value)
    np.testing.assert_allclose(gram, values @ values.T, rtol=1e-7)


def test_moments_skip_nan_and_stay_accurate_at_a_large_offset():
    rng = np.random.default_rng(0)
    values, groups = 1e9 + rng.normal(size=(2, 500)), rng.integers(3, size=500)
    values[rng.random(values.shape) < 0.2] = np.nan
    moments = Moments.from_values(values, np.full(2, 1e9), groups, 3)
    for group in range(3):
        members = values[:, groups == group]
        np.testing.assert_allclose(moments.mean[group], np.nanmean(members, axis=1), rtol=1e-14)
        np.testing.assert_allclose(moments.std[group], np.nanstd(members, axis=1), rtol=1e-6)


@settings(deadline=None)
@given(st.integers(1, 9), st.integers(1, 600))
def test_nearest_centers_are_independent_of_batch_boundaries(feature_count, start):
    rng = np.random.default_rng(feature_count)
    points, centers = rng.normal(size=(feature_count, 700)), rng.normal(size=(6, feature_count))
    labels, squared_distances = find_nearest_centers(points, centers)
    batch = find_nearest_centers(points[:, start:], centers)
    assert np.array_equal(batch.squared_distances, squared_distances[start:])
    assert np.array_equal(labels, ((points.T[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1))


def test_two_nearest_centers_match_sorted_distances():
    rng = np.random.default_rng(0)
    points, centers = rng.normal(size=(5, 700)), rng.normal(size=(6, 5))
    expected = ((points.T[:, None] - centers) ** 2).sum(axis=2).argsort(axis=1)
    nearest = find_two_nearest_centers(points, centers)
    assert np.array_equal(nearest.labels, expected[:, 0])
    assert np.array_equal(nearest.second_labels, expected[:, 1])


def test_rank_descending_prepends_zero_and_keeps_ties_in_order():
    assert rank_descending(np.array([5, 9, 5, 1])).tolist() == [0, 2, 1, 3, 4]


def test_limit_blas_threads_restores_the_thread_counts():
    def get_thread_counts():
        return [pool["num_threads"] for pool in threadpool_info()]

    original_counts = get_thread_counts()
    with limit_blas_threads():
        assert set(get_thread_counts()) == {1}
    assert get_thread_counts() == original_counts


@given(seed=st.integers(0, 2**32), exponent_range=st.sampled_from([1, 30, 140]))
def test_grouped_sums_are_exact_at_any_spread_of_magnitudes(seed, exponent_range):
    rng = np.random.default_rng(seed)
    values = rng.uniform(-2, 2, 3000) * 2.0 ** rng.integers(-exponent_range, exponent_range, 3000)
    values[rng.integers(3000, size=9)] = np.nan
    groups = rng.choice([-1, 0, 2], 3000, p=[0.1, 0.8, 0.1])
    expected = [sum(map(Fraction, values[(groups == g) & ~np.isnan(values)])) for g in range(3)]
    assert compute_exact_sums(values[None], groups, 3).fractions[:, 0].tolist() == expected


@given(
    seed=st.integers(0, 2**32),
    scale=st.sampled_from([1e-30, 1.0, 1e17, 1e30]),
    noise=st.sampled_from([0.0, 1e-9, 1e-6, 0.3]),
    offset=st.sampled_from([0.0, 1e6]),
)
def test_nearest_centers_are_exact_despite_the_float32_estimate(seed, scale, noise, offset):
    """Points on a grid tie, and a little noise turns the ties into near ties."""
    rng = np.random.default_rng(seed)
    feature_count, k = rng.integers(2, 12), rng.integers(11, 30)
    grid = rng.integers(4, size=(feature_count, 10_000))
    points = (grid + noise * rng.normal(size=grid.shape) + offset) * scale
    centers = (rng.integers(4, size=(k, feature_count)) + offset) * scale
    all_distances = compute_squared_distances(points, centers)
    labels, squared_distances = find_nearest_centers(points, centers)
    assert np.array_equal(labels, all_distances.argmin(axis=0))
    assert np.array_equal(squared_distances, all_distances.min(axis=0))


@given(seed=st.integers(0, 2**32), row_count=st.integers(2, 80))
def test_order_statistics_equal_those_of_numpy_and_scipy(seed, row_count):
    rng = np.random.default_rng(seed)
    present, groups = rng.normal(size=row_count).round(1), np.arange(row_count + 1) % 2
    values = np.append(present, np.nan)
    ranks, midranks = rank_groups(values, groups, 3), rankdata(present) - (row_count + 1) / 2
    for group in (0, 1):
        is_member = groups[:-1] == group
        assert ranks.rank_sums[group] == midranks[is_member].sum()
        assert np.array_equal(ranks.quartiles[group], np.quantile(present[is_member], QUARTILES))
    assert ranks.counts[2] == 0 and np.isnan(ranks.quartiles[2]).all()
    assert compute_median(values) == np.median(present)
