"""The executor's side of a pass: form blocks, run a kernel on each, and emit the output.

Each output row holds one of four things, as its `kind` says: a serialized aggregate, a serialized
block for later passes, the task's checksums, or some rows of an output table. In the last case
`kind` is the table's name, and the column of that name has them as in `pack_rows`.
"""

import pickle
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from segmill.algorithms.aggregates import compact_aggregate, merge_aggregates, split_aggregate
from segmill.algorithms.numeric.checksum import CHECKSUM_MODULUS, compute_checksum

TASK_OUTPUT_SCHEMA = pa.schema(
    {
        "kind": pa.string(),
        "shard": pa.int32(),
        "min_id_hash": pa.int64(),
        "payload": pa.binary(),
        "row_checksum": pa.int64(),
    }
)
AGGREGATE_KIND = "aggregate"
BLOCK_KIND = "block"
CHECKSUM_KIND = "checksum"
EXPECTED_CHECKSUM = "expected_checksum"
"""A column of cached blocks: the sum of `row_checksum` over all blocks when they were cached."""

_PIECE_BYTES = 1 << 19  # the JVM copies a row several times, and large buffers are slow to allocate
_PACKED_BYTES = 1 << 17  # so that the JVM's copies of a row stay in the CPU's cache
_PIECE_HEADER = struct.Struct("<QQ")
_MAX_POOLED_BYTES = 31 << 20
_IPC_HEADER_BYTES = 1 << 16
_MAX_UNSPLIT_SHARDS = 16  # the driver receives a sample and other unsplit statistics from each

type Batches = Iterable[pa.RecordBatch]
type TableKernel[Block, Aggregate] = Callable[[Block], tuple[Mapping[str, pa.Table], Aggregate]]
"""Maps a block to its rows of each output table, by table name, and to its aggregate."""


@dataclass(frozen=True)
class TableChunks:
    """An aggregate that concatenates tables, in no defined order."""

    tables: list[pa.Table]

    def __add__(self, other: "TableChunks") -> "TableChunks":
        return TableChunks(self.tables + other.tables)

    def __reduce__(self) -> tuple[type["TableChunks"], tuple[list[pa.Table]]]:
        return TableChunks, ([self.to_table()],)  # pickling has a cost for each chunk

    def to_table(self) -> pa.Table:
        """Return all rows, in one chunk."""
        return pa.concat_tables(self.tables).combine_chunks()


