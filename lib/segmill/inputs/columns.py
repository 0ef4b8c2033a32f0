"""A column's type, and how its cells are decoded to floats."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.algorithms.numeric.exact_sum import MAX_MAGNITUDE
from segmill.inputs.parsing.numbers import parse_numbers
from segmill.inputs.parsing.timestamps import (
    DEFAULT_MAX_YEAR,
    SECONDS_PER_DAY,
    parse_timestamps,
    to_epoch_seconds,
)

ColumnKind = Literal["number", "date", "category", "text"]

TRUE_TOKENS = ("1", "true", "t", "yes", "y", "是", "true.")
FALSE_TOKENS = ("0", "false", "f", "no", "n", "否", "false.")
OTHER_CATEGORY = -1.0
"""The code of a value that is not among a column's `categories`."""

DEFAULT_MISSING_TOKENS = (
    *("", "na", "n/a", "#n/a", "nan", "null", "\\n"),
    *("-", "--", "---", "–", "—", "?", "<na>"),
)
"""Missing in every column, in any letter case. See also `AMBIGUOUS_MISSING_TOKEN`."""
NUMERIC_MISSING_TOKENS = (
    *("none", "nil", "missing", "unknown", "nat", "n.a.", ".", "#div/0!", "#value!"),
    *("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity", "0000-00-00"),
)
"""Missing in a column of numbers or dates, but valid as categories."""
AMBIGUOUS_MISSING_TOKEN = "na"
"""Also North America and Namibia, so it is missing only where it is not among `categories`."""

_CACHED_COLUMNS = 256  # a task decodes the same categorical columns in every block


class DecodedCells(NamedTuple):
    """`values`, shape `(cell_count,)`, and the indices of cells neither valid nor missing."""

    values: np.ndarray
    invalid_indices: np.ndarray


@dataclass(frozen=True)
class ColumnSpec:
    """How to decode one column: to a number, days since 1970 or a category index; NaN if missing.

    `text_format` is "flag" or a mark of `parse_numbers` for numbers, and "dmy", "mdy" or "ymd"
    for dates. A date column without one rejects a cell that depends on the order.
    `categories` are in descending order of frequency. `max_year` is the latest year that two
    digits can mean.
    """

    name: str
    kind: ColumnKind
    text_format: str = ""
    categories: tuple[str, ...] = ()
    max_year: int = DEFAULT_MAX_YEAR

    def limit_categories(self, count: int) -> "ColumnSpec":
        """Return a copy with only the `count` most frequent categories."""
        return replace(self, categories=self.categories[:count])

    def decode(self, cells: pa.Array, missing_tokens: tuple[str, ...]) -> DecodedCells:
        """Decode `cells`, treating `missing_tokens` as missing in addition to the defaults."""
        invalid_indices = np.empty(0, np.int64)
        if self.kind == "category":
            return DecodedCells(self._encode_categories(cells, missing_tokens), invalid_indices)
        if pa.types.is_temporal(cells.type):
            values = to_epoch_seconds(cells) / SECONDS_PER_DAY
        elif is_string_array(cells) or self.kind == "date":
            values, invalid_indices = self._decode_text(cells.cast(pa.string()), missing_tokens)
        else:
            numbers = cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False)
            values = numbers.to_numpy(zero_copy_only=False)
        if missing_tokens:
            keys = np.floor(values) if self.kind == "date" else values
            values = np.where(np.isin(keys, self.parse_tokens(missing_tokens)), np.nan, values)
        if len(values) and not -MAX_MAGNITUDE < values.min() <= values.max() < MAX_MAGNITUDE:
            values = np.where(np.abs(values) < MAX_MAGNITUDE, values, np.nan)
        return DecodedCells(values, invalid_indices)

    def parse_tokens(self, tokens: tuple[str, ...]) -> np.ndarray:
        """Return those `tokens` that are numbers or, for a date column, dates as whole days."""
        text = pa.array(tokens, pa.string())
        if self.kind == "date":
            values = parse_timestamps(text, self.max_year).get_seconds("") // SECONDS_PER_DAY
        else:
            values = parse_numbers(text, "point")
        return values[~np.isnan(values)]

    def _decode_text(self, text: pa.Array, missing_tokens: tuple[str, ...]) -> DecodedCells:
        if self.kind == "date":
            seconds = parse_timestamps(text, self.max_year).get_seconds(self.text_format)
            values = seconds / SECONDS_PER_DAY
        elif self.text_format == "flag":
            values = parse_booleans(text)
        else:
            values = parse_numbers(text, self.text_format or "point")
        return mask_missing_cells(text, values, missing_tokens)

    def _encode_categories(self, cells: pa.Array, missing_tokens: tuple[str, ...]) -> np.ndarray:
        encoded = cells.dictionary_encode("encode")
        text = to_trimmed_text(encoded.dictionary).fill_null("")
        lowercase_keys, normalized_keys = _build_category_keys(self.categories)
        # An older model may list two Unicode forms of one value, so the closer match goes first.
        indices = pc.index_in(pc.utf8_lower(text), lowercase_keys)
        is_unmatched = indices.is_null()
        if pc.any(pc.not_equal(unmatched := text.filter(is_unmatched), "")).as_py():
            matches = pc.index_in(normalize_categories(unmatched), normalized_keys)
            indices = pc.replace_with_mask(indices, is_unmatched, matches)
        codes = indices.fill_null(int(OTHER_CATEGORY)).to_numpy()
        is_missing = find_missing(text, missing_tokens) & (codes == OTHER_CATEGORY)
        if missing_tokens:
            is_missing |= _find_tokens(text, missing_tokens)
        return np.where(is_missing, np.nan, codes)[encoded.indices.to_numpy()]


