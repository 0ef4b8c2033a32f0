"""Moves data between Arrow tables and DataFrames."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from segmill.errors import InputError
from segmill.spark.errors import TEMPLATE_PREFIX, unwrap_spark_errors
from segmill.spark.settings import override_settings

type BatchFunction = Callable[[Iterable[pa.RecordBatch]], Iterable[pa.RecordBatch]]


def collect_arrow(frame: DataFrame) -> pa.Table:
    """Return all rows of `frame` on the driver."""
    with unwrap_spark_errors():
        return frame.toArrow()


def create_frame(spark: SparkSession, table: pa.Table) -> DataFrame:
    """Return the driver's `table` as a DataFrame."""
    # Below this threshold Spark copies every row into the plan, and again in each optimizer rule.
    with override_settings(spark, {"spark.sql.execution.arrow.localRelationThreshold": "65536"}):
        schema = _to_spark_schema(table.schema)
        if not table.num_rows:
            null_columns = (F.lit(None).cast(field.dataType).alias(field.name) for field in schema)
            return spark.range(0).select(*null_columns)
        return spark.createDataFrame(table.combine_chunks(), schema)


def map_in_arrow(
    frame: DataFrame, function: BatchFunction, schema: pa.Schema | StructType | str
) -> DataFrame:
    """Return `frame.mapInArrow(function, schema)`, with errors for `unwrap_spark_errors`."""

    def run_function(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        _freeze_imported_objects(len(sys.modules))
        try:
            yield from function(batches)
        except InputError as error:
            error.add_note(TEMPLATE_PREFIX + " ".join(error.template.splitlines()))
            raise

    spark_schema = _to_spark_schema(schema) if isinstance(schema, pa.Schema) else schema
    return frame.mapInArrow(run_function, spark_schema)


def quote_identifier(name: str) -> str:
    """Return `name` as a Spark SQL identifier, whatever characters it contains."""
    return "`" + name.replace("`", "``") + "`"


@cache
def _freeze_imported_objects(module_count: int) -> None:
    """Exempt a worker's live objects from garbage collection, once for each `module_count`.

    Spark collects after every task, and traversing NumPy, numba and pandas takes 0.1 s.
    """
    gc.freeze()


def _to_spark_schema(schema: pa.Schema) -> StructType:
    return from_arrow_schema(schema, prefer_timestamp_ntz=True)
