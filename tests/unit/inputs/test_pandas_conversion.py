import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from segmill.errors import InputError
from segmill.inputs.pandas_frames import convert_pandas_frame

NOON = datetime(2026, 3, 13, 12)


def build_arrow_series(values, arrow_type):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, arrow_type)))


# Each case is a series, its expected Arrow type and its expected values.
CONVERSIONS = {
    "float": (pd.Series([1.5, np.nan]), "double", [1.5, None]),
    "float16": (pd.Series([1.5, np.nan], dtype="float16"), "float", [1.5, None]),
    "nullable integer": (pd.Series([1, pd.NA], dtype="Int64"), "int64", [1, None]),
    "nullable boolean": (pd.Series([True, pd.NA], dtype="boolean"), "bool", [True, None]),
    "nullable string": (pd.Series(["a", pd.NA], dtype="string"), "string", ["a", None]),
    "default string": (pd.Series(["a", None]), "string", ["a", None]),
    "uint8": (pd.Series([255], dtype="uint8"), "int16", [255]),
    "uint64": (pd.Series([7], dtype="uint64"), "int64", [7]),
    "large uint64": (pd.Series([2**64 - 1], dtype="uint64"), "decimal128(20, 0)", [2**64 - 1]),
    "large integer": (pd.Series([2**70, 1]), "string", [str(2**70), "1"]),
    "sparse": (pd.Series([1.0, np.nan], dtype="Sparse[float]"), "double", [1, None]),
    "categorical": (pd.Series(["b", None, "a"], dtype="category"), "string", ["b", None, "a"]),
    "integer categorical": (pd.Series([3, 1], dtype="category"), "int64", [3, 1]),
    "null categorical": (pd.Series([np.nan], dtype="category"), "double", [None]),
    "binned": (pd.cut(pd.Series([1, 9]), [0, 5]), "string", ["(0, 5]", None]),
    "arrow float": (build_arrow_series([1, np.nan, None], "double"), "double", [1, None, None]),
    "arrow string": (build_arrow_series(["a", None], "large_string"), "string", ["a", None]),
    "arrow dictionary": (
        build_arrow_series(["a", None], pa.dictionary(pa.int8(), pa.string())),
        "string",
        ["a", None],
    ),
    "arrow chunks": (pd.concat([build_arrow_series([1], "uint32")] * 2), "int64", [1, 1]),
    "arrow list": (build_arrow_series([[1]], pa.list_(pa.uint8())), "list<item: string>", [None]),
    "all null": (pd.Series([None, np.nan, pd.NaT, pd.NA]), "string", [None] * 4),
    "object numbers": (pd.Series([1, 2.5, pd.NA, pd.NaT]), "double", [1, 2.5, None, None]),
    "object booleans": (pd.Series([True, np.nan]), "bool", [True, None]),
    "numbers and strings": (pd.Series([1, "2.5", None]), "string", ["1", "2.5", None]),
    "dates and numbers": (pd.Series([NOON, 5]), "string", ["2026-03-13 12:00:00", "5"]),
    "lists": (pd.Series([[1, "a"], None]), "list<item: string>", [None, None]),
    "decimal": (pd.Series([Decimal("1.5"), Decimal("NaN")]), "decimal128(2, 1)", [1.5, None]),
    "uuid": (pd.Series([UUID(int=1)]), "string", [str(UUID(int=1))]),
    "date": (pd.Series([date(2026, 3, 13), pd.NaT]), "date32[day]", [date(2026, 3, 13), None]),
    "time": (pd.Series([time(0, 30)]), "string", ["00:30:00"]),
    "nanoseconds": (
        pd.Series([pd.Timestamp("2026-03-13 12:00:00.000000001"), pd.NaT]),
        "timestamp[us]",
        [NOON, None],
    ),
    "time zone": (
        pd.Series([pd.Timestamp("2026-03-13 13:00", tz="Europe/Zurich")]),
        "timestamp[us, tz=UTC]",
        [NOON.replace(tzinfo=UTC)],
    ),
    "timedelta": (pd.Series(pd.to_timedelta(["36h", None])), "double", [1.5, None]),
    "period": (
        pd.Series(pd.PeriodIndex(["2026-03", None], freq="M")),
        "timestamp[us]",
        [datetime(2026, 3, 1), None],
    ),
}


@pytest.mark.parametrize("case", CONVERSIONS)
def test_column_is_converted_without_modifying_the_frame(case):
    series, expected_type, expected_values = CONVERSIONS[case]
    frame = series.to_frame("x")
    original = frame.copy(deep=True)
    column = convert_pandas_frame(frame)["x"]
    assert (str(column.type), column.to_pylist()) == (expected_type, expected_values)
    assert frame.dtypes.equals(original.dtypes)
    assert list(map(repr, frame["x"])) == list(map(repr, original["x"]))


@pytest.mark.parametrize("case", CONVERSIONS)
def test_column_without_rows_is_converted(case):
    assert convert_pandas_frame(CONVERSIONS[case][0].to_frame("x").iloc[:0]).shape == (0, 1)


def test_only_named_index_levels_become_columns():
    frame = pd.DataFrame({"id": ["a", "b"], "month": [1, 2], "x": [3, 4]})
    expected = frame.to_dict("list")
    assert convert_pandas_frame(frame.set_axis([7, 7])).to_pydict() == expected
    assert convert_pandas_frame(frame.set_index("id")).to_pydict() == expected
    assert convert_pandas_frame(frame.set_index(["id", "month"])).to_pydict() == expected
    assert convert_pandas_frame(frame.set_index("id", append=True)).to_pydict() == expected
    assert convert_pandas_frame(frame.rename_axis("row"))["row"].to_pylist() == [0, 1]


def test_index_that_copies_a_column_is_not_duplicated():
    frame = pd.DataFrame({"id": ["a", "b"]}).set_index("id", drop=False)
    assert convert_pandas_frame(frame).column_names == ["id"]
    assert convert_pandas_frame(frame.assign(id=["c", "d"])).column_names == ["id", "id"]


def test_labels_become_strings():
    frame = pd.DataFrame([[1, 2, 3]], columns=[0, "x", "x"])
    assert convert_pandas_frame(frame).column_names == ["0", "x", "x"]
    frame.columns = pd.MultiIndex.from_tuples([("id", ""), ("x", "sum"), ("x", 2)])
    assert convert_pandas_frame(frame).column_names == ["id", "x sum", "x 2"]


def test_frame_without_columns_is_rejected():
    with pytest.raises(InputError, match="has no columns"):
        convert_pandas_frame(pd.DataFrame())


def test_conversion_error_names_the_column():
    with pytest.raises(InputError, match="column 'x' .dtype object"):
        convert_pandas_frame(pd.DataFrame({"x": pd.Series(["\ud800"], dtype=object)}))


def test_type_check_does_not_import_pandas():
    script = (
        "import sys; from segmill.inputs.pandas_frames import is_pandas_frame; "
        "assert not is_pandas_frame('a.csv') and 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
