"""Selects the columns that a job learns from, and records why the others are left out."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.errors import InputError, format_option
from segmill.inputs.columns import ColumnSpec, drop_missing
from segmill.inputs.identifiers import is_integral
from segmill.inputs.name_hints import NameHint
from segmill.inputs.tables import SampledTable
from segmill.options.jobs.common import FeatureOptions

MAX_ONE_HOT_CATEGORIES = 50
"""The category limit of methods that make one feature of each category."""

MAX_POOLED_CATEGORIES = 250
"""Up to this many categories, such as all countries, a column is pooled rather than left out."""

_NESTED_TYPES = ("array", "map", "struct")
_NUMBER_WITH_UNIT = r"^-?\d[\d.,]*\s*(?P<unit>\pL[\pL/²³]{0,5})$"


@dataclass(frozen=True)
class FeatureSelection:
    """The selected features, and the columns that were not selected."""

    features: tuple[ColumnSpec, ...]
    left_out: tuple[tuple[str, str], ...]  # (column name, reason)
    suspected_codes: tuple[str, ...]  # features used as numbers whose names suggest codes


def select_features(
    table: SampledTable,
    options: FeatureOptions,
    max_categories: int,
    reserved_names: Collection[str] = (),
    *,
    missing_is_informative: bool = False,
) -> FeatureSelection:
    """Select `options.features`, or all usable columns not excluded or in `reserved_names`.

    Categories beyond `max_categories` are pooled. An identifier, or a column with more than that
    and `MAX_POOLED_CATEGORIES`, is used only if the options name it. With `missing_is_informative`,
    a constant number or date is kept if it is missing in some rows, as a category always is.
    """
    requested_names = list(dict.fromkeys(map(table.resolve_name, options.features)))
    forced_names = {*requested_names, *map(table.resolve_name, options.categorical)}
    excluded_names = {*map(table.source.resolve_name, options.exclude), *reserved_names}
    features, suspected_codes = [], []
    left_out = [
        (name, _describe_unsupported_type(table.source.get_type_name(name)))
        for name in table.source.column_names
        if not requested_names
        and name not in table.inferred_columns
        and name not in (table.id_name, *excluded_names)
    ]
    for name in requested_names or table.column_names:
        if name in excluded_names:
            continue
        if table.inferred_columns[name].column.kind == "text":
            reason = _diagnose_text(table.get_identified_cells(name))
            if name in requested_names:
                raise _build_free_text_error(name, reason)
            left_out.append((name, reason))
            continue
        if name not in forced_names and name in table.identifier_names:
            left_out.append((name, "an id"))
            continue
        column = table.inferred_columns[name].resolve()
        values, invalid_rows = column.decode(
            table.get_identified_cells(name), tuple(options.missing)
        )
        if len(invalid_rows):  # decoding the sample raises an error that names the cell
            features.append(column)
            continue
        # A column that is constant in a sample of a larger table may have a rare value elsewhere.
        is_decidable = table.fits_in_sample or (column.kind == "category" and not column.categories)
        reason = _diagnose_constant(column, values, missing_is_informative) if is_decidable else ""
        has_too_many = len(column.categories) > max(max_categories, MAX_POOLED_CATEGORIES)
        if has_too_many and name not in forced_names:
            reason = "a category with too many values"
        if reason:
            left_out.append((name, reason))
            continue
        features.append(column.limit_categories(max_categories))
        if _is_suspected_code(column, values):
            suspected_codes.append(name)
    if not features:
        raise _build_no_features_error(table.source.name, left_out)
    return FeatureSelection(tuple(features), tuple(left_out), tuple(suspected_codes))


def _describe_unsupported_type(type_name: str) -> str:
    return "lists or records" if type_name in _NESTED_TYPES else "an unsupported type"


def _diagnose_text(cells: pa.Array) -> str:
    """Return the reason that mostly unique `cells` are not numbers, dates or categories."""
    text = drop_missing(cells, ())
    units = pc.struct_field(pc.extract_regex(text, _NUMBER_WITH_UNIT).drop_null(), "unit")
    has_one_unit = 2 * len(units) > len(text) and len(units.unique()) == 1
    return "numbers with a unit in each cell" if has_one_unit else "free text or an id"


def _diagnose_constant(column: ColumnSpec, values: np.ndarray, missing_is_informative: bool) -> str:
    """Return the reason to leave `column` out if its `values` do not vary."""
    is_category = column.kind == "category"
    present = values[~np.isnan(values)]
    if not len(present):
        return "empty"
    varies_by_missing = (is_category or missing_is_informative) and len(present) < len(values)
    if present.min() == present.max() and not varies_by_missing:
        return "the same for everyone"
    return ""


def _is_suspected_code(column: ColumnSpec, values: np.ndarray) -> bool:
    return column.kind == "number" and NameHint.CODE.matches(column.name) and is_integral(values)


def _build_free_text_error(name: str, reason: str) -> InputError:
    return InputError(
        f"Column '{name}' is {reason}. Remove it from {format_option('features')}, "
        f"or add it to {format_option('categorical')} to use its most frequent values."
    )


def _build_no_features_error(source_name: str, left_out: list[tuple[str, str]]) -> InputError:
    reasons = "; ".join(f"'{name}' is {reason}" for name, reason in left_out[:5])
    return InputError(
        f"No column of {source_name} can be used ({reasons or 'none is left'}). "
        "Add columns of numbers, dates or categories that differ between customers."
    )
