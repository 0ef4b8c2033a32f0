"""The task functions that run the parser on whole files, or on splits of a file's lines."""

import codecs
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.errors import InputError
from segmill.inputs.column_names import match_columns
from segmill.inputs.compression import get_extension, open_members, translate_read_errors
from segmill.inputs.csv.line_blocks import join_lines, split_runs
from segmill.inputs.csv.parser import BlockParser, CsvStream
from segmill.inputs.files import PathDecoder
from segmill.options.inputs import ReadOptions
from segmill.redaction import redact_secrets
from segmill.spark.tasks import Batches

NON_TEXT_EXTENSIONS = {"xls", "xlsx", "xlsm", "ods", "parquet", "json", "pdf", "html", "xml"}


@dataclass(frozen=True)
class FileParser:
    """Parses files of any dialect into the columns of `header`, which is that of `header_file`."""

    header: tuple[str, ...]
    header_file: str
    options: ReadOptions

    @property
    def schema(self) -> pa.Schema:
        """The cells as c0, c1 and so on, then `file`, and `position`, the row's number in it."""
        return build_row_schema(len(self.header), file=pa.string(), position=pa.int64())

    def parse_stream(self, stream: CsvStream) -> Iterator[pa.RecordBatch]:
        """Yield the rows of `stream` as batches of `schema`."""
        column_indices = match_columns(
            self.header,
            redact_secrets(self.header_file),
            stream.dialect.header,
            redact_secrets(stream.name),
        )
        schema, row_count = self.schema, 0
        for block in stream.parse_blocks():
            table = block.table.select(column_indices)
            positions = np.arange(row_count + 1, row_count + len(table) + 1)
            columns = [*table.columns, pa.repeat(stream.name, len(table)), positions]
            yield from pa.table(columns, schema=schema).to_batches()
            row_count += len(table)

    def parse_contents(self, paths: PathDecoder, batches: Batches) -> Iterator[pa.RecordBatch]:
        """Parse `batches` of whole files, which have the columns `file` and `content`."""
        for batch in batches:
            for path, content in zip(batch["file"].to_pylist(), batch["content"], strict=True):
                for stream in open_csv_streams(paths.decode(path), content.as_py(), self.options):
                    yield from self.parse_stream(stream)

    def parse_sorted_lines(
        self, paths: PathDecoder, file_sizes: dict[str, int], batches: Batches
    ) -> Iterator[pa.RecordBatch]:
        """Parse `batches` with a file as `key`, and `line`. Each file is contiguous."""
        for path, runs in groupby(split_runs(batches), itemgetter(0)):
            name = paths.decode(path)
            chunks = _restore_content((lines for _, lines in runs), file_sizes.get(name, 0))
            if stream := _open_csv_stream(name, _ChunkReader(chunks), self.options):
                yield from self.parse_stream(stream)


def build_row_schema(column_count: int, **other_types: pa.DataType) -> pa.Schema:
    """Return a schema with the string fields c0, c1 and so on, and then `other_types`."""
    return pa.schema({f"c{index}": pa.string() for index in range(column_count)} | other_types)


def open_csv_streams(name: str, content: bytes | Path, options: ReadOptions) -> Iterator[CsvStream]:
    """Yield the file `name`, or each member if it is an archive, except those with no bytes."""
    for member_name, member in open_members(name, content, options.limits.unpacked_bytes):
        if get_extension(member_name) in NON_TEXT_EXTENSIONS:
            raise InputError(
                f"Cannot read {redact_secrets(member_name)}: an archive may contain only "
                "delimited text. Extract it first."
            )
        if stream := _open_csv_stream(member_name, member, options):
            yield stream


def count_split_rows(parser: BlockParser, batches: Batches) -> Iterator[pa.RecordBatch]:
    """Yield the `row_count` of `batches`, which are rows of `select_keyed_lines`.

    It is null if any line is not a valid record by itself, or may end a truncated file.
    """
    row_counts: list[int | None] = []
    try:
        for _, runs in groupby(split_runs(batches), itemgetter(0)):
            for _, lines in runs:
                block = parser.parse_content(join_lines(lines) + b"\n", [0])
                if not block.is_splittable:
                    raise InputError("A record spans lines, or has nonstandard quotes.")
                row_counts.append(len(block.table))
            parser.parse_content(lines[-1].as_py())
    except (InputError, UnicodeError):
        # The sequential reading decides whether this is an error, and knows the line number.
        row_counts = [None]
    yield pa.record_batch({"row_count": pa.array(row_counts, pa.int64())})


class _ChunkReader(io.RawIOBase):
    """A binary stream over consecutive chunks."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._current = iter(chunks), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (byte_count := self._current.readinto(buffer)):
            if (chunk := next(self._chunks, None)) is None:
                break
            self._current = io.BytesIO(chunk)
        return byte_count


def _restore_content(runs: Iterable[pa.Array], file_size: int) -> Iterator[bytes]:
    """Yield a file's bytes from its lines, of which Spark has removed the terminators."""
    line_count, removed_bytes = 0, file_size
    for lines in runs:
        yield b"\n" * bool(line_count) + join_lines(lines)
        line_count += len(lines)
        removed_bytes -= pc.sum(pc.binary_length(lines)).as_py()
    # Only the size tells whether the last line had a terminator, of one byte or two.
    is_unterminated = any(
        removed_bytes == mark_bytes + terminator_bytes * (line_count - 1)
        for mark_bytes in (0, len(codecs.BOM_UTF8))
        for terminator_bytes in (1, 2)
    )
    yield b"" if is_unterminated else b"\n"


def _open_csv_stream(
    name: str, content: IO[bytes] | io.RawIOBase, options: ReadOptions
) -> CsvStream | None:
    buffered = io.BufferedReader(content)  # type: ignore[type-var]
    with translate_read_errors(name):
        is_empty = not buffered.peek(1)
    return None if is_empty else CsvStream(name, buffered, options)
