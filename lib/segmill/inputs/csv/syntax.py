"""The syntax of a record's quotes, which Arrow's parser does not check."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

WHITESPACE = " \t\r\n\xa0\u3000"
"""These characters are trimmed from every cell."""

_BACKSLASH_ESCAPE = re.compile(r'\\(["\\])')
_DATA_VALUE = re.compile(r"\S*\d(?:\S|\s++[\W\d])*+\s*")  # a code, number or date; not prose
_MAX_MISSING_TOKEN_LENGTH = 4  # shorter text, such as N/A or null, may stand for any value


class Record(NamedTuple):
    """A record's cells, quoted as in RFC 4180, and the index after its line terminator."""

    cells: list[str]
    end: int


@dataclass(frozen=True)
class QuoteStyle:
    """One way to quote cells. `standardize_cell` rewrites a quoted cell as RFC 4180 has it."""

    record_pattern: re.Pattern[str]
    cell_pattern: re.Pattern[str]
    standardize_cell: Callable[[str], str] | None

    def match_record(self, text: str, start: int, max_end: int) -> Record | None:
        """Return the record at `start`, or None unless it is valid and ends by `max_end`."""
        if not (match := self.record_pattern.match(text, start, max_end)):
            return None
        cells = self.cell_pattern.findall(text, start, match.end())
        if standardize := self.standardize_cell:
            cells = [standardize(cell) if cell[:1] == '"' else cell for cell in cells]
        return Record(cells, match.end())


class QuoteStyles(NamedTuple):
    """The supported styles, for one separator."""

    standard: QuoteStyle  # "5"" pipe"
    backslash: QuoteStyle  # "5\" pipe"
    unescaped: QuoteStyle  # "Big" Joe, which is kept as it is


@cache
def compile_quote_styles(separator: str) -> QuoteStyles:
    """Return the styles for `separator`. Each allows spaces around a cell."""
    escaped_separator = rf"\x{ord(separator):02x}"
    delimiters = rf"{escaped_separator}\n"
    padding = " *+" if separator == "\t" else "[ \t]*+"
    standard_cell = r'"(?:[^"]++|"")*+"'
    # A quote after a separator opens the next cell, and so cannot close this one.
    unescaped_cell = rf'"[^"]*+(?<!{escaped_separator})(?<!{escaped_separator} )"[^{delimiters}]*+'

    def compile_style(quoted_cell: str, standardize: Callable[[str], str] | None) -> QuoteStyle:
        value = rf'{quoted_cell}|(?!")[^{delimiters}]*+'
        cell = rf"(?>{padding}(?:{value}){padding}(?=[{delimiters}]))"
        return QuoteStyle(
            re.compile(rf"{cell}(?:{escaped_separator}{cell})*+\n"),
            re.compile(rf"{padding}({value}){padding}[{delimiters}]"),
            standardize,
        )

    def standardize_backslashes(cell: str) -> str:
        return quote_cell(_BACKSLASH_ESCAPE.sub(r"\1", cell[1:-1]))

    def standardize_unescaped(cell: str) -> str:
        return cell if re.fullmatch(standard_cell, cell) else quote_cell(cell)

    return QuoteStyles(
        compile_style(standard_cell, None),
        compile_style(r'"(?:[^"\\]++|\\[\s\S])*+"', standardize_backslashes),
        compile_style(f"{standard_cell}|{unescaped_cell}", standardize_unescaped),
    )


def has_standard_lines(content: bytes, separator: str) -> bool:
    """Whether every quoted cell of `content` is unpadded, on one line, and as in RFC 4180."""
    if b'"' not in content:
        return True
    delimiters = rf"\x{ord(separator):02x}\n"
    padding = " " if separator == "\t" else r" \t"
    cell = rf'"(?:[^"\n]|"")*"|[{padding}]*(?:[^"{padding}{delimiters}][^{delimiters}]*)?'
    pattern = rf"\A(?:(?:{cell})[{delimiters}])*\z"
    return pc.match_substring_regex(pa.scalar(content, pa.large_binary()), pattern).as_py()


def quote_cell(value: str) -> str:
    """Return `value` as a quoted cell."""
    return '"' + value.replace('"', '""') + '"'


def unquote_cell(cell: str) -> str:
    """Return the trimmed value of a cell of a `Record`."""
    value = cell[1:-1].replace('""', '"') if cell[:1] == '"' else cell
    return value.strip(WHITESPACE)


def encloses_rows(cells: Sequence[str], separator: str, column_count: int) -> bool:
    """Whether the quotes around a line break in `cells` may be two stray quotes in separate rows.

    They may if, without them, a later line has a row's number of cells, unless that line has
    prose where the first has codes, numbers or dates.
    """
    masked_cells = (cell if "\n" in cell else cell.replace(separator, "_") for cell in cells)
    first_row, *later_rows = (
        line.split(separator) for line in separator.join(masked_cells).split("\n")
    )
    if len(first_row) < column_count:
        later_rows.pop()  # the separators before the closing quote are then part of the cell
    value_indices = [
        index for index, cell in enumerate(first_row[:column_count]) if _DATA_VALUE.fullmatch(cell)
    ]

    def resembles_first_row(row: list[str]) -> bool:
        values = [row[index].strip(' "') for index in value_indices]
        return any(map(_DATA_VALUE.fullmatch, values)) or all(
            len(value) <= _MAX_MISSING_TOKEN_LENGTH for value in values
        )

    return any(
        len(row) >= column_count
        and not "".join(row[column_count:]).strip(' "')
        and resembles_first_row(row)
        for row in later_rows
    )
