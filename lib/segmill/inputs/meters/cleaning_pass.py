"""Converts a block of chunks to a block with one cleaned row per meter."""

import pickle
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.algorithms.aggregates import PartialAggregate, merge_aggregates
from segmill.algorithms.numeric.jit import jit_compile
from segmill.algorithms.numeric.moments import ValueRange
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import NO_ID_REASON
from segmill.inputs.meters import cleaning
from segmill.inputs.meters.addresses import GroupCountSketch, select_max_addresses
from segmill.inputs.meters.anomalies import (
    find_spike_limits,
    is_daily_register_series,
    is_register_series,
    mask_sentinels,
)
from segmill.inputs.meters.channels import find_superseded_runs, sum_channels
from segmill.inputs.meters.chunks import (
    NO_TIME,
    get_run_dtype,
    get_value_dtype,
    unpack_binary,
)
from segmill.inputs.meters.cleaning import (
    MAX_DAYS,
    SENTINEL,
    SPAN_TOO_LONG,
    STATUS_COUNT,
    clean_series,
    compute_zone_transitions,
)
from segmill.inputs.meters.evidence import RowEvidence
from segmill.inputs.meters.extra_hour import shift_extra_hours
from segmill.inputs.meters.layouts.base import DaySlots, Nem12Slots, ReadingFormat
from segmill.inputs.meters.nem12 import EXPORT_PREFIX, NO_CHANNEL
from segmill.inputs.meters.series import SeriesBlock
from segmill.inputs.meters.subminute import merge_subminute_readings
from segmill.inputs.meters.units import DEFAULT_UNIT, UNIT_SCALES
from segmill.messages.formatting import format_date
from segmill.options.time_of_day import MINUTES_PER_DAY

_REPEAT_STEP_MINUTES = 5  # so that a repeated slot is found on any finer grid
MIN_HOURS = 24  # a daily load shape needs at least one day of readings
TOO_FEW_READINGS_REASON, ONLY_ZEROS_REASON = "too few readings", "only zeros"
REGISTER_REASON, NO_CHANNEL_REASON = "register totals", "no import or export channel"


@dataclass(frozen=True)
class CleaningStatistics(PartialAggregate):
    """Totals of the cleaning pass. A meter is usable if it has no reject reason."""

    total_meter_count: int  # including rejected meters
    run_count: int
    interval_counts: Counter[int]  # usable meters by interval in minutes
    reject_counts: Counter[str]  # the other meters by reason
    start_stamped_meter_count: int  # usable meters whose times were read as interval starts
    covered_minutes: int  # summed over usable meters
    day_range: ValueRange  # of usable meters, shape (1,)
    status_counts: np.ndarray  # readings of meters with an id, shape (STATUS_COUNT,)
    conflicting_ids: list[Any]  # per block, the smallest id with conflicting readings
    evidence: RowEvidence | None
    address_groups: GroupCountSketch  # of usable meters


@dataclass(frozen=True)
class _Runs:
    """The runs of a block, grouped into series. A series is a meter, or a channel of one."""

    headers: np.ndarray  # (run_count,)
    values: np.ndarray
    value_bounds: np.ndarray  # of each run in `values`, (run_count + 1,)
    series_bounds: np.ndarray  # of each series in `headers`, (series_count + 1,)
    has_end_stamps: np.ndarray  # (series_count,)


