"""Parses delimited text into string columns, on the driver or in a task.

Arrow splits all cells. A block that is not plain RFC 4180, with one record of the header's width
per line, is first rewritten as such, record by record, or refused with its line number.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from segmill.errors import InputError, format_option
from segmill.inputs.arrow_buffers import get_cell_bytes
from segmill.inputs.compression import translate_read_errors
from segmill.inputs.csv.dialect import CsvDialect, detect_csv_dialect
from segmill.inputs.csv.syntax import (
    WHITESPACE,
    Record,
    compile_quote_styles,
    encloses_rows,
    has_standard_lines,
    unquote_cell,
)
from segmill.inputs.header import MAX_HEAD_ROWS
from segmill.options.inputs import ReadOptions
from segmill.redaction import redact_secrets

BYTE_ORDER_MARK = "\ufeff"

_BLOCK_LENGTH = 4 << 20
_HEAD_LENGTH = 1 << 20  # ends the head before MAX_HEAD_ROWS if the lines are very long
_MAX_LINE_LENGTH = 64 << 20
_MAX_MULTILINE_LENGTH = 1 << 20  # bounds the search for a closing quote
_EXCERPT_LENGTH = 80
_IS_WHITESPACE_BYTE = np.isin(np.arange(256), list(WHITESPACE.encode()))


class ParsedBlock(NamedTuple):
    """The rows of a block, as string columns named by their index."""

    table: pa.Table
    remainder: str  # starts with a record that may continue in the next block
    is_splittable: bool  # every record is one line, with standard quotes


@dataclass(frozen=True)
class BlockParser:
    """Parses the lines below a header. `trusts_quotes` is the option `multiline`."""

    dialect: CsvDialect
    file_name: str
    encoding: str
    trusts_quotes: bool = False

    def parse_content(
        self, content: bytes, column_indices: Sequence[int] | None = None
    ) -> ParsedBlock:
        """As `parse_block`, for whole lines in `encoding` with any line terminators."""
        text = content.decode(self.encoding).replace(BYTE_ORDER_MARK, "")
        # An empty line is skipped, so CRLF may become two line feeds.
        return self.parse_block(text.replace("\r", "\n"), column_indices)

    def parse_block(
        self,
        text: str,
        column_indices: Sequence[int] | None = None,
        *,
        first_line_number: int = 1,
        is_final: bool = True,
    ) -> ParsedBlock:
        """Parse `text`, which starts with a record and has line feeds as line terminators.

        Blank rows are dropped. `column_indices` selects columns; by default, all.
        """
        if "\0" in text:
            start = text.rfind("\n", 0, text.index("\0")) + 1
            problem = "has a NUL character, so the file is corrupt. Export it again."
            raise self._build_row_error(text, start, first_line_number, problem)
        is_terminated = text.endswith("\n")
        text += "" if is_terminated else "\n"
        content = text.encode()
        table, remainder, is_splittable = None, "", True
        if has_standard_lines(content, self.dialect.separator):
            with suppress(pa.ArrowInvalid):  # a row has another width
                content = self._drop_skipped_lines(content)
                table = self._split_cells(content, column_indices)
        if table is None:
            lines, remainder, is_splittable = self._standardize_records(
                text, first_line_number, is_final, is_terminated
            )
            content = "\n".join([*lines, ""]).encode()
            table = self._split_cells(content, column_indices)
        if _find_blank_rows(table) is not None:  # only the other columns can tell
            all_cells = self._split_cells(content, None)
            if (is_blank := _find_blank_rows(all_cells)) is not None:
                table = table.filter(pc.invert(is_blank))
        return ParsedBlock(table, remainder, is_splittable)

    def _drop_skipped_lines(self, content: bytes) -> bytes:
        for line in self.dialect.skipped_lines:
            record = f"{line}\n".encode()
            while content.startswith(record) or b"\n" + record in content:
                content = content.removeprefix(record).replace(b"\n" + record, b"\n")
        return content

    def _split_cells(self, content: bytes, column_indices: Sequence[int] | None) -> pa.Table:
        names = [str(index) for index in range(len(self.dialect.header))]
        selected = names if column_indices is None else [names[i] for i in column_indices]
        table = arrow_csv.read_csv(
            pa.BufferReader(content or b"\n"),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=len(content) + 2, column_names=names
            ),
            arrow_csv.ParseOptions(delimiter=self.dialect.separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=list(dict.fromkeys(selected)),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return pa.table([_trim_cells(table[name].combine_chunks()) for name in selected], selected)

    def _standardize_records(
        self, text: str, first_line_number: int, is_final: bool, is_terminated: bool
    ) -> tuple[list[str], str, bool]:
        """Return the records in RFC 4180 and the header's width, then the rest of `ParsedBlock`."""
        separator, width = self.dialect.separator, len(self.dialect.header)
        skipped_lines = self.dialect.skipped_lines | {""}
        records, start, is_splittable = [], 0, True

        def build_error(problem: str) -> InputError:
            return self._build_row_error(text, start, first_line_number, problem)

        while start < len(text):
            end = text.index("\n", start) + 1
            line = text[start : end - 1]
            if line in skipped_lines:
                start = end
                continue
            if '"' not in line:
                cells = line.split(separator)
            elif record := self._match_standard_line(text, start, end):
                cells = record.cells
            else:
                is_splittable = False
                if not is_final and len(text) - start < _MAX_MULTILINE_LENGTH:
                    break
                if not (record := self._match_irregular_record(text, start, end)):
                    raise build_error("has a quote that does not close. Close or remove it.")
                if record.end > end and (problem := self._diagnose_line_breaks(record.cells)):
                    raise build_error(problem)
                cells, end = record
            if len(cells) > width and not self._has_full_width(cells):
                raise build_error(
                    f"has more cells than the header's {width}. "
                    "Quote the cells that contain the separator."
                )
            is_last_line = end == len(text) and not is_terminated
            if is_last_line and len(cells) < width and any(map(unquote_cell, cells)):
                raise build_error(
                    f"has {len(cells)} of the header's {width} cells and no line terminator, so "
                    "the file is truncated. Export or copy it again, or remove the line."
                )
            # An empty line would not count as a row.
            records.append(separator.join(cells[:width]) + separator * (width - len(cells)) or '""')
            start = end
        return records, text[start:], is_splittable

    def _match_standard_line(self, text: str, start: int, end: int) -> Record | None:
        """Return the line's record, unless it has the header's width only with backslashes."""
        styles = compile_quote_styles(self.dialect.separator)
        record = styles.standard.match_record(text, start, end)
        if record and not self._has_full_width(record.cells) and text.count('\\"', start, end):
            escaped = styles.backslash.match_record(text, start, end)
            return None if escaped and self._has_full_width(escaped.cells) else record
        return record

    def _match_irregular_record(self, text: str, start: int, line_end: int) -> Record | None:
        """Return the first reading that has the header's width, or else the standard one."""
        styles = compile_quote_styles(self.dialect.separator)
        max_end = start + _MAX_MULTILINE_LENGTH
        for style, end in (
            (styles.backslash, line_end),
            (styles.standard, max_end),
            (styles.backslash, max_end),
            (styles.unescaped, line_end),
        ):
            record = style.match_record(text, start, end)
            if record and self._has_full_width(record.cells):
                return record
        return styles.standard.match_record(text, start, max_end)

    def _diagnose_line_breaks(self, cells: list[str]) -> str | None:
        """Return the problem if the line breaks in `cells` may be due to stray quotes."""
        if self.trusts_quotes:
            return None
        width = len(self.dialect.header)
        if self._has_full_width(cells) and not encloses_rows(cells, self.dialect.separator, width):
            return None
        line_count = "".join(cells).count("\n")
        return (
            f"has a quote that does not close until {line_count} line{'s' * (line_count > 1)} "
            "below, which would merge rows. Remove the stray quotes, or pass "
            f"{format_option('multiline', True)} if these lines are one row."
        )

    def _has_full_width(self, cells: list[str]) -> bool:
        width = len(self.dialect.header)
        return len(cells) >= width and not any(map(unquote_cell, cells[width:]))

    def _build_row_error(
        self, text: str, start: int, first_line_number: int, problem: str
    ) -> InputError:
        line_number = first_line_number + text.count("\n", 0, start)
        line = text[start : start + _EXCERPT_LENGTH].partition("\n")[0]
        excerpt = " ".join(line.replace("\0", " ").split())
        return InputError(f"{self.file_name}, line {line_number}: the row '{excerpt}' {problem}")


