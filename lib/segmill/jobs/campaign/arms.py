"""Divides a campaign's new members between the arms, in the same ratio in every segment."""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from segmill.inputs.ids import compute_hash_threshold
from segmill.spark.frames import collect_arrow

TREATMENT, CONTROL = "treatment", "control"

# A quantile of n uniform hashes strays further than this over sqrt(n) with probability 1e-13.
_QUANTILE_MARGIN = 4.0


def assign_arms(
    members: DataFrame, new_counts: dict[int, int], name: str, control_share: float
) -> DataFrame:
    """Fill the null cells of `arm`. `new_counts` has their number in each `segment`.

    A segment's control arm is its new members with the lowest hashes of `name` and their id.
    """
    hashes = F.xxhash64(F.lit(name), F.col("customer_id").cast("string"))
    segments = sorted(new_counts)
    # Rounding the running total keeps the overall share exact too.
    totals = np.floor(np.cumsum([0, *map(new_counts.get, segments)]) * control_share + 0.5)
    quotas = {s: int(quota) for s, quota in zip(segments, np.diff(totals), strict=True) if quota}
    if not quotas:
        return members.fillna({"arm": TREATMENT})

    # Only the hashes near each quota are collected, so nothing is sorted on the executors.
    lower, upper = (
        _map_segments(
            {
                s: compute_hash_threshold(
                    max(quota / new_counts[s] + sign * _QUANTILE_MARGIN / new_counts[s] ** 0.5, 0)
                )
                for s, quota in quotas.items()
            }
        )
        for sign in (-1, 1)
    )
    brackets = (
        members.where(F.col("arm").isNull() & (hashes <= upper))
        .groupBy("segment")
        .agg(
            F.count_if(hashes < lower).alias("lower_count"),
            F.collect_list(F.when(hashes >= lower, hashes)).alias("hashes"),
        )
    )
    thresholds = {
        row["segment"]: sorted(row["hashes"])[quotas[row["segment"]] - row["lower_count"] - 1]
        for row in collect_arrow(brackets).to_pylist()
    }
    new_arm = F.when(hashes <= _map_segments(thresholds), CONTROL).otherwise(TREATMENT)
    return members.withColumn("arm", F.coalesce("arm", new_arm))


def _map_segments(values: dict[int, int]) -> Column:
    """Return the value of each row's `segment`; null if it has none."""
    cells = (f"{values[s]}L" if s in values else "NULL" for s in range(max(values) + 1))
    return F.get(F.expr(f"array({', '.join(cells)})"), F.col("segment"))
