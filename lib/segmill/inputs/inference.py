"""Infers each column's kind and text format from a sample of its cells."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.errors import InputError, format_option
from segmill.inputs.columns import (
    AMBIGUOUS_MISSING_TOKEN,
    ColumnKind,
    ColumnSpec,
    drop_missing,
    find_missing,
    is_string_array,
    normalize_categories,
    parse_booleans,
    to_trimmed_text,
)
from segmill.inputs.name_hints import NameHint
from segmill.inputs.parsing.numbers import (
    ASSUMED_POINT,
    DECIMAL_MARKS,
    UNKNOWN_MARK,
    detect_decimal_marks,
    disambiguate_decimal_mark,
    has_marks,
    parse_numbers,
    select_decimal_examples,
)
from segmill.inputs.parsing.timestamps import (
    DATE_ORDERS,
    SECONDS_PER_DAY,
    find_year_first_example,
    parse_timestamps,
)
from segmill.options.inputs import ReadOptions

MAX_CATEGORIES = 10_000
"""A column keeps this many categories. With over twice as many values, it is free text."""

DATE_ORDER_REMEDY = (
    f"Pass {format_option('dates', 'dmy')} or {format_option('dates', 'mdy')}, "
    f"or {format_option('dates', 'ymd')} if the year is first."
)
DECIMAL_MARK_REMEDY = (
    f"Pass {format_option('decimal', 'point')} or {format_option('decimal', 'comma')}."
)
MAX_YEARS_AHEAD = 50
"""How far past `as_of` a two-digit year can reach where future dates are expected."""

_DEFAULT_YEARS_AHEAD = 5  # covers a usual contract term; a later year is the previous century's
_COMPACT_DATE_PATTERN = r"^(19|20)\d{6}(\.0+)?$"
_MIN_COMPACT_DATE_FRACTION = 0.9  # 4% of the numbers in this range are valid dates by chance
_MIN_COMPACT_DATES = 10  # without a hint in the name, fewer distinct values could be amounts
_MAX_INSPECTED_CELLS = 20_000  # bounds the cost of detecting numbers in one column
_MAX_DATE_PROBE_CELLS = 200  # dates are parsed in Python, so fewer cells are tried
_MIN_PARSED_FRACTION = 0.5  # above this, cells that do not parse are errors, not categories
_MAX_UNIQUE_CATEGORIES = 12  # up to this many values are categories even if none repeats

type ExampleCollector = Callable[[Mapping[str, ColumnKind]], Mapping[str, pa.Array]]
"""Maps columns to cells that decide their formats as all rows would. It may omit columns."""


@dataclass(frozen=True)
class InferredColumn:
    """A column, the text formats that its cells confirm, and any ambiguity that blocks its use."""

    column: ColumnSpec
    confirmed_formats: frozenset[str] = frozenset()
    ambiguity_error: str = ""

    def resolve(self) -> ColumnSpec:
        """Return `column`, or raise `InputError` if its text format is ambiguous."""
        if self.ambiguity_error:
            raise InputError(self.ambiguity_error)
        return self.column


def infer_columns(
    cells: Mapping[str, pa.Array],
    options: ReadOptions,
    kinds: Mapping[str, ColumnKind] | None = None,
    separator: str = "",
    collect_examples: ExampleCollector | None = None,
) -> dict[str, InferredColumn]:
    """Infer a column for each array in `cells`. `kinds` fixes the kinds of some columns.

    `options.decimal` and `options.dates` override the inferred text format. Without them, a
    column that confirms no format takes that of the other columns, if they agree. If none does,
    its format makes `ColumnSpec.decode` reject any other row that would need one.
    `separator` is that of delimited text: any but a comma leaves room for a decimal comma.
    If `cells` are only some of the rows, `collect_examples` decides the formats they leave open.
    """

    def infer_column(name: str, array: pa.Array, kind: ColumnKind | None) -> InferredColumn:
        return _infer_column(name, array, options, kind, is_point_default=separator in ("", ","))

    columns = {name: infer_column(name, cells[name], (kinds or {}).get(name)) for name in cells}
    text_names = [
        name
        for name, inferred in columns.items()
        if inferred.column.kind in ("number", "date") and is_string_array(cells[name])
    ]

    def apply_table_formats() -> dict[str, InferredColumn]:
        formats = frozenset[str]().union(*(c.confirmed_formats for c in columns.values()))
        return {name: _apply_table_format(columns[name], formats, options) for name in text_names}

    open_kinds = {
        name: inferred.column.kind
        for name, inferred in apply_table_formats().items()
        if not inferred.confirmed_formats
    }
    if collect_examples and open_kinds:
        for name, examples in collect_examples(open_kinds).items():
            if open_kinds[name] == "date":  # the examples are only the numeric dates
                examples = pa.concat_arrays([examples, cells[name].cast(pa.string())])
            columns[name] = infer_column(name, examples, open_kinds[name])
    return columns | apply_table_formats()


def _apply_table_format(
    inferred: InferredColumn, table_formats: frozenset[str], options: ReadOptions
) -> InferredColumn:
    """Apply the format that `options` give, or else the only one that `table_formats` confirm."""
    is_number = inferred.column.kind == "number"
    requested_format = options.decimal if is_number else options.dates
    candidates = table_formats.intersection(DECIMAL_MARKS if is_number else DATE_ORDERS)
    is_overridden = requested_format and inferred.column.text_format != "flag"
    is_undecided = not inferred.confirmed_formats and inferred.column.text_format != "ymd"
    if is_overridden or (is_undecided and len(candidates) == 1):
        text_format = requested_format or min(candidates)
        column = replace(inferred.column, text_format=text_format)
        return InferredColumn(column, frozenset({text_format}))
    return inferred


def _infer_column(
    name: str,
    cells: pa.Array,
    options: ReadOptions,
    kind: ColumnKind | None,
    is_point_default: bool,
) -> InferredColumn:
    missing_tokens = tuple(options.missing)
    if kind == "category" or (pa.types.is_boolean(cells.type) and not kind):
        return InferredColumn(_infer_categories(name, cells, missing_tokens, allow_text=False))
    if pa.types.is_temporal(cells.type):
        return InferredColumn(ColumnSpec(name, "date"))
    if kind == "date" or (not kind and _has_compact_dates(name, cells, missing_tokens)):
        return _infer_date_format(name, cells, options)
    if not is_string_array(cells):
        return InferredColumn(ColumnSpec(name, "number"))
    all_text = drop_missing(cells.cast(pa.string()), missing_tokens)
    text = all_text[:_MAX_INSPECTED_CELLS]
    if not len(text):
        return _infer_number_format(name, text, frozenset(), is_point_default)
    numeric_fraction, marks = detect_decimal_marks(text)
    if kind == "number" and numeric_fraction < 1 and not np.isnan(parse_booleans(text)).any():
        return InferredColumn(ColumnSpec(name, "number", "flag"), frozenset({"flag"}))
    if numeric_fraction > _MIN_PARSED_FRACTION or kind == "number":
        if len(marks) != 1 and len(text) < len(all_text) and has_marks(all_text):
            text = select_decimal_examples(all_text)
            marks = detect_decimal_marks(text).candidates
        return _infer_number_format(name, text, marks, is_point_default)
    if parse_timestamps(text[:_MAX_DATE_PROBE_CELLS]).is_valid.mean() > _MIN_PARSED_FRACTION:
        return _infer_date_format(name, cells, options)
    return InferredColumn(_infer_categories(name, cells, missing_tokens, allow_text=True))


def _has_compact_dates(name: str, cells: pa.Array, missing_tokens: tuple[str, ...]) -> bool:
    """Whether `cells` are dates such as 20150417, rather than ids or amounts."""

    def select_distinct_text(row_count: int) -> pa.Array:
        return drop_missing(cells.drop_null()[:row_count].unique(), missing_tokens)

    probe = select_distinct_text(_MAX_DATE_PROBE_CELLS)
    if not pc.any(pc.match_substring_regex(probe, _COMPACT_DATE_PATTERN)).as_py():
        return False
    text = select_distinct_text(_MAX_INSPECTED_CELLS)
    is_compact = pc.match_substring_regex(text, _COMPACT_DATE_PATTERN)
    seconds = parse_timestamps(text.filter(is_compact)).day_first
    days = seconds[~np.isnan(seconds)] / SECONDS_PER_DAY
    if NameHint.KEY.matches(name) or len(days) < _MIN_COMPACT_DATE_FRACTION * len(text):
        return False
    # Consecutive ids are valid dates only within one month.
    return NameHint.DATE.matches(name) or (len(days) >= _MIN_COMPACT_DATES and np.ptp(days) > 31)


def _infer_number_format(
    name: str, text: pa.Array, marks: frozenset[str], is_point_default: bool
) -> InferredColumn:
    unconfirmed_mark = ASSUMED_POINT if is_point_default else UNKNOWN_MARK
    if len(marks) < 2:
        column = ColumnSpec(name, "number", min(marks, default=unconfirmed_mark))
        return InferredColumn(column, marks)
    if mark := disambiguate_decimal_mark(text, is_point_default):
        return InferredColumn(ColumnSpec(name, "number", mark))
    example = pc.min(text.filter(pc.match_substring_regex(text, "[.,]"))).as_py()
    error = (
        f"In column '{name}', '{example}' could have a thousands separator or a decimal mark. "
        f"{DECIMAL_MARK_REMEDY}"
    )
    suspected_mark = "point" if "," in example else "comma"  # if the mark groups thousands
    return InferredColumn(ColumnSpec(name, "number", suspected_mark), ambiguity_error=error)


def _infer_date_format(name: str, cells: pa.Array, options: ReadOptions) -> InferredColumn:
    text = drop_missing(cells.unique(), tuple(options.missing))
    column = ColumnSpec(name, "date", max_year=options.as_of.year + _get_years_ahead(name))
    if example := find_year_first_example(text, options.as_of.year):
        error = (
            f"In column '{name}', '{example}' could have the year first or last. "
            f"{DATE_ORDER_REMEDY}"
        )
        return InferredColumn(replace(column, text_format="ymd"), ambiguity_error=error)
    parsed = parse_timestamps(text, column.max_year)
    orders, error = parsed.confirmed_orders, ""
    if len(orders) == 2:
        day_first_example, month_first_example = (
            text[int(np.argmax(np.isnan(other_order) & ~np.isnan(order)))]
            for order, other_order in permutations((parsed.day_first, parsed.month_first))
        )
        error = (
            f"Column '{name}' has the day first in '{day_first_example}' and the month first in "
            f"'{month_first_example}'. Use one date format, preferably YYYY-MM-DD."
        )
    elif not orders and parsed.is_ambiguous.any():
        example = text[int(parsed.is_ambiguous.argmax())]
        error = (
            f"In column '{name}', '{example}' could have the day or the month first. "
            f"{DATE_ORDER_REMEDY}"
        )
    # A cell such as 13.03.26 confirms no order for other cells, but needs one itself.
    needs_order = not error and (np.isnan(parsed.get_seconds("")) & parsed.is_valid).any()
    text_format = min(orders, default="dmy" if needs_order else "")
    return InferredColumn(replace(column, text_format=text_format), orders, error)


def _get_years_ahead(name: str) -> int:
    if NameHint.PAST_DATE.matches(name):
        return 0
    return MAX_YEARS_AHEAD if NameHint.FUTURE_DATE.matches(name) else _DEFAULT_YEARS_AHEAD


def _infer_categories(
    name: str, cells: pa.Array, missing_tokens: tuple[str, ...], allow_text: bool
) -> ColumnSpec:
    """Rank the categories by frequency. With `allow_text`, mostly unique values are free text."""
    value_counts = pc.value_counts(to_trimmed_text(cells))
    is_present = ~find_missing(value_counts.field("values"), missing_tokens)
    cell_count = value_counts.field("counts").to_numpy()[is_present].sum()
    max_distinct = min(2 * MAX_CATEGORIES, max(_MAX_UNIQUE_CATEGORIES, cell_count / 2))
    if allow_text and is_present.sum() > max_distinct:
        return ColumnSpec(name, "text")
    is_na_category = _find_na_category(value_counts.field("values"), is_present, missing_tokens)
    value_counts = value_counts.filter(is_present | is_na_category)
    values, counts = value_counts.field("values"), value_counts.field("counts").to_pylist()
    variants = zip(
        counts, values.to_pylist(), normalize_categories(values).to_pylist(), strict=True
    )
    key_counts: Counter[str] = Counter()
    display_names: dict[str, str] = {}  # each key's most frequent variant
    for count, value, key in sorted(variants, key=lambda variant: (-variant[0], variant[1])):
        key_counts[key] += count
        display_names.setdefault(key, value)
    ranked_keys = sorted(key_counts, key=lambda key: (-key_counts[key], key))[:MAX_CATEGORIES]
    return ColumnSpec(name, "category", categories=tuple(display_names[key] for key in ranked_keys))


def _find_na_category(
    values: pa.Array, is_present: np.ndarray, missing_tokens: tuple[str, ...]
) -> np.ndarray:
    """Return a mask of NA in `values` if it is a category: beside words other than yes and no."""
    others = values.filter(is_present)
    has_words = (np.isnan(parse_booleans(others)) & np.isnan(parse_numbers(others, "point"))).any()
    if not has_words or AMBIGUOUS_MISSING_TOKEN in map(str.lower, missing_tokens):
        return np.zeros(len(values), bool)
    is_token = pc.equal(pc.utf8_lower(values), AMBIGUOUS_MISSING_TOKEN)
    return is_token.fill_null(False).to_numpy(zero_copy_only=False)