def mask_missing_cells(
    text: pa.Array, values: np.ndarray, missing_tokens: tuple[str, ...]
) -> DecodedCells:
    """Return `values`, parsed from `text` as numbers or dates, with NaN for `missing_tokens`."""
    invalid_indices = np.flatnonzero(np.isnan(values))
    if len(invalid_indices):
        tokens = missing_tokens + NUMERIC_MISSING_TOKENS
        invalid_indices = invalid_indices[~find_missing(text.take(invalid_indices), tokens)]
    if missing_tokens:
        values = np.where(find_missing(text, missing_tokens), np.nan, values)
    return DecodedCells(values, invalid_indices)


def parse_booleans(text: pa.Array) -> np.ndarray:
    """Return 1 for each cell of `text` in `TRUE_TOKENS`, 0 in `FALSE_TOKENS`, otherwise NaN."""
    keys = normalize_categories(to_trimmed_text(text))
    indices = pc.index_in(keys, pa.array(FALSE_TOKENS + TRUE_TOKENS)).to_numpy(zero_copy_only=False)
    return np.where(np.isnan(indices), np.nan, indices >= len(FALSE_TOKENS))


def is_string_array(cells: pa.Array) -> bool:
    """Whether `cells` has an Arrow string type."""
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def to_trimmed_text(cells: pa.Array) -> pa.Array:
    """Return `cells` as strings without leading or trailing whitespace."""
    return pc.utf8_trim_whitespace(cells.cast(pa.string()))


def normalize_categories(text: pa.Array) -> pa.Array:
    """Return a comparison key for each cell of `text`.

    Yes equals YES, 3 equals 3.0, and the Unicode forms of a value (NFC, NFD, full-width) are equal.
    """
    keys = pc.utf8_lower(pc.utf8_normalize(text, "NFKD"))
    return pc.replace_substring_regex(keys, r"^(-?\d+)\.0+$", r"\1")


def find_missing(text: pa.Array, missing_tokens: tuple[str, ...]) -> np.ndarray:
    """Return a mask of the cells that are null, a default token or one of `missing_tokens`."""
    return _find_tokens(text, DEFAULT_MISSING_TOKENS + missing_tokens)


def drop_missing(text: pa.Array, missing_tokens: tuple[str, ...]) -> pa.Array:
    """Return the trimmed cells of `text` that must parse if the column holds numbers or dates."""
    is_missing = find_missing(text, missing_tokens + NUMERIC_MISSING_TOKENS)
    return to_trimmed_text(text).filter(~is_missing)


@lru_cache(maxsize=_CACHED_COLUMNS)
def _build_category_keys(categories: tuple[str, ...]) -> tuple[pa.Array, pa.Array]:
    """Return `categories` in lower case, and as `normalize_categories` gives them."""
    text = pa.array(categories, pa.string())
    return pc.utf8_lower(text), normalize_categories(text)


def _find_tokens(text: pa.Array, tokens: tuple[str, ...]) -> np.ndarray:
    keys = pc.utf8_lower(to_trimmed_text(text).fill_null(""))
    token_keys = pa.array([token.lower() for token in tokens], pa.string())
    return pc.is_in(keys, token_keys).to_numpy(zero_copy_only=False)
