import math

import pyarrow as pa
import pytest
from segmill.inputs.meters.layouts.tabular import estimate_rows_per_meter


@pytest.mark.parametrize(
    ("ids", "expected"), [("aaabbb", 3), ("ababab", math.inf), ("abcdef", math.inf)]
)
def test_rows_per_meter_is_known_only_where_a_meters_rows_are_adjacent(ids, expected):
    assert estimate_rows_per_meter(pa.array(list(ids))) == expected
