"""Packs each block's readings into a few binary chunks per meter."""

import pickle
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.errors import InputError, format_option
from segmill.inputs.blocks import build_cell_error
from segmill.inputs.columns import ColumnSpec, drop_missing, find_missing, is_string_array
from segmill.inputs.date_order import DateOrders
from segmill.inputs.meters.addresses import select_max_addresses
from segmill.inputs.meters.anomalies import MIN_VALID_MINUTE
from segmill.inputs.meters.chunks import (
    NO_TIME,
    NO_UTC_OFFSET,
    REVISION_FIELDS,
    UNKNOWN_INTERVAL,
    get_run_dtype,
    get_value_dtype,
    pack_binary,
)
from segmill.inputs.meters.evidence import MAX_LABELS, RowEvidence
from segmill.inputs.meters.extra_hour import EXTRA_HOUR_INTERVAL
from segmill.inputs.meters.layouts.base import DaySlots, MeterColumns, Nem12Slots, ReadingFormat
from segmill.inputs.meters.nem12 import MARKET_UTC_OFFSET_SECONDS
from segmill.inputs.meters.times import RowTimes, parse_row_times
from segmill.inputs.parsing.numbers import detect_decimal_marks, has_marks, select_decimal_examples
from segmill.options.time_of_day import MINUTES_PER_DAY
from segmill.spark.tasks import Batches, rebatch

_CHUNK_VALUES = 1536  # small enough that a row limit bounds the size of a batch of chunks
_BLOCK_DAYS, _BLOCK_READINGS = 12_000, 120_000  # amortize the Python overhead per block
_PROBE_ROWS = 100  # usually sufficient to find a reading that is not an integer
_MAX_ABS_MINUTE = 2**30  # a run's `start` is an int32


