"""Parses formatted numbers, such as 1.234,5  $1,234.50  (12)  15%  and  1 234."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DECIMAL_MARKS = ("point", "comma")
ASSUMED_POINT = "assumed point"
"""The format of a column that has shown no mark, in an input where a point is the default."""
UNKNOWN_MARK = "unknown"
"""The format of a column that has shown no mark, in an input that may have either."""

_FLOAT_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SYMBOL_PATTERN = r"^'|US\$|R\$|[$€£¥￥₹元%]|\b(CHF|USD|EUR|GBP|CNY|RMB)\b"
_MISPLACED_SYMBOL_PATTERN = rf"(?s)[\d.,].*({_SYMBOL_PATTERN}).*[\d.,]|%.*%"
_PADDED_PATTERN = r"\.\d\d0"
_POINT_ONLY_PATTERN = r"^-?(\d+\.(\d\d?|\d{4,})|0\.\d+)$"
_UNFORMATTED_PATTERNS = {"point": _FLOAT_PATTERN, "comma": r"^-?\d+(,\d+)?$"}
# A number has one kind of group separator. Groups of two digits are Indian: 12,34,567.
_GROUPED_PATTERNS = {
    "point": r"^[+-]?(\d*|[1-9]\d{0,2}((,\d{2,3})*,\d{3}|( \d{3})+|(['’]\d{3})+))"
    r"(\.\d*)?([eE][+-]?\d+)?$",
    "comma": r"^[+-]?(\d*|[1-9]\d{0,2}((\.\d{3})+|( \d{3})+|(['’]\d{3})+))"
    r"(,\d*)?([eE][+-]?\d+)?$",
}
_MIN_GROUPED_VALUES = 5  # fewer values like 1,234 could all have three decimals by chance


class DecimalMarks(NamedTuple):
    """The fraction of cells that are numbers, and the decimal marks that parse the most cells.

    `candidates` is empty if no cell's value depends on the mark.
    """

    numeric_fraction: float
    candidates: frozenset[str]


def parse_numbers(text: pa.Array, decimal_mark: str) -> np.ndarray:
    """Return `text` as floats, with NaN where a cell is not a number.

    `decimal_mark` is "point", "comma", `ASSUMED_POINT` or `UNKNOWN_MARK`. The last two also give
    NaN for a cell whose value would need a decision about the column, such as 1.250.
    """
    if decimal_mark not in DECIMAL_MARKS:
        return _parse_with_unconfirmed_mark(text, decimal_mark)
    if decimal_mark == "point":
        try:
            return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            pass
    text = pc.utf8_trim_whitespace(text)
    is_unformatted = pc.match_substring_regex(text, _UNFORMATTED_PATTERNS[decimal_mark])
    unformatted = pc.if_else(is_unformatted, text, None)
    if decimal_mark == "comma":
        unformatted = pc.replace_substring(unformatted, ",", ".")
    values = pc.cast(unformatted, pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    is_decided = is_unformatted
    if decimal_mark == "comma":  # spares the usual cells of a column with points the slow path
        is_decided = pc.or_(is_decided, pc.match_substring_regex(text, _POINT_ONLY_PATTERN))
    formatted_indices = np.flatnonzero(pc.invert(is_decided).fill_null(False))
    values[formatted_indices] = _parse_formatted_numbers(text.take(formatted_indices), decimal_mark)
    return values


def has_marks(text: pa.Array) -> bool:
    """Whether any cell of `text` has a point or a comma."""
    content = text.buffers()[2]  # one search of all bytes, far faster than one per cell
    content_bytes = content.to_pybytes() if content else b""
    return (b"." in content_bytes or b"," in content_bytes) and bool(
        pc.any(pc.match_substring_regex(text, "[.,]")).as_py()
    )


def detect_decimal_marks(text: pa.Array) -> DecimalMarks:
    """Parse `text`, which must not be empty, with each decimal mark and compare the results."""
    values = {"point": parse_numbers(text, "point")}
    values["comma"] = parse_numbers(text, "comma") if has_marks(text) else values["point"]
    parsed_counts = {mark: (~np.isnan(values[mark])).sum() for mark in DECIMAL_MARKS}
    max_count = max(parsed_counts.values())
    if np.array_equal(values["point"], values["comma"], equal_nan=True):
        return DecimalMarks(max_count / len(text), frozenset())
    candidates = frozenset(mark for mark, count in parsed_counts.items() if count == max_count)
    return DecimalMarks(max_count / len(text), candidates)


def disambiguate_decimal_mark(text: pa.Array, is_point_default: bool) -> str | None:
    """Return "point" if it is the likely mark of `text`, in which three digits follow every mark.

    Decimals would not all have three digits, or end in 0, unless the integers were padded too.
    So 1.250 beside 990, or many values like 1,234 among integers up to 999, suggest thousands.
    Return None if undecided.
    """
    has_mark = pc.match_substring_regex(text, "[.,]")
    integers = parse_numbers(text.filter(pc.invert(has_mark)), "point")
    magnitudes = np.abs(integers[~np.isnan(integers)])
    is_grouped = (
        pc.sum(has_mark).as_py() >= _MIN_GROUPED_VALUES and 100 <= magnitudes.max(initial=0) < 1000
    )
    if _match_pattern(text, ",").any():
        return "point" if is_grouped else None
    is_partly_padded = len(magnitudes) > 0 and _match_pattern(text, _PADDED_PATTERN).any()
    return "point" if is_point_default and not (is_grouped or is_partly_padded) else None


def select_decimal_examples(text: pa.Array) -> pa.Array:
    """Return a few cells of `text` of each form that bears on the decimal mark.

    The examples of an input's blocks, concatenated, give the same decision as the whole input,
    unless it mixes both marks, which no decision can parse.
    """
    point_values = parse_numbers(text, "point")
    properties = [np.isnan(point_values), np.abs(point_values) >= 100, np.abs(point_values) >= 1000]
    if has_marks(text):
        properties.append(np.isnan(parse_numbers(text, "comma")))
        properties += (_match_pattern(text, pattern) for pattern in (",", r"\.", _PADDED_PATTERN))
    forms = np.packbits(properties, axis=0)[0]
    indices = [np.flatnonzero(forms == form)[:_MIN_GROUPED_VALUES] for form in np.unique(forms)]
    return text.take(np.concatenate([np.empty(0, np.int64), *indices]))


def _parse_with_unconfirmed_mark(text: pa.Array, text_format: str) -> np.ndarray:
    point_values = parse_numbers(text, "point")
    if not has_marks(text):
        return point_values
    comma_values = parse_numbers(text, "comma")
    is_ambiguous = (point_values < comma_values) | (point_values > comma_values)
    if text_format == UNKNOWN_MARK:
        return np.where(is_ambiguous, np.nan, np.fmax(point_values, comma_values))
    suggests_grouping = _match_pattern(text, f",|{_PADDED_PATTERN}")
    return np.where(is_ambiguous & suggests_grouping, np.nan, point_values)


def _match_pattern(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _parse_formatted_numbers(text: pa.Array, decimal_mark: str) -> np.ndarray:
    """Parse numbers with currency symbols, digit grouping, percent or accounting negatives."""
    digits = pc.replace_substring_regex(text, r"[\x{a0}\x{202f}\x{2009}]", " ")
    digits = pc.replace_substring(pc.replace_substring_regex(digits, _SYMBOL_PATTERN, ""), "−", "-")
    digits = pc.replace_substring_regex(
        pc.utf8_trim_whitespace(digits), r"^(?:\( *(.*?) *\)|(.+?) *-|- +(.*))$", r"-\1\2\3"
    )
    is_valid = pc.match_substring_regex(digits, _GROUPED_PATTERNS[decimal_mark])
    is_valid = pc.and_not(is_valid, pc.match_substring_regex(text, _MISPLACED_SYMBOL_PATTERN))
    group_separators = "[, '’]" if decimal_mark == "point" else "[. '’]"
    digits = pc.replace_substring_regex(digits, group_separators, "")
    digits = pc.replace_substring(digits, ",", ".")
    is_percent = pc.fill_null(pc.match_substring(text, "%"), False)
    # 15.3e-2 parses to the same float as 0.153; dividing by 100 may round differently.
    digits = pc.if_else(is_percent, pc.binary_join_element_wise(digits, "e-2", ""), digits)
    is_valid = pc.and_(is_valid, pc.match_substring_regex(digits, _FLOAT_PATTERN))
    return pc.cast(pc.if_else(is_valid, digits, None), pa.float64()).to_numpy(zero_copy_only=False)
