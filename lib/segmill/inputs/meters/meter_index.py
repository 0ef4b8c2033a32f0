"""Each meter's row count and address, by which a task recognizes a meter that it has whole."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.inputs.ids import hash_id
from segmill.inputs.meters.layouts.base import MeterColumns, MeterLayout, Nem12Slots
from segmill.inputs.scans.arrow_ids import is_supported_id_type
from segmill.spark.frames import collect_arrow
from segmill.spark.session import is_connect_session

# Every task receives the index, so its meter count and its bytes of distinct addresses are bounded.
_MAX_SIZES = (2_000_000, 16 << 20)
MAX_CONNECT_SIZES = (1_000_000, 4 << 20)  # it shares a 128 MiB message with the address means
# Below this fraction, caching the other meters' chunks costs more than the smaller shuffle saves.
_MIN_SINGLE_TASK_FRACTION = 0.25
_ESTIMATE_MARGIN = 2  # the meter count is estimated from the first rows; an error costs a shuffle


@dataclass(frozen=True)
class MeterIndex:
    """One element per meter, sorted by `id_hashes`. `addresses` is None without such a table."""

    id_hashes: np.ndarray
    row_counts: np.ndarray
    addresses: pa.DictionaryArray | None

    def find_indices(self, id_hashes: np.ndarray) -> np.ndarray:
        """Return the index of each of `id_hashes`; an arbitrary one if it is absent."""
        return np.searchsorted(self.id_hashes, id_hashes).clip(max=len(self.id_hashes) - 1)


def build_meter_index(
    layout: MeterLayout, addresses: DataFrame | None, row_count: int
) -> MeterIndex | None:
    """Return the index, from a query of the id column; None if all meters should be shuffled.

    `addresses` has the columns `meter` and `address`. `row_count` is that of `layout.frame`.
    """
    is_connect = is_connect_session(layout.frame.sparkSession)
    max_meters, max_address_bytes = MAX_CONNECT_SIZES if is_connect else _MAX_SIZES
    # Text files and databases would be parsed or fetched twice, which costs more than a shuffle.
    if (
        layout.source.should_cache
        or row_count / layout.rows_per_meter > _ESTIMATE_MARGIN * max_meters
        or isinstance(layout.reading_format.row_format, MeterColumns | Nem12Slots)
        or not is_supported_id_type(layout.frame.schema["id"].dataType)
    ):
        return None
    rows = layout.frame.select("id", F.spark_partition_id().alias("task"))
    meters = rows.groupBy("id").agg(
        F.count("*").cast("int").alias("row_count"),
        (F.min("task") == F.max("task")).alias("has_single_task"),
    )
    if addresses is not None:
        meters = meters.withColumn("meter", F.col("id").cast("string"))
        meters = meters.join(addresses.hint("shuffle_hash"), "meter", "left").drop("meter")
    meters = meters.withColumn("id_hash", hash_id(F.col("id"))).drop("id")
    table = collect_arrow(meters.limit(max_meters + 1))
    if not 0 < table.num_rows <= max_meters:
        return None
    order = np.argsort(table["id_hash"].to_numpy())
    index = MeterIndex(
        table["id_hash"].to_numpy()[order],
        table["row_count"].to_numpy()[order],
        None
        if addresses is None
        else table["address"].dictionary_encode().combine_chunks().take(order),
    )
    is_useful = table["has_single_task"].to_numpy().mean() >= _MIN_SINGLE_TASK_FRACTION
    is_small = index.addresses is None or index.addresses.dictionary.nbytes <= max_address_bytes
    has_distinct_hashes = np.diff(index.id_hashes).all()
    return index if is_useful and is_small and has_distinct_hashes else None
