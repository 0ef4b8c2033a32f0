import numpy as np
import pytest
from helpers import generate_blobs
from segmill.algorithms.clustering.fuzzy import (
    FuzzyStatistics,
    compute_memberships,
    run_c_means,
    select_fuzziness,
)
from segmill.algorithms.clustering.kmeans import WeightedPoints
from segmill.algorithms.clustering.local_search import search_centers
from segmill.algorithms.metrics.cluster_quality import compute_separation
from segmill.algorithms.numeric.distances import compute_squared_distances
from skfuzzy import cmeans


@pytest.mark.parametrize("fuzziness", [2.0, 1.25, 1.7])
def test_c_means_matches_scikit_fuzzy(fuzziness):
    points = generate_blobs(400, 3, 3, min_separation=3)[0].T
    initial_centers = points.T[:3] + 0.1
    memberships = compute_memberships(compute_squared_distances(points, initial_centers), fuzziness)
    expected = cmeans(points, 3, fuzziness, error=0, maxiter=7, init=memberships)[0]
    sample = WeightedPoints.from_points(points)
    centers = run_c_means(sample, initial_centers, fuzziness, tolerance=0, max_iterations=7)
    np.testing.assert_allclose(centers, expected, atol=1e-8)


def test_merged_fuzzy_statistics_give_one_c_means_iteration():
    points = generate_blobs(400, 3, 4)[0].T
    centers = points.T[:3] + 0.1

    def compute_statistics(block):
        squared_distances = compute_squared_distances(block, centers)
        memberships = compute_memberships(squared_distances, 2)
        return FuzzyStatistics.from_memberships(block, memberships, squared_distances, 2)

    merged = compute_statistics(points[:, 150:]) + compute_statistics(points[:, :150])
    assert np.array_equal(merged.centers, compute_statistics(points).centers)
    expected = run_c_means(WeightedPoints.from_points(points), centers, 2, max_iterations=1)
    np.testing.assert_allclose(merged.centers, expected)


def test_point_on_a_center_has_full_membership():
    assert compute_memberships(np.array([[0.0], [2.0]]), 2).tolist() == [[1], [0]]


def test_selected_fuzziness_prevents_center_collapse():
    sample = WeightedPoints.from_points(np.random.default_rng(0).normal(size=(8, 3000)))
    initial_centers = search_centers(sample, 25).centers
    assert compute_separation(run_c_means(sample, initial_centers, 2)) < 0.1
    fuzziness = select_fuzziness(sample, initial_centers)
    assert compute_separation(run_c_means(sample, initial_centers, fuzziness)) > 1
