"""The interface of a reader that gives a source's columns to kernels, bypassing Spark's rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Protocol

import pyarrow as pa

from segmill.spark.dataset import DistributedDataset


class TableScan(Protocol):
    """The same rows as the source's DataFrame."""

    @property
    def row_count(self) -> int: ...

    @property
    def is_driver_readable(self) -> bool:
        """Whether `read_table` is available."""

    def build_dataset(self, names: Sequence[str]) -> DistributedDataset[pa.Table]:
        """Return blocks with the columns `names`, in that order."""

    def read_table(self, names: Sequence[str]) -> pa.Table:
        """Return all rows of `build_dataset(names)` on the driver."""


@dataclass(frozen=True)
class ComputedScan:
    """A `TableScan` of the columns that `compute_columns` derives from `input_names` of `scan`."""

    scan: TableScan
    input_names: Sequence[str]
    compute_columns: Callable[[pa.Table], pa.Table]

    @property
    def row_count(self) -> int:
        return self.scan.row_count

    @property
    def is_driver_readable(self) -> bool:
        return self.scan.is_driver_readable

    def build_dataset(self, names: Sequence[str]) -> DistributedDataset[pa.Table]:
        blocks = self.scan.build_dataset(self.input_names).map(self.compute_columns)
        selected = blocks.map(methodcaller("select", names))
        assert isinstance(selected, DistributedDataset)
        return selected

    def read_table(self, names: Sequence[str]) -> pa.Table:
        return self.compute_columns(self.scan.read_table(self.input_names)).select(names)
