"""Fuzzy c-means, started from k-means."""

from segmill.algorithms.clustering.fuzzy import (
    FuzzyStatistics,
    has_distinct_centers,
    run_c_means,
    select_fuzziness,
)
from segmill.jobs.common.output import RunFragment
from segmill.jobs.segment.methods.kmeans import fit_kmeans
from segmill.jobs.segment.models.fuzzy import FuzzyModel
from segmill.jobs.segment.problem import ClusteringProblem, SampleFit

# C-means converges on these rows first, so that few iterations need the whole sample.
_WARM_START_ROWS = 10_000
_MAX_FULL_SAMPLE_ITERATIONS = 50


def fit_fuzzy(problem: ClusteringProblem) -> SampleFit:
    """Run c-means on the sample, by default at the highest fuzziness that keeps centers apart."""
    sample, kmeans_fit = problem.sample, fit_kmeans(problem)
    initial_centers, fragment = kmeans_fit.model.centers, kmeans_fit.fragment
    fuzziness = problem.options.fuzziness or select_fuzziness(sample, initial_centers)
    centers = run_c_means(sample[:_WARM_START_ROWS], initial_centers, fuzziness)
    centers = run_c_means(sample, centers, fuzziness, max_iterations=_MAX_FULL_SAMPLE_ITERATIONS)
    if not has_distinct_centers(initial_centers, centers):
        fragment += RunFragment(notes=[{"note": "collapsed", "m": fuzziness}])
    return SampleFit(problem.build_model(FuzzyModel, centers, fuzziness=fuzziness), fragment)


def summarize_fuzzy(model: FuzzyModel, statistics: FuzzyStatistics) -> RunFragment:
    """Return the method's own metrics, from the `statistics` of the last pass."""
    return RunFragment(summary={"fuzziness": model.fuzziness, "objective": statistics.objective})
