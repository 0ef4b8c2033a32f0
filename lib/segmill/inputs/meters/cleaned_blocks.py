"""Runs the cleaning pass, and shuffles only the meters that no task has whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_type

from segmill.algorithms.aggregates import PartialAggregate, merge_aggregates
from segmill.inputs.date_order import collect_time_evidence, resolve_date_orders
from segmill.inputs.meters.addresses import select_row_addresses
from segmill.inputs.meters.chunks import CHUNK_FIELDS, get_run_dtype, get_value_dtype
from segmill.inputs.meters.cleaning_pass import BlockCleaner, CleaningStatistics
from segmill.inputs.meters.grouping import (
    ChunkBlock,
    group_within_task,
    shuffle_chunks,
    split_at_meter_boundaries,
)
from segmill.inputs.meters.layouts.base import DaySlots, MeterColumns, MeterLayout, Nem12Slots
from segmill.inputs.meters.meter_index import MeterIndex, build_meter_index
from segmill.inputs.meters.packing import ChunkPacker
from segmill.inputs.meters.rows import open_rows
from segmill.options.inputs import MeterReadOptions
from segmill.spark.cache import CacheHandle
from segmill.spark.dataset import DistributedDataset
from segmill.spark.settings import compute_partition_count, get_core_count
from segmill.spark.tasks import BLOCK_KIND, Batches

_CHUNKS_PER_BATCH = 4000
_PARTITION_BYTES = 64 << 20
_INCOMPLETE_TABLE = "incomplete"


@dataclass(frozen=True)
class CleanedBlocks:
    """The result of the cleaning pass. `caches` keep `blocks` cached."""

    blocks: DistributedDataset[pa.Table]
    statistics: CleaningStatistics
    caches: tuple[CacheHandle | None, ...]


@dataclass(frozen=True)
class _TaskStatistics(PartialAggregate):
    cleaning: CleaningStatistics | None
    incomplete_bytes: int


def run_cleaning_pass(
    layout: MeterLayout, options: MeterReadOptions, addresses: DataFrame | None
) -> CleanedBlocks:
    """Clean all meters. `addresses`, with `meter` and `address`, replaces those in the rows.

    Raises:
        EmptyInputError: If there is no row.
    """
    chunks = _open_chunks(layout, options)
    # The aggregates of this pass are small, so the driver merges them whatever the row count.
    row_count, chunks = chunks.row_count, replace(chunks, row_count=0)
    if chunks.scan == "direct" and addresses is None and layout.address_columns:
        assert layout.id_column is not None
        addresses = select_row_addresses(layout.source, layout.id_column, layout.address_columns)
    is_kind_known = "cumulative" in options.model_fields_set or isinstance(
        layout.reading_format.row_format, Nem12Slots
    )
    cleaner = BlockCleaner(
        layout.reading_format, options.timezone, options.cumulative, not is_kind_known
    )
    schema = pa.schema({"id": to_arrow_type(layout.frame.schema["id"].dataType)} | CHUNK_FIELDS)
    if index := build_meter_index(layout, addresses, row_count):
        cleaned = _clean_in_tasks(chunks, schema, index, cleaner)
        counts = cleaned.statistics.total_meter_count, cleaned.statistics.run_count
        if counts == (len(index.row_counts), index.row_counts.sum()):
            return cleaned
        # The input has changed since it was indexed, so a meter may have been cleaned in parts.
    partition_count = _compute_shuffle_partitions(layout, options, row_count)
    shuffled = shuffle_chunks(chunks.to_frame(schema), addresses, partition_count)
    return _clean_shuffled(chunks, shuffled, cleaner)


def _compute_shuffle_partitions(
    layout: MeterLayout, options: MeterReadOptions, row_count: int
) -> int | None:
    """Return None, for the session's setting, if the input is small or its size is unknown."""
    spark, value_count = layout.frame.sparkSession, len(layout.value_columns)
    run_count = value_count if isinstance(layout.reading_format.row_format, MeterColumns) else 1
    value_bytes = np.dtype(get_value_dtype(options.cumulative)).itemsize
    row_bytes = value_count * value_bytes + run_count * get_run_dtype(False).itemsize
    byte_count = row_count * row_bytes or layout.source.text_bytes
    partition_count = compute_partition_count(spark, byte_count, _PARTITION_BYTES)
    return partition_count if partition_count > get_core_count(spark) else None


def _open_chunks(layout: MeterLayout, options: MeterReadOptions) -> DistributedDataset[pa.Table]:
    reading_format = layout.reading_format
    date_columns = [] if reading_format.time_format.time_kind == "epoch" else [layout.time_column]
    evidence = collect_time_evidence(layout.source, date_columns, options)
    date_orders = resolve_date_orders(evidence, layout.source.name, options, is_daily=True)
    packer = ChunkPacker(
        reading_format=reading_format,
        missing_tokens=tuple(options.missing),
        date_orders=date_orders,
        assume_utc=options.utc and not isinstance(reading_format.row_format, DaySlots),
        is_cumulative=options.cumulative,
    )
    rows = open_rows(layout, options, needs_file_paths=bool(date_orders))
    read_rows = rows.read_blocks

    def read_chunks(batches: Batches) -> Iterator[pa.Table]:
        row_batches = (batch for table in read_rows(batches) for batch in table.to_batches())
        return map(pa.table, packer(row_batches))

    return replace(rows, read_blocks=read_chunks)


def _clean_in_tasks(
    chunks: DistributedDataset[pa.Table],
    schema: pa.Schema,
    index: MeterIndex,
    cleaner: BlockCleaner,
) -> CleanedBlocks:
    def clean_block(block: ChunkBlock) -> tuple[dict[str, pa.Table], _TaskStatistics]:
        if not block.is_complete:
            incomplete = block.chunks.drop_columns("id_hash")
            return {_INCOMPLETE_TABLE: incomplete}, _TaskStatistics(None, incomplete.nbytes)
        meters, statistics = cleaner(block.chunks)
        return {BLOCK_KIND: meters}, _TaskStatistics(statistics, 0)

    read_chunks = chunks.read_blocks
    grouped: DistributedDataset[Any] = replace(
        chunks, read_blocks=lambda batches: group_within_task(read_chunks(batches), index)
    )
    example_chunks = schema.append(pa.field("id_hash", pa.int64())).empty_table()
    output = grouped.materialize(clean_block, ChunkBlock(example_chunks, is_complete=False))
    assert output.cache is not None
    blocks, statistics = chunks.open_cached_blocks(output.cache), output.aggregate.cleaning
    if statistics and not output.aggregate.incomplete_bytes:
        return CleanedBlocks(blocks, statistics, (output.cache,))
    partition_count = 1 + output.aggregate.incomplete_bytes // _PARTITION_BYTES
    shuffled = shuffle_chunks(output.tables[_INCOMPLETE_TABLE], partition_count=partition_count)
    others = _clean_shuffled(chunks, shuffled, cleaner)
    return CleanedBlocks(
        replace(blocks, frame=blocks.frame.union(others.blocks.frame)),
        merge_aggregates(statistics, others.statistics),
        (output.cache, *others.caches),
    )


def _clean_shuffled(
    chunks: DistributedDataset[pa.Table], shuffled: DataFrame, cleaner: BlockCleaner
) -> CleanedBlocks:
    blocks, statistics = replace(
        chunks, frame=shuffled, read_blocks=split_at_meter_boundaries, batch_rows=_CHUNKS_PER_BATCH
    ).cache_blocks(cleaner)
    return CleanedBlocks(blocks, statistics, (blocks.cache,))
