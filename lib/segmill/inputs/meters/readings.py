"""Reads every meter's cleaned series, and caches it for later passes."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from segmill.errors import EmptyInputError, InputError
from segmill.inputs.ids import compute_hash_threshold
from segmill.inputs.meters.addresses import read_address_table
from segmill.inputs.meters.checks import (
    check_address_matches,
    check_conflicts,
    check_default_stamp,
    check_default_unit,
    check_provisional_id,
    check_usable_meters,
)
from segmill.inputs.meters.cleaned_blocks import CleanedBlocks, run_cleaning_pass
from segmill.inputs.meters.cleaning import MAX_DAYS, READING_STATUSES
from segmill.inputs.meters.cleaning_pass import CleaningStatistics, build_span_error
from segmill.inputs.meters.grid import TimeGrid
from segmill.inputs.meters.layouts.base import MeterColumns, MeterLayout
from segmill.inputs.meters.verification import check_export_channels, verify_format
from segmill.inputs.sources import Source
from segmill.messages.formatting import format_date
from segmill.options.inputs import MeterReadOptions
from segmill.options.time_of_day import MINUTES_PER_DAY
from segmill.progress import log_progress
from segmill.spark.cache import CacheHandle
from segmill.spark.dataset import BlockDataset, DistributedDataset, LocalDataset
from segmill.spark.tasks import TableChunks

MIN_GRID_MINUTES = 15  # finer readings are averaged, which bounds a day at 96 slots
MIN_SAMPLE_METERS = 200  # a long period must not leave too few meters to fit a model
_MAX_LOCAL_SAMPLE_MULTIPLE = 10  # bounds the rejected meters that the driver would collect
_ROWS_PER_METER = 50  # a meter's partial aggregates are as large as those of many table rows


@dataclass(frozen=True)
class MeterDataset:
    """The cleaned series of all meters.

    Attributes:
        source: the input.
        blocks: Arrow tables with one row per meter: `id`, `id_hash`, `first_day`,
            `interval_minutes`, `power_kw` (a list that starts at midnight of `first_day`),
            `spike_limit_kw`, `repeated_minutes`, `address`, and `reject_reason` (null for a
            usable meter).
        sample: the usable meters with the smallest `id_hash`, sorted by it.
        meter_count: the number of usable meters.
        grid: spans all usable meters, at their most frequent interval.
        rows_read: the number of input rows.
        coverage: the fraction of `grid` that has readings, over all usable meters.
        status_counts: the number of readings with each of `READING_STATUSES` that occurs.
        id_column: the input column that identifies a meter, if any.
        address_group_count: the estimated number of distinct addresses and prefixes.
        caches: keep `blocks` cached.
    """

    source: Source
    blocks: BlockDataset[pa.Table]
    sample: pa.Table
    meter_count: int
    grid: TimeGrid
    rows_read: int
    coverage: float
    status_counts: dict[str, int]
    id_column: str | None
    address_group_count: int
    caches: tuple[CacheHandle | None, ...]

    @property
    def fits_in_sample(self) -> bool:
        """Whether `blocks` are on the driver, and `sample` has every usable meter."""
        return isinstance(self.blocks, LocalDataset)


def read_meters(
    layout: MeterLayout,
    options: MeterReadOptions,
    known_addresses: DataFrame | None = None,
    *,
    is_scoring: bool = False,
    has_previous_run: bool = False,
) -> MeterDataset:
    """Clean and cache the readings of `layout`, and collect a sample of the meters.

    `known_addresses` has the columns `meter` and `address`; `options.addresses` overrides it.
    If `is_scoring`, the fit has already confirmed the default unit and the export channels.
    If `has_previous_run`, the comparison with that run checks the unit instead.
    """
    log_progress("Reading the meters")
    spark, addresses = layout.frame.sparkSession, known_addresses
    if options.addresses is not None:
        addresses = read_address_table(spark, options, layout.id_column)
    cleaned = _run_verified_pass(layout, options, addresses)
    blocks, statistics = cleaned.blocks, cleaned.statistics
    check_usable_meters(layout, statistics)
    check_conflicts(layout, statistics)
    if options.addresses is not None and not is_scoring:
        check_address_matches(layout, statistics)
    grid, meter_count = _build_grid(statistics), statistics.interval_counts.total()

    values_per_meter = grid.day_count * grid.slot_count
    sample_size = max(options.limits.meter_sample_values // values_per_meter, MIN_SAMPLE_METERS)
    fits_in_sample = (
        meter_count <= sample_size
        and statistics.total_meter_count <= _MAX_LOCAL_SAMPLE_MULTIPLE * sample_size
    )
    sampled = _collect_sample(blocks, 1 if fits_in_sample else sample_size / meter_count)
    sample = sampled.filter(sampled["reject_reason"].is_null())
    if layout.is_id_provisional:
        check_provisional_id(layout, statistics, grid, sampled["id"])
    if layout.reading_format.stamp is None and statistics.start_stamped_meter_count:
        check_default_stamp(layout, sample)
    if not is_scoring and statistics.evidence:
        check_export_channels(layout.reading_format, statistics.evidence, options)
        if not has_previous_run:
            check_default_unit(layout, statistics.evidence, sample)

    row_format = layout.reading_format.row_format
    runs_per_row = len(row_format.meter_ids) if isinstance(row_format, MeterColumns) else 1
    status_counts = zip(READING_STATUSES, statistics.status_counts, strict=True)
    return MeterDataset(
        source=layout.source,
        blocks=LocalDataset(spark, [sampled])
        if fits_in_sample
        else replace(blocks, row_count=_ROWS_PER_METER * meter_count),
        sample=sample,
        meter_count=meter_count,
        grid=grid,
        rows_read=statistics.run_count // runs_per_row,
        coverage=statistics.covered_minutes / (meter_count * grid.day_count * MINUTES_PER_DAY),
        status_counts={status: int(count) for status, count in status_counts if count},
        id_column=layout.id_column,
        address_group_count=statistics.address_groups.estimate_count(),
        caches=() if fits_in_sample else cleaned.caches,
    )


def select_sampled_meters(
    blocks: DistributedDataset[pa.Table], max_id_hash: int
) -> BlockDataset[pa.Table]:
    """Return the meters of the cached `blocks` whose `id_hash` is at most `max_id_hash`."""

    def select_meters(meters: pa.Table) -> pa.Table:
        return meters.filter(pc.less_equal(meters["id_hash"], max_id_hash))

    return blocks.filter_blocks(max_id_hash).map(select_meters)


def _run_verified_pass(
    layout: MeterLayout, options: MeterReadOptions, addresses: DataFrame | None
) -> CleanedBlocks:
    """Run the cleaning pass, and repeat it in the rare case that it has misread some rows."""
    try:
        cleaned = run_cleaning_pass(layout, options, addresses)
    except EmptyInputError:
        raise InputError(f"{layout.source.name} has no readings.") from None
    corrected_format = verify_format(
        layout.reading_format, cleaned.statistics, layout.value_columns, options, layout.source.name
    )
    if corrected_format is None:
        return cleaned
    log_progress("Reading the meters again, in the format that the later rows confirm")
    return _run_verified_pass(replace(layout, reading_format=corrected_format), options, addresses)


def _build_grid(statistics: CleaningStatistics) -> TimeGrid:
    day_range, counts = statistics.day_range, statistics.interval_counts
    first_day, last_day = int(day_range.minimum[0]), int(day_range.maximum[0])
    if last_day - first_day >= MAX_DAYS:
        raise build_span_error(
            f"The readings run from {format_date(first_day)} to {format_date(last_day)}"
        )
    modal_interval = min(counts, key=lambda interval: (-counts[interval], interval))
    return TimeGrid(first_day, last_day + 1 - first_day, max(modal_interval, MIN_GRID_MINUTES))


def _collect_sample(blocks: DistributedDataset[pa.Table], fraction: float) -> pa.Table:
    """Return about `fraction` of the meters, rejected ones included, sorted by `id_hash`."""
    sampled = select_sampled_meters(blocks, compute_hash_threshold(fraction))
    table = sampled.aggregate(lambda meters: TableChunks([meters])).to_table()
    return table.sort_by("id_hash").combine_chunks()
