"""The NEM12 layout, which is identified by the first record of the first file."""

import os
import re
from functools import partial

from pyspark.sql import SparkSession

from segmill.errors import InputError, format_option
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.files import InputFile, list_files, read_file_heads, read_whole_files
from segmill.inputs.meters.layouts.base import MeterLayout, Nem12Slots, ReadingFormat
from segmill.inputs.meters.nem12 import ROW_SCHEMA, parse_nem12_files
from segmill.inputs.row_filter import filter_source
from segmill.inputs.sources import Input, Source, get_session, resolve_input_location
from segmill.options.inputs import MeterReadOptions
from segmill.spark.frames import map_in_arrow

# The 100 record or, since downloads from a portal may lack it, a 200 and a 300 record.
_NEM12_START = re.compile(rb'"?(100"?,"?NEM12|200"?,.*[\r\n]+"?300"?,"?\d{8})', re.IGNORECASE)
_UNSUPPORTED_FORMATS = {
    re.compile(rb'"?(100"?,"?NEM13|250"?,([^,\n]*,){20})', re.IGNORECASE): (
        "is NEM13, which has register totals for billing periods and no intraday readings. "
        "Request interval data (NEM12)."
    ),
    re.compile(rb"<\?xml|<(\w+:)?feed\b"): (
        "is XML, such as Green Button XML, which is not supported. Download the readings as CSV."
    ),
}
_LEADING_BYTES = b"\xef\xbb\xbf \t\r\n"  # a byte order mark and blank lines


def detect_nem12(data: Input, options: MeterReadOptions) -> MeterLayout | None:
    """Return the layout if `data` is a path to NEM12 files, and otherwise None."""
    if not isinstance(data, str | os.PathLike):
        return None
    spark = get_session(data)
    location = resolve_input_location(spark, data)
    if location.is_catalog_name:
        return None
    files = list_files(spark, location.text)
    if not _is_nem12_file(spark, files[0]):
        return None
    if options.cumulative:
        raise InputError(
            f"{files[0]} is NEM12, which has no register totals. "
            f"Remove {format_option('cumulative')}."
        )
    # A record depends on the preceding ones, so each file is parsed whole by one task.
    parse_files = partial(parse_nem12_files, max_unpacked_bytes=options.limits.unpacked_bytes)
    rows = map_in_arrow(read_whole_files(spark, files), parse_files, ROW_SCHEMA)
    text_bytes = sum(file.estimated_text_bytes for file in files)
    source = Source(rows, str(location), "NEM12", text_bytes=text_bytes)
    source = filter_source(source, options.where, options)
    return MeterLayout(
        source=source,
        description="NEM12",
        column_roles={},
        frame=source.frame,
        reading_format=ReadingFormat(
            row_format=Nem12Slots(),
            value_spec=ColumnSpec("readings", "number"),
            unit="kWh",  # the parser converts from each channel's declared unit
            stamp="start",
            has_channels=True,
        ),
        time_column="time",
    )


def _is_nem12_file(spark: SparkSession, file: InputFile) -> bool:
    """Return whether `file` is NEM12. Raise InputError for another format of meter data."""
    if file.location.lower().endswith((".parquet", ".xls", ".xlsx", ".xlsm")):
        return False
    head = read_file_heads(spark, [file])[0].lstrip(_LEADING_BYTES)
    for pattern, problem in _UNSUPPORTED_FORMATS.items():
        if pattern.match(head):
            raise InputError(f"{file} {problem}")
    return bool(_NEM12_START.match(head))
