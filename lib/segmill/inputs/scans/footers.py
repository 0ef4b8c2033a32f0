"""Checks in each file's footer that pyarrow reads the same values from it as Spark."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from segmill.inputs.scans.stores import FileStore

_LEGACY_CALENDAR_KEYS = {b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96"}
_FIRST_GREGORIAN_VERSION = b"3.1"  # earlier Spark releases wrote the Julian calendar unmarked
_LAST_REBASED_YEAR = 1900


@dataclass(frozen=True)
class Footer:
    """A readable file. `column_names` are those of the requested columns that it stores."""

    uri: str
    size: int
    row_group_sizes: list[int]
    column_names: list[str]

    @property
    def has_directory_column(self) -> bool:
        """Whether a column is also a `name=value` directory, whose value Spark may use instead."""
        directories = (part for part in unquote(self.uri).split("/") if "=" in part)
        names = {unquote(part.partition("=")[0]).lower() for part in directories}
        return bool(names) and any(name.lower() in names for name in self.column_names)


def open_parquet_file(stream: pa.NativeFile, is_prefetched: bool) -> pq.ParquetFile:
    """Return a reader of `stream` that verifies page checksums, as Hadoop does its own."""
    return pq.ParquetFile(
        stream,
        buffer_size=1 << 16,
        pre_buffer=is_prefetched,  # whole row groups, in few and concurrent requests
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )


def read_footers(store: FileStore, schema: pa.Schema, uris: Sequence[str]) -> list[Footer | None]:
    """Return a footer for each of `uris`; `[None]` if any cannot be read as `schema`."""
    footers: list[Footer | None] = []
    date_names = {field.name for field in schema if pa.types.is_temporal(field.type)}
    file_schema = column_names = None
    try:
        filesystem = store.connect()
        for uri in uris:
            with filesystem.open_input_file(store.get_path(uri)) as stream:
                size, file = stream.size(), open_parquet_file(stream, is_prefetched=False)
                if file_schema is None or not file.schema.equals(file_schema):
                    file_schema = file.schema
                    column_names = _match_columns(file.schema_arrow, schema)
                    # Fails for a codec or an encryption that only Spark is set up for.
                    next(file.iter_batches(1, columns=column_names or [], use_threads=False), None)
            metadata = file.metadata
            if column_names is None or (date_names and _may_be_rebased(metadata, date_names)):
                return [None]
            sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
            footers.append(Footer(uri, size, sizes, column_names))
    except (OSError, OverflowError, ValueError, pa.ArrowException):
        return [None]
    return footers


def _match_columns(file_schema: pa.Schema, schema: pa.Schema) -> list[str] | None:
    """Return the names of `schema` that the file has; None if Spark may read one differently."""
    fields = {field.name.lower(): field for field in file_schema}
    if len(fields) < len(file_schema):
        return None
    names = []
    for expected in schema:
        if (field := fields.get(expected.name.lower())) is not None:
            if field.name != expected.name or not _is_same_type(field.type, expected.type):
                return None
            names.append(field.name)
    return names


def _is_same_type(stored: pa.DataType, expected: pa.DataType) -> bool:
    """Return whether a cast from `stored` to `expected` changes only the representation."""
    if pa.types.is_dictionary(stored):
        stored = stored.value_type
    if pa.types.is_timestamp(stored):
        return pa.types.is_timestamp(expected) and stored.unit != "ns"
    if pa.types.is_integer(stored):
        is_wider = pa.types.is_integer(expected) and expected.bit_width > stored.bit_width
        return is_wider or stored == expected
    if stored in (pa.large_string(), pa.string_view()):
        stored = pa.string()
    return bool(stored == expected)


def _may_be_rebased(metadata: pq.FileMetaData, date_names: set[str]) -> bool:
    """Return whether Spark may convert a value of `date_names` from the Julian calendar."""
    properties = metadata.metadata or {}
    is_marked = not _LEGACY_CALENDAR_KEYS.isdisjoint(properties)
    if (
        not is_marked
        and properties.get(b"org.apache.spark.version", b"") >= _FIRST_GREGORIAN_VERSION
    ):
        return False
    indices = [
        i for i in range(metadata.num_columns) if metadata.schema.column(i).path in date_names
    ]
    for group, index in product(range(metadata.num_row_groups), indices):
        chunk = metadata.row_group(group).column(index)
        if not (statistics := chunk.statistics):
            return True
        if statistics.null_count != chunk.num_values and not (
            statistics.has_min_max and statistics.min.year > _LAST_REBASED_YEAR
        ):
            return True
    return False
