"""Customer rows with an id and its hash, in the form that is cheapest to send to a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import IntegralType

from segmill.inputs.column_names import normalize_column_name
from segmill.inputs.format_examples import collect_format_examples
from segmill.inputs.ids import build_id_column, hash_id
from segmill.inputs.inference import ExampleCollector
from segmill.inputs.scans.arrow_ids import hash_ids
from segmill.inputs.scans.keyed_scan import KeyedScan, plan_keyed_scan
from segmill.inputs.sources import Source
from segmill.options.inputs import ReadOptions
from segmill.options.limits import Limits
from segmill.spark.dataset import BlockDataset, DistributedDataset
from segmill.spark.frames import collect_arrow
from segmill.spark.settings import configure_scan
from segmill.spark.tasks import TableChunks

KEY_FIELDS = ("id", "id_hash")
_COLLECTED_BATCH_ROWS = 10_000
_ID_COLUMN = "__segmill_id"
# A timestamp becomes the wall-clock time in the session's time zone.
_VALUE_CASTS = {"timestamp": "TIMESTAMP_NTZ", "decimal": "DOUBLE"}


@dataclass(frozen=True)
class KeyedFrame:
    """The columns `column_names` of `source`, where None stands for an all-null column.

    `frame` has `id` and `id_hash`, then those columns as c0, c1 and so on.
    A `scan` gives the same rows faster.
    """

    source: Source
    column_names: Sequence[str | None]
    frame: DataFrame
    scan: KeyedScan | None

    @classmethod
    def from_source(
        cls,
        source: Source,
        id_name: str | None,
        column_names: Sequence[str | None],
        options: ReadOptions,
    ) -> "KeyedFrame":
        """Key `source` by the column `id_name`, or by row number if it is None."""
        rows = _select_values(source, build_id_column(source, id_name), column_names)
        frame = rows.withColumn("id_hash", hash_id(F.col("id")))
        frame = frame.selectExpr(*KEY_FIELDS, *rows.columns[1:])
        return cls(
            source, column_names, frame, plan_keyed_scan(source, id_name, column_names, options)
        )

    def collect_rows(self) -> pa.Table:
        """Return all rows of `frame`."""
        if self.scan and self.scan.scan.is_driver_readable:
            return self.scan.read_table(self.column_names)
        return self._collect_frame(self.frame)

    def collect_sample(self, hash_threshold: int) -> pa.Table:
        """Return the rows with an id whose hash is below `hash_threshold`."""
        if self.scan:
            blocks = self.scan.build_dataset(self.column_names)
            return blocks.aggregate(partial(_select_sample, hash_threshold)).to_table()
        is_sampled = F.col("id").isNotNull() & (F.col("id_hash") < hash_threshold)
        return self._collect_frame(self.frame.where(is_sampled))

    def build_dataset(
        self, names: Sequence[str | None], row_count: int, limits: Limits
    ) -> BlockDataset[pa.Table]:
        """Return blocks with `id`, `id_hash` and the columns `names`, in that order."""
        if self.scan:
            return self.scan.build_dataset(names)
        frame = self.frame
        if names != self.column_names:
            frame = frame.select(self.get_field_names(names))
        if not isinstance(frame.schema["id"].dataType, IntegralType):
            return DistributedDataset.from_frame(frame, row_count, limits)
        # Hashing a block is cheaper than Spark's handover of one more column.
        blocks = DistributedDataset.from_frame(frame.drop("id_hash"), row_count, limits)
        return blocks.map(_add_id_hashes)

    def build_example_collector(self, options: ReadOptions) -> ExampleCollector:
        """Return a collector over the rows that have an id, which excludes a row of totals."""
        names_by_key = {normalize_column_name(name): name for name in self.column_names if name}

        def open_blocks(stored_names: list[str]) -> BlockDataset[pa.Table]:
            names = [names_by_key[normalize_column_name(name)] for name in stored_names]
            return self.build_dataset(names, 0, options.limits).map(_select_identified_values)

        return partial(collect_format_examples, open_blocks, options.missing)

    def get_field_names(self, names: Sequence[str | None]) -> list[str]:
        """Return `id`, `id_hash` and the field (c0, c1 and so on) of each of `names`."""
        return [*KEY_FIELDS, *map(self.get_field_name, names)]

    def get_field_name(self, name: str | None) -> str:
        """Return the field that holds the column `name`."""
        return f"c{self.column_names.index(name)}"

    def _collect_frame(self, frame: DataFrame) -> pa.Table:
        with configure_scan(frame.sparkSession, _COLLECTED_BATCH_ROWS):
            return collect_arrow(frame)


def _add_id_hashes(rows: pa.Table) -> pa.Table:
    return rows.add_column(1, "id_hash", [hash_ids(rows["id"].combine_chunks())])


def _select_identified_values(rows: pa.Table) -> pa.Table:
    values = rows.select(range(len(KEY_FIELDS), rows.num_columns))
    return values.filter(rows["id"].is_valid()) if rows["id"].null_count else values


def _select_sample(hash_threshold: int, rows: pa.Table) -> TableChunks:
    sample = rows.take(np.flatnonzero(rows["id_hash"].to_numpy() < hash_threshold))
    return TableChunks(
        [sample.filter(sample["id"].is_valid()) if rows["id"].null_count else sample]
    )


def _select_values(source: Source, ids: Column, names: Sequence[str | None]) -> DataFrame:
    """Return `id`, c0, c1 and so on. SQL text takes fewer calls to the JVM than `Column`s do."""
    aliases = {name: f"v{index}" for index, name in enumerate(source.frame.columns)}

    def build_sql(name: str | None) -> str:
        if name is None:
            return "CAST(NULL AS DOUBLE)"
        sql_type = _VALUE_CASTS.get(source.get_type_name(name))
        return f"CAST({aliases[name]} AS {sql_type})" if sql_type else aliases[name]

    rows = source.frame.withColumn(_ID_COLUMN, ids).toDF(*aliases.values(), "id")
    return rows.selectExpr("id", *(f"{build_sql(name)} AS c{i}" for i, name in enumerate(names)))