class CsvStream:
    """One file, read from start to end. The constructor reads its head and detects `dialect`."""

    def __init__(self, name: str, stream: IO[bytes], options: ReadOptions) -> None:
        self.name = name
        self._options = options
        self._text = io.TextIOWrapper(stream, options.encoding)
        head = self._read_head()
        terminated_lines = [line.removesuffix("\n") + "\n" for line in head]
        self.dialect = detect_csv_dialect(
            terminated_lines, redact_secrets(name), options.header_row
        )
        self._head_rows = "".join(head[len(self.dialect.leading_lines) :])

    def parse_blocks(
        self, column_indices: Sequence[int] | None = None, block_length: int = _BLOCK_LENGTH
    ) -> Iterator[ParsedBlock]:
        """Yield the rows, as `BlockParser.parse_block` does, in blocks of whole lines."""
        parser = BlockParser(
            self.dialect, redact_secrets(self.name), self._options.encoding, self._options.multiline
        )
        text, line_number = self._head_rows, len(self.dialect.leading_lines) + 1
        is_final = False
        while not is_final:
            new_text = self._read_lines(block_length)
            is_final = not new_text.endswith("\n")
            text += new_text
            block = parser.parse_block(
                text, column_indices, first_line_number=line_number, is_final=is_final
            )
            yield block
            line_number += text.count("\n", 0, len(text) - len(block.remainder))
            text = block.remainder

    def _read_head(self) -> list[str]:
        lines = [self._read_lines(0) for _ in range((self._options.header_row or 1) - 1)]
        length = 0
        for _ in range(MAX_HEAD_ROWS):
            lines.append(self._read_lines(0))
            if "\0" in lines[-1] and len(lines) == 1:  # as in UTF-16
                raise _build_encoding_error(self.name, self._options.encoding)
            if (length := length + len(lines[-1])) > _HEAD_LENGTH:
                break
        return list(filter(None, lines))

    def _read_lines(self, min_length: int) -> str:
        """Read `min_length` characters, and then to the end of the line."""
        with translate_read_errors(self.name), _translate_decode_errors(self.name, self._text):
            text, line_end = self._text.read(min_length), self._text.readline(_MAX_LINE_LENGTH)
        if len(line_end) == _MAX_LINE_LENGTH:
            raise InputError(
                f"{redact_secrets(self.name)} has a line of over {_MAX_LINE_LENGTH:,} characters; "
                "expected delimited text with a row per line."
            )
        return (text + line_end).replace(BYTE_ORDER_MARK, "")


