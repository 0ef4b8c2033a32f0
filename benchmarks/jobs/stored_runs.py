"""Whole commands that start from a stored run of realistic customers."""

import sys
from functools import partial

import pyarrow.dataset as ds

from benchmarks.context import reset_output_directory
from benchmarks.jobs.commands import CHECKOUT, run_process
from benchmarks.measure import ResultRow, Timing, measure_call
from benchmarks.realistic_inputs import prepare_customers

ROW_COUNT = 1_000_000


def benchmark_commands(context):
    """Two monthly runs of `segment`, then `report`, `explain` and `erase`. Each runs once."""
    path = prepare_customers(context.scale_size(ROW_COUNT))
    destination = reset_output_directory("stored")
    customer = ds.dataset(path).head(1)["customer"][0].as_py()
    fit = ["segment", path, "--id", "customer", "--exclude", "left", "-k", 8, "--out", destination]
    for name, arguments in {
        "segment, k 8, first month": [*fit, "--as-of", "2026-01-31"],
        "segment, k 8, second month": [*fit, "--as-of", "2026-02-28"],
        "report": ["report", destination],
        "explain": ["explain", destination, "--customer", customer],
        "erase --purge": ["erase", destination, "--customer", customer, "--purge"],
    }.items():
        command = [sys.executable, "-m", "segmill", *arguments]
        _, measurement = measure_call(partial(run_process, context, command, CHECKOUT), True)
        timing = Timing(**vars(measurement), quality={})
        yield ResultRow(f"{name}, 1M realistic customers, whole command", timing)
