"""Brings all chunks of a meter into one block: within its task if possible, else by a shuffle."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.inputs.ids import compute_hash_threshold, hash_id
from segmill.inputs.meters.chunks import get_run_dtype
from segmill.inputs.meters.meter_index import MeterIndex
from segmill.inputs.scans.arrow_ids import hash_ids
from segmill.spark.tasks import Batches

BLOCK_BYTES = 6_000_000  # 1.5 million float32 readings
_SORTED_BYTES = 4 * BLOCK_BYTES  # sorted together, so that a sample is confined to few blocks
_MAX_PENDING_BYTES = 128 << 20  # of incomplete meters in a task; beyond it they are shuffled
_SAMPLE_BLOCK_MAX_HASH = compute_hash_threshold(1 / 32)  # the samples of large inputs are smaller


class ChunkBlock(NamedTuple):
    """Chunks with `id_hash`. If `is_complete`, they are sorted, and include all of each meter's."""

    chunks: pa.Table
    is_complete: bool


def group_within_task(tables: Iterable[pa.Table], index: MeterIndex) -> Iterator[ChunkBlock]:
    """Regroup the chunks in `tables` into blocks of complete meters, and blocks of the others."""
    pending: list[pa.Table] = []
    byte_count, max_bytes = 0, _SORTED_BYTES
    for table in tables:
        pending.append(table.append_column("id_hash", [hash_ids(table["id"].combine_chunks())]))
        byte_count += table.nbytes
        if byte_count >= max_bytes:
            complete, incomplete = _separate_complete_meters(pa.concat_tables(pending), index)
            yield from _split_blocks(complete, is_complete=True)
            pending, byte_count = [incomplete], incomplete.nbytes
            if byte_count > _MAX_PENDING_BYTES // 2:
                yield from _split_blocks(incomplete, is_complete=False)
                pending, byte_count = [], 0
            max_bytes = max(_SORTED_BYTES, 2 * byte_count)  # doubling keeps the copying linear
    if pending:
        complete, incomplete = _separate_complete_meters(pa.concat_tables(pending), index)
        yield from _split_blocks(complete, is_complete=True)
        yield from _split_blocks(incomplete, is_complete=False)


def _separate_complete_meters(chunks: pa.Table, index: MeterIndex) -> tuple[pa.Table, pa.Table]:
    """Return the sorted chunks of the meters that have all their rows, and those of the others."""
    order = pc.sort_indices(chunks, [("id_hash", "ascending"), ("channel", "ascending")]).to_numpy()
    id_hashes = chunks["id_hash"].to_numpy()[order]
    row_counts = pc.binary_length(chunks["runs"]).to_numpy()[order] // get_run_dtype(False).itemsize
    meter_hashes, codes = np.unique(id_hashes, return_inverse=True)
    indices = index.find_indices(meter_hashes)
    is_complete = (index.id_hashes[indices] == meter_hashes) & (
        index.row_counts[indices] == np.bincount(codes, row_counts)
    )
    if index.addresses is not None:
        addresses = index.addresses.take(index.find_indices(chunks["id_hash"].to_numpy()))
        column_index = chunks.schema.get_field_index("address")
        chunks = chunks.set_column(column_index, "address", addresses.dictionary_decode())
    chunks = chunks.combine_chunks()
    return chunks.take(order[is_complete[codes]]), chunks.take(order[~is_complete[codes]])


def _split_blocks(chunks: pa.Table, *, is_complete: bool) -> Iterator[ChunkBlock]:
    sampled_count = np.searchsorted(chunks["id_hash"].to_numpy(), _SAMPLE_BLOCK_MAX_HASH)
    for part in (chunks[:sampled_count], chunks[sampled_count:]):
        for block in split_at_meter_boundaries(part.to_batches()):
            yield ChunkBlock(block, is_complete)


def shuffle_chunks(
    chunks: DataFrame, addresses: DataFrame | None = None, partition_count: int | None = None
) -> DataFrame:
    """Return `chunks`, partitioned by meter and sorted by `id_hash`.

    `addresses`, with the columns `meter` and `address`, replaces any addresses in the chunks.
    """
    chunks = chunks.withColumn("meter", F.col("id").cast("string"))
    chunks = (
        chunks.repartition(partition_count, "meter")
        if partition_count
        else chunks.repartition("meter")
    )
    if addresses is not None:
        chunks = chunks.drop("address").join(addresses.hint("shuffle_hash"), "meter", "left")
    # In `id_hash` order, the sample is confined to the first blocks of each partition.
    chunks = chunks.withColumn("id_hash", hash_id(F.col("meter")))
    return chunks.sortWithinPartitions("id_hash", "meter", "channel").drop("meter")


def split_at_meter_boundaries(batches: Batches) -> Iterator[pa.Table]:
    """Yield blocks of chunks, each ending at the first meter boundary after `BLOCK_BYTES`."""
    pending: pa.Table | None = None
    for batch in batches:
        table = pa.Table.from_batches([batch])
        pending = table if pending is None else pa.concat_tables([pending, table])
        while row_count := _find_block_end(pending):
            yield pending.slice(0, row_count)
            pending = pending.slice(row_count)
    if pending is not None and pending.num_rows:
        yield pending


def _find_block_end(chunks: pa.Table) -> int | None:
    """Return the row count of the first complete block of `chunks`, if there is one."""
    id_hashes = chunks["id_hash"].to_numpy()
    cumulative_bytes = np.cumsum(pc.binary_length(chunks["values"]).to_numpy())
    is_meter_end = id_hashes[1:] != id_hashes[:-1]
    last_rows = np.flatnonzero(is_meter_end & (cumulative_bytes[:-1] >= BLOCK_BYTES))
    return int(last_rows[0]) + 1 if len(last_rows) else None
