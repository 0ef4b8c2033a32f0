"""The selection of k, and the test for clusters at any k."""

import numpy as np
import pytest
from helpers import generate_blobs
from segmill.algorithms.clustering.k_selection import select_k
from segmill.algorithms.clustering.kmeans import WeightedPoints
from segmill.algorithms.clustering.tendency import detect_clusters
from segmill.algorithms.metrics.cluster_quality import compute_standardized_separation


def test_small_separated_clusters_are_counted():
    points, labels = generate_blobs(10_000, 13, feature_count=5, seed=1, min_separation=8)
    is_kept = np.random.default_rng(0).random(len(labels)) < np.geomspace(0.02, 1, 13)[labels]
    selection = select_k(WeightedPoints.from_points(points[is_kept].T), 9, 15)
    assert (selection.k, selection.has_clusters, selection.runners_up) == (13, True, ())


def test_clusters_in_many_dimensions_are_counted():
    rng = np.random.default_rng(1)
    centers = rng.normal(size=(100, 6)) * 0.6
    labels = rng.choice(6, 2000, p=rng.dirichlet(np.full(6, 5.0)))
    points = centers[:, labels] + rng.normal(size=(100, 2000))
    assert select_k(WeightedPoints.from_points(points), 3, 8).k == 6


def test_a_square_without_clusters_is_divided_into_quadrants():
    points = np.random.default_rng(0).uniform(size=(2, 2000))
    selection = select_k(WeightedPoints.from_points(points), 3, 10)
    assert (selection.k, selection.has_clusters) == (4, False)
    assert len({selection.k, *selection.runners_up}) == 3
    assert selection.metrics[1].largest_share == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("feature_count", [1, 2, 11, 100])
@pytest.mark.parametrize("distribution", ["normal", "uniform"])
def test_no_clusters_are_detected_in_noise(distribution, feature_count):
    points = getattr(np.random.default_rng(0), distribution)(size=(feature_count, 2000))
    assert not detect_clusters(WeightedPoints.from_points(points))


def test_rounding_and_a_rare_flag_are_no_clusters():
    rng = np.random.default_rng(0)
    points = np.array([*rng.normal(0, 2, (2, 2000)).round(), rng.random(2000) < 0.01])
    assert not detect_clusters(WeightedPoints.from_points(points))


@pytest.mark.parametrize(("k", "feature_count"), [(2, 1), (3, 2), (40, 2), (25, 11), (5, 100)])
def test_any_number_of_clusters_is_detected(k, feature_count):
    points = generate_blobs(2000, k, feature_count)[0]
    assert detect_clusters(WeightedPoints.from_points(points.T))


def test_clusters_in_one_of_many_columns_are_detected():
    points = np.random.default_rng(0).normal(size=(8, 2000))
    points[0, ::2] += 5
    assert detect_clusters(WeightedPoints.from_points(points / points.std(axis=1, keepdims=True)))


def test_the_halves_of_a_uniform_column_are_root_twelve_deviations_apart():
    points = np.array([np.linspace(0, 4, 1000), np.random.default_rng(0).normal(0, 50, 1000)])
    labels, centers = (points[0] > 2).astype(int), np.array([[1.0, 0], [3, 0]])
    assert compute_standardized_separation(points, labels, centers) == pytest.approx(12**0.5, 0.01)
