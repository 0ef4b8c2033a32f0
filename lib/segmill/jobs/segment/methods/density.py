"""Density merging: groups the first pass's clusters, which gives segments of any shape."""

import numpy as np

from segmill.algorithms.clustering.density import (
    DEFAULT_FIRST_K,
    merge_clusters,
    select_k_by_contact,
)
from segmill.algorithms.clustering.kmeans import compute_cluster_means
from segmill.jobs.common.selection_summary import summarize_k_selection
from segmill.jobs.segment.methods.first_pass import fit_first_pass
from segmill.jobs.segment.models.first_pass import DensityModel
from segmill.jobs.segment.problem import ClusteringProblem, SampleFit


def fit_density(problem: ClusteringProblem) -> SampleFit:
    """Run the first pass, then cut its contact graph for k and for each further cut."""
    options, first = problem.options, fit_first_pass(problem, DEFAULT_FIRST_K)
    first_pass, k, fragment = first.first_pass, problem.k, first.fragment
    if k is None:
        selection = select_k_by_contact(
            first.inliers, first_pass, options.k_range[1], options.min_k
        )
        k, fragment = selection.k, fragment + summarize_k_selection(selection)
    cuts = {
        cut: merge_clusters(first.inliers.points, first_pass, cut) for cut in {k, *options.cuts}
    }
    groups, clusters = cuts.pop(k), first_pass.inlier_clusters
    centers = compute_cluster_means(
        clusters, groups[~first_pass.is_outlier], k, np.zeros(len(clusters))
    )
    model = problem.build_model(
        DensityModel, centers, first_pass=first_pass, cluster_groups=groups, cuts=cuts
    )
    return SampleFit(model, fragment)
