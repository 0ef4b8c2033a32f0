"""Builds the `MeterLayout` of a table once a detector has chosen the roles of its columns."""

import math

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from segmill.errors import InputError, format_option
from segmill.inputs.column_names import FILE_COLUMN
from segmill.inputs.columns import ColumnSpec, is_string_array
from segmill.inputs.ids import build_id_column
from segmill.inputs.inference import InferredColumn, infer_columns
from segmill.inputs.meters.addresses import build_address_path
from segmill.inputs.meters.layouts.base import DaySlots, MeterLayout, ReadingFormat
from segmill.inputs.meters.layouts.columns import ColumnRoles
from segmill.inputs.meters.layouts.time_columns import TimeColumns
from segmill.inputs.meters.units import resolve_unit
from segmill.inputs.sources import Source
from segmill.options.inputs import MeterReadOptions
from segmill.spark.frames import quote_identifier

# The name without its format and compression extensions: "home.1.csv.gz" gives "home.1".
_FILE_STEM_PATTERN = r"(?i)^(.*?)(\.[a-z]\w{1,6})?(\.(gz|bz2|zst|lz4|zip))?$"


def build_tabular_layout(
    source: Source, roles: ColumnRoles, options: MeterReadOptions
) -> MeterLayout:
    """Return the layout that reads `source` with `roles`."""
    columns, times = roles.columns, roles.columns.times
    column_roles = dict.fromkeys(columns.address_columns, "address")
    for name, role in (
        (roles.id_column, "id"),
        (times.time_column, "time"),
        (times.clock_column, "time"),
        (columns.channel_column, "channel"),
    ):
        column_roles |= {name: role} if name else {}
    reading_format = build_reading_format(roles, options)
    ids = columns.head.cells[roles.id_column] if roles.id_column else None
    unit_description = f", in {reading_format.unit}" if reading_format.unit else ""
    return MeterLayout(
        source=source,
        description=f"{source.format_description}{unit_description}, {roles.layout_name}",
        column_roles=column_roles | dict.fromkeys(roles.value_columns, "readings"),
        frame=_select_rows(source, roles, options),
        reading_format=reading_format,
        time_column=times.time_column,
        id_column=roles.id_column,
        is_id_provisional=roles.is_id_provisional,
        text_columns=_map_text_columns(roles),
        value_columns=roles.value_columns,
        address_columns=columns.address_columns,
        rows_per_meter=math.inf if ids is None else estimate_rows_per_meter(ids),
    )


def estimate_rows_per_meter(leading_ids: pa.Array) -> float:
    """Return the mean, or infinity unless each meter's rows are adjacent.

    In rows that are ordered by time, the leading ones have only a part of each meter's.
    """
    meter_count = len(leading_ids.unique())
    run_count = len(pc.run_end_encode(leading_ids).values)
    return (
        len(leading_ids) / meter_count if run_count == meter_count < len(leading_ids) else math.inf
    )


def build_reading_format(roles: ColumnRoles, options: MeterReadOptions) -> ReadingFormat:
    """Return the format that `options`, the headers and the first rows state."""
    columns, head = roles.columns, roles.columns.head
    values = _infer_value_column(roles, options)
    labels = [
        (name, text)
        for name in _list_label_columns(roles)
        for text in head.get_text(name).unique().to_pylist()
    ]
    # `start_offset_minutes` accounts for the end stamps of slots, and a total is at an instant.
    needs_stamp = not isinstance(roles.row_format, DaySlots) and not options.cumulative
    return ReadingFormat(
        row_format=roles.row_format,
        time_format=columns.times.time_format,
        value_spec=values.column,
        is_decimal_mark_known=bool(options.decimal or values.confirmed_formats),
        unit=resolve_unit(options.explicit_unit, roles.value_columns, labels, head.source_name),
        stamp=options.stamp or columns.times.stamp if needs_stamp else "start",
        start_offset_minutes=roles.start_offset_minutes,
        label_columns=tuple(_list_label_columns(roles)),
        has_channels=columns.channel_column is not None,
        export_channels=tuple(name.strip().lower() for name in options.export_channels),
    )


def _list_label_columns(roles: ColumnRoles) -> list[str]:
    return [*filter(None, [roles.columns.channel_column]), *roles.label_columns]


def _map_text_columns(roles: ColumnRoles) -> dict[str, str]:
    clock_column = roles.columns.times.clock_column
    labels = {f"label_{index}": name for index, name in enumerate(_list_label_columns(roles))}
    return ({"clock": clock_column} if clock_column else {}) | labels


def _has_text_values(roles: ColumnRoles) -> bool:
    return any(is_string_array(roles.columns.head.cells[name]) for name in roles.value_columns)


def _infer_value_column(roles: ColumnRoles, options: MeterReadOptions) -> InferredColumn:
    """Infer one number format from the cells of all value columns together."""
    name, cells = roles.value_columns[0], roles.columns.head.cells
    if not _has_text_values(roles):
        return InferredColumn(ColumnSpec(name, "number"), frozenset({"point"}))
    text = pa.concat_arrays([cells[column].cast(pa.string()) for column in roles.value_columns])
    return infer_columns({name: text}, options, {name: "number"})[name]


def _select_rows(source: Source, roles: ColumnRoles, options: MeterReadOptions) -> DataFrame:
    columns = roles.columns
    # Through double, so that the direct scan rounds a decimal or a long in the same way.
    template = "cast({} as double)" if options.cumulative else "cast(cast({} as double) as float)"
    if _has_text_values(roles):
        template = "cast({} as string)"
    casts = (template.format(quote_identifier(name)) for name in roles.value_columns)
    expressions = {
        "id": _build_id_expression(source, roles.id_column, options),
        "time": _build_time_expression(source, columns.times, options),
        "file": source.file_path,
        "values": F.expr(f"array({', '.join(casts)})"),
        "address": build_address_path(source, columns.address_columns),
    }
    for field, name in _map_text_columns(roles).items():
        expressions[field] = F.col(quote_identifier(name)).cast("string")
    if columns.channel_column:
        expressions["channel"] = F.lower(F.trim(F.coalesce(expressions["label_0"], F.lit(""))))
    return source.frame.select(*(column.alias(name) for name, column in expressions.items()))


def _build_id_expression(source: Source, name: str | None, options: MeterReadOptions) -> Column:
    if name:
        return build_id_column(source, name)
    if options.id_from_file and FILE_COLUMN not in source.frame.columns:
        raise InputError(
            f"{format_option('id_from_file')} requires text files or workbooks, but "
            f"{source.name} is {source.format_description}. Set {format_option('id')} instead."
        )
    return F.regexp_extract(F.substring_index(source.file_path, "/", -1), _FILE_STEM_PATTERN, 1)


def _build_time_expression(source: Source, times: TimeColumns, options: MeterReadOptions) -> Column:
    time = source.get_column(times.time_column)
    # A Spark timestamp is an instant. Without `timezone`, it is read in the session's time zone.
    is_local = not options.timezone or times.clock_column is not None
    if source.get_type_name(times.time_column) == "timestamp" and is_local:
        return time.cast("timestamp_ntz")
    return time
