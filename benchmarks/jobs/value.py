"""The `value` job, on skewed indicators."""

from functools import partial

import segmill

from benchmarks import baselines, peers
from benchmarks.context import Contender, count_assignments
from benchmarks.evaluation import compute_tier_excess
from benchmarks.inputs import prepare_blobs

ROW_COUNT = 5_000_000
_prepare_indicators = partial(prepare_blobs, feature_count=11, k=25, shape="skewed")


def benchmark_value(context):
    """Against entropy weights in SQL, with tiers from a sample or from MLlib's KMeans."""

    def build_peer(name, cut_tiers):
        def run_peer(path, seed):
            tiers = cut_tiers(context.read_input(path), seed)
            tiers.groupBy("segment").count().collect()
            return tiers

        return Contender(name, run_peer, lambda _path, tiers: compute_tier_excess(tiers))

    return context.compare(
        "value 5M x 11",
        _prepare_indicators,
        ROW_COUNT,
        _build_segmill(context),
        build_peer("SQL + sampled scikit-learn", baselines.run_sampled_tiers),
        build_peer("SQL + MLlib", peers.run_value_tiers),
    )


def benchmark_pca_tiers(context):
    """`tiers="pca"` against the default. It cuts another axis, so its SSE of scores is higher."""
    return context.compare(
        "value 5M x 11, pca tiers",
        _prepare_indicators,
        ROW_COUNT,
        _build_segmill(context, tiers="pca"),
        _build_segmill(context, "score tiers"),
    )


def _build_segmill(context, name="segmill", **options):
    def run_value(path, _seed):
        frame = context.read_input(path)
        return count_assignments(segmill.value(frame, id="id", higher=frame.columns[1:], **options))

    def evaluate_result(_path, result):
        context.check_scan(result.summary, "direct")
        return compute_tier_excess(result.assignments)

    return Contender(name, run_value, evaluate_result)
