"""Detects a text file's separator, header and title lines from its first lines."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

from segmill.errors import InputError, format_option
from segmill.inputs.csv.syntax import compile_quote_styles, encloses_rows, unquote_cell
from segmill.inputs.header import build_missing_header_error, find_header_row, trim_header

_SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SEPARATOR_LINE = re.compile(r'"?sep=([\t;|,])"?[\t;|, ]*\n', re.IGNORECASE)  # as Excel reads it


@dataclass(frozen=True)
class CsvDialect:
    """The format of one delimited text file."""

    separator: str
    header: tuple[str, ...]
    leading_lines: tuple[str, ...]  # the lines above the header, then the header's
    title_count: int

    @property
    def skipped_lines(self) -> frozenset[str]:
        """Lines that are not data wherever they occur, as in concatenated files."""
        return frozenset(self.leading_lines) - {""}

    @property
    def description(self) -> str:
        count = self.title_count
        titles = f", {count} title row{'s' * (count > 1)} above the header" * bool(count)
        return f"text separated by {_SEPARATOR_NAMES[self.separator]}{titles}"


def detect_csv_dialect(lines: list[str], file_name: str, header_row: int | None) -> CsvDialect:
    """Detect the dialect of a file from its first `lines`, which end with line feeds."""
    declaration = _SEPARATOR_LINE.fullmatch(lines[0]) if lines else None
    start = header_row - 1 if header_row else int(bool(declaration))
    text = "".join(lines[start:])
    candidates = {
        separator: _split_rows(text, separator)
        for separator in (declaration[1] if declaration else _SEPARATOR_NAMES)
    }
    separator = max(candidates, key=lambda candidate: _score_regularity(candidates[candidate]))
    records = candidates[separator]
    rows = [[unquote_cell(cell) for cell in cells] for cells in records]
    line_counts = ("".join(cells).count("\n") + 1 for cells in records)
    line_numbers = list(accumulate(line_counts, initial=start + 1))
    if header_row and not (rows and any(rows[0])):
        raise build_missing_header_error(file_name, header_row)
    index = 0 if header_row else find_header_row(rows, line_numbers, file_name)
    header = trim_header(rows[index], rows[index + 1 :], file_name)
    for cells, line_number in zip(records[: index + 1], line_numbers, strict=False):
        if "\n" in "".join(cells) and encloses_rows(cells, separator, len(header)):
            raise InputError(
                f"{file_name}, line {line_number}: a quote does not close on its line, and "
                "encloses the rows below it. Close or remove it."
            )
    if index and not declaration:
        _check_other_separators("".join(rows[0]), "".join(header), separator, file_name)
    if len(header) == 1:
        _check_space_separator([row[0] for row in rows[index:] if row[0]], file_name)
    leading_lines = tuple(line[:-1] for line in lines[: line_numbers[index + 1] - 1])
    titles = [line for line in leading_lines[: line_numbers[index] - 1] if line.strip(separator)]
    return CsvDialect(separator, tuple(header), leading_lines, len(titles))


def _split_rows(text: str, separator: str) -> list[list[str]]:
    """Return the cells of each record. Errors are left to the parser."""
    styles = compile_quote_styles(separator)
    rows, start = [], 0
    while start < len(text):
        line_end = text.index("\n", start) + 1
        record = (
            styles.standard.match_record(text, start, len(text))
            or styles.backslash.match_record(text, start, len(text))
            or styles.unescaped.match_record(text, start, line_end)
        )
        cells, start = record or (
            text[start:line_end].replace('"', "")[:-1].split(separator),
            line_end,
        )
        rows.append(cells)
    return rows


def _score_regularity(rows: list[list[str]]) -> tuple[int, int]:
    """Return the number of rows with the most frequent width above 1, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _check_other_separators(title: str, header: str, separator: str, file_name: str) -> None:
    """Raise `InputError` if `title` and `header` may be the header and a row of another dialect."""
    for other, name in _SEPARATOR_NAMES.items():
        if other != separator and min(title.count(other), header.count(other)) > 1:
            raise InputError(
                f"The separator of {file_name} may be {name} or {_SEPARATOR_NAMES[separator]}. "
                f"Add a first line such as sep=; or set {format_option('header_row')}."
            )


def _check_space_separator(cells: list[str], file_name: str) -> None:
    """Raise `InputError` if the only column, header first, is several separated by spaces."""
    header, *rows = (cell.split() for cell in cells)
    aligned_rows = [row for row in rows if len(row) > 1 and any(word[0].isdigit() for word in row)]
    if len(header) > 1 and 2 * len(aligned_rows) > len(rows):
        raise InputError(
            f"The columns of {file_name} are separated by spaces; expected commas, semicolons, "
            "tabs or bars as the separator. Save it as CSV."
        )
