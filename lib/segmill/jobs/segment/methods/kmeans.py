"""K-means, from the local search or the rank start."""

from segmill.algorithms.clustering.refinement import fit_centers
from segmill.jobs.common.rank_start import RankProblem, fit_rank_kmeans
from segmill.jobs.segment.models.kmeans import KMeansModel
from segmill.jobs.segment.problem import ClusteringProblem, SampleFit
from segmill.progress import log_progress


def fit_kmeans(problem: ClusteringProblem) -> SampleFit:
    """Search the sample for centers, or run the rank start on all rows."""
    k, fragment = problem.resolve_k(problem.sample)
    log_progress(f"Finding {k} segments")
    if problem.options.init == "rank":
        transform = problem.feature_transform.transform
        centers = fit_rank_kmeans(RankProblem.from_customers(problem.customers, transform), k)
    else:
        centers = fit_centers(problem.sample, k, problem.previous_clusters)
    return SampleFit(problem.build_model(KMeansModel, centers), fragment)