@dataclass(frozen=True)
class BlockCleaner:
    """The kernel of the cleaning pass. Its input blocks must contain whole meters."""

    reading_format: ReadingFormat
    timezone: str | None
    is_cumulative: bool
    rejects_registers: bool

    def __call__(self, chunks: pa.Table) -> tuple[pa.Table, CleaningStatistics]:
        chunk_ids, channels = chunks["id"].combine_chunks(), chunks["channel"].combine_chunks()
        id_codes, channel_codes = (
            column.dictionary_encode("encode").indices.to_numpy()
            for column in (chunk_ids, channels)
        )
        is_meter_start = np.diff(id_codes, prepend=-1) != 0
        series_chunks = np.flatnonzero(is_meter_start | (np.diff(channel_codes, prepend=-1) != 0))
        meter_bounds = np.append(np.flatnonzero(is_meter_start[series_chunks]), len(series_chunks))
        runs = self._unpack_runs(chunks, series_chunks)
        meters, is_register = self._clean_meters(runs, channels.take(series_chunks), meter_bounds)

        first_chunks = np.flatnonzero(is_meter_start)
        ids = chunk_ids.take(first_chunks)
        has_id = ids.is_valid().to_numpy(zero_copy_only=False)
        _check_spans(ids, has_id, meters)
        present_counts, nonzero_counts = _count_readings(meters.power_kw, meters.bounds)
        spike_limits, meters.status_counts[:, cleaning.CAPPED] = find_spike_limits(
            meters.power_kw, meters.bounds
        )
        repeat_bounds = np.searchsorted(meters.repeats[:, 0], np.arange(len(ids) + 1))
        covered_minutes = present_counts * meters.intervals
        has_no_channel = np.zeros(len(ids), bool)
        if self._is_nem12:
            is_placeholder = np.asarray(pc.equal(channels, NO_CHANNEL))
            has_no_channel = np.logical_and.reduceat(is_placeholder, first_chunks)
        conditions = {
            NO_ID_REASON: ~has_id,
            NO_CHANNEL_REASON: has_no_channel,
            REGISTER_REASON: is_register,
            TOO_FEW_READINGS_REASON: covered_minutes < 60 * MIN_HOURS,
            ONLY_ZEROS_REASON: nonzero_counts == 0,
        }
        reject_reasons = np.select(list(conditions.values()), list(conditions), "")
        is_usable = reject_reasons == ""
        table = pa.table(
            {
                "id": ids,
                "id_hash": chunks["id_hash"].to_numpy()[first_chunks],
                "first_day": meters.first_days,
                "interval_minutes": meters.intervals,
                "power_kw": pa.ListArray.from_arrays(
                    meters.bounds.astype(np.int32), meters.power_kw
                ),
                "spike_limit_kw": spike_limits,
                "repeated_minutes": pa.ListArray.from_arrays(
                    repeat_bounds.astype(np.int32), meters.repeats[:, 1]
                ),
                "address": select_max_addresses(id_codes, chunks["address"]),
                "reject_reason": pa.array(reject_reasons, pa.string(), mask=is_usable),
            }
        )
        has_end_stamps = np.logical_and.reduceat(runs.has_end_stamps, meter_bounds[:-1])
        is_conflicting = has_id & (meters.status_counts[:, cleaning.CONFLICTING] > 0)
        payloads = chunks["evidence"].drop_null().to_pylist()  # pickled by this run's packer
        return table, CleaningStatistics(
            total_meter_count=len(ids),
            run_count=self._count_runs(runs, meter_bounds),
            interval_counts=Counter(meters.intervals[is_usable].tolist()),
            reject_counts=Counter(reject_reasons[~is_usable].tolist()),
            start_stamped_meter_count=int(np.count_nonzero(is_usable & ~has_end_stamps)),
            covered_minutes=int(covered_minutes[is_usable].sum()),
            day_range=_compute_day_range(meters, is_usable),
            status_counts=meters.status_counts[has_id].sum(axis=0),
            conflicting_ids=sorted(ids.filter(is_conflicting).to_pylist())[:1],
            evidence=reduce(merge_aggregates, map(pickle.loads, payloads), None),
            address_groups=GroupCountSketch.from_addresses(table["address"].filter(is_usable)),
        )

    @property
    def _is_nem12(self) -> bool:
        return isinstance(self.reading_format.row_format, Nem12Slots)

    def _unpack_runs(self, chunks: pa.Table, series_chunks: np.ndarray) -> _Runs:
        """Return the runs of the series that start at the chunk indices `series_chunks`."""
        run_dtype, value_dtype = get_run_dtype(self._is_nem12), get_value_dtype(self.is_cumulative)
        headers, run_bounds = unpack_binary(chunks["runs"].combine_chunks(), run_dtype)
        run_lengths = np.repeat(chunks["run_length"].to_numpy(), np.diff(run_bounds))
        return _Runs(
            headers,
            unpack_binary(chunks["values"].combine_chunks(), value_dtype)[0].copy(),
            np.append(0, np.cumsum(run_lengths)),
            run_bounds[np.append(series_chunks, chunks.num_rows)],
            np.logical_or.reduceat(chunks["has_end_stamps"].to_numpy(), series_chunks),
        )

    def _clean_meters(
        self, runs: _Runs, channels: pa.Array, meter_bounds: np.ndarray
    ) -> tuple[SeriesBlock, np.ndarray]:
        """Return each meter's series, and whether it has register totals to be rejected for."""
        if self._is_nem12:
            series, declared = self._clean_revisions(runs)
        else:
            series = declared = self._clean_series(runs, runs.values)
        is_register = np.zeros(len(channels), bool)
        if self.rejects_registers:
            is_register = _find_registers(series.power_kw, series.bounds, series.intervals)
        if not self.reading_format.has_channels:
            return series, is_register
        is_export = np.asarray(
            pc.starts_with(channels, EXPORT_PREFIX)
            if self._is_nem12
            else pc.is_in(channels, pa.array(self.reading_format.export_channels, pa.string()))
        )
        return (
            sum_channels(series, declared, is_export, meter_bounds),
            np.logical_or.reduceat(is_register, meter_bounds[:-1]),
        )

    def _clean_revisions(self, runs: _Runs) -> tuple[SeriesBlock, SeriesBlock]:
        """Return the series of the latest revisions, and series that mark the days they declare."""
        headers, run_lengths = runs.headers, np.diff(runs.value_bounds)
        series_indices = np.repeat(np.arange(len(runs.has_end_stamps)), np.diff(runs.series_bounds))
        is_superseded = find_superseded_runs(series_indices, headers["start"], headers["revision"])
        is_declared = ~np.repeat(is_superseded, run_lengths)
        has_gaps = np.isnan(runs.values[is_declared]).any()
        runs.values[~is_declared] = np.nan
        series = self._clean_series(runs, runs.values)
        for status, counts in (
            (cleaning.SUPERSEDED, run_lengths * is_superseded),
            (cleaning.ESTIMATED, headers["estimated_count"] * ~is_superseded),
            (cleaning.SUBSTITUTED, headers["substituted_count"] * ~is_superseded),
        ):
            np.add.at(series.status_counts[:, status], series_indices, counts)
        if not has_gaps and not series.status_counts[:, SENTINEL].any():
            return series, series
        return series, self._clean_series(runs, np.where(is_declared, 1, np.nan).astype(np.float32))

    def _clean_series(self, runs: _Runs, values: np.ndarray) -> SeriesBlock:
        """Clean each series of `runs`, with the readings `values`, which are modified."""
        scale = UNIT_SCALES[self.reading_format.unit or DEFAULT_UNIT]
        starts, seconds = runs.headers["start"].astype(np.int64), runs.headers["second"]
        status_counts = np.zeros((len(runs.has_end_stamps), STATUS_COUNT), np.int64)
        _mask_all_sentinels(values, runs.value_bounds[runs.series_bounds], status_counts)
        run_intervals = runs.headers["interval"].astype(np.int64)
        shift_extra_hours(starts, run_intervals, runs.series_bounds)
        if seconds.any() and not isinstance(self.reading_format.row_format, DaySlots):
            for index, (start, stop) in enumerate(pairwise(runs.series_bounds)):
                merge_subminute_readings(
                    starts[start:stop],
                    seconds[start:stop],
                    values[start:stop],
                    is_cumulative=self.is_cumulative,
                    is_power=scale.is_power,
                    has_end_stamps=runs.has_end_stamps[index],
                )
        first_days, intervals, bounds, power_kw, repeats = _clean_all_series(
            runs.series_bounds,
            starts,
            runs.headers["utc_offset"].astype(np.int64),
            run_intervals,
            runs.value_bounds,
            values,
            compute_zone_transitions(self.timezone),
            runs.has_end_stamps,
            self.is_cumulative,
            scale.factor,
            scale.is_power,
            status_counts,
        )
        return SeriesBlock(first_days, intervals, bounds, power_kw, repeats, status_counts)

    def _count_runs(self, runs: _Runs, meter_bounds: np.ndarray) -> int:
        """Return the number of runs. For NEM12, all records of a meter's day count as one."""
        if not self._is_nem12:
            return len(runs.headers)
        meter_starts = np.split(runs.headers["start"], runs.series_bounds[meter_bounds[1:-1]])
        return sum(len(np.setdiff1d(starts, [NO_TIME])) for starts in meter_starts)


