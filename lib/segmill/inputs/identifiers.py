"""Detects columns that identify a customer, such as phone numbers, which describe no segment."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.inputs.columns import ColumnSpec, drop_missing, is_string_array
from segmill.inputs.name_hints import NameHint

_PROBE_CELLS = 2000  # nearly every quantity is ruled out by this many cells
# With fewer values, a quantity may be unique, of one length, or consecutive by chance.
_MIN_VALUES = 20
_MIN_ROW_COUNTER_VALUES = 100
_MIN_FEW_VALUES = 3  # suffices for long digit strings, or with an identifier's name
_MIN_KEY_UNIQUE_FRACTION = 0.95
_MIN_UNIQUE_FRACTION = 0.5  # households share phone numbers and accounts
_MIN_TYPICAL_FRACTION = 0.9  # tolerates placeholders and typing errors
_MIN_NAMED_DIGITS = 5  # "mobile" or "card" with fewer digits is a count or an amount
_MIN_FIXED_WIDTH_DIGITS = 8  # a quantity this large varies in length
_MIN_LONG_DIGITS = 10
_EMAIL_PATTERN = r"^[^@\s]+@[^@\s]+\.\w+$"


def is_identifier(
    column: ColumnSpec, cells: pa.Array, id_hashes: np.ndarray, missing_tokens: tuple[str, ...]
) -> bool:
    """Whether the sampled `cells` of `column` identify customers.

    `id_hashes`, shape `(cell_count,)`, tells which rows belong to the same customer.
    """
    if column.kind in ("text", "date"):
        return column.kind == "text"
    if column.kind == "number":
        probe = column.decode(cells.drop_null()[:_PROBE_CELLS], missing_tokens).values
        if not is_integral(probe):
            return False
    values = column.decode(cells, missing_tokens).values
    is_present = ~np.isnan(values)
    if column.kind == "number":
        return _is_numeric_identifier(column.name, cells, values, id_hashes)
    return _is_categorical_identifier(column, id_hashes[is_present])


def is_integral(values: np.ndarray) -> bool:
    """Whether all `values` that are not NaN are whole numbers."""
    return not (np.floor(values) < values).any()


def _is_categorical_identifier(column: ColumnSpec, id_hashes: np.ndarray) -> bool:
    """Identifiers repeat like categories in a small table, among gaps, or across snapshots."""
    categories = pa.array(column.categories, pa.string())
    if pc.any(pc.match_substring_regex(categories, _EMAIL_PATTERN)).as_py():
        return True
    is_personal = NameHint.PERSONAL_IDENTIFIER.matches(column.name)
    has_digits = pc.match_substring_regex(categories, rf"(\d\D?){{{_MIN_NAMED_DIGITS}}}")
    if is_personal and pc.any(has_digits).as_py():
        return True
    is_named = is_personal or NameHint.KEY.matches(column.name)
    if len(categories) < (_MIN_FEW_VALUES if is_named else _MIN_VALUES):
        return False
    return len(categories) > _MIN_KEY_UNIQUE_FRACTION * _count_distinct(id_hashes)


def _is_numeric_identifier(
    name: str, cells: pa.Array, values: np.ndarray, id_hashes: np.ndarray
) -> bool:
    is_present = ~np.isnan(values)
    distinct = pa.array(values[is_present]).unique().to_numpy()
    if len(distinct) < _MIN_FEW_VALUES or not is_integral(distinct):
        return False
    is_personal = NameHint.PERSONAL_IDENTIFIER.matches(name)
    is_row_counter = np.ptp(distinct) + 1 == len(distinct) >= _MIN_ROW_COUNTER_VALUES
    if (is_row_counter and len(distinct) == _count_distinct(id_hashes[is_present])) or (
        NameHint.KEY.matches(name)
        and len(distinct) >= _MIN_VALUES
        and len(distinct) > _MIN_KEY_UNIQUE_FRACTION * _count_distinct(id_hashes[is_present])
    ):
        return True
    if NameHint.QUANTITY.matches(name):
        return False
    digit_counts = _count_digits(cells, distinct)
    # One placeholder, such as 0, is allowed among few values.
    min_count = min(_MIN_TYPICAL_FRACTION * len(digit_counts), len(digit_counts) - 1)
    if is_personal:
        return bool((digit_counts >= _MIN_NAMED_DIGITS).sum() >= min_count)
    length_counts = np.bincount(digit_counts)
    min_digits = _MIN_NAMED_DIGITS if NameHint.KEY.matches(name) else _MIN_LONG_DIGITS
    is_long = length_counts[min_digits:].sum() >= min_count or (
        len(distinct) >= _MIN_VALUES
        and length_counts[_MIN_FIXED_WIDTH_DIGITS:].max(initial=0) >= min_count
    )
    if not is_long:
        return False
    customer_count = _count_distinct(id_hashes[values >= 10 ** (_MIN_NAMED_DIGITS - 1)])
    is_rounded = (distinct % 100 == 0).mean() > _MIN_TYPICAL_FRACTION
    return len(distinct) > _MIN_UNIQUE_FRACTION * customer_count and not is_rounded


def _count_digits(cells: pa.Array, distinct_values: np.ndarray) -> np.ndarray:
    """Return the digit count of some distinct values, with any leading zeros of text `cells`."""
    if not is_string_array(cells):
        return np.log10(np.maximum(distinct_values, 1)).astype(np.int64) + 1
    text = drop_missing(cells.unique()[:_PROBE_CELLS], ())
    return pc.utf8_length(pc.replace_substring_regex(text, r"[.,]0{1,2}$|\D", "")).to_numpy()


def _count_distinct(id_hashes: np.ndarray) -> int:
    return len(pa.array(id_hashes).unique())
