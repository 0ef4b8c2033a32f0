"""The `load` job."""

import sys
from functools import partial

import segmill

from benchmarks import baselines, peers
from benchmarks.context import Contender, count_assignments
from benchmarks.evaluation import compute_meter_agreement
from benchmarks.inputs import prepare_meters

METER_COUNT = 100_000
SEGMENT_COUNT = 6
ALS_MIN_HEAP_BYTES = 10 << 30  # with a block for each core, it runs out of a 4 GB heap


def benchmark_load(context):
    """Against k-means on SQL mean days, and MLlib's ALS alone at the rank that segmill selects."""
    ranks = {}

    def run_mean_days(path, seed):
        return baselines.run_mean_day_kmeans(context.read_input(path), SEGMENT_COUNT, seed)

    contenders = [
        _build_segmill(context, ranks),
        Contender(
            "k-means on SQL mean days",
            run_mean_days,
            lambda _path, labels: compute_meter_agreement(labels),
        ),
    ]
    heap_bytes = context.spark._jvm.Runtime.getRuntime().maxMemory()
    if heap_bytes >= ALS_MIN_HEAP_BYTES * context.size_factor:
        contenders.append(
            Contender(
                "MLlib ALS alone",
                lambda path, seed: peers.run_als(context.read_input(path), ranks[path], seed),
                lambda _path, compute_error: {"relative error": compute_error()},
            )
        )
    else:
        print("ALS is left out, since it needs SPARK_DRIVER_MEMORY=12g.", file=sys.stderr)
    return context.compare("load 100,000 x 48 x 28", prepare_meters, METER_COUNT, *contenders)


def benchmark_layouts(context):
    """One reading per row, and a year of 15-minute readings."""
    yield from context.compare(
        "load 100,000 x 48 x 28, a reading a row",
        partial(prepare_meters, reading_per_row=True),
        METER_COUNT,
        _build_segmill(context, {}),
    )
    period = {"day_count": 365, "slot_count": 96}
    yield from context.compare(
        "load 4,000 x 96 x 365",
        partial(prepare_meters, **period),
        4000,
        _build_segmill(context, {}, **period),
    )


def _build_segmill(context, ranks, **period):
    """Each run records its rank in `ranks`, by input path. `period` is that of the input."""

    def run_load(path, _seed):
        result = segmill.load(context.read_input(path), id="meter", k=SEGMENT_COUNT)
        ranks[path] = result.summary["rank"]
        return count_assignments(result)

    def evaluate_result(_path, result):
        context.check_scan(result.summary, "direct")
        labels = result.assignments.select("customer_id", "segment")
        error = result.summary["relative_error"]
        return compute_meter_agreement(labels, **period) | {"relative error": error}

    return Contender("segmill", run_load, evaluate_result)
