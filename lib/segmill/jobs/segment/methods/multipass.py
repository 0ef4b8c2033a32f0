"""Multi-pass k-means: a second k-means, on the rows that the first pass does not set aside."""

import numpy as np

from segmill.algorithms.clustering.kmeans import KMeansFit
from segmill.algorithms.clustering.local_search import run_lloyd_to_convergence, search_centers
from segmill.algorithms.clustering.multipass import initialize_second_pass
from segmill.algorithms.clustering.refinement import compute_previous_centers, select_centers
from segmill.algorithms.metrics.cluster_quality import compute_separation
from segmill.algorithms.numeric.distances import find_nearest_centers
from segmill.jobs.common.output import RunFragment
from segmill.jobs.segment.methods.first_pass import (
    FirstPassFit,
    fit_first_pass,
    get_max_k,
)
from segmill.jobs.segment.models.first_pass import MultipassModel
from segmill.jobs.segment.problem import ClusteringProblem, SampleFit
from segmill.progress import log_progress

_CLUSTERS_PER_SEGMENT = 10  # the published method uses 5 to 20
_MIN_FIRST_K = 50


def fit_multipass(problem: ClusteringProblem) -> SampleFit:
    """Run the first pass, then the second for k and for each further cut."""
    options = problem.options
    first = fit_first_pass(problem, max(_CLUSTERS_PER_SEGMENT * get_max_k(problem), _MIN_FIRST_K))
    k, k_fragment = problem.resolve_k(first.inliers)
    log_progress("Second pass")
    fits = {cut: _run_second_pass(first, cut, options.starts) for cut in {k, *options.cuts}}
    previous_centers = None
    if (clusters := problem.previous_clusters) is not None:
        previous_centers = compute_previous_centers(first.inliers, clusters[first.is_inlier])
    centers = select_centers(first.inliers, fits.pop(k), previous_centers)
    cuts = {cut: fit.centers for cut, fit in fits.items()}

    baseline = search_centers(problem.sample, k)
    baseline_fragment = RunFragment(
        summary={
            "plain_kmeans": {
                "sse": baseline.sse,
                "separation": compute_separation(baseline.centers),
            }
        }
    )
    model = problem.build_model(MultipassModel, centers, first_pass=first.first_pass, cuts=cuts)
    return SampleFit(model, first.fragment + k_fragment + baseline_fragment)


def _run_second_pass(first: FirstPassFit, k: int, start_rule: str) -> KMeansFit:
    """Fit k centers, that of the largest cluster first."""
    initial_centers = initialize_second_pass(first.first_pass, k, start_rule)
    fit = run_lloyd_to_convergence(first.inliers, initial_centers)
    sizes = np.bincount(find_nearest_centers(first.inliers.points, fit.centers).labels, minlength=k)
    return KMeansFit(fit.centers[np.argsort(-sizes, kind="stable")], fit.sse)
