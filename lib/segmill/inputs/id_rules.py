"""The tokens and patterns that define a valid id, and the Arrow kernel that applies them."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from segmill.errors import InputError
from segmill.inputs.columns import DEFAULT_MISSING_TOKENS

MISSING_ID_TOKENS = (*DEFAULT_MISSING_TOKENS, "none", '=""')
TOTAL_LABELS = ("total", "totals", "grand total", "subtotal", "sub total", "合计", "总计", "小计")
TOTAL_TOKENS = tuple(label + suffix for label in TOTAL_LABELS for suffix in ("", ":", " :", "："))
MAX_TOTAL_LABEL_COLUMNS = 3  # without ids, the label of totals is in one of the leading columns

ROUNDED_ID_MESSAGE = (
    "The id '{}' was rounded by a spreadsheet or a floating-point type, so different customers "
    "may share it. Export the ids again, as text."
)

EXACT_INTEGER_LIMITS = {"float": 2.0**24, "double": 2.0**53}
# Spreadsheets protect leading zeros as ="0123". They, pandas and Oracle write 17850 as 17850.0.
# 1.000 stays as it is: with a thousands separator, it is another customer than 1.
# Java and RE2 agree on \z and (?s), but not on $ and a bare dot.
WRAPPED_ID_PATTERN = r'(?s)^="(.*)"\z|^(-?\d+)\.(?:00?|0{4,})\z|^(-?\d{4,})\.000\z'
SCIENTIFIC_PATTERN = r"^\d([.,]\d+)?[eE]\+\d+\z"


def list_id_tokens(missing_tokens: tuple[str, ...]) -> tuple[str, ...]:
    """Return the lowercase strings that are not ids."""
    floats = (f"{token}.0" for token in missing_tokens if re.fullmatch(r"-?\d+", token))
    return (*MISSING_ID_TOKENS, *TOTAL_TOKENS, *map(str.lower, missing_tokens), *floats)


def clean_ids(cells: pa.Array, missing_tokens: tuple[str, ...]) -> pa.Array:
    """Return what `build_id_column` gives for `cells`, which are strings or whole numbers."""
    if not pa.types.is_string(cells.type):
        return (
            _mask_ids(cells, cells.cast(pa.string()), missing_tokens) if missing_tokens else cells
        )
    # A search of all the bytes spares most blocks each of the per-row steps.
    data = bytes(cells.buffers()[2] or b"")
    text = pc.ascii_trim(cells, " ") if b" " in data else cells
    keys = pc.ascii_lower(text) if data.isascii() else pc.utf8_lower(text)
    text = _mask_ids(text, keys, list_id_tokens(missing_tokens))
    if b"+" in data and len(
        rounded := text.filter(pc.match_substring_regex(text, SCIENTIFIC_PATTERN))
    ):
        raise InputError(ROUNDED_ID_MESSAGE.format(rounded[0].as_py()))
    if b"=" in data or b".0" in data:
        return pc.replace_substring_regex(text, WRAPPED_ID_PATTERN, r"\1\2\3")
    return text


def _mask_ids(ids: pa.Array, keys: pa.Array, tokens: tuple[str, ...]) -> pa.Array:
    is_token = pc.is_in(keys, pa.array(tokens, pa.string()))
    return pc.if_else(is_token, None, ids) if is_token.true_count else ids
