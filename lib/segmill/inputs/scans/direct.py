"""Plans the direct scan of a source, where it is certain to give the rows that Spark would."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import StringType, StructField

from segmill.inputs.base import Source
from segmill.inputs.column_names import POSITION_COLUMN
from segmill.inputs.scans.footers import Footer, read_footers
from segmill.inputs.scans.plain_scan import find_plain_format
from segmill.inputs.scans.row_groups import FileSlice, read_slices, split_row_groups
from segmill.inputs.scans.stores import FileStore, find_store
from segmill.options.inputs import ReadOptions
from segmill.options.limits import Limits
from segmill.spark.dataset import DistributedDataset, compute_block_rows, compute_task_count
from segmill.spark.errors import unwrap_spark_errors
from segmill.spark.frames import collect_arrow, quote_identifier
from segmill.spark.session import is_local_session
from segmill.spark.settings import get_core_count
from segmill.spark.tasks import rebatch

_FOOTERS_PER_TASK = 16


@dataclass(frozen=True)
class DirectScan:
    """The files of a source. `fields` maps its column names to their fields in the files."""

    spark: SparkSession
    store: FileStore
    files: list[FileSlice]
    fields: dict[str, pa.Field]
    limits: Limits
    is_driver_readable: bool  # the driver shares the workers' file system

    @property
    def row_count(self) -> int:
        return sum(sum(file.footer.row_group_sizes) for file in self.files)

    def build_dataset(self, names: Sequence[str]) -> DistributedDataset[pa.Table]:
        """Return the columns `names` in order, with the Arrow types that Spark's scan gives.

        Each task reads consecutive row groups. `POSITION_COLUMN` is the row number in a file.
        """
        store, schema = self.store, self._build_schema(names)
        block_rows = compute_block_rows(len(names))
        task_count = compute_task_count(self.spark, self.row_count * len(names))

        def read_blocks(slices: list[FileSlice]) -> Iterator[pa.Table]:
            # Half a block is enough, so that a full batch is seldom concatenated with another.
            return rebatch(read_slices(store, slices, schema, block_rows), block_rows // 2)

        splits = split_row_groups(self.files, task_count)
        return DistributedDataset.from_splits(
            self.spark, splits, read_blocks, self.row_count, self.limits
        )

    def read_table(self, names: Sequence[str]) -> pa.Table:
        """Return all rows of `build_dataset(names)`. Requires `is_driver_readable`."""
        schema = self._build_schema(names)
        return pa.Table.from_batches(
            read_slices(self.store, self.files, schema, self.row_count), schema
        )

    def _build_schema(self, names: Sequence[str]) -> pa.Schema:
        fields = self.fields | {POSITION_COLUMN: pa.field(POSITION_COLUMN, pa.int64())}
        return pa.schema(fields[name] for name in names)


def plan_direct_scan(
    source: Source, names: Sequence[str], options: ReadOptions
) -> DirectScan | None:
    """Return a scan of the columns `names` of `source`; None if Spark must read them."""
    table = source.file_table
    if options.scan == "spark" or table is None:
        return None
    fields_by_name = dict(zip(source.column_names, table.frame.schema.fields, strict=True))
    spark_fields = {name: fields_by_name[name] for name in names}
    # A platform may refuse any of these queries, and Spark's scan reports a real error itself.
    with suppress(PySparkException):
        if all(map(_is_plain_field, spark_fields.values())) and (
            table_format := find_plain_format(table)
        ):
            fields = {
                name: pa.field(field.name, _get_arrow_type(table.frame.sparkSession, field))
                for name, field in spark_fields.items()
            }
            return _inspect_files(table.frame, fields, options.limits, table_format == "delta")
    return None


def _is_plain_field(field: StructField) -> bool:
    """Return False for a collation, for `char`, which Spark pads, and for a lookup by id."""
    is_collated = isinstance(field.dataType, StringType) and field.dataType != StringType()
    is_padded = field.metadata.get("__CHAR_VARCHAR_TYPE_STRING", "").startswith("char")
    return not (is_collated or is_padded or "parquet.field.id" in field.metadata)


def _get_arrow_type(spark: SparkSession, field: StructField) -> pa.DataType:
    if field.dataType.typeName() == "timestamp":
        return pa.timestamp("us", spark.conf.get("spark.sql.session.timeZone"))
    return to_arrow_type(field.dataType)


def _inspect_files(
    frame: DataFrame, fields: dict[str, pa.Field], limits: Limits, is_delta: bool
) -> DirectScan | None:
    spark, schema = frame.sparkSession, pa.schema(fields.values())
    with unwrap_spark_errors():
        uris = sorted(frame.inputFiles())
    if not uris or not (store := find_store(spark, uris)):
        return None
    is_driver_readable = not store.bucket and is_local_session(spark)
    if is_driver_readable:
        footers = read_footers(store, schema, uris)
    else:
        footers = _read_footers_in_tasks(spark, store, schema, uris, limits)
    # Delta may store a partition column in its files too, with the same values.
    if any(not footer or (not is_delta and footer.has_directory_column) for footer in footers):
        return None
    nonempty = [footer for footer in footers if footer and any(footer.row_group_sizes)]
    constants = _collect_constants(frame, store, nonempty, schema, not is_driver_readable)
    if not nonempty or constants is None:
        return None
    files = [
        FileSlice(footer, [i for i, size in enumerate(footer.row_group_sizes) if size], values)
        for footer, values in zip(nonempty, constants, strict=True)
    ]
    return DirectScan(spark, store, files, fields, limits, is_driver_readable)


def _read_footers_in_tasks(
    spark: SparkSession, store: FileStore, schema: pa.Schema, uris: list[str], limits: Limits
) -> list[Footer | None]:
    """This also shows whether Python workers can open the files."""
    task_count = min(get_core_count(spark), 1 + len(uris) // _FOOTERS_PER_TASK)
    splits = [uris[index::task_count] for index in range(task_count)]
    dataset = DistributedDataset.from_splits(spark, splits, lambda split: [split], 0, limits)
    footers = dataset.aggregate(partial(read_footers, store, schema))
    return sorted(footers, key=lambda footer: footer.uri if footer else "")


def _collect_constants(
    frame: DataFrame,
    store: FileStore,
    footers: list[Footer],
    schema: pa.Schema,
    should_verify: bool,
) -> list[dict[str, pa.Scalar]] | None:
    """Return Spark's value, in each file, of the partition columns and of columns added later.

    Return None if Spark sees other files than `footers`. `should_verify` forces that check.
    """
    stored_names = {tuple(footer.column_names) for footer in footers}
    names = [name for name in schema.names if any(name not in stored for stored in stored_names)]
    if not names and not should_verify:
        return [{} for _ in footers]
    metadata = frame.metadataColumn("_metadata")
    if "row_index" in frame.select(metadata).schema[0].dataType.simpleString():  # Delta has none
        frame = frame.where(metadata["row_index"] == 0)
    files = frame.groupBy(metadata["file_path"].alias("uri")).agg(
        F.first(metadata["file_size"]).alias("size"),
        *(F.first(quote_identifier(name)).alias(f"c{index}") for index, name in enumerate(names)),
    )
    rows = collect_arrow(files)
    keys = zip(map(store.get_path, rows["uri"].to_pylist()), rows["size"].to_pylist(), strict=True)
    row_by_key = {key: row for row, key in enumerate(keys)}
    footer_keys = [(store.get_path(footer.uri), footer.size) for footer in footers]
    if set(footer_keys) != set(row_by_key):
        return None
    return [
        {name: rows[f"c{index}"][row_by_key[key]] for index, name in enumerate(names)}
        for key in footer_keys
    ]
