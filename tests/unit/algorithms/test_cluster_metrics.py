import numpy as np
import pytest
from helpers import generate_blobs
from segmill.algorithms.clustering.matching import match_clusters
from segmill.algorithms.metrics.agreement import compute_adjusted_rand_index
from segmill.algorithms.metrics.cluster_quality import (
    SilhouetteScorer,
    compute_calinski_harabasz,
    compute_davies_bouldin,
)
from sklearn import metrics
from sklearn.cluster import KMeans


def test_cluster_metrics_match_scikit_learn():
    points, true_labels = generate_blobs(600, 4, 3, min_separation=2)
    labels = KMeans(5, random_state=0, tol=0).fit_predict(points)
    centers = np.array([points[labels == label].mean(axis=0) for label in range(5)])
    distances = np.linalg.norm(points - centers[labels], axis=1)
    mean_distances = np.bincount(labels, distances) / np.bincount(labels)
    total_sse = points.var(axis=0).sum() * 600
    assert [
        SilhouetteScorer(points.T).score_labels(labels),
        compute_davies_bouldin(centers, mean_distances),
        compute_calinski_harabasz(total_sse, (distances**2).sum(), 600, 5),
        compute_adjusted_rand_index(labels, true_labels),
    ] == pytest.approx(
        [
            metrics.silhouette_score(points, labels),
            metrics.davies_bouldin_score(points, labels),
            metrics.calinski_harabasz_score(points, labels),
            metrics.adjusted_rand_score(labels, true_labels),
        ]
    )


def test_match_clusters_is_optimal_where_greedy_matching_is_not():
    labels = np.repeat([0, 0, 1], [10, 9, 9])
    previous_labels = np.repeat([0, 1, 0], [10, 9, 9])
    assert match_clusters(labels, previous_labels, 2, 2) == {0: 1, 1: 0}