@dataclass
class TaskChecksums:
    """What one task has read and emitted.

    Attributes:
        tables: The checksum of its tables of customers. Other tables may hold partial sums, which
            depend on the division into blocks.
        blocks: The checksum of the blocks that it has emitted.
        input_blocks: The checksum of the cached blocks that it has read.
        expected_inputs: The distinct values of `EXPECTED_CHECKSUM` of those blocks.
    """

    partition_id: int
    tables: int = 0
    blocks: int = 0
    input_blocks: int = 0
    expected_inputs: set[int] = field(default_factory=set)

    def record_input(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """Yield `batches`, and add the checksums of any cached blocks in them."""
        for batch in batches:
            if EXPECTED_CHECKSUM in batch.schema.names:
                self.input_blocks += sum(batch["row_checksum"].to_pylist())
                self.expected_inputs.update(batch[EXPECTED_CHECKSUM].to_pylist())
            yield batch


def rebatch(batches: Batches, min_rows: int) -> Iterator[pa.Table]:
    """Concatenate `batches` into tables of at least `min_rows` rows, except the last."""
    pending: list[pa.RecordBatch] = []
    row_count = 0
    for batch in batches:
        pending.append(batch)
        row_count += batch.num_rows
        if row_count >= min_rows:
            yield pa.Table.from_batches(pending)
            pending, row_count = [], 0
    if row_count:
        yield pa.Table.from_batches(pending)


def run_kernel[Block](
    kernel: TableKernel[Block, Any],
    blocks: Iterable[Block],
    schema: pa.Schema,
    shard_count: int,
    checksums: TaskChecksums,
) -> Iterator[pa.RecordBatch]:
    """Emit each block's tables, `checksums`, and the merged aggregate in `shard_count` shards."""
    # Freeing one large buffer makes glibc keep later ones, which saves page faults in each block.
    np.empty(_MAX_POOLED_BYTES, np.uint8)
    total = None
    for block in blocks:
        tables, aggregate = kernel(block)
        total = merge_aggregates(total, aggregate)
        for kind, table in tables.items():
            if kind == BLOCK_KIND:
                min_id_hash = table["id_hash"].to_numpy().min(keepdims=True)
                checksum = compute_checksum(table)
                checksums.blocks += checksum
                yield _build_output_rows(
                    schema,
                    kind,
                    min_id_hash=min_id_hash,
                    payload=_serialize_block(table),
                    row_checksum=[checksum],
                )
            elif table.num_rows:
                if "customer_id" in table.column_names:
                    checksums.tables += compute_checksum(table)
                packed = pack_rows(table)
                yield _build_output_rows(schema, kind, len(packed), **{kind: packed})
    checksums.tables %= CHECKSUM_MODULUS
    yield _build_output_rows(
        schema,
        CHECKSUM_KIND,
        shard=[0],
        payload=[pickle.dumps(checksums)],
        row_checksum=[checksums.tables],
    )
    shards = [total]
    if shard_count > 1:
        default_shard = checksums.partition_id % min(shard_count, _MAX_UNSPLIT_SHARDS)
        shards = split_aggregate(total, shard_count, default_shard)
    for shard, aggregate in enumerate(shards):
        if aggregate is not None:
            # A shuffle may reorder rows, so a shard is one piece.
            for piece in _serialize_aggregate(aggregate, is_splittable=shard_count == 1):
                yield _build_output_rows(schema, AGGREGATE_KIND, shard=[shard], payload=[piece])


def pack_rows(table: pa.Table) -> pa.Array:
    """Return `table` as structs with an array for each column: the form Spark caches fastest."""
    array_length = max(1, _PACKED_BYTES * len(table) // max(table.nbytes, 1))
    offsets = [*range(0, len(table), array_length), len(table)]
    arrays = [pa.ListArray.from_arrays(offsets, cells.combine_chunks()) for cells in table.columns]
    return pa.StructArray.from_arrays(arrays, table.column_names)


def read_task_output(task_output: Batches) -> tuple[Any, list[TaskChecksums]]:
    """Return the sum of the aggregates, or None if there are none, and each task's checksums."""
    total, checksums = None, []

    def read_aggregate_payloads() -> Iterator[pa.Buffer]:
        for batch in task_output:
            for kind, payload in zip(batch["kind"].to_pylist(), batch["payload"], strict=True):
                if kind == CHECKSUM_KIND:
                    checksums.append(pickle.loads(payload.as_buffer()))
                else:
                    yield payload.as_buffer()

    for aggregate in _deserialize_aggregates(read_aggregate_payloads()):
        total = merge_aggregates(total, aggregate)
    return total, checksums


def merge_shard(task_output: Batches) -> Iterator[pa.RecordBatch]:
    """Merge and compact one shard's aggregates, so that the driver receives few and small ones."""
    total, checksums = read_task_output(task_output)
    for piece in _serialize_aggregate(compact_aggregate(total)):
        yield _build_output_rows(TASK_OUTPUT_SCHEMA, AGGREGATE_KIND, payload=[piece])
    payloads = list(map(pickle.dumps, checksums))
    yield _build_output_rows(TASK_OUTPUT_SCHEMA, CHECKSUM_KIND, len(payloads), payload=payloads)


def read_cached_blocks(task_output: Batches) -> Iterator[pa.Table]:
    """Deserialize the blocks that an earlier pass emitted."""
    for batch in task_output:
        for payload in batch["payload"]:
            yield pa.ipc.open_stream(payload.as_buffer()).read_all()


def _serialize_aggregate(aggregate: Any, is_splittable: bool = True) -> Iterator[bytes]:
    """Yield compressed pieces, each prefixed with its length and the number of bytes after it."""
    # These pickles pass only between one run's own processes, and are never stored.
    remainder = memoryview(pickle.dumps(aggregate, protocol=5))
    piece_bytes = _PIECE_BYTES if is_splittable else len(remainder)
    while remainder:
        piece, remainder = remainder[:piece_bytes], remainder[piece_bytes:]
        header = _PIECE_HEADER.pack(len(piece), len(remainder))
        yield header + pa.compress(piece, "lz4", asbytes=True)


def _deserialize_aggregates(payloads: Iterable[pa.Buffer]) -> Iterator[Any]:
    pickled = bytearray()
    for payload in payloads:
        length, remaining_length = _PIECE_HEADER.unpack_from(payload)
        pickled += memoryview(pa.decompress(payload[_PIECE_HEADER.size :], length, "lz4"))
        if not remaining_length:
            yield pickle.loads(pickled)
            pickled = bytearray()


def _serialize_block(table: pa.Table) -> pa.Array:
    # Preallocated, since a growing buffer is copied at each resize.
    buffer = pa.allocate_buffer(table.get_total_buffer_size() + _IPC_HEADER_BYTES)
    sink = pa.FixedSizeBufferWriter(buffer)
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    offsets = pa.py_buffer(np.array([0, sink.tell()], np.int32))
    return pa.Array.from_buffers(pa.binary(), 1, [None, offsets, buffer[: sink.tell()]])


def _build_output_rows(
    schema: pa.Schema, kind: str, row_count: int = 1, **cells: Any
) -> pa.RecordBatch:
    null_cells = {field.name: pa.nulls(row_count, field.type) for field in schema}
    return pa.record_batch(null_cells | {"kind": [kind] * row_count} | cells, schema)
