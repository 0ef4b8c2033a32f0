"""What `segment` costs beyond clustering: writing the tables and the report, and parsing CSV."""

from dataclasses import replace

import segmill

from benchmarks.context import Contender, count_assignments, reset_output_directory
from benchmarks.inputs import prepare_csv_copy
from benchmarks.jobs.segment import (
    ROW_COUNT,
    K,
    build_segmill,
    evaluate_labels,
    prepare_main_input,
)


def benchmark_writing(context):
    """A run that writes its Delta tables and report, against one that counts its labels."""
    counting = build_segmill(context, "counted labels", k=K)

    def run_and_write(path, _seed):
        result = segmill.segment(context.read_input(path), id="id", k=K)
        result.write(reset_output_directory("segment"))
        return result

    writing = replace(counting, run=run_and_write)
    return context.compare(
        "segment 5M x 11, k 25, to Delta", prepare_main_input, ROW_COUNT, writing, counting
    )


def benchmark_csv_input(context):
    """segmill's CSV reader, which infers and checks types, against Spark's with a given schema."""
    schema = "id long, " + ", ".join(f"x{index} double" for index in range(11))

    def build_contender(name, read_csv):
        return Contender(
            name,
            lambda path, _seed: count_assignments(segmill.segment(read_csv(path), id="id", k=K)),
            lambda path, result: evaluate_labels(
                path, result.assignments.select("customer_id", "segment")
            ),
        )

    return context.compare(
        "segment 5M x 11, k 25, CSV",
        lambda row_count: prepare_csv_copy(prepare_main_input(row_count)),
        ROW_COUNT,
        build_contender("segmill", lambda path: path),
        build_contender(
            "from Spark's CSV reader",
            lambda path: context.spark.read.csv(path, schema, header=True),
        ),
    )
