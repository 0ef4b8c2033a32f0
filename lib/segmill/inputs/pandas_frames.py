"""Converts a pandas DataFrame to an Arrow table whose types Spark accepts."""

import sys
from datetime import datetime
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_NESTED_TYPES = (list, tuple, set, frozenset, dict, np.ndarray)
_NUMBER_TYPES = (int, float, np.integer, np.floating)
_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_SPARK_TYPES = {
    pa.null(): pa.string(),  # as an empty column of a text file
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.float16(): pa.float32(),
    pa.date32(): pa.date32(),
    pa.date64(): pa.date32(),
    pa.bool_(): pa.bool_(),
    **dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], pa.string()),
    **dict.fromkeys([pa.binary(), pa.large_binary(), pa.binary_view()], pa.binary()),
}


def is_pandas_frame(data: object) -> "TypeGuard[pd.DataFrame]":
    """Whether `data` is a pandas DataFrame. This does not import pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def convert_pandas_frame(frame: "pd.DataFrame") -> pa.Table:
    """Return the named index levels and the columns of `frame`. Names may be duplicated.

    NaN, NaT, None and NA become null. Timedeltas become days, periods their start time, and
    columns of mixed or unsupported types become strings.
    """
    columns = [(_format_label(label), series) for label, series in frame.items()]
    columns = [*_extract_index_levels(frame, dict(columns)), *columns]
    if not columns:
        raise InputError(
            "The pandas DataFrame has no columns. It needs columns and a row for each customer."
        )
    arrays = []
    for name, series in columns:
        try:
            arrays.append(_convert_series(series))
        except (pa.ArrowException, ValueError, OverflowError) as error:
            raise InputError(
                f"Cannot convert column '{name}' (dtype {series.dtype}) of the pandas DataFrame: "
                f"{error}. Convert it to numbers, dates or strings, or drop it."
            ) from None
    return pa.table(arrays, names=[name for name, _ in columns])


def _extract_index_levels(
    frame: "pd.DataFrame", columns: "dict[str, pd.Series]"
) -> "list[tuple[str, pd.Series]]":
    """Return the named index levels, except copies of `columns` (`set_index(drop=False)`)."""
    import pandas as pd

    levels = []
    for level, label in enumerate(frame.index.names):
        if label is None:
            continue
        # By position: `get_level_values` prefers a level whose name is this integer.
        index = frame.index.set_names([None] * frame.index.nlevels)
        name, values = _format_label(label), index.get_level_values(level)
        if name not in columns or not values.equals(pd.Index(columns[name])):
            levels.append((name, pd.Series(values)))
    return levels


def _format_label(label: object) -> str:
    """Return a column label as a string. The levels of a MultiIndex are joined by spaces."""
    if isinstance(label, tuple):
        return " ".join(filter(None, map(_format_label, label)))
    return "" if label is None else str(label)


def _convert_series(series: "pd.Series") -> pa.Array:
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        categories = _convert_series(pd.Series(series.cat.categories))
        return categories.take(pa.array(codes, mask=codes < 0))
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    if series.dtype == object:
        series = series.where(series.notna(), None)
        value_types = set(map(_classify_value, series.dropna()))
        if list in value_types:
            return _build_nested_placeholder(len(series))
        if len(value_types) > 1:  # Arrow would coerce some mixtures, such as integers to dates
            return _convert_to_strings(series)
    try:
        array = cast_for_spark(pa.array(series, from_pandas=True))
    except (pa.ArrowException, TypeError, OverflowError):
        array = None
    return _convert_to_strings(series) if array is None else array


def _classify_value(value: object) -> object:
    """Return a key that is equal for values that can share an Arrow type."""
    if isinstance(value, bool | np.bool_):
        return bool
    if isinstance(value, datetime):
        return datetime, value.tzinfo is None
    if isinstance(value, _NESTED_TYPES):
        return list
    if isinstance(value, _NUMBER_TYPES):
        return float
    return str if isinstance(value, str) else type(value)


def cast_for_spark(array: pa.Array) -> pa.Array | None:
    """Return `array` with a type that Spark accepts, or None if there is no equivalent."""
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if pa.types.is_nested(array.type):
        return _build_nested_placeholder(len(array))
    if isinstance(array.type, pa.BaseExtensionType):
        return None
    is_mapped = array.type in _SPARK_TYPES
    array = array.cast(_SPARK_TYPES[array.type]) if is_mapped else array
    if pa.types.is_floating(array.type):  # nullable and Arrow dtypes keep NaN apart from null
        return pc.if_else(pc.is_nan(array), None, array)
    if is_mapped or pa.types.is_signed_integer(array.type):
        return array
    if pa.types.is_uint64(array.type):
        fits_int64 = (pc.max(array).as_py() or 0) < 2**63
        return array.cast(pa.int64() if fits_int64 else pa.decimal128(20))
    if pa.types.is_timestamp(array.type):
        # Spark has microsecond precision, so nanoseconds are truncated.
        timestamp_type = pa.timestamp("us", "UTC" if array.type.tz else None)
        return array.cast(timestamp_type, safe=array.type.unit != "ns")
    if pa.types.is_duration(array.type):
        ticks = array.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, _TICKS_PER_DAY[array.type.unit])
    if pa.types.is_decimal(array.type):
        return array if pa.types.is_decimal128(array.type) else array.cast(pa.float64())
    return None


def _convert_to_strings(series: "pd.Series") -> pa.Array:
    cells = zip(series, series.isna(), strict=True)
    return pa.array([None if is_null else str(value) for value, is_null in cells], pa.string())


def _build_nested_placeholder(row_count: int) -> pa.Array:
    """No job reads lists or records, so only the fact that the column is nested is kept."""
    return pa.nulls(row_count, pa.list_(pa.string()))
