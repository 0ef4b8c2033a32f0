"""Spark SQL that reads an input column as segmill decoded it.

An expression holds only the steps that the sampled cells need. It accepts the column both as text
and as the type that Spark would infer, and raises no error in ANSI mode.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.inputs.columns import ColumnSpec, is_string_array
from segmill.inputs.tables import SampledTable
from segmill.messages.formatting import format_date
from segmill.spark.frames import quote_identifier
from segmill.spark.literals import quote_string

# A pattern and its replacement, in the syntax that Java and RE2 share.
type _Rewrite = tuple[str, str]

_NUMBER_PATTERN = r"^ *[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)? *$"
_ISO_DATE_PATTERN = r"^ *\d{4}-\d\d?(-\d\d?([ T]\d\d:\d\d(:[\d.]+)?(Z|[+-][\d:]+)?)?)? *$"
_NEGATIVE_REWRITE = (r"^[(−]([^)]*)\)?$|^(.+)-$", "-$1$2")
_NUMERIC_DATE_PATTERN = r"^\D*(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(\D.*)?$"
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Each gives year-month-day. The year may still have two digits, and the month be a name.
_DATE_REWRITES = (
    (r"^\D*(\d{4})(\d\d)(\d\d)(\D.*)?$", "$1-$2-$3"),
    (r"^\D*(\d{4})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)(\D.*)?$", "$1-$2-$3"),
    (r"^\D*(\d{4})[/年] ?(\d\d?)月?\s*$", "$1-$2-1"),
    (rf"(?i)^\D*(\d\d?)\D*?{_MONTH_NAME}\D*(\d{{4}}|\d\d)(\D.*)?$", "$3-$2-$1"),
    (rf"(?i)^\D*?{_MONTH_NAME}\W+(\d\d?)\D+(\d{{4}})(\D.*)?$", "$3-$1-$2"),
    (rf"(?i)^\D*?{_MONTH_NAME}\W+(\d{{4}})(\D.*)?$", "$2-$1-1"),
)


@dataclass(frozen=True)
class ColumnSql:
    """`expression` gives a column's number or date, or the key of its category.

    A missing value gives NULL, or one of `missing_literals`. `category_literals` has the keys of
    each of the column's categories.
    """

    expression: str
    category_literals: Sequence[Sequence[str]] = ()
    missing_literals: Sequence[str] = ()


@dataclass(frozen=True)
class _Text:
    """A SQL expression, and its value for each distinct cell that is not missing."""

    sql: str
    cells: pa.Array

    def matches_all(self, pattern: str) -> bool:
        return pc.all(pc.match_substring_regex(self.cells, pattern), min_count=0).as_py()

    def rewrite(self, *rewrites: _Rewrite) -> "_Text":
        """Apply each of `rewrites` that changes a cell, in order."""
        sql, cells = self.sql, self.cells
        for pattern, replacement in rewrites:
            rewritten = pc.replace_substring_regex(cells, pattern, replacement.replace("$", "\\"))
            if not rewritten.equals(cells):
                sql, cells = f"regexp_replace({sql}, r'{pattern}', '{replacement}')", rewritten
        return _Text(sql, cells)


def build_table_column_sql(column: ColumnSpec, table: SampledTable | None) -> ColumnSql:
    """Return the SQL for `column` of `table`. Without a table, the column is a computed one."""
    if table is None:
        return build_column_sql(column, pa.array(column.categories) if column.categories else None)
    name = dict(table.source.original_names).get(column.name)
    cells = table.get_identified_cells(column.name)
    return build_column_sql(column, cells, tuple(table.options.missing), name)


def build_column_sql(
    column: ColumnSpec,
    cells: pa.Array | None = None,
    missing_tokens: tuple[str, ...] = (),
    original_name: str | None = None,
) -> ColumnSql:
    """Return the SQL that reads `cells`, the undecoded sample of `column`.

    `original_name` is the column's name in the input, if that is not `column.name`.
    """
    name = quote_identifier(original_name or column.name)
    if cells is None:
        return ColumnSql(name)
    if column.kind == "number" and pa.types.is_floating(cells.type):
        cells = cells.filter(pc.invert(pc.is_finite(cells)))  # only these need a step
    cells = cells.unique().drop_null()
    values = column.decode(cells, missing_tokens).values
    if column.kind == "category":
        return _read_category(name, column, cells, values)
    if column.kind == "date":
        expression = _read_date(name, column, cells.filter(~np.isnan(values)))
        for day in column.parse_tokens(missing_tokens):
            expression = f"nullif({expression}, DATE '{format_date(day)}')"
        return ColumnSql(expression)
    if column.text_format == "flag":
        literals = _quote_keys(cells.filter(values == 1)), _quote_keys(cells.filter(values == 0))
        cases = "".join(
            f" WHEN lower(trim({name})) IN ({', '.join(keys)}) THEN {value}"
            for keys, value in zip(literals, (1, 0), strict=True)
            if keys
        )
        return ColumnSql(f"CASE{cases} END")
    expression = _read_number(name, column.text_format, cells, np.isnan(values))
    for number in column.parse_tokens(missing_tokens).tolist():
        expression = f"nullif({expression}, {number!r})"
    return ColumnSql(expression)


def _read_number(name: str, text_format: str, cells: pa.Array, is_missing: np.ndarray) -> str:
    missing_cells = sorted(cells.filter(is_missing).cast(pa.string()).to_pylist())
    expression = f"int({name})" if pa.types.is_boolean(cells.type) else name
    if is_string_array(cells):
        for cell in missing_cells:
            if re.search(r"\d", cell) and not re.match(_NUMBER_PATTERN, cell):  # such as #DIV/0!
                name = f"nullif({name}, {quote_string(cell)})"
        text = _Text(name, cells.filter(~is_missing))
        mark = "," if text_format == "comma" else "."
        symbols = (rf"EUR|[^\d{mark}eE%()−+-]", "")
        if mark == "," or not text.matches_all(_NUMBER_PATTERN):
            text = text.rewrite(symbols, (",", "."), _NEGATIVE_REWRITE, ("%", "e-2"))
        expression = f"try_cast({text.sql} AS DOUBLE)"
    # Spark orders NaN above every number.
    for token, pattern in (("NaN", "nan"), ("inf", r"\+?inf(inity)?"), ("-inf", "-inf(inity)?")):
        if any(re.fullmatch(pattern, cell.strip().lower()) for cell in missing_cells):
            expression = f"nullif({expression}, double('{token}'))"
    return expression


def _read_date(name: str, column: ColumnSpec, cells: pa.Array) -> str:
    if pa.types.is_date(cells.type):
        return name
    text = _Text(name, cells.cast(pa.string()))
    if pa.types.is_temporal(cells.type) or text.matches_all(_ISO_DATE_PATTERN):
        return f"try_cast({name} AS DATE)"
    if not is_string_array(cells) or text.matches_all(_NUMBER_PATTERN):
        # As text, the double 20150417.0 is 2.0150417E7.
        text = _Text(f"try_cast(try_cast({name} AS DOUBLE) AS BIGINT)", text.cells)
    text = text.rewrite(*_list_date_rewrites(column))
    expression = f"try_cast({text.sql} AS DATE)"
    if text.matches_all(r"^[^a-zA-Z]*$"):
        return expression
    return f"coalesce({expression}, date(try_to_timestamp({text.sql}, 'yyyy-MMM-d')))"


def _list_date_rewrites(column: ColumnSpec) -> list[_Rewrite]:
    """Return the rewrites from any date to year-month-day."""
    century, last_year = divmod(column.max_year, 100)
    tens, units = divmod(last_year, 10)
    recent_years = f"{tens}[0-{units}]" + (rf"|[0-{tens - 1}]\d" if tens else "")
    # A date with dots never has the month first.
    month_first = (_NUMERIC_DATE_PATTERN.replace("[-/.]", "[-/]"), "$3-$1-$2")
    numeric_rewrites = {
        "mdy": [month_first, (_NUMERIC_DATE_PATTERN.replace("[-/.]", "[.]"), "$3-$2-$1")],
        "ymd": [(_NUMERIC_DATE_PATTERN, "$1-$2-$3")],
    }
    return [
        *numeric_rewrites.get(column.text_format, [(_NUMERIC_DATE_PATTERN, "$3-$2-$1")]),
        *_DATE_REWRITES,
        (f"^({recent_years})-", f"{century}$1-"),
        (r"^(\d\d)-", f"{century - 1}$1-"),
    ]


def _read_category(name: str, column: ColumnSpec, cells: pa.Array, codes: np.ndarray) -> ColumnSql:
    text, is_missing = cells.cast(pa.string()), np.isnan(codes)
    # Spark may infer numbers, which lose their spelling: 03 and 3.0 become 3.
    if _Text(name, text.filter(~is_missing)).matches_all(_NUMBER_PATTERN):
        numbers = np.array(text.filter(~is_missing).to_pylist(), float).tolist()
        codes_by_number = dict(zip(numbers, codes[~is_missing].tolist(), strict=True))
        if [codes_by_number[number] for number in numbers] == codes[~is_missing].tolist():
            expression = _read_number(name, "", text, is_missing)
            for cell in sorted(text.filter(is_missing).to_pylist()):
                if re.match(_NUMBER_PATTERN, cell):
                    expression = f"nullif({expression}, {float(cell)!r})"
            literals = [[repr(float(c)).removesuffix(".0")] for c in column.categories]
            return ColumnSql(expression, literals)
    # A form that is too rare for the sample may still be in the table.
    spellings = [
        [unicodedata.normalize(form, category) for form in ("NFC", "NFD")]
        for category in column.categories
    ]
    for cell, code in zip(text.to_pylist(), codes.tolist(), strict=True):
        if code >= 0:
            spellings[int(code)].append(cell)
    return ColumnSql(
        f"lower(trim({name}))",
        list(map(_quote_keys, spellings)),
        _quote_keys(text.filter(is_missing)),
    )


def _quote_keys(cells: Iterable[object]) -> list[str]:
    """Return the distinct values of Spark's `lower(trim(cell))` as literals."""
    return sorted({quote_string(str(cell).strip(" ").lower()) for cell in cells})
