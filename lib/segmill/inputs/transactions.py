"""Converts the amounts and dates of a transaction table to types that SQL can aggregate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import DataType, DateType, DoubleType, StructField, StructType

from segmill.algorithms.numeric.exact_sum import MAX_MAGNITUDE
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import build_cell_error, to_array
from segmill.inputs.column_names import FILE_COLUMN
from segmill.inputs.columns import ColumnKind, ColumnSpec, mask_missing_cells
from segmill.inputs.date_order import (
    DateOrders,
    collect_time_evidence,
    parse_time_cells,
    resolve_date_orders,
)
from segmill.inputs.format_examples import collect_format_examples
from segmill.inputs.inference import MAX_YEARS_AHEAD, infer_columns
from segmill.inputs.parsing.timestamps import SECONDS_PER_DAY, to_local_seconds
from segmill.inputs.source_cells import collect_head, open_text_blocks
from segmill.inputs.sources import Source
from segmill.inputs.table_scan import ComputedScan
from segmill.inputs.text_formats import FORMAT_PROBE_ROWS
from segmill.options.inputs import DatedReadOptions
from segmill.spark.frames import map_in_arrow, quote_identifier
from segmill.spark.tasks import Batches


@dataclass(frozen=True)
class _TransactionParser:
    """Parses the columns that are stored as text. It runs on executors."""

    column_names: list[str]  # the id first
    number_columns: dict[str, ColumnSpec]
    date_names: list[str]
    date_orders: DateOrders
    utc_offsets: frozenset[float]  # all that the input states
    missing_tokens: tuple[str, ...]
    as_of: date
    timezone: str | None

    def parse_rows(self, rows: pa.Table) -> pa.Table:
        """Return `column_names` of `rows`, which also has `FILE_COLUMN`."""
        batch = pa.record_batch(list(map(to_array, rows.columns)), rows.column_names)
        arrays = {name: batch[name] for name in self.column_names}
        for name, column in self.number_columns.items():
            values, invalid_rows = column.decode(arrays[name], self.missing_tokens)
            self._check_cells(column, batch, invalid_rows)
            arrays[name] = pa.array(values, from_pandas=True)
        for name in self.date_names:
            arrays[name] = self._parse_dates(name, batch)
        return pa.table(arrays)

    def parse_batches(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from self.parse_rows(pa.table(batch)).to_batches()

    def _parse_dates(self, name: str, batch: pa.RecordBatch) -> pa.Array:
        column, max_year = ColumnSpec(name, "date"), self.as_of.year + MAX_YEARS_AHEAD
        seconds, utc_offsets = parse_time_cells(
            batch[name], batch[FILE_COLUMN], self.date_orders, max_year
        )
        days, invalid_rows = mask_missing_cells(
            batch[name], seconds // SECONDS_PER_DAY, self.missing_tokens
        )
        self._check_cells(column, batch, invalid_rows)
        days[np.isin(days, column.parse_tokens(self.missing_tokens))] = np.nan
        rows = np.flatnonzero(~np.isnan(days + utc_offsets))
        instants = seconds[rows] - utc_offsets[rows]
        if self.timezone:
            days[rows] = to_local_seconds(instants, self.timezone) // SECONDS_PER_DAY
        elif len(self.utc_offsets) > 1:
            self._check_side_of_as_of(name, batch, rows, instants)
        return pa.array(days, from_pandas=True).cast(pa.int32()).cast(pa.date32())

    def _check_side_of_as_of(
        self, name: str, batch: pa.RecordBatch, rows: np.ndarray, instants: np.ndarray
    ) -> None:
        """Refuse an instant that is after `as_of` at only some of the input's offsets."""
        end_seconds = ((self.as_of - date(1970, 1, 1)).days + 1) * SECONDS_PER_DAY
        earliest, latest = instants + min(self.utc_offsets), instants + max(self.utc_offsets)
        if len(ambiguous_rows := rows[(earliest < end_seconds) & (latest >= end_seconds)]):
            cell = batch[name][int(ambiguous_rows[0])]
            raise InputError(
                f"The input has several UTC offsets, and whether '{cell}' in column '{name}' "
                f"is after {self.as_of} depends on which one counts. "
                f"Set {format_option('timezone')} to the zone of your calendar dates."
            )

    def _check_cells(
        self, column: ColumnSpec, batch: pa.RecordBatch, invalid_rows: np.ndarray
    ) -> None:
        if len(invalid_rows):
            row = int(invalid_rows[0])
            id = batch[self.column_names[0]][row]
            row_description = f"a row of customer {id}" if id.is_valid else "a row without an id"
            raise build_cell_error(column, str(batch[column.name][row]), row_description)


