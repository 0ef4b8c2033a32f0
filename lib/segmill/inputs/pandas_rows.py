"""Reads a pandas DataFrame with a stored schema, as `build_scoring_input` does, without Spark."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.errors import InputError
from segmill.inputs.blocks import FeatureSchema, to_array
from segmill.inputs.column_names import (
    deduplicate_column_names,
    find_duplicate_keys,
    normalize_column_name,
    resolve_column_name,
)
from segmill.inputs.columns import is_string_array
from segmill.inputs.id_rules import (
    EXACT_INTEGER_LIMITS,
    MAX_TOTAL_LABEL_COLUMNS,
    ROUNDED_ID_MESSAGE,
    TOTAL_TOKENS,
    clean_ids,
)
from segmill.inputs.pandas_frames import convert_pandas_frame
from segmill.inputs.text_formats import adapt_text_formats
from segmill.options.inputs import ReadOptions

if TYPE_CHECKING:
    import pandas as pd


def read_pandas_rows(
    frame: "pd.DataFrame",
    id_name: str | None,
    schema: FeatureSchema,
    options: ReadOptions,
    time_zone: str,
) -> tuple[FeatureSchema, pa.Table]:
    """Return `schema` with the text formats of `frame`, and the table that it decodes.

    Each row's index stands in for the hash of its id. The id and the features are required; other
    absent columns are all missing. A timestamp with a zone becomes the time in `time_zone`.
    """
    table = convert_pandas_frame(frame)
    duplicate_keys = find_duplicate_keys(table.column_names)
    table = table.rename_columns(deduplicate_column_names(table.column_names))
    keys = set(map(normalize_column_name, table.column_names))

    def read_cells(name: str, is_required: bool) -> pa.Array:
        key = normalize_column_name(name)
        if is_required and key in duplicate_keys:
            raise InputError(f"Two columns of the input are named '{name}'. Rename one of them.")
        if is_required or key in keys:
            cells = to_array(table[resolve_column_name(name, table.column_names)])
            if not (pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type)):
                return cells
        if is_required:
            raise InputError(
                f"Column '{name}' holds lists, records or bytes; expected numbers, dates or text."
            )
        return pa.nulls(len(table), pa.float64())

    columns = [
        _cast_values(read_cells(name, index < schema.feature_count), time_zone)
        for index, name in enumerate(schema.names)
    ]
    row_indices = np.arange(len(table), dtype=np.int64)
    if id_name:
        ids = clean_ids(_cast_ids(read_cells(id_name, True)), tuple(options.missing))
    else:
        ids = pa.array(row_indices + 1, mask=_flag_total_rows(columns))
    schema = adapt_text_formats(schema, columns, options, "")
    names = ["id", "row_index", *(f"c{index}" for index in range(len(columns)))]
    return schema, pa.table([ids, row_indices, *columns], names)


def _cast_values(cells: pa.Array, time_zone: str) -> pa.Array:
    """Apply the casts that `KeyedFrame` leaves to Spark."""
    if pa.types.is_decimal(cells.type):  # Arrow's direct cast is not correctly rounded
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        return pc.local_timestamp(cells.cast(pa.timestamp("us", time_zone)))
    return cells


def _cast_ids(cells: pa.Array) -> pa.Array:
    """Return floats as strings. pandas makes floats of integer ids if one is missing."""
    if not pa.types.is_floating(cells.type):
        return cells
    limit = EXACT_INTEGER_LIMITS["double" if cells.type == pa.float64() else "float"]
    if len(rounded := cells.filter(pc.greater_equal(pc.abs(cells), limit))):
        raise InputError(ROUNDED_ID_MESSAGE.format(rounded[0].as_py()))
    integers = cells.cast(pa.int64(), safe=False).cast(pa.string())
    return pc.if_else(pc.equal(cells, pc.trunc(cells)), integers, cells.cast(pa.string()))


def _flag_total_rows(columns: list[pa.Array]) -> np.ndarray:
    """Return a mask of the rows that `count_rows_and_mask_total` masks."""
    is_total = np.zeros(len(columns[0]), bool)
    for cells in filter(is_string_array, columns[:MAX_TOTAL_LABEL_COLUMNS]):
        is_label = pc.is_in(pc.utf8_lower(pc.ascii_trim(cells, " ")), pa.array(TOTAL_TOKENS))
        if is_label.true_count == 1:
            is_total |= is_label.to_numpy(zero_copy_only=False)
    return is_total
