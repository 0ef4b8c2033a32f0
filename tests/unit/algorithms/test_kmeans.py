from itertools import combinations

import numpy as np
import pytest
from helpers import generate_blobs, has_zero_centroid_index
from hypothesis import given, settings
from hypothesis import strategies as st
from segmill.algorithms.clustering.k_selection import select_k
from segmill.algorithms.clustering.kmeans import LloydStatistics, WeightedPoints, run_lloyd
from segmill.algorithms.clustering.kmeans_1d import compute_optimal_centers
from segmill.algorithms.clustering.local_search import search_centers
from segmill.algorithms.clustering.refinement import fit_centers, propose_centers
from segmill.algorithms.numeric.distances import find_nearest_centers
from segmill.errors import InputError
from sklearn.cluster import KMeans


def compute_statistics(points, id_hashes, centers):
    labels, squared_distances = find_nearest_centers(points, centers)
    return LloydStatistics.from_assignments(
        points, id_hashes, labels, squared_distances, len(centers)
    )


def test_lloyd_matches_scikit_learn():
    points = np.random.default_rng(0).normal(size=(800, 4))
    expected = KMeans(6, init=points[:6], n_init=1, tol=0, max_iter=1000).fit(points)
    fit = run_lloyd(WeightedPoints.from_points(points.T), points[:6])
    np.testing.assert_allclose(fit.centers, expected.cluster_centers_, atol=1e-10)
    assert fit.sse == pytest.approx(expected.inertia_)


def test_lloyd_statistics_merge_to_those_of_all_rows():
    points, id_hashes = np.random.default_rng(0).normal(size=(3, 2000)), np.arange(2000)
    centers = points[:, :4].T
    expected = compute_statistics(points, id_hashes, centers)
    left = compute_statistics(points[:, :700], id_hashes[:700], centers)
    merged = compute_statistics(points[:, 700:], id_hashes[700:], centers) + left
    assert np.array_equal(merged.compute_centers(), expected.compute_centers())
    assert np.array_equal(merged.farthest_rows.id_hashes, expected.farthest_rows.id_hashes)
    labels, squared_distances = find_nearest_centers(points, centers)
    assert merged.cluster_sse == pytest.approx(np.bincount(labels, squared_distances))
    assert merged.cluster_distance_sums == pytest.approx(
        np.bincount(labels, np.sqrt(squared_distances))
    )


@pytest.mark.parametrize(
    ("k", "feature_count", "min_separation"), [(15, 2, 4), (31, 2, 4.5), (50, 2, 5), (20, 8, 6)]
)
def test_local_search_recovers_every_cluster(k, feature_count, min_separation):
    points, true_labels = generate_blobs(150 * k, k, feature_count, k, min_separation)
    centers = search_centers(WeightedPoints.from_points(points.T), k).centers
    assert has_zero_centroid_index(centers, points, true_labels)


def test_propose_centers_recovers_a_distant_cluster_missing_from_the_sample():
    points = np.hstack([generate_blobs(5000, 3)[0].T, np.full((2, 5), 1000.0)])
    id_hashes = np.arange(points.shape[1])
    sample = WeightedPoints.from_points(points[:, :500], weight=10)
    centers = fit_centers(sample, 4, None)
    statistics = compute_statistics(points, id_hashes, centers)
    proposal = propose_centers(sample, id_hashes[:500], centers, statistics)
    assert [1000, 1000] in proposal.tolist()


def test_propose_centers_returns_none_at_convergence():
    points, id_hashes = generate_blobs(1000, 3)[0].T, np.arange(1000)
    sample = WeightedPoints.from_points(points)
    centers = fit_centers(sample, 3, None)
    statistics = compute_statistics(points, id_hashes, centers)
    assert propose_centers(sample, id_hashes, centers, statistics) is None


@pytest.mark.parametrize("k", [3, 8, 19])
def test_select_k_finds_the_true_k_with_nonincreasing_sse(k):
    points = generate_blobs(3000, k, seed=k, min_separation=6)[0]
    selection = select_k(WeightedPoints.from_points(points.T), 3, 20)
    assert (selection.k, selection.has_clusters) == (k, True)
    assert [row.k for row in selection.metrics] == list(range(3, 21))
    assert (np.diff([row.sse for row in selection.metrics]) <= 0).all()


@pytest.mark.parametrize("distribution", ["normal", "uniform"])
def test_select_k_reports_data_without_clusters(distribution):
    points = getattr(np.random.default_rng(0), distribution)(size=(4, 2000))
    assert not select_k(WeightedPoints.from_points(points), 3, 10).has_clusters


def test_select_k_rejects_identical_points():
    with pytest.raises(InputError, match="only 1 distinct feature vector, expected at least 3"):
        select_k(WeightedPoints.from_points(np.ones((2, 100))), 3, 10)


@settings(deadline=None)  # the first example compiles the kernel
@given(st.sets(st.integers(0, 200), min_size=4, max_size=10), st.integers(1, 4))
def test_one_dimensional_kmeans_matches_exhaustive_search(numbers, k):
    values = np.array(sorted(numbers), float)
    expected_sse = min(
        sum(interval.var() * len(interval) for interval in np.split(values, boundaries))
        for boundaries in combinations(range(1, len(values)), k - 1)
    )
    centers = compute_optimal_centers(values, np.ones(len(values)), k)
    assert ((values - centers) ** 2).min(axis=0).sum() == pytest.approx(expected_sse)
