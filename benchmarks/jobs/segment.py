"""`segment` with k-means: against its peers, by input shape, and with k selection.

segmill has its default options, so it standardizes. The generated columns share a unit, so the
peers skip that step. On lognormal columns they get the logarithm that segmill has to detect.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import segmill
from pyspark.sql import functions as F
from segmill.ml import KMeans

from benchmarks import baselines, peers
from benchmarks.context import Contender, count_assignments
from benchmarks.evaluation import compute_sse_share
from benchmarks.inputs import get_parquet_original, prepare_blobs, prepare_delta_copy

ROW_COUNT, K = 5_000_000, 25
LOG_OFFSET = 0.28  # the 10th percentile of the standard lognormal, as segmill selects
prepare_main_input = partial(prepare_blobs, feature_count=11, k=K)
_prepare_lognormal = partial(prepare_blobs, k=1, center_std=0.0, shape="lognormal")


class InputShape(NamedTuple):
    """`prepare_input(row_count)` returns the input's path."""

    label: str
    row_count: int
    k: int
    prepare_input: Callable[[int], str]
    log_offset: float | None = None


SHAPES = {
    "narrow": InputShape("3M x 3", 3_000_000, 3, partial(prepare_blobs, feature_count=3, k=3)),
    "wide": InputShape(
        "300,000 x 300",
        300_000,
        10,
        partial(prepare_blobs, feature_count=300, k=10, center_std=0.4),
    ),
    "many_files": InputShape(
        "3M x 9, 2,000 files",
        3_000_000,
        15,
        lambda row_count: prepare_blobs(row_count, 9, 15, file_count=row_count // 1500),
    ),
    "text_ids": InputShape(
        "3M x 15, text ids",
        3_000_000,
        12,
        partial(prepare_blobs, feature_count=15, k=12, text_ids=True),
    ),
    "skewed_wide": InputShape(
        "500,000 x 150, skewed, no clusters",
        500_000,
        12,
        partial(_prepare_lognormal, feature_count=150),
        LOG_OFFSET,
    ),
    "skewed_large_k": InputShape(
        "1M x 10, skewed, no clusters",
        1_000_000,
        150,
        partial(_prepare_lognormal, feature_count=10),
        LOG_OFFSET,
    ),
}


def benchmark_parquet(context):
    """Against the sampled baseline, MLlib, and faiss as the reference without Spark."""
    return context.compare(
        "segment 5M x 11, k 25, Parquet",
        prepare_main_input,
        ROW_COUNT,
        build_segmill(context, k=K),
        *_build_peers(context, K),
        Contender(
            "faiss, one process", lambda path, seed: peers.run_faiss(path, K, seed), evaluate_labels
        ),
    )


def benchmark_delta(context):
    """The same rows, as a Delta table."""
    return context.compare(
        "segment 5M x 11, k 25, Delta",
        lambda row_count: prepare_delta_copy(context, prepare_main_input(row_count)),
        ROW_COUNT,
        build_segmill(context, k=K),
        *_build_peers(context, K),
    )


def benchmark_spark_scan(context):
    """Through Spark's scan, as under a catalog that grants no file access."""
    sampled_baseline, _ = _build_peers(context, K)
    return context.compare(
        "segment 5M x 11, k 25, Spark's scan",
        prepare_main_input,
        ROW_COUNT,
        build_segmill(context, k=K, scan="spark"),
        sampled_baseline,
    )


def benchmark_shape(shape, context):
    """One of `SHAPES`, against the sampled baseline and MLlib."""
    return context.compare(
        f"segment {shape.label}, k {shape.k}",
        shape.prepare_input,
        shape.row_count,
        build_segmill(context, k=shape.k, log_offset=shape.log_offset),
        *_build_peers(context, shape.k, shape.log_offset),
    )


def benchmark_rank_start(context):
    """The rank start run to convergence, against MLlib with its default limit of 20 steps."""
    _, mllib = _build_peers(context, 8)
    return context.compare(
        "segment 5M x 11, k 8, rank start",
        prepare_main_input,
        ROW_COUNT,
        build_segmill(context, k=8, init="rank"),
        mllib,
    )


def benchmark_estimator(context):
    """`segmill.ml.KMeans` in place of MLlib's, on the same vector column."""
    _, mllib = _build_peers(context, K)
    run_estimator = partial(peers.run_kmeans, k=K, estimator_type=KMeans)
    return context.compare(
        "segmill.ml.KMeans 5M x 11, k 25",
        prepare_main_input,
        ROW_COUNT,
        build_spark_peer(context, "segmill", run_estimator),
        mllib,
    )


def benchmark_distant_cluster(context):
    """Whether 40 distant rows among 5M, too few to be sampled reliably, get their own segment."""

    def prepare_frame(row_count):
        inliers = context.read_input(prepare_main_input(row_count))
        outliers = inliers.limit(40).select(
            (-1 - F.col("id")).alias("id"),
            *((F.col(name) + 300).alias(name) for name in inliers.columns[1:]),
        )
        return inliers.union(context.spark.createDataFrame(outliers.toPandas()))

    subject = Contender(
        "segmill",
        lambda frame, _seed: count_assignments(segmill.segment(frame, id="id", k=K)),
        lambda _frame, result: {"smallest segment": result.segments["size"].min()},
    )
    return context.compare("segment 5M and 40 distant", prepare_frame, ROW_COUNT, subject)


def benchmark_k_selection(context):
    """The cost of `k="auto"` and of five `cuts`, each relative to a single k."""
    prepare_input = partial(prepare_blobs, feature_count=11, k=12)
    yield from context.compare(
        "segment 5M x 11, k auto",
        prepare_input,
        ROW_COUNT,
        build_segmill(context),
        build_segmill(context, "one fit", k=12),
    )
    yield from context.compare(
        "multipass 5M x 11, five cuts",
        prepare_input,
        ROW_COUNT,
        build_segmill(context, method="multipass", k=12, cuts=[3, 5, 8, 10, 12]),
        build_segmill(context, "one cut", method="multipass", k=12),
    )


def build_segmill(context, name="segmill", log_offset=None, **options):
    """Return `segmill.segment` with `options`. `log_offset` only defines the evaluation space."""

    def run_segment(path, _seed):
        return count_assignments(segmill.segment(context.read_input(path), id="id", **options))

    def evaluate_result(path, result):
        context.check_scan(result.summary, options.get("scan", "direct"))
        labels = result.assignments.select("customer_id", "segment")
        return evaluate_labels(path, labels, log_offset) | {"k": result.summary["k"]}

    return Contender(name, run_segment, evaluate_result)


def build_spark_peer(context, name, label_rows, log_offset=None):
    """Return a peer that counts the column `segment` of `label_rows(frame, seed=seed)`."""

    def run_peer(path, seed):
        labels = label_rows(context.read_input(path), seed=seed).select("id", "segment")
        labels.groupBy("segment").count().collect()
        return labels

    return Contender(name, run_peer, partial(evaluate_labels, log_offset=log_offset))


def evaluate_labels(path, labels, log_offset=None):
    """Return the SSE share of `labels` on the input at `path`."""
    return compute_sse_share(get_parquet_original(path), labels, log_offset)


def _build_peers(context, k, log_offset=None):
    return [
        build_spark_peer(context, name, partial(function, k=k, log_offset=log_offset), log_offset)
        for name, function in (
            ("sampled scikit-learn", baselines.run_sampled_kmeans),
            ("MLlib KMeans", peers.run_kmeans),
        )
    ]
