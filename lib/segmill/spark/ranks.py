"""Numbers the rows of a DataFrame in order, without sorting them all in one task."""

from collections.abc import Sequence

import numpy as np
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from segmill.spark.frames import collect_arrow

BUCKET_ROWS = 1_000_000
"""The rows that one task sorts, unless that would need more than `_MAX_BUCKETS`."""

_MAX_BUCKETS = 100
_SAMPLED_ROWS_PER_BUCKET = 200
_BUCKET_COLUMN = "__bucket"


def add_ranks(
    frame: DataFrame, key: Column, tie_breakers: Sequence[Column], row_count: int
) -> DataFrame:
    """Add `rank`, from 1, by the descending non-null double `key` and then by `tie_breakers`.

    Ranges of `key` are ranked separately. Their bounds come from a sample, and affect no rank.
    """
    bucket, offset = F.lit(0), F.lit(0)
    if (bucket_count := min(1 + row_count // BUCKET_ROWS, _MAX_BUCKETS)) > 1:
        fraction = min(_SAMPLED_ROWS_PER_BUCKET * bucket_count / row_count, 1.0)
        keys = collect_arrow(frame.select(key).sample(fraction, 0))[0].to_numpy()
        bounds = np.quantile(keys, np.arange(1, bucket_count) / bucket_count, method="lower")
        bucket = sum(((key < bound).cast("int") for bound in np.unique(bounds).tolist()), bucket)
        counts = collect_arrow(frame.groupBy(bucket.alias(_BUCKET_COLUMN)).count())
        sizes = np.bincount(counts[0].to_numpy(), counts[1].to_numpy()).astype(np.int64)
        offset = F.get(F.lit((sizes.cumsum() - sizes).tolist()), F.col(_BUCKET_COLUMN))
    window = Window.partitionBy(_BUCKET_COLUMN).orderBy(key.desc(), *tie_breakers)
    ranks = F.row_number().over(window).cast("long") + offset
    return frame.withColumn(_BUCKET_COLUMN, bucket).withColumn("rank", ranks).drop(_BUCKET_COLUMN)
