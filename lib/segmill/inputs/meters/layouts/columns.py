"""Column detection from the first rows of a table, shared by the tabular layouts."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow.compute as pc

from segmill.errors import InputError, format_option
from segmill.inputs.column_names import format_names
from segmill.inputs.columns import is_string_array
from segmill.inputs.meters.layouts.base import RowFormat
from segmill.inputs.meters.layouts.head import TableHead
from segmill.inputs.meters.layouts.slot_headers import SlotHeaders, detect_slot_headers
from segmill.inputs.meters.layouts.time_columns import TimeColumns, detect_time_columns
from segmill.inputs.meters.units import find_units
from segmill.inputs.meters.vocabulary import (
    is_attribute_header,
    is_channel_header,
    is_id_header,
    is_quantity_header,
)
from segmill.options.inputs import MeterReadOptions

_LABEL_PROBE_CELLS = 20  # a column of units states one in every cell


@dataclass(frozen=True)
class DetectedColumns:
    """What the options and the first rows determine before the layout is known."""

    head: TableHead
    explicit_id_column: str | None  # from the option `id`
    explicit_value_column: str | None  # from the option `value`
    channel_column: str | None
    times: TimeColumns
    address_columns: list[str]
    remaining_columns: list[str]  # all except the above
    slot_headers: SlotHeaders | None  # among `remaining_columns`

    @cached_property
    def numeric_columns(self) -> list[str]:
        """Those of `remaining_columns` that hold numbers."""
        return [name for name in self.remaining_columns if self.head.is_numeric(name)]

    def is_before_time(self, name: str) -> bool:
        """Return whether column `name` is to the left of the time column."""
        names = list(self.head.cells)
        return names.index(name) < names.index(self.times.time_column)


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """A detector's result. If `id_column` is None, file names or headers identify the meters."""

    columns: DetectedColumns
    layout_name: str
    row_format: RowFormat
    id_column: str | None
    value_columns: list[str]
    start_offset_minutes: int = 0

    @property
    def is_id_provisional(self) -> bool:
        """Whether neither an option nor its header says that `id_column` identifies a meter."""
        return self.id_column not in (None, self.columns.explicit_id_column) and not is_id_header(
            self.id_column or ""
        )

    @cached_property
    def label_columns(self) -> list[str]:
        """The unused text columns that may state a row's channel or unit."""
        used_columns = {self.id_column, *self.value_columns}
        return [
            name
            for name in self.columns.remaining_columns
            if name not in used_columns and _is_label(self.columns.head, name)
        ]


def detect_columns(head: TableHead, options: MeterReadOptions) -> DetectedColumns:
    """Resolve the columns that `options` name, and detect the time and slot columns."""
    id_column, time_column, value_column, channel_column = (
        head.resolve_name(name) if name else None
        for name in (options.id, options.time, options.value, options.channel)
    )
    inline_levels = options.levels if options.addresses is None else []
    address_columns = [head.resolve_name(name) for name in inline_levels]
    named_columns = [*filter(None, (id_column, value_column, channel_column)), *address_columns]
    times = detect_time_columns(head, time_column, named_columns)
    assigned_columns = {times.time_column, times.clock_column, *times.unused_columns}
    assigned_columns.update(named_columns)
    remaining_columns = [name for name in head.cells if name not in assigned_columns]
    return DetectedColumns(
        head=head,
        explicit_id_column=id_column,
        explicit_value_column=value_column,
        channel_column=channel_column,
        times=times,
        address_columns=address_columns,
        remaining_columns=remaining_columns,
        slot_headers=detect_slot_headers(remaining_columns, options.stamp),
    )


def detect_id_column(
    columns: DetectedColumns, names: list[str], options: MeterReadOptions
) -> str | None:
    """Return the one of `names` that identifies the meter, or None if each file is one meter."""
    if columns.explicit_id_column or options.id_from_file:
        return columns.explicit_id_column
    head = columns.head
    names = [name for name in names if not _is_label(head, name) and not _has_fractions(head, name)]
    candidates = (
        [name for name in names if is_id_header(name)]
        or [name for name in columns.address_columns if is_id_header(name)]
        or [name for name in names if may_be_unnamed_id(columns, name)]
    )
    if len(candidates) > 1:
        raise InputError(
            f"Several columns of {head.source_name} could identify the meter. Set "
            f"{format_option('id')} to one of: {format_names(candidates)}. If each file is "
            f"one meter, pass {format_option('id_from_file', True)}."
        )
    return candidates[0] if candidates else None


def may_be_unnamed_id(columns: DetectedColumns, name: str) -> bool:
    """Return whether column `name` could be the id, though its header does not say so."""
    head = columns.head
    if is_attribute_header(name) or is_quantity_header(name) or not len(head.get_text(name)):
        return False
    return not head.is_numeric(name) or columns.is_before_time(name)


def _has_fractions(head: TableHead, name: str) -> bool:
    matches = pc.match_substring_regex(head.get_text(name), r"^-?\d*[.,]\d*[1-9]\d*$")
    return bool(pc.any(matches).as_py())


def _is_label(head: TableHead, name: str) -> bool:
    if not is_string_array(head.cells[name]) or is_id_header(name):
        return False
    texts = head.get_text(name)[:_LABEL_PROBE_CELLS].to_pylist()
    return is_channel_header(name) or (bool(texts) and all(map(find_units, texts)))
