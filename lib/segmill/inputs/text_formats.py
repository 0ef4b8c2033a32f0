"""Adapts a stored schema to the number and date formats of another input."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from segmill.inputs.blocks import FeatureSchema
from segmill.inputs.columns import ColumnSpec, is_string_array
from segmill.inputs.inference import ExampleCollector, InferredColumn, infer_columns
from segmill.inputs.parsing.numbers import DECIMAL_MARKS, UNKNOWN_MARK
from segmill.options.inputs import ReadOptions

FORMAT_PROBE_ROWS = 20_000  # a cell among these usually confirms a format


def adapt_text_formats(
    schema: FeatureSchema,
    cells: Sequence[pa.Array],
    options: ReadOptions,
    separator: str,
    collect_examples: ExampleCollector | None = None,
) -> FeatureSchema:
    """Return `schema` with the number and date formats of `cells`, which has an array per column.

    `options.missing` is added to the schema's missing tokens. See `infer_columns` for the rest.
    """
    text_cells = {
        column.name: column_cells
        for column, column_cells in zip(schema.columns, cells, strict=True)
        if column.kind != "category" and is_string_array(column_cells)
    }
    kinds = {column.name: column.kind for column in schema.columns}
    inferred = infer_columns(text_cells, options, kinds, separator, collect_examples)
    columns = tuple(
        _adapt_column(column, inferred.get(column.name), options, index < schema.feature_count)
        for index, column in enumerate(schema.columns)
    )
    missing_tokens = tuple(dict.fromkeys([*schema.missing_tokens, *options.missing]))
    return FeatureSchema(columns, schema.feature_count, missing_tokens)


def _adapt_column(
    stored: ColumnSpec, inferred: InferredColumn | None, options: ReadOptions, is_feature: bool
) -> ColumnSpec:
    # No cell can confirm that the year is first, so only an option overrides that order.
    if inferred is None or (stored.text_format == "ymd" and not options.dates):
        return stored
    text_format = inferred.column.text_format
    if stored.kind == "date":
        is_stored_usable = bool(inferred.ambiguity_error and stored.text_format)
    elif text_format in ("comma", UNKNOWN_MARK):  # a stored point cannot rule out thousands
        is_stored_usable = stored.text_format == "comma"
    else:
        is_stored_usable = bool(inferred.ambiguity_error) and stored.text_format in DECIMAL_MARKS
    # The stored format resolves an ambiguity, but not a column that confirms one format or two.
    if is_stored_usable and not inferred.confirmed_formats:
        return stored
    if inferred.ambiguity_error and not is_feature:  # its ambiguous cells are profiled as missing
        return replace(stored, text_format="" if stored.kind == "date" else UNKNOWN_MARK)
    return replace(stored, text_format=inferred.resolve().text_format or stored.text_format)
