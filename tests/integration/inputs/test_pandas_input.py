from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import segmill
from helpers import DISTRIBUTED_LIMITS, collect_labels, create_frame
from segmill.errors import InputError
from segmill.inputs.feature_selection import select_features
from segmill.spark.settings import override_settings


@pytest.fixture
def typed_frame():
    timestamps = pd.to_datetime(["2026-03-13 23:30", None, "2026-03-15 01:00"]).as_unit("us")
    return pd.DataFrame(
        {
            "id": ["a", "b", "c"],
            "float": [1.5, np.nan, 3],
            "nullable": pd.array([1, None, 3], "Int64"),
            "unsigned": np.array([1, 2, 2**64 - 1], "uint64"),
            "arrow": pd.array([1, None, 3], "int32[pyarrow]"),
            "boolean": [True, False, True],
            "category": pd.Categorical(["x", None, "y"]),
            "decimal": [Decimal("1.5"), None, Decimal("2.5")],
            "date": [date(2026, 3, 13), None, date(2026, 3, 15)],
            "naive": timestamps,
            "aware": timestamps.tz_localize("America/New_York"),
            "list": [[1], [], None],
        }
    )


@pytest.mark.parametrize("id_name", ["id", None])
def test_pandas_matches_parquet(spark, read_table, tmp_path, typed_frame, id_name):
    typed_frame.to_parquet(path := tmp_path / "t.parquet")
    with override_settings(spark, {"spark.sql.session.timeZone": "Asia/Tokyo"}):
        actual, expected = (read_table(data, id=id_name) for data in (typed_frame, path))
    assert actual.row_count == 3
    assert actual.sample_cells.to_pydict() == expected.sample_cells.to_pydict()
    assert actual.inferred_columns == expected.inferred_columns


def test_row_numbers_follow_the_row_order(read_rows):
    frame = pd.DataFrame({"x": np.arange(1.0, 30_001)}, index=np.arange(30_000)[::-1])
    assert read_rows(frame, id=None) == {number: {"x": number} for number in range(1, 30_001)}


def test_named_index_can_be_the_id(read_rows):
    frame = pd.DataFrame({0: [1, 2]}, index=pd.Index(["a", "b"], name="id"))
    assert read_rows(frame) == {"a": {"0": 1}, "b": {"0": 2}}


def test_types_that_spark_lacks_are_converted(read_table, read_rows):
    frame = pd.DataFrame(
        {
            "id": ["a", "b"],
            "mixed": [1, "2.5"],
            "null": [None, None],
            "nanoseconds": pd.to_datetime(["2026-03-13 00:00:00.000000001", None]),
            "timedelta": pd.to_timedelta(["36h", None]),
            "period": pd.PeriodIndex(["2026-03", None], freq="M"),
            "record": [{"key": 1}, None],
        }
    )
    assert read_rows(frame)["a"] == {
        "mixed": 1,
        "null": None,
        "nanoseconds": "2026-03-13",
        "timedelta": 1.5,
        "period": "2026-03-01",
    }
    table = read_table(frame)
    left_out = dict(select_features(table, table.options, 12).left_out)
    assert (left_out["null"], left_out["record"]) == ("empty", "lists or records")


def test_duplicate_labels_are_numbered_and_cannot_be_named(read_rows):
    frame = pd.DataFrame([["a", 1, 2]], columns=["id", "x", "x"])
    assert read_rows(frame) == {"a": {"x": 1, "x (2)": 2}}
    with pytest.raises(InputError, match="Two columns of the input are named 'x'"):
        read_rows(frame, id="x")


def test_frame_without_rows_is_rejected(read_table, typed_frame):
    with pytest.raises(InputError, match="has no rows"):
        read_table(typed_frame.iloc[:0])


def test_series_is_rejected(read_table):
    with pytest.raises(InputError, match="type Series; expected a Spark or pandas DataFrame"):
        read_table(pd.Series([1, 2]))


@pytest.mark.parametrize("limits", [{}, DISTRIBUTED_LIMITS], ids=["local", "distributed"])
def test_segments_match_those_of_a_spark_frame(spark, power_customers, limits):
    original = power_customers.copy(deep=True)
    actual, expected = (
        collect_labels(segmill.segment(data, id="customer", k=3, limits=limits))
        for data in (power_customers, create_frame(spark, power_customers))
    )
    assert len(actual) == len(power_customers)
    pd.testing.assert_series_equal(actual, expected)
    pd.testing.assert_frame_equal(power_customers, original)
