"""Counts the customers who moved between segments since the previous run."""

from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.spark.frames import collect_arrow, create_frame
from segmill.spark.settings import compute_partition_count
from segmill.storage.format_v1.common import MigrationCounts
from segmill.storage.format_v1.tables import MigrationRow

_PARTITION_ROWS = 1_000_000  # a hash join cannot spill, and takes about 100 bytes for each row
_MIN_SAMPLED_MOVES = 100  # gives a share with a standard error of at most 5 percentage points

MIGRATION_SCHEMA = pa.schema(
    {"from_segment": pa.int32(), "to_segment": pa.int32(), "customers": pa.int64()}
)


@dataclass(frozen=True)
class Migration:
    """The rows of `migration`, and their totals.

    `refit_move_count` estimates how many of those who moved the previous model would have left in
    their segment. It is None if too few of them were rescored.
    """

    rows: list[MigrationRow]
    counts: MigrationCounts
    refit_move_count: int | None


def compute_migration(
    previous: DataFrame, current: DataFrame, current_count: int, rescored: pa.Table | None = None
) -> Migration:
    """Count customers by their segment in the `previous` and the `current` assignments.

    `rescored` has the `customer_id` and `segment` of a sample of the current customers, as the
    previous model assigns them.
    """
    spark = current.sparkSession
    partition_count = compute_partition_count(spark, current_count, _PARTITION_ROWS)
    before, after = (
        _select_segments(frame, name).repartition(partition_count, "id")
        for frame, name in ((previous, "from_segment"), (current, "to_segment"))
    )
    pairs = before.join(after.hint("shuffle_hash"), "id", "full")
    if rescored is None:
        pairs = pairs.withColumn("rescored_segment", F.lit(None).cast("int"))
    else:
        sample = _select_segments(create_frame(spark, rescored), "rescored_segment")
        pairs = pairs.join(F.broadcast(sample), "id", "left")
    has_moved = F.col("from_segment") != F.col("to_segment")
    is_kept = F.col("rescored_segment") == F.col("from_segment")
    table = collect_arrow(
        pairs.groupBy("from_segment", "to_segment").agg(
            F.count("*").alias("customers"),
            F.count_if(has_moved & is_kept.isNotNull()).alias("sampled_moves"),
            F.count_if(has_moved & is_kept).alias("refit_moves"),
        )
    ).sort_by([("from_segment", "ascending"), ("to_segment", "ascending")])
    rows = table.select(MIGRATION_SCHEMA.names).to_pylist()
    counts = _summarize_rows(rows)
    sampled_count = sum(table["sampled_moves"].to_pylist())
    if rescored is None or sampled_count < min(counts["moved"], _MIN_SAMPLED_MOVES):
        return Migration(rows, counts, None)
    refit_share = sum(table["refit_moves"].to_pylist()) / max(sampled_count, 1)
    return Migration(rows, counts, round(refit_share * counts["moved"]))


def _select_segments(assignments: DataFrame, name: str) -> DataFrame:
    return assignments.select(
        F.col("customer_id").cast("string").alias("id"), F.col("segment").alias(name)
    )


def _summarize_rows(rows: list[MigrationRow]) -> MigrationCounts:
    counts: MigrationCounts = {"stayed": 0, "moved": 0, "joined": 0, "left": 0}
    for row in rows:
        if row["from_segment"] is None:
            counts["joined"] += row["customers"]
        elif row["to_segment"] is None:
            counts["left"] += row["customers"]
        elif row["from_segment"] == row["to_segment"]:
            counts["stayed"] += row["customers"]
        else:
            counts["moved"] += row["customers"]
    return counts
