"""`segment` with its other methods. Each case imports its peer, to keep it out of other cases."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import segmill
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks import peers
from benchmarks.context import Contender, count_assignments
from benchmarks.inputs import prepare_blobs
from benchmarks.jobs.segment import build_segmill, build_spark_peer, evaluate_labels

K = 12
_prepare_input = partial(prepare_blobs, feature_count=11, k=K)


def benchmark_multipass(context):
    """Against two passes of MLlib's KMeans, the first with 10 k clusters."""
    run_two_passes = partial(peers.run_two_pass_kmeans, first_k=10 * K, k=K)
    return context.compare(
        "multipass 5M x 11, k 12",
        _prepare_input,
        5_000_000,
        build_segmill(context, method="multipass", k=K),
        build_spark_peer(context, "two passes in MLlib", run_two_passes),
    )


def benchmark_som(context):
    """Against one epoch of MiniSom, on a map of the same shape. Neither side scales."""
    from minisom import MiniSom

    map_shapes = {}

    def run_som(path, _seed):
        frame = context.read_input(path)
        result = segmill.segment(frame, id="id", method="som", k=K, scale="none")
        map_shapes[path] = result.summary["map_shape"]
        return count_assignments(result).summary["quantisation_error"]

    def train_one_epoch(path, seed):
        points = _read_points(path)
        som = MiniSom(*map_shapes[path], points.shape[1], random_seed=seed)
        som.pca_weights_init(points[:10_000])
        som.train(points, len(points))
        units = som.get_weights().reshape(-1, points.shape[1])
        return pairwise_distances_argmin_min(points, units)[1].mean()

    def report_error(_path, error):
        return {"quantization error": error}

    return context.compare(
        "som 1M x 11, unscaled",
        _prepare_input,
        1_000_000,
        Contender("segmill", run_som, report_error),
        Contender("MiniSom, one epoch", train_one_epoch, report_error),
    )


def benchmark_fuzzy(context):
    """Against scikit-fuzzy's c-means, with the same fuzziness."""
    from skfuzzy import cmeans

    def run_cmeans(path, seed):
        segments = cmeans(_read_points(path).T, K, 2, 0.005, 300, seed=seed)[1].argmax(axis=0)
        return pa.table({"id": np.arange(len(segments)), "segment": segments})

    return context.compare(
        "fuzzy 1M x 11, k 12",
        _prepare_input,
        1_000_000,
        build_segmill(context, method="fuzzy", k=K, fuzziness=2),
        Contender("scikit-fuzzy", run_cmeans, evaluate_labels),
    )


def _read_points(path):
    """Return the features at `path`, shape `(row_count, feature_count)`."""
    return pq.read_table(path).drop_columns("id").to_pandas().to_numpy()
