"""Resolves the label, the features and the other columns that `churn` reads."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from segmill.errors import InputError, format_option
from segmill.inputs.columns import (
    AMBIGUOUS_MISSING_TOKEN,
    ColumnSpec,
    normalize_categories,
    parse_booleans,
)
from segmill.inputs.feature_selection import (
    MAX_ONE_HOT_CATEGORIES,
    FeatureSelection,
    select_features,
)
from segmill.inputs.inference import MAX_CATEGORIES
from segmill.inputs.tables import SampledTable
from segmill.options.jobs.churn import ChurnOptions

VALUE_SCORE_COLUMN = "value_score"
"""The name under which the scores of `value_run` are joined."""

_MAX_LISTED_VALUES = 5


@dataclass(frozen=True)
class ChurnColumns:
    """`label` has the categories (retained, churned), so that it decodes to 0 and 1.

    `auxiliary` holds the value and `split_by` columns, unless they are features.
    """

    selection: FeatureSelection
    label: ColumnSpec
    auxiliary: list[ColumnSpec]
    value_name: str | None

    @property
    def non_features(self) -> list[ColumnSpec]:
        return [self.label, *self.auxiliary]


def resolve_columns(table: SampledTable, options: ChurnOptions) -> ChurnColumns:
    """Return the columns of `table` by their role."""
    label = _resolve_label(table, options)
    date_names = {table.resolve_name(name) for name in (options.snapshot, options.split_by) if name}
    selection = select_features(
        table,
        options,
        MAX_CATEGORIES if options.reduce == "none" else MAX_ONE_HOT_CATEGORIES,
        reserved_names={label.name, VALUE_SCORE_COLUMN, *date_names},
        missing_is_informative=True,
    )
    # Trees sample features by index, which must not depend on the input's column order.
    features = tuple(sorted(selection.features, key=lambda column: column.name.casefold()))

    auxiliary = []
    value_name = VALUE_SCORE_COLUMN if options.value_run else options.value
    if value_name:
        value_name = table.resolve_name(value_name)
        if value_name not in [column.name for column in features]:
            auxiliary.append(table.resolve_column(value_name, "number"))
        elif (kind := table.inferred_columns[value_name].column.kind) != "number":
            raise InputError(
                f"{format_option('value')} needs numbers, but '{value_name}' is a {kind}. "
                "Name another column."
            )
    if options.split_by:
        name = table.resolve_name(options.split_by)
        is_number = table.inferred_columns[name].column.kind == "number"
        auxiliary.append(table.resolve_column(name, "number" if is_number else "date"))
    return ChurnColumns(replace(selection, features=features), label, auxiliary, value_name)


def _resolve_label(table: SampledTable, options: ChurnOptions) -> ColumnSpec:
    assert options.label
    column = table.resolve_column(table.resolve_name(options.label), "category")
    values = [value for value in column.categories if value.lower() != AMBIGUOUS_MISSING_TOKEN]
    if len(values) != 2:
        remedy = (
            "Map them to two first" if values[2:] else "It needs both churned and retained rows"
        )
        raise InputError(
            f"Label '{column.name}' must have two values, but has {len(values)} "
            f"({_list_values(values)}). {remedy}."
        )
    is_positive = flag_positive_values(column.name, values, options.positive)
    categories = tuple(values[index] for index in np.argsort(is_positive))
    return ColumnSpec(column.name, "category", categories=categories)


def flag_positive_values(label_name: str, values: list[str], positive: str | None) -> np.ndarray:
    """Return 1 for the one of a label's distinct `values` that means churned, and 0 for another."""
    if positive is None:
        is_positive = parse_booleans(pa.array(values, pa.string()))
    else:
        keys = normalize_categories(pa.array([*values, positive.strip()])).to_pylist()
        is_positive = np.array([key == keys[-1] for key in keys[:-1]], float)
    if sorted(is_positive) not in ([0], [1], [0, 1]):
        raise InputError(
            f"Label '{label_name}' has the values {_list_values(values)}, expected two. "
            f"Name the one that means churned with {format_option('positive')}."
        )
    return is_positive


def _list_values(values: list[str]) -> str:
    return ", ".join(f"'{value}'" for value in values[:_MAX_LISTED_VALUES]) or "no value"
