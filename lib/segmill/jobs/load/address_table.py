"""Address groups that are too many for the driver, as a DataFrame with the same operations."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from segmill.algorithms.factorization.address_penalty import (
    Addresses,
    AddressGroups,
    AddressSums,
    AddressTotals,
    LevelStatistics,
    get_parent_path,
    list_group_paths,
)
from segmill.algorithms.numeric.exact_sum import ExactSums
from segmill.errors import InputError
from segmill.inputs.meters.chunks import pack_binary, unpack_binary
from segmill.jobs.common.model import to_list_array
from segmill.options.limits import Limits
from segmill.spark.cached_pass import CachedPass
from segmill.spark.dataset import BlockDataset, DistributedDataset
from segmill.spark.frames import collect_arrow, create_frame, map_in_arrow
from segmill.spark.session import is_connect_session
from segmill.spark.tasks import Batches

MAX_DRIVER_VALUES = 25_000_000
"""The driver's budget for group means: groups times the size of one V.

Each value takes 60 bytes while it is merged. Beyond the budget, each pass shuffles the meters to
join them with their groups.
"""

# A Spark Connect message has at most 128 MiB, which the means share with the `MeterIndex`.
_MAX_CONNECT_BYTES = 80 << 20
_GROUP_OVERHEAD_BYTES = 128  # a group's path and size

GROUP_SCHEMA = pa.schema(
    {"address": pa.string(), "size": pa.int64(), "mean": pa.list_(pa.float32())}
)
_BLOCK_KEY_SCHEMA = pa.schema(
    {"min_id_hash": pa.int64(), "checksum": pa.int64(), "address": pa.string()}
)

type FactorShape = tuple[int, int]
"""The shape of one V: `(slot_count, rank)`."""


@dataclass(frozen=True)
class AddressTable:
    """The counterpart of `AddressGroups` on the executors. `frame` has `GROUP_SCHEMA`."""

    frame: DataFrame
    factor_shape: FactorShape

    def __reduce__(self) -> tuple[Any, ...]:
        # A task gets its groups from `attach_to_blocks`, and cannot hold a DataFrame.
        return AddressTable, (None, self.factor_shape)

    @classmethod
    def from_totals(cls, totals: DataFrame, factor_shape: FactorShape) -> "AddressTable":
        """Merge and average the rows of `encode_totals` from all blocks."""
        sorted_totals = totals.repartition("address").sortWithinPartitions("address")
        frame = map_in_arrow(sorted_totals, partial(_average_totals, factor_shape), GROUP_SCHEMA)
        # A cached plan would nest those of all earlier passes. A checkpoint cannot be recomputed,
        # so it is replicated, to survive the loss of an executor.
        with suppress(PySparkException):
            frame = frame.localCheckpoint(storageLevel=StorageLevel.MEMORY_AND_DISK_2)
        return cls(frame, factor_shape)

    def select_groups(self, addresses: Addresses) -> AddressGroups:
        """Collect the groups of `addresses`."""
        paths = pa.table({"address": pa.array(list_group_paths(addresses), pa.string())})
        keys = F.broadcast(create_frame(self.frame.sparkSession, paths))
        return decode_groups(collect_arrow(self.frame.join(keys, "address")), self.factor_shape)

    def attach_to_blocks(
        self, blocks: DistributedDataset[pa.Table]
    ) -> BlockDataset[tuple[pa.Table, AddressGroups]]:
        """Pair each of the cached `blocks` of meters with the groups of its addresses."""
        read_tables, factor_shape = blocks.read_blocks, self.factor_shape

        def read_pairs(batches: Batches) -> Iterator[tuple[pa.Table, AddressGroups]]:
            for batch in batches:
                for row, meters in enumerate(read_tables([batch])):
                    if batch["checksum"][row].as_py() != _compute_checksum(meters):
                        raise InputError(
                            "The input's rows changed between two reads. Run on a fixed copy."
                        )
                    rows = pa.Table.from_struct_array(batch["groups"][row].values)
                    yield meters, decode_groups(rows, factor_shape)

        keys = blocks.map(_list_block_keys).to_frame(_BLOCK_KEY_SCHEMA)
        # Only a sort-merge join can spill, and Spark cannot estimate the size of either side.
        groups = keys.hint("merge").join(self.frame, "address", "left")
        group = F.when(F.col("size").isNotNull(), F.struct(*GROUP_SCHEMA.names))
        meters = blocks.frame
        if isinstance(blocks.cache, CachedPass):  # its partitions are sized for the readings
            meters, groups = (
                frame.repartition(blocks.cache.partition_count, "min_id_hash")
                for frame in (meters, groups)
            )
        by_block = groups.groupBy("min_id_hash", "checksum").agg(
            F.collect_list(group).alias("groups")
        )
        frame = meters.hint("merge").join(by_block, "min_id_hash", "left")
        paired: DistributedDataset[Any] = replace(blocks, frame=frame, read_blocks=read_pairs)
        return paired

    def compute_gram(self, level_weights: np.ndarray) -> ExactSums:
        """See `AddressGroups.compute_gram`."""
        factor_shape = self.factor_shape
        return self._to_blocks(self.frame).aggregate(
            lambda rows: decode_groups(rows, factor_shape).compute_gram(level_weights)
        )

    def change_basis(self, basis_change: np.ndarray) -> "AddressTable":
        """See `AddressGroups.change_basis`."""
        factor_shape = self.factor_shape
        blocks = self._to_blocks(self.frame).map(
            lambda rows: encode_groups(decode_groups(rows, factor_shape).change_basis(basis_change))
        )
        return AddressTable(blocks.to_frame(GROUP_SCHEMA), factor_shape)

    def summarize_levels(self, level_count: int) -> LevelStatistics:
        """See `AddressGroups.summarize_levels`."""
        factor_shape, parent_names = self.factor_shape, ["parent", "parent_size", "parent_mean"]

        def summarize_block(rows: pa.Table) -> LevelStatistics:
            parent_rows = rows.select(parent_names).rename_columns(GROUP_SCHEMA.names).drop_null()
            parents = decode_groups(parent_rows, factor_shape)
            return decode_groups(rows, factor_shape).summarize_levels(level_count, parents)

        child_schema = GROUP_SCHEMA.append(pa.field("parent", pa.string()))
        children = self._to_blocks(self.frame).map(_add_parent_paths).to_frame(child_schema)
        pairs = children.hint("merge").join(self.frame.toDF(*parent_names), "parent", "left")
        return self._to_blocks(pairs).aggregate(summarize_block)

    def _to_blocks(self, frame: DataFrame) -> BlockDataset[pa.Table]:
        return DistributedDataset.from_frame(frame, 0, Limits(), prod(self.factor_shape))


def compute_max_driver_groups(spark: SparkSession, factor_shape: FactorShape) -> int:
    """Return the number of groups that the driver may hold, and send to every task."""
    max_groups = MAX_DRIVER_VALUES // prod(factor_shape)
    if not is_connect_session(spark):
        return max_groups
    group_bytes = np.float32().itemsize * prod(factor_shape) + _GROUP_OVERHEAD_BYTES
    return min(max_groups, _MAX_CONNECT_BYTES // group_bytes)


def read_stored_groups(
    stored: DataFrame, factor_shape: FactorShape
) -> AddressGroups | AddressTable | None:
    """Return the groups in the table `address_factors`, on the driver if they fit."""
    frame = stored.select(GROUP_SCHEMA.names)
    max_rows = compute_max_driver_groups(frame.sparkSession, factor_shape)
    rows = collect_arrow(frame.limit(max_rows + 1))
    if rows.num_rows > max_rows:
        return AddressTable(frame, factor_shape)
    return decode_groups(rows.sort_by("address"), factor_shape) if rows.num_rows else None


def encode_groups(groups: AddressGroups) -> pa.Table:
    """Return `groups` as rows of `GROUP_SCHEMA`."""
    means = to_list_array(groups.means.ravel(), len(groups.paths), prod(groups.means.shape[1:]))
    return pa.table([groups.paths, groups.sizes, means], schema=GROUP_SCHEMA)


def decode_groups(rows: pa.Table, factor_shape: FactorShape) -> AddressGroups:
    """The inverse of `encode_groups`."""
    means = rows["mean"].combine_chunks().flatten().to_numpy().reshape(-1, *factor_shape)
    return AddressGroups(rows["address"].to_pylist(), rows["size"].to_numpy(), means)


def encode_totals(sums: AddressSums | None) -> pa.Table:
    """Return a row for each group that has a meter in `sums`."""
    paths, totals = np.empty(0, object), np.empty((0, 0), np.int64)
    if sums:
        paths, totals = sums.merge_chunks().expand_to_groups()
    byte_bounds = np.arange(len(totals) + 1) * totals.shape[1] * totals.itemsize
    return pa.table(
        {"address": pa.array(paths, pa.string()), "totals": pack_binary(totals, byte_bounds)}
    )


def _average_totals(factor_shape: FactorShape, batches: Batches) -> Iterator[pa.RecordBatch]:
    """Convert rows of `encode_totals`, sorted by address, to one row for each group."""

    def encode_means(groups: AddressTotals) -> list[pa.RecordBatch]:
        return encode_groups(AddressGroups.from_totals(groups, factor_shape)).to_batches()  # type: ignore[no-any-return]

    last_group: list[AddressTotals] = []  # may continue in the next batch
    for batch in batches:
        totals = unpack_binary(batch["totals"], np.int64)[0].reshape(len(batch), -1)
        chunk = AddressTotals(batch["address"].to_numpy(zero_copy_only=False), totals)
        paths, totals = AddressSums([*last_group, chunk]).merge_chunks()
        last_group = [AddressTotals(paths[-1:], totals[-1:])]
        yield from encode_means(AddressTotals(paths[:-1], totals[:-1]))
    for group in last_group:
        yield from encode_means(group)


def _list_block_keys(meters: pa.Table) -> pa.Table:
    """Return a row for each group of `meters`, and one without an address for the block itself."""
    paths = [None, *list_group_paths(meters["address"].unique().to_pylist())]
    keys = meters["id_hash"].to_numpy().min(), _compute_checksum(meters)
    return pa.table([*(np.full(len(paths), key) for key in keys), paths], schema=_BLOCK_KEY_SCHEMA)


def _compute_checksum(meters: pa.Table) -> int:
    """Identify a block's meters. Without a cache, two reads may form different blocks."""
    return int(np.bitwise_xor.reduce(meters["id_hash"].to_numpy()))


def _add_parent_paths(rows: pa.Table) -> pa.Table:
    parent_paths = map(get_parent_path, rows["address"].to_pylist())
    return rows.append_column("parent", pa.array(parent_paths, pa.string()))
