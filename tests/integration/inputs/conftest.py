import numpy as np
import pytest
from segmill.inputs.customers import build_customer_dataset
from segmill.inputs.tables import open_table, sample_table
from segmill.messages.formatting import format_date
from segmill.options.jobs.segment import SegmentOptions
from segmill.options.limits import Limits


@pytest.fixture
def read_table(spark, request):
    """A function that samples an input with the given options. `id` defaults to "id"."""

    defaults = {"id": "id"}
    if "is_large_csv" in request.fixturenames and request.getfixturevalue("is_large_csv"):
        defaults["limits"] = Limits(unsplit_text_bytes=1)

    def sample_input(data, **option_values):
        options = SegmentOptions(**defaults | option_values)
        return sample_table(open_table(data, options, options.join), options)

    return sample_input


@pytest.fixture
def read_rows(read_table):
    """Like `read_table`, but the function returns {id: {column: decoded value}}."""

    def format_cell(column, value):
        if np.isnan(value):
            return None
        if column.kind == "category":
            return column.categories[int(value)]
        return format_date(value) if column.kind == "date" else value

    def decode_input(data, **option_values):
        table = read_table(data, **option_values)
        columns = [inferred.resolve() for inferred in table.inferred_columns.values()]
        block = build_customer_dataset(table, columns).sample
        return {
            customer_id: {
                column.name: format_cell(column, value)
                for column, value in zip(columns, values, strict=True)
            }
            for customer_id, values in zip(block.ids.to_pylist(), block.values.T, strict=True)
        }

    return decode_input


@pytest.fixture(params=[False, True], ids=["small", "large"])
def is_large_csv(request):
    """Selects where text is parsed: in tasks if it is large, and otherwise on the driver."""
    return request.param
