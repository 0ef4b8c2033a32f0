"""A few rows and the examples of all rows give the formats that the whole table does."""

from functools import partial

import pyarrow as pa
import pytest
from segmill.inputs.format_examples import collect_format_examples
from segmill.inputs.inference import infer_columns
from segmill.options.inputs import ReadOptions
from segmill.spark.dataset import LocalDataset

OPTIONS = ReadOptions(as_of="2025-12-31")


@pytest.mark.parametrize("block_rows", [1, 7, 100])
@pytest.mark.parametrize(
    ("first_cell", "late_cells", "expected_format"),
    [
        ("12", ["7", "NA"], "unknown"),
        ("12", ["1.250", "12,5"], "comma"),
        ("1.250", ["0.5"], "point"),
        ("990", ["1,250"] * 5, "point"),
        ("990", ["1,250"] * 4, None),
        ("2025-01-02", ["2025-03-04 10:30"], ""),
        ("2025-01-02", ["01/02/2025", "03/13/2025 10:30"], "mdy"),
        ("01/02/2025", ["13/02/2025"], "dmy"),
        ("01/02/2025", ["13/02/2025", "02/13/2025"], None),
    ],
)
def test_late_rows_decide_the_format(first_cell, late_cells, expected_format, block_rows):
    cells = pa.array([first_cell] * 20 + late_cells)
    blocks = [pa.table(batch) for batch in pa.table({"x": cells}).to_batches(block_rows)]
    collector = partial(collect_format_examples, lambda names: LocalDataset(None, blocks), ())
    sampled = infer_columns({"x": cells[:10]}, OPTIONS, None, ";", collector)["x"]
    whole = infer_columns({"x": cells}, OPTIONS, None, ";")["x"]
    assert sampled.column == whole.column
    assert (None if sampled.ambiguity_error else sampled.column.text_format) == expected_format


def test_confirmed_formats_need_no_pass():
    cells = {"a": pa.array(["12,5"]), "b": pa.array(["7"]), "c": pa.array(["13/02/2025"])}
    infer_columns(cells, OPTIONS, collect_examples=lambda kinds: pytest.fail(str(kinds)))
