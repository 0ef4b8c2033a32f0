"""The cached output of a pass, and the checksums that tie later reads of it to the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.algorithms.numeric.checksum import CHECKSUM_MODULUS
from segmill.spark.cache import CacheHandle
from segmill.spark.frames import collect_arrow
from segmill.spark.tasks import CHECKSUM_KIND, TaskChecksums
from segmill.spark.verification import check_unchanged, guard_sums, require_unchanged


@dataclass(frozen=True, eq=False)
class CachedPass(CacheHandle):
    """`frame` has the rows of `run_kernel`, and `handle` keeps it cached.

    `checksums` are from the read that gave the pass's aggregate. `column_names` are by table.
    """

    handle: CacheHandle
    checksums: Sequence[TaskChecksums]
    column_names: Mapping[str, Sequence[str]]

    @property
    def partition_count(self) -> int:
        return len(self.checksums)

    @property
    def block_checksum(self) -> int:
        return sum(task.blocks for task in self.checksums) % CHECKSUM_MODULUS

    def read_table(self, name: str) -> DataFrame:
        """Return the table `name`. It stays usable after the cache has been released."""
        return self._unpack_rows(self.frame.where(F.col("kind") == name), name)

    def read_verified_table(self, name: str) -> DataFrame:
        """Return the table `name`, such that a query fails unless its rows are the first read's.

        Use it at once: it depends on whether the pass is cached now.
        """
        rows = self.frame.where(F.col("kind").isin(name, CHECKSUM_KIND))
        is_checksum = F.col("kind") == CHECKSUM_KIND
        level = self.frame.storageLevel if self.is_cached else None
        if level and level.useDisk:
            # A lost partition is recomputed as the same partition, so each task checks its own.
            by_partition = {task.partition_id: task.tables for task in self.checksums}
            cells = (f"{by_partition.get(i, -1)}L" for i in range(max(by_partition) + 1))
            expected = F.get(F.expr(f"array({', '.join(cells)})"), F.spark_partition_id())
            rows = rows.where(require_unchanged(~is_checksum | (F.col("row_checksum") == expected)))
        else:
            # Each query may partition the input differently, so only the total can be compared.
            rows = rows.select("kind", "row_checksum", name)
            bucket = F.when(is_checksum, 0).otherwise(F.xxhash64(name))
            rows = guard_sums(rows, bucket, F.coalesce("row_checksum", F.lit(0)), [self._total])
        # A checksum's row unpacks to no row.
        return self._unpack_rows(rows, name)

    def check_unchanged(self) -> None:
        """Raise `InputError` unless the pass's tables still have the rows of the first read."""
        rows = self.frame.where(F.col("kind") == CHECKSUM_KIND).select("row_checksum")
        check_unchanged(sum(collect_arrow(rows)[0].to_pylist()) % CHECKSUM_MODULUS == self._total)

    @property
    def _total(self) -> int:
        return sum(task.tables for task in self.checksums) % CHECKSUM_MODULUS

    def _unpack_rows(self, rows: DataFrame, name: str) -> DataFrame:
        names = self.column_names[name]
        arrays = F.arrays_zip(*(F.col(name)[column] for column in names))
        return rows.select(F.inline(arrays)).toDF(*names)
