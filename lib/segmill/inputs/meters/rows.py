"""Reads the rows of a `MeterLayout`, by the direct scan where it gives the same rows as Spark."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from segmill.algorithms.numeric.jit import jit_compile
from segmill.inputs.blocks import to_array
from segmill.inputs.column_names import FILE_COLUMN
from segmill.inputs.meters.chunks import get_value_dtype
from segmill.inputs.meters.layouts.base import MeterLayout, Nem12Slots
from segmill.inputs.scans.keyed_scan import plan_keyed_scan
from segmill.options.inputs import MeterReadOptions
from segmill.spark.dataset import DistributedDataset
from segmill.spark.errors import unwrap_spark_errors

_BATCH_ROWS = 4000
_INTEGER_TYPES = {"byte", "short", "integer", "long"}
_NUMBER_TYPES = {*_INTEGER_TYPES, "float", "double", "decimal"}
_TEXT_TYPES = {*_INTEGER_TYPES, "string"}  # Arrow and Spark cast these to the same strings
_TIME_TYPES = {*_TEXT_TYPES, "date", "timestamp", "timestamp_ntz"}


def open_rows(
    layout: MeterLayout, options: MeterReadOptions, needs_file_paths: bool
) -> DistributedDataset[pa.Table]:
    """Return the rows of `layout.frame`. A scan leaves `address` null.

    The dataset's `row_count` is 0 where counting would parse or fetch the rows once more.
    """
    if direct_rows := _open_direct_rows(layout, options):
        return direct_rows
    frame = layout.frame
    return DistributedDataset(
        frame=frame if needs_file_paths else frame.withColumn("file", F.lit("")),
        row_count=_count_rows(layout),
        read_blocks=partial(map, pa.table),
        batch_rows=_BATCH_ROWS,
        limits=options.limits,
    )


def _count_rows(layout: MeterLayout) -> int:
    if layout.source.should_cache or isinstance(layout.reading_format.row_format, Nem12Slots):
        return 0
    with unwrap_spark_errors():
        return layout.source.frame.count()


def _open_direct_rows(
    layout: MeterLayout, options: MeterReadOptions
) -> DistributedDataset[pa.Table] | None:
    source, text_columns = layout.source, layout.text_columns
    # Addresses are then read by a query of their own, which would parse text files again.
    can_scan_addresses = source.file_table and layout.id_column
    if not (source.file_table or source.csv_scan) or (
        layout.address_columns and not can_scan_addresses
    ):
        return None
    value_types = set(map(source.get_type_name, layout.value_columns))
    if (
        not (value_types <= _NUMBER_TYPES or value_types == {"string"})
        or source.get_type_name(layout.time_column) not in _TIME_TYPES
        or not set(map(source.get_type_name, text_columns.values())) <= _TEXT_TYPES
    ):
        return None
    names = [layout.time_column, *text_columns.values(), *layout.value_columns]
    has_instants = layout.frame.schema["time"].dataType.typeName() == "timestamp"
    has_file_paths = bool(source.csv_scan)
    names += [FILE_COLUMN] * has_file_paths
    if not (scan := plan_keyed_scan(source, layout.id_column, names, options)):
        return None
    converter = _RowConverter(
        has_ids=layout.id_column is not None,
        has_file_paths=has_file_paths,
        has_instants=has_instants,
        has_channels=layout.reading_format.has_channels,
        text_fields=tuple(text_columns),
        value_dtype=get_value_dtype(options.cumulative),
    )
    rows = (replace(scan, zone=None) if has_instants else scan).build_dataset(names).map(converter)
    assert isinstance(rows, DistributedDataset)
    return rows


@dataclass(frozen=True)
class _RowConverter:
    """The Arrow equivalent of the expressions in `layouts/tabular.py`, which define the rules."""

    has_ids: bool
    has_file_paths: bool
    has_instants: bool
    has_channels: bool
    text_fields: tuple[str, ...]
    value_dtype: type

    def __call__(self, rows: pa.Table) -> pa.Table:
        ids, _, times, *columns = rows.columns
        empty_text = pa.repeat("", len(rows))
        file_paths = columns.pop() if self.has_file_paths else empty_text
        fields = {
            "id": ids if self.has_ids else empty_text,
            "time": times.cast(pa.timestamp("us", "UTC")) if self.has_instants else times,
            "file": file_paths,
            "values": self._stack_values(columns[len(self.text_fields) :]),
            "address": pa.nulls(len(rows), pa.string()),
        }
        for name, cells in zip(self.text_fields, columns, strict=False):
            fields[name] = cells.cast(pa.string())
        if self.has_channels:  # Python lowercases as Java does; Arrow differs for İ and Σ
            labels = fields["label_0"].fill_null("").combine_chunks().dictionary_encode()
            channels = [label.strip(" ").lower() for label in labels.dictionary.to_pylist()]
            fields["channel"] = pa.array(channels, pa.string()).take(labels.indices)
        return pa.table(fields)

    def _stack_values(self, columns: list[pa.ChunkedArray]) -> pa.Array:
        row_count, width = len(columns[0]), len(columns)
        offsets = np.arange(row_count + 1, dtype=np.int32) * width
        if pa.types.is_string(columns[0].type):
            cells = pa.concat_arrays([chunk for column in columns for chunk in column.chunks])
            order = np.arange(len(cells)).reshape(width, row_count).T.ravel()
            return pa.ListArray.from_arrays(offsets, cells.take(order))
        by_column: np.ndarray = np.empty((width, row_count), self.value_dtype)
        for out, column in zip(by_column, columns, strict=True):
            cells = to_array(column.cast(pa.float64(), safe=False))
            validity, data = cells.buffers()
            _copy_doubles(
                np.frombuffer(data, np.float64, row_count, 8 * cells.offset),
                np.frombuffer(validity if cells.null_count else b"", np.uint8),
                cells.offset,
                out,
            )
        return pa.ListArray.from_arrays(offsets, by_column.T.ravel())


@jit_compile
def _copy_doubles(values: np.ndarray, validity: np.ndarray, offset: int, out: np.ndarray) -> None:
    """Copy `values` to `out`, with NaN for the zeros of the bitmap `validity`, if it has bits."""
    for row in range(len(values)):
        out[row] = values[row]
    for row in range(len(values) * (len(validity) > 0)):
        bit = np.uint64(row + offset)
        if not validity[bit >> np.uint64(3)] >> (bit & np.uint64(7)) & np.uint64(1):
            out[row] = np.nan
