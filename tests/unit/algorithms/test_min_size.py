"""Setting aside and absorbing the clusters that are below a minimum size."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from segmill.algorithms.clustering.kmeans import WeightedPoints
from segmill.algorithms.clustering.local_search import search_centers
from segmill.algorithms.clustering.min_size import (
    absorb_small_clusters,
    flag_outliers,
    set_aside_small_groups,
)


def generate_groups(sizes, means):
    rng = np.random.default_rng(0)
    groups = [rng.normal(mean, size=(size, 2)) for size, mean in zip(sizes, means, strict=True)]
    return WeightedPoints.from_points(np.vstack(groups).T)


def count_nearest(sample, centers):
    return np.bincount(cdist(sample.points.T, centers).argmin(axis=1), minlength=len(centers))


def test_more_scattered_outliers_than_centers_are_all_set_aside():
    angles = np.linspace(0, 6, 12)
    outliers = np.c_[np.cos(angles), np.sin(angles)] * np.geomspace(2e3, 1e7, 12)[:, None]
    sample = generate_groups([300, 200] + [1] * 12, [(0, 0), (10, 0), *outliers])
    centers, regions = set_aside_small_groups(sample, search_centers(sample, 2).centers, 10)
    assert np.flatnonzero(flag_outliers(sample.points, regions)).tolist() == list(range(500, 512))
    assert sorted(count_nearest(sample[:500], centers)) == [200, 300]


@pytest.mark.parametrize(("group_size", "min_size"), [(10, 10), (100, 150)])
def test_a_group_of_the_minimum_size_or_a_large_share_is_not_set_aside(group_size, min_size):
    sample = generate_groups([400, 300, group_size], [(0, 0), (10, 0), (0, 200)])
    assert set_aside_small_groups(sample, search_centers(sample, 3).centers, min_size)[1] == ()


def test_a_group_is_not_set_aside_if_too_few_distinct_points_would_remain():
    sample = WeightedPoints.from_points(np.array([[0.0] * 100 + [1.0] * 100 + [50.0]]))
    assert set_aside_small_groups(sample, np.array([[0.0], [1], [50]]), 10)[1] == ()


@pytest.mark.parametrize("min_size", [60, 150, 186])
def test_absorbing_gives_every_cluster_the_minimum_size(min_size):
    sample = generate_groups([700, 400, 100, 40], [(0, 0), (8, 0), (0, 8), (14, 6)])
    centers = absorb_small_clusters(sample, search_centers(sample, 4).centers, min_size)
    assert len(centers) == 4 and count_nearest(sample, centers).min() >= min_size


def test_absorbing_an_extreme_row_keeps_the_centers_among_the_others():
    sample = generate_groups([100, 100, 1], [(0, 0), (10, 0), (1e6, 0)])
    centers = absorb_small_clusters(sample, search_centers(sample, 2).centers, 10)
    assert sorted(count_nearest(sample, centers)) == [100, 101]


def test_absorbing_fails_if_ties_allow_no_division():
    sample = WeightedPoints.from_points(np.array([[0.0] * 90 + [1.0] * 10]))
    assert absorb_small_clusters(sample, np.array([[0.0], [1.0]]), 20) is None