@contextmanager
def _translate_decode_errors(name: str, text: io.TextIOWrapper) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise _build_encoding_error(name, text.encoding) from None


def _build_encoding_error(name: str, encoding: str) -> InputError:
    return InputError(
        f"{redact_secrets(name)} has bytes that are not valid {encoding}. "
        f"Set {format_option('encoding')} to its encoding, such as gbk, cp1252 or utf-16."
    )


def _trim_cells(cells: pa.Array) -> pa.Array:
    """Return `cells` without `WHITESPACE` around them, and with null for a blank one."""
    if cells.null_count == len(cells):
        return cells
    # The first and last byte of each cell usually show that there is nothing to trim.
    data, bounds = get_cell_bytes(cells)
    edges = data.take([bounds, bounds - 1], mode="clip")
    if not _IS_WHITESPACE_BYTE.take(edges).any():
        return cells
    trimmed = pc.utf8_trim(cells, WHITESPACE)
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def _find_blank_rows(table: pa.Table) -> pa.ChunkedArray | None:
    """Return a mask of the rows in which every cell is null, or None if there is no such row."""
    if not all(column.null_count for column in table.columns):
        return None
    is_blank = reduce(pc.and_, (column.is_null() for column in table.columns))
    return is_blank if pc.any(is_blank).as_py() else None
