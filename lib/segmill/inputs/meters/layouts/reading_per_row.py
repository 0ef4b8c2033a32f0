"""The layout with one row per meter and timestamp."""

from segmill.errors import InputError, format_option
from segmill.inputs.column_names import format_names
from segmill.inputs.meters.layouts.base import SingleReading
from segmill.inputs.meters.layouts.columns import ColumnRoles, DetectedColumns, detect_id_column
from segmill.inputs.meters.units import find_units
from segmill.inputs.meters.vocabulary import is_attribute_header, is_id_header
from segmill.options.inputs import MeterReadOptions


def detect_reading_per_row(columns: DetectedColumns, options: MeterReadOptions) -> ColumnRoles:
    """Return the roles. This detector runs last, so it raises InputError if it does not match."""
    if columns.explicit_value_column:
        value_columns = [columns.explicit_value_column]
    else:
        value_columns = [
            name
            for name in columns.numeric_columns
            if find_units(name) or not is_attribute_header(name)
        ]
    # The only numeric column holds the readings, wherever it is and whatever its header.
    names = [name for name in columns.remaining_columns if [name] != value_columns]
    id_column = detect_id_column(columns, names, options)
    if not columns.explicit_value_column:
        value_columns = [name for name in value_columns if name != id_column]
        if id_column and len(value_columns) > 1:  # a second id, such as a serial number
            value_columns = [
                name for name in value_columns if not is_id_header(name)
            ] or value_columns
    if len(value_columns) != 1:
        raise _build_value_error(columns, value_columns, id_column)
    return ColumnRoles(
        columns=columns,
        layout_name="one reading per row",
        row_format=SingleReading(),
        id_column=id_column,
        value_columns=value_columns,
    )


def _build_value_error(
    columns: DetectedColumns, value_columns: list[str], id_column: str | None
) -> InputError:
    message = (
        f"{columns.head.source_name} has {len(value_columns)} numeric columns that could hold the "
        f"readings, expected 1. Set {format_option('value')} to one of: "
        f"{format_names(value_columns or columns.head.cells)}."
    )
    if value_columns and not id_column:
        message += f" If each is a meter, pass {format_option('meter_columns', True)}."
    return InputError(message)
