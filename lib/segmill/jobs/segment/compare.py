"""Runs every clustering method on one table, at one k."""

import time
from dataclasses import dataclass, replace

import numpy as np

from segmill.algorithms.metrics.agreement import compute_adjusted_rand_index
from segmill.algorithms.numeric.threads import limit_blas_threads
from segmill.inputs.sources import Input
from segmill.jobs.segment.fitting import FIT_FUNCTIONS, fit_on_sample, refine_on_all_rows
from segmill.jobs.segment.job import SEGMENT_JOB, build_problem
from segmill.jobs.segment.metrics import compute_cluster_metrics
from segmill.jobs.segment.problem import ClusteringProblem
from segmill.options.jobs.segment import CompareOptions, SegmentOptions
from segmill.options.parsing import parse_options
from segmill.progress import log_progress
from segmill.spark.dataset import LocalDataset


@dataclass(frozen=True)
class MethodComparison:
    """One row of `segmill.compare`. The field names are its column names."""

    method: str
    k: int
    sse: float
    separation: float | None
    silhouette: float | None
    davies_bouldin: float | None
    stability: float
    set_aside: int
    seconds: float


def compare_methods(data: Input, options: CompareOptions) -> list[MethodComparison]:
    """Fit and rate each method on the same features, with the same k."""
    segment_options = parse_options(SegmentOptions, dict(options))
    plan = SEGMENT_JOB.build_plan(data, segment_options, previous=None, registry={})
    with limit_blas_threads():
        problem = build_problem(plan)
        k = problem.resolve_k(problem.sample).k
        return [
            _evaluate_method(
                replace(problem, options=segment_options.model_copy(update={"method": method}), k=k)
            )
            for method in FIT_FUNCTIONS
        ]


def _evaluate_method(problem: ClusteringProblem) -> MethodComparison:
    log_progress(f"Method {problem.options.method}")
    start_time = time.perf_counter()
    fit = refine_on_all_rows(problem, fit_on_sample(problem).model)
    seconds = time.perf_counter() - start_time

    sample, statistics = problem.customers.sample, fit.assignment.aggregate
    clusters = fit.model.predict(sample).clusters
    half_models = [fit_on_sample(_select_half(problem, offset)).model for offset in (0, 1)]
    agreements = [
        compute_adjusted_rand_index(clusters, model.predict(sample).clusters)
        for model in half_models
    ]
    metrics = compute_cluster_metrics(
        fit.model.centers, statistics.job.lloyd, problem.sample, clusters
    )
    return MethodComparison(
        method=problem.options.method,
        k=fit.model.k,
        sse=metrics.sse,
        separation=metrics.separation,
        silhouette=metrics.silhouette,
        davies_bouldin=metrics.davies_bouldin,
        stability=float(np.mean(agreements)),
        set_aside=int(statistics.clusters.sizes[0]),
        seconds=seconds,
    )


def _select_half(problem: ClusteringProblem, offset: int) -> ClusteringProblem:
    """Return the problem on every second sampled row, starting at `offset`."""
    rows, customers = np.arange(offset, len(problem.sample), 2), problem.customers
    blocks = LocalDataset(customers.table.frame.sparkSession, [customers.sample[rows]])
    return replace(problem, sample=problem.sample[rows], blocks=blocks)