def check_column_types(source: Source, names: list[str]) -> None:
    """Raise `InputError` unless each of the columns `names` holds text, numbers or dates."""
    usable_names = source.usable_column_names
    if unusable_name := next((name for name in names if name not in usable_names), None):
        raise InputError(
            f"Column '{unusable_name}' has the type {source.get_type_name(unusable_name)}, "
            "expected text, numbers or dates. Name another column."
        )


def parse_transactions(
    source: Source,
    column_names: list[str],
    number_names: list[str],
    date_names: list[str],
    options: DatedReadOptions,
) -> Source:
    """Return `source` with only `column_names`: `number_names` as doubles, `date_names` as dates.

    The first of `column_names` must be the id. Missing values become null.
    """
    missing_tokens = tuple(options.missing)
    text_date_names = [
        name
        for name in date_names
        if not source.get_type_name(name).startswith(("date", "timestamp"))
    ]
    number_columns = _infer_number_columns(source, number_names, options)
    frame = source.frame.select(
        *map(quote_identifier, column_names), source.file_path.alias(FILE_COLUMN)
    )
    scan = None
    if number_columns or text_date_names:
        evidence = collect_time_evidence(source, text_date_names, options)
        parser = _TransactionParser(
            column_names=column_names,
            number_columns=number_columns,
            date_names=text_date_names,
            date_orders=resolve_date_orders(evidence, source.name, options),
            utc_offsets=evidence.utc_offsets,
            missing_tokens=missing_tokens,
            as_of=options.as_of,
            timezone=options.timezone,
        )
        schema = _build_parsed_schema(frame, parser)
        if source.csv_scan:  # the tasks that split the lines also parse the cells
            scan = ComputedScan(source.csv_scan, [*column_names, FILE_COLUMN], parser.parse_rows)
            frame = scan.build_dataset(column_names).to_frame(to_arrow_schema(schema))
        else:
            frame = map_in_arrow(frame, parser.parse_batches, schema)
    amounts = {name: _convert_amount(source, name, missing_tokens) for name in number_names}
    dates = {
        name: _convert_date(source, name, options)
        for name in date_names
        if name not in text_date_names
    }
    parsed = source.with_frame(frame.drop(FILE_COLUMN).withColumns(amounts | dates))
    return replace(parsed, computed_scan=scan)


def _infer_number_columns(
    source: Source, names: list[str], options: DatedReadOptions
) -> dict[str, ColumnSpec]:
    """Return the format of each string column among `names`, whatever the order of the rows."""
    text_names = [name for name in dict.fromkeys(names) if source.get_type_name(name) == "string"]
    head = collect_head(source, text_names, FORMAT_PROBE_ROWS)
    kinds: dict[str, ColumnKind] = dict.fromkeys(text_names, "number")
    open_blocks = partial(open_text_blocks, source, options)
    collector = partial(collect_format_examples, open_blocks, options.missing)
    columns = infer_columns(
        head.cells, options, kinds, source.separator, None if head.is_complete else collector
    )
    return {name: inferred.resolve() for name, inferred in columns.items()}


def _convert_amount(source: Source, name: str, missing_tokens: tuple[str, ...]) -> Column:
    amount = source.get_column(name).cast("double")
    missing_values = ColumnSpec(name, "number").parse_tokens(missing_tokens).tolist()
    # In Spark, NaN is greater than any number.
    return F.when((F.abs(amount) < MAX_MAGNITUDE) & ~amount.isin(missing_values), amount)


def _convert_date(source: Source, name: str, options: DatedReadOptions) -> Column:
    """Return the date or timestamp column `name` as dates, by default in the session's zone."""
    column = source.get_column(name)
    dates = column.cast("date")
    missing_days = ColumnSpec(name, "date").parse_tokens(tuple(options.missing)).tolist()
    is_missing = F.unix_date(dates).isin(missing_days)
    if options.timezone and source.get_type_name(name) == "timestamp":
        local_seconds = F.unix_seconds(F.from_utc_timestamp(column, options.timezone))
        days = F.floor(local_seconds / SECONDS_PER_DAY).cast("int")
        dates, is_missing = F.date_from_unix_date(days), is_missing | days.isin(missing_days)
    return F.when(~is_missing, dates)


def _build_parsed_schema(frame: DataFrame, parser: _TransactionParser) -> StructType:
    parsed_types: dict[str, DataType] = {
        **dict.fromkeys(parser.number_columns, DoubleType()),
        **dict.fromkeys(parser.date_names, DateType()),
    }
    return StructType(
        [
            StructField(name, parsed_types.get(name, frame.schema[name].dataType))
            for name in parser.column_names
        ]
    )
