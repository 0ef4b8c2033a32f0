"""Runs the layout detectors in order."""

from segmill.errors import InputError
from segmill.inputs.meters.layouts.base import MeterLayout
from segmill.inputs.meters.layouts.columns import ColumnRoles, detect_columns
from segmill.inputs.meters.layouts.day_per_row import detect_day_per_row
from segmill.inputs.meters.layouts.head import TableHead
from segmill.inputs.meters.layouts.meter_per_column import detect_meter_per_column
from segmill.inputs.meters.layouts.nem12 import detect_nem12
from segmill.inputs.meters.layouts.reading_per_row import detect_reading_per_row
from segmill.inputs.meters.layouts.tabular import build_tabular_layout
from segmill.inputs.source_cells import collect_head
from segmill.inputs.sources import Input, Source, open_source
from segmill.options.inputs import MeterReadOptions

_HEAD_CELLS, _MIN_HEAD_ROWS = 40_000, 20  # bound the collected rows, also for very wide tables


def detect_meter_layout(data: Input, options: MeterReadOptions) -> MeterLayout:
    """Return the first layout that matches the first rows of `data`, or raise InputError."""
    if layout := detect_nem12(data, options):
        return layout
    source = open_source(data, options)
    roles = detect_roles(_read_table_head(source, options), options)
    return build_tabular_layout(source, roles, options)


def detect_roles(head: TableHead, options: MeterReadOptions) -> ColumnRoles:
    """Return the role of each column of a table, or raise InputError if one is ambiguous."""
    columns = detect_columns(head, options)
    return (
        detect_day_per_row(columns, options)
        or detect_meter_per_column(columns, options)
        or detect_reading_per_row(columns, options)
    )


def _read_table_head(source: Source, options: MeterReadOptions) -> TableHead:
    names = source.usable_column_names
    row_count = max(_MIN_HEAD_ROWS, _HEAD_CELLS // max(len(names), 1))
    cells = collect_head(source, names, row_count).cells
    if not any(map(len, cells.values())):
        raise InputError(f"{source.name} has no rows.")
    return TableHead(source.name, cells, tuple(options.missing))
