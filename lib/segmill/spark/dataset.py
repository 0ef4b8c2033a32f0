"""A sequence of blocks of rows that kernels run over, on the driver or on the executors."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Literal

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from segmill.algorithms.numeric.checksum import CHECKSUM_MODULUS
from segmill.errors import EmptyInputError
from segmill.options.limits import Limits
from segmill.spark import tasks
from segmill.spark.cache import CacheHandle, cache_frame
from segmill.spark.cached_pass import CachedPass
from segmill.spark.frames import collect_arrow, create_frame, map_in_arrow
from segmill.spark.settings import compute_partition_count, configure_scan, get_core_count
from segmill.spark.tasks import TASK_OUTPUT_SCHEMA, Batches, TableKernel
from segmill.spark.verification import check_unchanged

_BLOCK_VALUES = 400_000  # large enough to amortize Python's overhead, small enough for the cache
_MIN_BLOCK_ROWS = 4000  # a wide table has a fixed cost for each column of a block
_BATCH_VALUES = 1_000_000
_TASK_VALUES = 64_000_000  # each task has a fixed cost of 0.1 s and returns an aggregate
_TASKS_PER_CORE = 4  # Spark's partitions vary in size
_MAX_ID_HASH = 2**63 - 1
_MAX_SHARDS = 200

type Scan = Literal["direct", "spark", "driver"]
"""What reads the rows: pyarrow in tasks, Spark, or the driver once for all passes."""


def compute_block_rows(values_per_row: int) -> int:
    """Return the number of rows in a block."""
    return max(_BLOCK_VALUES // values_per_row, _MIN_BLOCK_ROWS)


def compute_task_count(spark: SparkSession, value_count: int) -> int:
    """Return the number of tasks for `value_count` values: a multiple of the core count."""
    return compute_partition_count(spark, value_count, _TASK_VALUES)


@dataclass(frozen=True)
class PassOutput[Aggregate]:
    """The tables and the merged aggregate of one pass, so the two describe the same rows.

    `cache` keeps the tables cached. It is None where they are on the driver.
    """

    tables: dict[str, DataFrame]
    aggregate: Aggregate
    cache: CachedPass | None
    scan: Scan


class BlockDataset[Block](ABC):
    """Blocks of rows. An aggregate is any value whose `+` is associative and commutative."""

    @abstractmethod
    def map[Mapped](self, function: Callable[[Block], Mapped]) -> "BlockDataset[Mapped]":
        """Return the dataset with `function` applied to each block."""

    @abstractmethod
    def aggregate[Aggregate](self, kernel: Callable[[Block], Aggregate]) -> Aggregate:
        """Return the sum of `kernel` over all blocks, in one pass.

        Raises:
            EmptyInputError: If there is no block.
        """

    @abstractmethod
    def materialize[Aggregate](
        self, kernel: TableKernel[Block, Aggregate], example_block: Block
    ) -> PassOutput[Aggregate]:
        """As `aggregate`, for a `kernel` that also emits tables.

        The kernel is first run on `example_block`, to infer the tables' schemas.
        """

    @abstractmethod
    def to_frame(self, schema: pa.Schema) -> DataFrame:
        """Return blocks that are Arrow tables of `schema` as a lazy DataFrame."""


@dataclass(frozen=True)
class LocalDataset[Block](BlockDataset[Block]):
    """Blocks on the driver, so that a pass needs no Spark job."""

    spark: SparkSession
    blocks: list[Block]

    def map[Mapped](self, function: Callable[[Block], Mapped]) -> BlockDataset[Mapped]:
        return LocalDataset(self.spark, [function(block) for block in self.blocks])

    def aggregate[Aggregate](self, kernel: Callable[[Block], Aggregate]) -> Aggregate:
        return reduce(operator.add, map(kernel, self.blocks))

    def materialize[Aggregate](
        self, kernel: TableKernel[Block, Aggregate], example_block: Block
    ) -> PassOutput[Aggregate]:
        block_tables, aggregates = zip(*map(kernel, self.blocks), strict=True)
        frames = {
            name: create_frame(self.spark, pa.concat_tables(t[name] for t in block_tables))
            for name in block_tables[0]
        }
        return PassOutput(frames, reduce(operator.add, aggregates), None, "driver")

    def to_frame(self, schema: pa.Schema) -> DataFrame:
        return create_frame(self.spark, pa.concat_tables(self.blocks))


@dataclass(frozen=True)
class DistributedDataset[Block](BlockDataset[Block]):
    """A DataFrame whose Arrow batches, of `batch_rows` rows, become blocks inside each task.

    `row_count` may be an estimate: it only decides where aggregates are merged. `batch_rows` is 0
    where each row is a block or a split, and batches are then limited in bytes.
    """

    frame: DataFrame
    row_count: int
    read_blocks: Callable[[Batches], Iterable[Block]]
    batch_rows: int
    limits: Limits
    cache: CacheHandle | None = None
    scan: Scan = "spark"

    @staticmethod
    def from_splits[Split, Read](
        spark: SparkSession,
        splits: Sequence[Split],
        read_split: Callable[[Split], Iterable[Read]],
        row_count: int,
        limits: Limits,
    ) -> "DistributedDataset[Read]":
        """Return a dataset with a task for each of `splits`, which reads its own blocks."""

        def read_blocks(batches: Batches) -> Iterator[Read]:
            for batch in batches:
                for index in batch["id"].to_pylist():
                    yield from read_split(splits[index])

        frame = spark.range(0, len(splits), 1, len(splits))
        return DistributedDataset(frame, row_count, read_blocks, 0, limits, scan="direct")

    @staticmethod
    def from_frame(
        frame: DataFrame, row_count: int, limits: Limits, values_per_row: int = 0
    ) -> "DistributedDataset[pa.Table]":
        """Return `frame` as Arrow tables. Give `values_per_row` if a column holds several."""
        values_per_row = values_per_row or len(frame.columns)
        max_task_count = max(
            _TASKS_PER_CORE * get_core_count(frame.sparkSession),
            compute_task_count(frame.sparkSession, row_count * values_per_row),
        )
        return DistributedDataset(
            frame.coalesce(max_task_count),
            row_count,
            partial(tasks.rebatch, min_rows=compute_block_rows(values_per_row)),
            _BATCH_VALUES // values_per_row,
            limits,
        )

    def map[Mapped](self, function: Callable[[Block], Mapped]) -> BlockDataset[Mapped]:
        read_blocks = self.read_blocks  # a closure must not capture `self.frame`
        return DistributedDataset(
            self.frame,
            self.row_count,
            lambda batches: map(function, read_blocks(batches)),
            self.batch_rows,
            self.limits,
            self.cache,
            self.scan,
        )

    def aggregate[Aggregate](self, kernel: Callable[[Block], Aggregate]) -> Aggregate:
        task_output = self._run_tasks(lambda block: ({}, kernel(block)), TASK_OUTPUT_SCHEMA)
        return self._collect_aggregate(task_output)[0]

    def materialize[Aggregate](
        self, kernel: TableKernel[Block, Aggregate], example_block: Block
    ) -> PassOutput[Aggregate]:
        example_tables, _ = kernel(example_block)
        cache, aggregate = self._cache_pass(kernel, example_tables)
        frames = {name: cache.read_table(name) for name in example_tables}
        return PassOutput(frames, aggregate, cache, self.scan)

    def to_frame(self, schema: pa.Schema) -> DataFrame:
        read_tables: Callable[[Batches], Iterable[pa.Table]] = self.read_blocks

        def emit_batches(batches: Batches) -> Iterator[pa.RecordBatch]:
            for table in read_tables(batches):
                yield from table.to_batches()

        return map_in_arrow(self.frame, emit_batches, schema)

    def cache_blocks[Aggregate](
        self, kernel: Callable[[Block], tuple[pa.Table, Aggregate]]
    ) -> tuple["DistributedDataset[pa.Table]", Aggregate]:
        """Run one pass, and return its tables as a cached dataset, with its aggregate.

        Each table needs the column `id_hash`.
        """

        def emit_block(block: Block) -> tuple[dict[str, pa.Table], Aggregate]:
            table, aggregate = kernel(block)
            return {tasks.BLOCK_KIND: table}, aggregate

        cache, aggregate = self._cache_pass(emit_block, {})
        return self.open_cached_blocks(cache), aggregate

    def open_cached_blocks(self, cache: CachedPass) -> "DistributedDataset[pa.Table]":
        """Return the tables named `BLOCK_KIND` that a pass over this dataset emitted to `cache`.

        A later pass over them raises `InputError` if they have been recomputed with other rows.
        """
        blocks = cache.frame.where(F.col("kind") == tasks.BLOCK_KIND)
        expected_checksum = F.lit(cache.block_checksum).cast("long").alias(tasks.EXPECTED_CHECKSUM)
        return DistributedDataset(
            blocks.select(*TASK_OUTPUT_SCHEMA.names, expected_checksum),
            self.row_count,
            tasks.read_cached_blocks,
            0,
            self.limits,
            cache,
            self.scan,
        )

    def filter_blocks(self, max_id_hash: int) -> "DistributedDataset[Block]":
        """Return those cached blocks that contain an id hash of at most `max_id_hash`."""
        if max_id_hash >= _MAX_ID_HASH:
            return self
        blocks = self.frame.where(F.col("min_id_hash") <= max_id_hash)
        return replace(self, frame=blocks.drop(tasks.EXPECTED_CHECKSUM))

    @property
    def _shard_count(self) -> int:
        max_rows = self.limits.driver_merge_rows
        if self.row_count <= max_rows:
            return 1
        return min(1 + 2 * self.row_count // max_rows, _MAX_SHARDS)

    def _cache_pass(
        self, kernel: TableKernel[Block, Any], example_tables: Mapping[str, pa.Table]
    ) -> tuple[CachedPass, Any]:
        packed_types = {name: tasks.pack_rows(t).type for name, t in example_tables.items()}
        task_output = self._run_tasks(
            kernel, pa.schema([*TASK_OUTPUT_SCHEMA, *packed_types.items()])
        )
        # A cached plan keeps the settings that it was cached under.
        with configure_scan(self.frame.sparkSession, self.batch_rows):
            handle = cache_frame(task_output, batch_rows=1)
        aggregate, checksums = self._collect_aggregate(handle.frame)
        column_names = {name: table.column_names for name, table in example_tables.items()}
        return CachedPass(
            handle.frame, handle.is_cached, handle, checksums, column_names
        ), aggregate

    def _run_tasks(self, kernel: TableKernel[Block, Any], schema: pa.Schema) -> DataFrame:
        read_blocks, shard_count = self.read_blocks, self._shard_count

        def run_task(batches: Batches) -> Iterator[pa.RecordBatch]:
            context = TaskContext.get()
            checksums = tasks.TaskChecksums(context.partitionId() if context else 0)
            blocks = read_blocks(checksums.record_input(batches))
            return tasks.run_kernel(kernel, blocks, schema, shard_count, checksums)

        return map_in_arrow(self.frame, run_task, schema)

    def _collect_aggregate(self, task_output: DataFrame) -> tuple[Any, list[tasks.TaskChecksums]]:
        rows = task_output.where(F.col("kind").isin(tasks.AGGREGATE_KIND, tasks.CHECKSUM_KIND))
        rows = rows.select(TASK_OUTPUT_SCHEMA.names)
        if self._shard_count > 1:
            shards = rows.repartition(self._shard_count, "shard")
            rows = map_in_arrow(shards, tasks.merge_shard, TASK_OUTPUT_SCHEMA)
        with configure_scan(self.frame.sparkSession, self.batch_rows):
            total, checksums = tasks.read_task_output(collect_arrow(rows).to_batches())
        if total is None:
            raise EmptyInputError("The input has no rows.")
        # The blocks may be a union of several cached passes, each with its own checksum.
        expected = sum({checksum for task in checksums for checksum in task.expected_inputs})
        actual = sum(task.input_blocks for task in checksums)
        check_unchanged((actual - expected) % CHECKSUM_MODULUS == 0)
        return total, checksums
