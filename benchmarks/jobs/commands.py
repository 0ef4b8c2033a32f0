"""Whole commands in a new process: imports, Spark's startup, the job, Delta tables and report.

Where BENCH_EARLIER_CHECKOUT is the path of another checkout of segmill, it is a peer.
"""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow.dataset as ds
from segmill.datasets.meters import ADDRESS_LEVELS
from segmill.spark.jars import resolve_jars

from benchmarks.context import Contender, reset_output_directory
from benchmarks.evaluation import compute_meter_agreement
from benchmarks.inputs import (
    prepare_addresses,
    prepare_blobs,
    prepare_csv_copy,
    prepare_delta_copy,
    prepare_meters,
    prepare_temperatures,
)
from benchmarks.jobs import load, segment
from benchmarks.results import read_commit

CHECKOUT = Path(__file__).parents[2]
SPARK_SUBMIT = ["spark-submit", "--driver-memory", "3g"]
# Delta, and the usual tuning for a small machine. segmill's session configures itself.
BASELINE_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.shuffle.partitions": "16",
    "spark.ui.enabled": "false",
    "spark.log.level": "OFF",
}


def build_plain_submit():
    """Return the spark-submit command for a script that does not use segmill."""
    settings = [f"--conf={name}={value}" for name, value in BASELINE_SETTINGS.items()]
    return [*SPARK_SUBMIT, *settings, "--jars", ",".join(map(str, resolve_jars()))]


def benchmark_spark_submit(context):
    """Delta to Delta, against the sampled baseline, which writes one table and no report."""
    command = [*SPARK_SUBMIT, CHECKOUT / "jobs/segment.py"]

    def run_baseline(path, _seed):
        output_directory = reset_output_directory("baseline")
        script = [CHECKOUT / "benchmarks/submit_baseline.py", path, segment.K, output_directory]
        run_process(context, [*build_plain_submit(), *script], CHECKOUT)
        return output_directory

    def evaluate_baseline(path, output_directory):
        return segment.evaluate_labels(path, ds.dataset(output_directory).to_table())

    return context.compare(
        "segment 5M x 11, k 25, cold spark-submit, Delta to Delta",
        lambda row_count: prepare_delta_copy(context, segment.prepare_main_input(row_count)),
        segment.ROW_COUNT,
        _build_command(
            context,
            lambda path: [*command, path, "--id", "id", "-k", segment.K],
            segment.evaluate_labels,
            "direct",
        ),
        Contender("sampled scikit-learn", run_baseline, evaluate_baseline, is_subprocess=True),
    )


def benchmark_small_file(context):
    """One small CSV file, where the fixed costs dominate."""
    return context.compare(
        "segment 10,000 x 11, k 8, CSV, whole command",
        lambda row_count: prepare_csv_copy(prepare_blobs(row_count, 11, 8)),
        10_000,
        *_build_revisions(
            context,
            lambda path: ["segment", f"{path}/00000.csv", "--id", "id", "-k", 8],
            segment.evaluate_labels,
            "driver",
        ),
    )


def benchmark_fifty_million_rows(context):
    """Peak memory with the default heap. The labels are too many to evaluate on the driver."""
    arguments = ["--id", "id", "-k", segment.K]
    return context.compare(
        "segment 50M x 11, k 25, whole command",
        segment.prepare_main_input,
        50_000_000,
        _build_command(
            context,
            lambda path: [sys.executable, "-m", "segmill", "segment", path, *arguments],
            None,
            "direct",
        ),
    )


def benchmark_million_meters(context):
    """A million meters with six address levels. Only this checkout gets weather and tariffs."""

    def build_arguments(paths):
        meters_path, addresses_path = paths
        addresses = ["--addresses", addresses_path, "--levels", ",".join(ADDRESS_LEVELS)]
        return ["load", meters_path, "--id", "meter", "-k", load.SEGMENT_COUNT, *addresses]

    return context.compare(
        "load 1M x 48 x 28, six levels, weather, three tariffs, whole command",
        lambda meter_count: (prepare_meters(meter_count), prepare_addresses(meter_count)),
        1_000_000,
        *_build_revisions(
            context,
            build_arguments,
            lambda _paths, labels: compute_meter_agreement(labels),
            "direct",
            ["--temperature", prepare_temperatures(), "--tariffs", CHECKOUT / "conf/tariffs.yaml"],
        ),
    )


def _build_revisions(context, build_arguments, evaluate_labels, expected_scan, own_arguments=()):
    """Return this checkout's command, then the earlier checkout's if there is one."""

    def build_command(path):
        return [sys.executable, "-m", "segmill", *build_arguments(path)]

    def build_own_command(path):
        return [*build_command(path), *own_arguments]

    revisions = [_build_command(context, build_own_command, evaluate_labels, expected_scan)]
    if checkout := context.environment.get("BENCH_EARLIER_CHECKOUT"):
        checkout = Path(checkout).resolve()
        if not (checkout / "lib/segmill").is_dir():
            raise FileNotFoundError(f"BENCH_EARLIER_CHECKOUT={checkout} has no lib/segmill.")
        revisions.append(_build_command(context, build_command, evaluate_labels, None, checkout))
    return revisions


def _build_command(context, build_command, evaluate_labels, expected_scan, checkout=CHECKOUT):
    """Return the segmill command `build_command(path)`, run from `checkout`.

    Without `evaluate_labels`, the quality figure is the summary's SSE per row. Without
    `expected_scan`, the scan is not checked.
    """

    def run_command(path, _seed):
        output_directory = reset_output_directory("command")
        command = [*build_command(path), "--out", output_directory, "--json"]
        output = run_process(context, command, checkout)
        return json.loads(output[output.index("{") :]), output_directory

    def evaluate_output(path, output):
        summary, output_directory = output
        if expected_scan:
            context.check_scan(summary, expected_scan)
        if not evaluate_labels:
            return {"SSE per row": summary["sse"] / summary["customers"]}
        assignments = ds.dataset(f"{output_directory}/assignments")
        return evaluate_labels(path, assignments.to_table(columns=["customer_id", "segment"]))

    name = "segmill" if checkout == CHECKOUT else f"segmill {read_commit(checkout)}"
    return Contender(name, run_command, evaluate_output, is_subprocess=True)


def run_process(context, command, checkout):
    """Run `command` with the packages of `checkout`, and return its standard output."""
    environment = context.environment | {"PYTHONPATH": f"{checkout}/lib:{checkout}"}
    process = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(f"{command} exited with {process.returncode}:\n{process.stderr[-2000:]}")
    return process.stdout
