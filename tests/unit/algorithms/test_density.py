"""Merging by density, against the labels of generated shapes."""

import numpy as np
import pytest
from segmill.algorithms.clustering.contact_graph import ContactGraph
from segmill.algorithms.clustering.modes import compute_mode_significances
from segmill.algorithms.numeric.threads import limit_blas_threads

from benchmarks import density as benchmark


@pytest.fixture(autouse=True)
def use_one_thread():
    with limit_blas_threads():
        yield


def generate_shuffled(generate, row_count, seed):
    rng = np.random.default_rng([seed, row_count])
    points, labels = generate(rng, row_count)
    order = rng.permutation(len(points))
    return points[order], labels[order]


@pytest.mark.parametrize(
    ("generate", "row_count", "seed"),
    [
        (benchmark.generate_touching, 250, 2),
        (benchmark.generate_unequal_shapes, 10_000, 2),
        (benchmark.generate_unequal_densities, 500, 0),
    ],
)
def test_merging_recovers_the_generated_shapes(generate, row_count, seed):
    scores = benchmark.score_merge(*generate_shuffled(generate, row_count, seed))
    assert scores["rand_index"] >= 0.85


def test_selection_counts_close_clusters_beside_distant_ones():
    rng = np.random.default_rng(0)
    centers = np.array([(0, 0), (5, 0), (0, 5), (5, 5), (25, 2), (-20, 2), (2, 25), (2, -20)])
    selection = benchmark.select_k(rng.normal(centers[rng.integers(8, size=480)], 0.9))
    assert (selection.k, selection.has_clusters) == (8, True)


def test_selection_reports_no_clusters_in_uniform_data():
    assert not benchmark.select_k(np.random.default_rng(0).random((200, 2))).has_clusters


@pytest.mark.parametrize("k", [1, 2, 5, 11, 12])
def test_partition_of_duplicated_points_has_exactly_k_groups(k):
    centers = np.random.default_rng(0).normal(size=(12, 3))
    graph = ContactGraph.from_points(np.repeat(centers, 7, axis=0).T, centers)
    assert set(graph.partition_vertices(k)) == set(range(k))


def test_mode_significances_ignore_scale_order_and_duplicates():
    rng = np.random.default_rng(0)
    points = rng.normal(np.repeat([[0, 7, 14], [0, 0, 0]], 150, axis=1))
    significances = compute_mode_significances(points)
    assert (significances > 20).sum() == 2
    transformed = 4 * rng.permutation(np.tile(points, 2), axis=1)
    np.testing.assert_allclose(compute_mode_significances(transformed), significances, atol=1e-9)
