"""Brings each customer's ledger rows into one Arrow table.

Rows cross the shuffle in serialized chunks, which costs a fraction of shuffling them one by one.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from segmill.inputs.scans.arrow_ids import hash_ids
from segmill.spark.dataset import DistributedDataset
from segmill.spark.settings import compute_partition_count
from segmill.spark.tasks import Batches, rebatch

_PARTITION_ROWS = 4_000_000  # a task holds its partition, at about 20 bytes a row
_BUCKETS_PER_PARTITION = 8  # Spark assigns buckets by hash, so fewer would give uneven tasks
_CHUNK_ROWS = 8000  # enough to amortize the fixed cost of serializing a chunk
_MIN_BATCH_ROWS = 100  # a direct scan has batches of one split, too few for chunks
_MAX_BUCKETS = 2**16  # NumPy sorts 16-bit keys in linear time
_CHUNK_SCHEMA = pa.schema({"bucket": pa.int32(), "rows": pa.binary()})


def group_by_id(rows: DistributedDataset[pa.Table]) -> DistributedDataset[pa.Table]:
    """Return `rows` as tables, such that all rows with one `id` are in the same table.

    Rows without an id are left out.
    """
    spark, read_tables = rows.frame.sparkSession, rows.read_blocks
    partition_count = compute_partition_count(spark, rows.row_count, _PARTITION_ROWS)
    bucket_count = min(partition_count * _BUCKETS_PER_PARTITION, _MAX_BUCKETS)

    def pack_tables(batches: Batches) -> Iterator[pa.Table]:
        parts = (part for table in read_tables(batches) for part in table.to_batches())
        for table in rebatch(parts, min(bucket_count * _CHUNK_ROWS, _PARTITION_ROWS)):
            yield _pack_buckets(table.combine_chunks(), bucket_count)

    chunks = replace(rows, read_blocks=pack_tables).to_frame(_CHUNK_SCHEMA)
    shuffled = chunks.repartition(partition_count, "bucket")
    return replace(
        rows,
        frame=shuffled,
        read_blocks=_unpack_buckets,
        batch_rows=max(rows.batch_rows, _MIN_BATCH_ROWS),
    )


def _pack_buckets(table: pa.Table, bucket_count: int) -> pa.Table:
    if table["id"].null_count:
        table = table.filter(table["id"].is_valid())
    if "id_hash" in table.column_names:
        hashes, table = table["id_hash"].to_numpy(), table.drop_columns("id_hash")
    else:
        hashes = hash_ids(table["id"].combine_chunks())
    buckets = (hashes.view(np.uint32)[::2] % bucket_count).astype(np.uint16)
    table, sizes = table.take(np.argsort(buckets, kind="stable")), np.bincount(buckets)
    used_buckets, offsets = np.flatnonzero(sizes), np.cumsum(sizes) - sizes
    chunks = [_serialize_table(table.slice(offsets[b], sizes[b])) for b in used_buckets]
    return pa.table([used_buckets.astype(np.int32), chunks], schema=_CHUNK_SCHEMA)


def _serialize_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _unpack_buckets(batches: Batches) -> Iterator[pa.Table]:
    tables = defaultdict(list)
    for batch in batches:
        for bucket, chunk in zip(batch["bucket"].to_pylist(), batch["rows"], strict=True):
            tables[bucket].append(pa.ipc.open_stream(chunk.as_buffer()).read_all())
    while tables:
        yield pa.concat_tables(tables.popitem()[1])