@dataclass(frozen=True)
class ChunkPacker:
    """A task function that converts batches of `MeterLayout.frame` to batches of chunks."""

    reading_format: ReadingFormat
    missing_tokens: tuple[str, ...]
    date_orders: DateOrders
    assume_utc: bool  # for times without an offset
    is_cumulative: bool

    def __call__(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        for block in rebatch(batches, self._block_rows):
            value_counts = pc.list_value_length(block["values"])
            distinct_counts = value_counts.unique().to_pylist()  # several only in NEM12
            for value_count in distinct_counts:
                rows = block
                if len(distinct_counts) > 1:
                    rows = block.filter(pc.equal(value_counts, value_count))
                yield self._pack_rows(rows.combine_chunks().to_batches()[0], value_count)

    @property
    def _block_rows(self) -> int:
        match self.reading_format.row_format:
            case DaySlots():
                return _BLOCK_DAYS
            case MeterColumns(meter_ids):
                return _BLOCK_READINGS // len(meter_ids)
            case _:
                return _BLOCK_READINGS

    def _pack_rows(self, rows: pa.RecordBatch, value_count: int) -> pa.RecordBatch:
        """Return the chunks of `rows`, each of which has `value_count` values."""
        times = parse_row_times(rows, self.reading_format.time_format, self.date_orders)
        self._check_unparsed_times(rows, np.flatnonzero(np.isnan(times.seconds)))
        value_spec, decimal_examples = self._select_value_spec(rows["values"].flatten())
        runs = self._build_runs(rows, times, value_count)
        values = self._parse_values(rows, value_spec, value_count)
        evidence = self._gather_evidence(rows, times, values, value_spec, decimal_examples)
        channel_codes = None
        if isinstance(row_format := self.reading_format.row_format, MeterColumns):
            ids = pa.array(row_format.meter_ids)
            id_codes = np.repeat(np.arange(value_count), len(runs))
            runs, values = np.tile(runs, value_count), values.T.reshape(-1, 1)
            row_indices, series_codes = np.arange(len(id_codes)) % rows.num_rows, id_codes
        else:
            encoded_ids = rows["id"].dictionary_encode("encode")
            ids, id_codes = encoded_ids.dictionary, encoded_ids.indices.to_numpy()
            series_codes = id_codes
            if self.reading_format.has_channels:
                channel_codes = rows["channel"].dictionary_encode().indices.to_numpy()
                series_codes = id_codes.astype(np.int64) * rows.num_rows + channel_codes
            row_indices = np.argsort(series_codes, kind="stable")
            id_codes, series_codes = id_codes[row_indices], series_codes[row_indices]
            runs, values = runs.take(row_indices), values[row_indices]
        run_length = values.shape[1]
        chunk_starts = _find_chunk_starts(series_codes, max(1, _CHUNK_VALUES // run_length))
        chunk_bounds, chunk_count = np.append(chunk_starts, len(id_codes)), len(chunk_starts)
        return pa.record_batch(
            {
                "id": ids.take(id_codes[chunk_starts]),
                "channel": pa.nulls(chunk_count, pa.string())
                if channel_codes is None
                else rows["channel"].take(row_indices[chunk_starts]).cast(pa.string()),
                "run_length": np.full(chunk_count, run_length, np.int32),
                "runs": pack_binary(runs, chunk_bounds * runs.itemsize),
                "values": pack_binary(values, chunk_bounds * values.itemsize * run_length),
                "address": _select_addresses(rows["address"], row_indices, id_codes, chunk_starts),
                "has_end_stamps": np.full(chunk_count, self._has_end_stamps(evidence)),
                "evidence": pa.concat_arrays(
                    [pa.array([pickle.dumps(evidence)]), pa.nulls(chunk_count - 1, pa.binary())]
                ),
            }
        )

    def _has_end_stamps(self, evidence: RowEvidence) -> bool:
        stamp = self.reading_format.stamp
        return stamp == "end" if stamp else evidence.end_of_day_count > 0

    def _build_runs(self, rows: pa.RecordBatch, times: RowTimes, value_count: int) -> np.ndarray:
        """Return the run headers of `rows`, shape `(row_count,)`."""
        row_format, utc_offsets = self.reading_format.row_format, times.utc_offset
        is_nem12 = isinstance(row_format, Nem12Slots)
        runs = np.empty(rows.num_rows, get_run_dtype(is_nem12))
        if is_nem12:
            utc_offsets = np.full(rows.num_rows, float(MARKET_UTC_OFFSET_SECONDS))
            for name in REVISION_FIELDS:
                runs[name] = rows[name].to_numpy()
        elif self.assume_utc:
            utc_offsets = np.nan_to_num(utc_offsets)
        seconds = times.seconds - np.nan_to_num(utc_offsets)
        minutes = np.rint(seconds / 60)
        has_time = np.abs(minutes) < _MAX_ABS_MINUTE
        offset_minutes = self.reading_format.start_offset_minutes
        runs["start"] = np.where(has_time, minutes + offset_minutes, NO_TIME)
        runs["second"] = np.where(has_time, seconds - 60 * minutes, 0)
        runs["utc_offset"] = np.nan_to_num(utc_offsets / 60, nan=NO_UTC_OFFSET)
        is_daily = isinstance(row_format, DaySlots)
        runs["interval"] = MINUTES_PER_DAY // value_count if is_daily else UNKNOWN_INTERVAL
        runs["interval"][times.is_extra_hour & has_time] = EXTRA_HOUR_INTERVAL
        return runs

    def _check_unparsed_times(self, rows: pa.RecordBatch, row_indices: np.ndarray) -> None:
        """Raise InputError unless the time of each of `row_indices` is a missing value."""
        if not len(row_indices):
            return
        has_time = ~find_missing(rows["time"].take(row_indices), self.missing_tokens)
        names = ["time"]
        if self.reading_format.time_format.clock_kind:
            has_time &= ~find_missing(rows["clock"].take(row_indices), self.missing_tokens)
            names.append("clock")
        if has_time.any():
            row = int(row_indices[has_time.argmax()])
            file_name = rows["file"][row].as_py().rpartition("/")[2] or "the input"
            raise InputError(
                f"In {file_name}, meter {rows['id'][row]} has the invalid time "
                f"'{' '.join(str(rows[name][row]) for name in names)}', expected a timestamp such "
                f"as 2026-03-01 14:30. Correct it, or exclude such rows with "
                f"{format_option('where')}."
            )

    def _select_value_spec(self, cells: pa.Array) -> tuple[ColumnSpec, list[str]]:
        """Return the spec that decodes `cells` and, if their mark is in doubt, examples of them."""
        spec = self.reading_format.value_spec
        if self.reading_format.is_decimal_mark_known or not has_marks(cells):
            return spec, []
        examples = select_decimal_examples(drop_missing(cells, self.missing_tokens))
        marks = detect_decimal_marks(examples).candidates if len(examples) else ()
        if not marks:
            return spec, []
        return replace(
            spec, text_format="point" if "point" in marks else "comma"
        ), examples.to_pylist()

    def _parse_values(self, rows: pa.RecordBatch, spec: ColumnSpec, value_count: int) -> np.ndarray:
        """Return the readings of `rows`, shape `(row_count, value_count)`."""
        cells, dtype = rows["values"].flatten(), get_value_dtype(self.is_cumulative)
        if not is_string_array(cells) and not self.missing_tokens:
            return np.asarray(cells, dtype).reshape(-1, value_count)
        values, invalid_indices = spec.decode(cells, self.missing_tokens)
        if len(invalid_indices):
            cell_index = int(invalid_indices[0])
            row, column = divmod(cell_index, value_count)
            row_format = self.reading_format.row_format
            meter_id = (
                row_format.meter_ids[column]
                if isinstance(row_format, MeterColumns)
                else rows["id"][row]
            )
            raise build_cell_error(
                spec, str(cells[cell_index]), f"meter {meter_id} at {rows['time'][row]}"
            )
        return values.astype(dtype).reshape(-1, value_count)

    def _gather_evidence(
        self,
        rows: pa.RecordBatch,
        times: RowTimes,
        values: np.ndarray,
        value_spec: ColumnSpec,
        decimal_examples: list[str],
    ) -> RowEvidence:
        is_dated = times.seconds > 60 * MIN_VALID_MINUTE
        is_midnight = times.is_midnight & is_dated
        end_of_day_count = int(np.count_nonzero(times.is_end_of_day))
        labels: Counter[tuple[str, str]] = Counter()
        for index, name in enumerate(self.reading_format.label_columns):
            texts = drop_missing(rows[f"label_{index}"].unique(), ()).to_pylist()
            labels.update((name, text) for text in sorted(texts)[:MAX_LABELS])
        has_fractions = self.reading_format.unit is None and any(
            (part > np.floor(part)).any() for part in (values[:_PROBE_ROWS], values)
        )
        return RowEvidence(
            end_of_day_count=end_of_day_count,
            start_of_day_count=int(np.count_nonzero(is_midnight & ~times.is_end_of_day)),
            intraday_count=int(np.count_nonzero(is_dated & ~is_midnight)),
            fractional_block_count=int(has_fractions),
            labels=labels,
            decimal_marks=Counter([value_spec.text_format] if decimal_examples else []),
            decimal_examples=Counter(decimal_examples),
        )


def _find_chunk_starts(series_codes: np.ndarray, runs_per_chunk: int) -> np.ndarray:
    """Return the index of each chunk's first run, given the sorted `series_codes` of all runs."""
    run_indices = np.arange(len(series_codes))
    is_series_start = np.append(True, series_codes[1:] != series_codes[:-1])
    indices_in_series = run_indices - np.maximum.accumulate(run_indices * is_series_start)
    return np.flatnonzero(indices_in_series % runs_per_chunk == 0)


def _select_addresses(
    addresses: pa.Array, row_indices: np.ndarray, id_codes: np.ndarray, chunk_starts: np.ndarray
) -> pa.Array:
    """Return each chunk's address. Run i has `addresses[row_indices[i]]` and `id_codes[i]`."""
    if addresses.null_count == len(addresses):
        return pa.nulls(len(chunk_starts), pa.string())
    return select_max_addresses(id_codes, addresses.take(row_indices)).take(id_codes[chunk_starts])
