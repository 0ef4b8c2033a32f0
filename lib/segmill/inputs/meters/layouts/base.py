"""The result of layout detection, common to all layouts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from segmill.inputs.columns import ColumnSpec
from segmill.inputs.meters.times import TimeFormat
from segmill.inputs.meters.vocabulary import Stamp
from segmill.inputs.sources import Source


@dataclass(frozen=True)
class DaySlots:
    """A row's values are the equally long slots of one day of one meter."""


@dataclass(frozen=True)
class Nem12Slots(DaySlots):
    """As `DaySlots`, for one revision of one channel, in the Australian market's time zone."""


@dataclass(frozen=True)
class MeterColumns:
    """A row's values are one reading for each of `meter_ids`, all at the row's time."""

    meter_ids: tuple[str, ...]


@dataclass(frozen=True)
class SingleReading:
    """A row's only value is one reading of one meter."""


type RowFormat = DaySlots | MeterColumns | SingleReading


@dataclass(frozen=True, kw_only=True)
class ReadingFormat:
    """How to interpret the rows of `MeterLayout.frame`.

    What the first rows leave open is settled by `verify_format`, from all rows.

    Attributes:
        row_format: the meaning of the elements of `values`.
        time_format: the meaning of `time` and `clock`.
        value_spec: decodes the elements of `values`.
        is_decimal_mark_known: if not, each block is decoded with the mark that it confirms.
        unit: the unit of the elements of `values`; None if nothing states it.
        stamp: the end of a reading's interval that its time marks; None if nothing states it.
        start_offset_minutes: added to `time`; for `DaySlots`, the start of the first slot.
        label_columns: the input's names of the columns `label_0`, `label_1` and so on.
        has_channels: whether there is a column `channel`, in lowercase.
        export_channels: the values of `channel` that are subtracted, except in NEM12.
    """

    row_format: RowFormat
    time_format: TimeFormat = field(default_factory=TimeFormat)
    value_spec: ColumnSpec
    is_decimal_mark_known: bool = True
    unit: str | None
    stamp: Stamp | None
    start_offset_minutes: int = 0
    label_columns: tuple[str, ...] = ()
    has_channels: bool = False
    export_channels: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class MeterLayout:
    """How the readings of `source` are arranged.

    Attributes:
        source: the input, filtered by the option `where`.
        description: the file format and the layout, as the dry run displays them.
        column_roles: "id", "time", "channel", "address" or "readings" for each column in use.
        frame: the rows of `source` as `id`, `time`, `file`, `values` (an array), `address`,
            and the further columns that `reading_format` names.
        time_column: the column of `source` that holds the dates.
        id_column: None if headers, file names or NEM12 records hold the ids.
        is_id_provisional: whether `id_column` was only the sole candidate, and must be verified.
        text_columns: the columns of `source` behind `clock`, `label_0`, `label_1` and so on.
        value_columns: those behind `values`, in order. NEM12 has none.
        address_columns: those behind `address`.
        rows_per_meter: the mean in the first rows, or infinity if they do not show it.
    """

    source: Source
    description: str
    column_roles: dict[str, str]
    frame: DataFrame
    reading_format: ReadingFormat
    time_column: str
    id_column: str | None = None
    is_id_provisional: bool = False
    text_columns: dict[str, str] = field(default_factory=dict)
    value_columns: Sequence[str] = ()
    address_columns: Sequence[str] = ()
    rows_per_meter: float = math.inf
