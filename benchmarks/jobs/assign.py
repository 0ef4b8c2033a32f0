"""The `assign` job."""

import segmill

from benchmarks.context import Contender, reset_output_directory
from benchmarks.jobs.segment import ROW_COUNT, K, prepare_main_input


def benchmark_assign(context):
    """Scoring and writing to Delta, against copying the same input to Delta."""
    training_frame = context.read_input(prepare_main_input(context.scale_size(ROW_COUNT)))
    fitted_result = segmill.segment(training_frame, id="id", k=K)

    def assign_and_write(path, _seed):
        output_directory = reset_output_directory("assign")
        # The warm-up input has far fewer rows than the training data.
        result = segmill.assign(context.read_input(path), model=fitted_result, accept_changes=True)
        result.write(output_directory)
        return f"{output_directory}/assignments"

    def copy_input(path, _seed):
        output_directory = reset_output_directory("copy")
        context.read_input(path).write.format("delta").save(output_directory)
        return output_directory

    def count_rows(_path, table_path):
        return {"rows written": context.read_input(table_path).count()}

    return context.compare(
        "assign 5M x 11, to Delta",
        prepare_main_input,
        ROW_COUNT,
        Contender("segmill", assign_and_write, count_rows),
        Contender("read and write", copy_input, count_rows),
    )