def build_span_error(span_description: str) -> InputError:
    """Return the error for readings that exceed `MAX_DAYS`, starting with `span_description`."""
    return InputError(
        f"{span_description} and span more than the limit of {MAX_DAYS:,} days. "
        f"Select a period, or exclude erroneous dates, with {format_option('where')}."
    )


def _check_spans(ids: pa.Array, has_id: np.ndarray, meters: SeriesBlock) -> None:
    if len(indices := np.flatnonzero((meters.intervals == SPAN_TOO_LONG) & has_id)):
        meter = int(indices[0])
        first_date = format_date(meters.first_days[meter])
        raise build_span_error(f"The readings of meter '{ids[meter]}' begin on {first_date}")


def _compute_day_range(meters: SeriesBlock, is_usable: np.ndarray) -> ValueRange:
    last_days = meters.first_days + np.diff(meters.bounds) * meters.intervals // MINUTES_PER_DAY - 1
    days = np.append(meters.first_days[is_usable], last_days[is_usable])
    return ValueRange.from_values(days[None].astype(float))


@jit_compile
def _clean_all_series(
    run_bounds: np.ndarray,
    run_starts: np.ndarray,
    run_utc_offsets: np.ndarray,
    run_intervals: np.ndarray,
    value_bounds: np.ndarray,
    values: np.ndarray,
    zone_transitions: np.ndarray,
    has_end_stamps: np.ndarray,
    is_cumulative: bool,
    unit_factor: float,
    is_power: bool,
    status_counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Apply `clean_series` to each series i, whose runs are `run_bounds[i] : run_bounds[i + 1]`.

    Return the first five fields of a `SeriesBlock`, and add to `status_counts`.
    """
    series_count = len(run_bounds) - 1
    first_days, intervals = np.zeros(series_count, np.int64), np.zeros(series_count, np.int64)
    buffer, bounds = np.empty(len(values), np.float32), np.zeros(series_count + 1, np.int64)
    repeats = []
    for index in range(series_count):
        start, stop, size = run_bounds[index], run_bounds[index + 1], bounds[index]
        first_days[index], intervals[index], power_kw, repeated_slots = clean_series(
            run_starts[start:stop],
            run_utc_offsets[start:stop],
            run_intervals[start:stop],
            value_bounds[start : stop + 1],
            values,
            zone_transitions,
            has_end_stamps[index],
            is_cumulative,
            unit_factor,
            is_power,
            status_counts[index],
        )
        if size + len(power_kw) > len(buffer):
            buffer = np.concatenate((buffer, np.empty(len(buffer) + len(power_kw), np.float32)))
        for slot in range(len(power_kw)):
            buffer[size + slot] = power_kw[slot]
        bounds[index + 1] = size + len(power_kw)
        for slot in repeated_slots:
            minute = first_days[index] * MINUTES_PER_DAY + slot * intervals[index]
            for offset in range(0, intervals[index], _REPEAT_STEP_MINUTES):
                repeats.append(index)
                repeats.append(minute + offset)
    return (
        first_days,
        intervals,
        bounds,
        buffer[: bounds[-1]],
        np.array(repeats, np.int64).reshape(-1, 2),
    )


@jit_compile
def _mask_all_sentinels(values: np.ndarray, bounds: np.ndarray, status_counts: np.ndarray) -> None:
    for index in range(len(status_counts)):
        status_counts[index, SENTINEL] += mask_sentinels(values[bounds[index] : bounds[index + 1]])


@jit_compile
def _find_registers(power_kw: np.ndarray, bounds: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    is_register = np.zeros(len(intervals), np.bool_)
    for index in range(len(intervals)):
        series = power_kw[bounds[index] : bounds[index + 1]]
        day_count = len(series) * intervals[index] // MINUTES_PER_DAY
        is_register[index] = is_register_series(series, day_count) or is_daily_register_series(
            series, day_count
        )
    return is_register


@jit_compile
def _count_readings(power_kw: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of present and of nonzero slots in each series."""
    present_counts = np.zeros(len(bounds) - 1, np.int64)
    nonzero_counts = np.zeros(len(bounds) - 1, np.int64)
    for index in range(len(present_counts)):
        present_count, nonzero_count = 0, 0
        series = power_kw[bounds[index] : bounds[index + 1]]
        for slot in range(len(series)):
            present_count += series[slot] == series[slot]
            nonzero_count += abs(series[slot]) > 0
        present_counts[index], nonzero_counts[index] = present_count, nonzero_count
    return present_counts, nonzero_counts
