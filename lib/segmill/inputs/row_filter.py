"""Applies the option `where` to a source.

Every cell of a text file is a string. Spark would cast it to the type of the literal that it is
compared with, which fails or truncates for `amount > 5`, or would compare it alphabetically. So a
string column that is compared with a number or a date is replaced by a checked conversion.
"""

import re
from dataclasses import replace

from pyspark.errors import AnalysisException
from pyspark.sql import Column
from pyspark.sql import functions as F

from segmill.errors import InputError, format_option
from segmill.inputs.base import Source
from segmill.inputs.column_names import POSITION_COLUMN, normalize_column_name
from segmill.inputs.columns import DEFAULT_MISSING_TOKENS, NUMERIC_MISSING_TOKENS
from segmill.options.inputs import ReadOptions
from segmill.spark.errors import build_error_expression, unwrap_spark_errors
from segmill.spark.frames import quote_identifier

_STRING_LITERAL = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_IDENTIFIER = r"`(?:[^`]|``)+`|\b[^\W\d]\w*\b(?!\s*[('])"
_TOKEN = re.compile(rf"{_STRING_LITERAL}|(?P<identifier>{_IDENTIFIER})")
_ORDERING = r"(?:<=|>=|<(?![>=])|(?<![<=])>|(?:not\s+)?between\b)"
_OPERATOR = rf"(?:<=>|<>|!=|==?|{_ORDERING}|[-+*/%]|(?:not\s+)?in\s*\()"
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_NUMBER_FOLLOWS = re.compile(rf"\s*{_OPERATOR}\s*[-+]?\.?\d", re.IGNORECASE)
_NUMBER_PRECEDES = re.compile(rf"(?<![\w.])[\d.]+\s*{_OPERATOR}\s*$", re.IGNORECASE)
_DATE_FOLLOWS = re.compile(rf"\s*{_OPERATOR}\s*(?:date\s*)?['\"]{_ISO_DATE}", re.IGNORECASE)
_DATE_PRECEDES = re.compile(rf"{_ISO_DATE}[^'\"]*['\"]\s*{_OPERATOR}\s*$", re.IGNORECASE)
_COLUMN_FOLLOWS = re.compile(rf"\s*{_ORDERING}\s*(?:{_IDENTIFIER})", re.IGNORECASE)
_COLUMN_PRECEDES = re.compile(rf"(?:{_IDENTIFIER})\s*{_ORDERING}\s*$", re.IGNORECASE)
_AMBIGUOUS_NUMBER = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"  # 1.250, where the comma may be the decimal mark
_MAX_DOUBLE_DIGITS = 15  # a longer literal, such as an id, is compared as a decimal


def filter_source(
    source: Source, condition: str | None, options: ReadOptions | None = None
) -> Source:
    """Return the rows of `source` that satisfy the SQL `condition`, or all if there is none.

    Row numbers still refer to the unfiltered rows. `options` gives `decimal` and `missing`.
    """
    if not condition:
        return source
    frame, option = source.frame, format_option("where", condition)
    if source.row_number is not None:
        frame = frame.withColumn(POSITION_COLUMN, source.row_number)
        source = replace(source, row_number=F.col(POSITION_COLUMN))
    typed_condition, conversions = _convert_operands(source, condition, options or ReadOptions())
    try:
        with unwrap_spark_errors():
            frame = frame.withColumns(conversions).where(typed_condition).drop(*conversions)
            is_empty = frame.isEmpty()
    except AnalysisException as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{option} is invalid: {cause}") from None
    if is_empty:
        raise InputError(f"No row of {source.name} satisfies {option}. Check the condition.")
    return source.with_frame(frame)


def _convert_operands(
    source: Source, condition: str, options: ReadOptions
) -> tuple[str, dict[str, Column]]:
    """Return `condition` with converted operands, and the columns that it now refers to."""
    string_names = {
        normalize_column_name(name): name
        for name, type_name in source.frame.dtypes
        if type_name == "string"
    }
    conversions: dict[str, Column] = {}

    def replace_token(token: re.Match[str]) -> str:
        identifier = (token["identifier"] or "").strip("`").replace("``", "`")
        if not (name := string_names.get(normalize_column_name(identifier))):
            return token[0]
        before, after = condition[: token.start()], condition[token.end() :]
        if _DATE_FOLLOWS.match(after) or _DATE_PRECEDES.search(before):
            conversion = _check_iso_date(name, options)
        elif _NUMBER_FOLLOWS.match(after) or _NUMBER_PRECEDES.search(before):
            has_long_literal = re.search(rf"\d{{{_MAX_DOUBLE_DIGITS + 1}}}", condition)
            type_name = "decimal(38, 10)" if has_long_literal else "double"
            conversion = _convert_number(name, type_name, source.separator, options)
        elif _COLUMN_FOLLOWS.match(after) or _COLUMN_PRECEDES.search(before):
            raise InputError(
                f"{format_option('where', condition)} would compare the text of column '{name}' "
                f"alphabetically. Write double({token[0]}), date({token[0]}) or "
                f"string({token[0]}), and likewise for the other operand."
            )
        else:
            return token[0]
        alias = f"__operand_{len(conversions)}"
        conversions[alias] = conversion
        return alias

    return _TOKEN.sub(replace_token, condition), conversions


def _convert_number(name: str, type_name: str, separator: str, options: ReadOptions) -> Column:
    cell = F.trim(F.col(quote_identifier(name)))
    mark = "," if options.decimal == "comma" else r"\."
    is_number = cell.rlike(rf"^[+-]?(\d+{mark}?\d*|{mark}\d+)([eE][+-]?\d+)?$")
    if not options.decimal and separator not in ("", ","):
        is_number &= ~cell.rlike(_AMBIGUOUS_NUMBER)
    number = F.replace(cell, F.lit(","), F.lit(".")).cast(type_name)
    remedy = f"Set {format_option('decimal')} or {format_option('missing')}, or convert it in SQL."
    return _convert_cells(name, is_number, number, f"a number. {remedy}", options)


def _check_iso_date(name: str, options: ReadOptions) -> Column:
    cell = F.trim(F.col(quote_identifier(name)))
    remedy = f"Convert it, as in to_date({quote_identifier(name)}, 'd/M/y')."
    return _convert_cells(name, cell.rlike(f"^{_ISO_DATE}"), cell, f"a date. {remedy}", options)


def _convert_cells(
    name: str, is_valid: Column, value: Column, expectation: str, options: ReadOptions
) -> Column:
    """Return `value`, or null for a missing value. Any other invalid cell fails the query."""
    cell = F.trim(F.coalesce(F.col(quote_identifier(name)), F.lit("")))
    tokens = [*DEFAULT_MISSING_TOKENS, *NUMERIC_MISSING_TOKENS]
    tokens += (token.strip().lower() for token in options.missing)
    error = build_error_expression(
        f"Column '{name}' has '",
        cell,
        f"', which {format_option('where')} compares with ",
        expectation,
    )
    return F.when(F.lower(cell).isin(tokens), None).when(is_valid, value).otherwise(error)
