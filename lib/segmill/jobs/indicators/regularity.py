"""How well a customer keeps to their own cadence, from 0 to 1.

The days with a charge are aggregated as a bitmap. Unlike `collect_set`, that has a fixed width,
so Spark keeps its compiled hash aggregation.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from segmill.jobs.indicators.measures import AMOUNT_COLUMN
from segmill.spark.frames import map_in_arrow
from segmill.spark.tasks import Batches

_WORD_BITS = 64
_WORD_COUNT = 12
_DAY_COUNT = _WORD_COUNT * _WORD_BITS  # 768 days, which hold two yearly bills
_MIN_CHARGE_DAYS = 3  # a single interval always matches its own median
# A charge may follow the cadence by this much: months differ in length, and weekends move bills.
_TOLERANCE_SHARE = 0.25
_MIN_TOLERANCE_DAYS = 3


def build_charge_bitmap() -> Column:
    """Return an array of longs, in which bit `i` is set if there is a charge `i` days ago."""
    age = F.col("days_ago")
    bit = F.call_function("shiftleft", F.lit(1).cast("long"), age)  # shifts by age modulo 64
    word_index = F.when(F.col(AMOUNT_COLUMN) >= 0, F.shiftright(age, _WORD_BITS.bit_length() - 1))
    return F.array(
        *(F.bit_or(F.when(word_index == index, bit).otherwise(0)) for index in range(_WORD_COUNT))
    )


def convert_bitmap_to_regularity(groups: DataFrame, name: str) -> DataFrame:
    """Replace the column `name`, from `build_charge_bitmap`, by `compute_regularity` of it."""
    index, tenure_index = map(groups.columns.index, (name, "tenure_days"))

    def convert_batches(batches: Batches) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            bitmaps = batch[index].flatten().to_numpy().reshape(-1, _WORD_COUNT)
            regularity = compute_regularity(bitmaps, batch[tenure_index].fill_null(0).to_numpy())
            yield batch.set_column(index, name, pa.array(regularity))

    schema = groups.withColumn(name, F.lit(None).cast("double")).schema
    # `mapInArrow` cannot resolve an input column with a dot in its name, as an aggregate may have.
    numbered_groups = groups.toDF(*map(str, range(len(schema))))
    return map_in_arrow(numbered_groups, convert_batches, schema)


def compute_regularity(bitmaps: np.ndarray, tenure_days: np.ndarray) -> np.ndarray:
    """Return the share of each customer's days that are not overdue, or 0 without a cadence.

    `bitmaps` is int64 of shape `(customer_count, _WORD_COUNT)`. The cadence is the lower median of
    the intervals between charge days. A day is overdue if the cadence and its tolerance have passed
    with no charge. A row older than the bitmap counts toward `_MIN_CHARGE_DAYS`.
    """
    regularity = np.zeros(len(bitmaps))
    bits = np.unpackbits(bitmaps.view(np.uint8), axis=1, bitorder="little").view(bool)
    charge_counts = np.count_nonzero(bits, axis=1)
    has_cadence = charge_counts + (tenure_days >= _DAY_COUNT) >= _MIN_CHARGE_DAYS
    charge_counts = charge_counts[has_cadence]
    day_counts = np.minimum(tenure_days[has_cadence] + 1, _DAY_COUNT)

    customers, ages = np.divmod(np.flatnonzero(bits[has_cadence]), _DAY_COUNT)
    starts = np.cumsum(charge_counts) - charge_counts
    intervals = np.diff(ages, prepend=0)
    intervals[starts] = 0  # no interval follows the latest charge, so this entry sorts first
    sorted_intervals = np.sort(customers * _DAY_COUNT + intervals) % _DAY_COUNT
    cadences = sorted_intervals[starts + charge_counts // 2]
    max_intervals = cadences + np.maximum(cadences * _TOLERANCE_SHARE, _MIN_TOLERANCE_DAYS) // 1

    intervals[starts] = ages[starts] + 1  # from the latest charge through `as_of`
    leading_intervals = day_counts - ages[starts + charge_counts - 1]
    overdue_days = np.add.reduceat((intervals - max_intervals[customers]).clip(0), starts)
    overdue_days += (leading_intervals - max_intervals).clip(0)
    regularity[has_cadence] = 1 - overdue_days / day_counts
    return regularity
