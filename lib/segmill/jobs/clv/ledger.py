"""Reads a ledger as blocks of purchase histories, with an account of every row and customer."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.lifetime.billing import RegularBilling
from segmill.algorithms.lifetime.histories import FIELD_COUNT, Histories, summarize_histories
from segmill.inputs.blocks import Block, BottomKSample, FeatureSchema, to_array
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.scans.arrow_ids import hash_ids
from segmill.inputs.sources import Source
from segmill.jobs.clv.grouping import group_by_id
from segmill.jobs.clv.rows import open_ledger_rows
from segmill.jobs.indicators.aggregation import UNUSED_REASONS, RowStatus
from segmill.jobs.indicators.ledger_end import build_empty_ledger_error, check_ledger_end
from segmill.options.jobs.clv import PurchaseOptions
from segmill.progress import log_progress
from segmill.spark.cache import CacheHandle, cache_frame
from segmill.spark.dataset import BlockDataset, DistributedDataset, LocalDataset
from segmill.spark.frames import collect_arrow
from segmill.spark.verification import check_unchanged

HISTORY_SCHEMA = FeatureSchema(
    tuple(ColumnSpec(name, "number") for name in Histories._fields[:5]), feature_count=4
)
"""The first rows of a block. Recency is no feature, since a billing cycle resets it to zero."""

_SAMPLE_ROWS = 30_000  # enough to start a fit within two Newton steps of its optimum
_STRAY_ROW_SHARE = 0.001  # so few early rows may have wrong dates, and do not count as history
_MAX_END_GAP_DAYS = 31
_MAX_END_GAP_CYCLES = 0.25  # after half a cycle, a bill that is not in the ledger counts as missed
_RECENT_DATE_COUNT = 13  # their gaps show whether a ledger only has rows on billing days
_REASONS = [f"every row: {UNUSED_REASONS.get(status, 'a refund')}" for status in RowStatus]


@dataclass(frozen=True)
class Ledger:
    """`frame` has the rows of `select_ledger_rows`. A `scan` gives the same rows faster.

    `ages` are the distinct ones of the used rows, ascending, and `age_counts` their row counts.
    """

    source: Source
    options: PurchaseOptions
    frame: DataFrame
    scan: DistributedDataset[pa.Table] | None
    ages: np.ndarray
    age_counts: np.ndarray
    rows_unused: dict[str, int]
    cache: CacheHandle | None

    @property
    def rows_used(self) -> int:
        return int(self.age_counts.sum())

    @property
    def row_count(self) -> int:
        return self.rows_used + sum(self.rows_unused.values())

    @property
    def history_days(self) -> int:
        """The days from the first rows to `as_of`, inclusive."""
        last_index = np.searchsorted(
            self.age_counts.cumsum(), (1 - _STRAY_ROW_SHARE) * self.rows_used
        )
        return int(self.ages[last_index]) + 1

    def check_end(self, billing: RegularBilling | None = None) -> None:
        """Raise `InputError` if the rows end so early that customers would seem to have left."""
        usual_gap_days = np.diff(self.ages[:_RECENT_DATE_COUNT]).max(initial=0)
        max_gap_days = _MAX_END_GAP_CYCLES * billing.cycle_days if billing else _MAX_END_GAP_DAYS
        check_ledger_end(
            self.source.name, self.options.as_of, int(self.ages[0]), max_gap_days + usual_gap_days
        )


@dataclass(frozen=True)
class CustomerSample(PartialAggregate):
    customer_count: int
    sample: BottomKSample
    age_counts: Counter[int]  # of the ledger's rows


@dataclass(frozen=True)
class CustomerHistories:
    """Blocks whose values are `Histories` at `as_of`, and then at the backtest's cutoff."""

    blocks: BlockDataset[Block]
    sample: Block
    customer_count: int


def get_histories(block: Block, at_cutoff: bool = False) -> Histories:
    """Return the histories in a block of `CustomerHistories`."""
    return Histories(*block.values[FIELD_COUNT * at_cutoff :][:FIELD_COUNT])


def read_ledger(source: Source, options: PurchaseOptions) -> Ledger:
    """Parse `source`, and count its rows by status and date."""
    log_progress(f"Reading {source.name}")
    (frame, scan), cache = open_ledger_rows(source, options), None
    if scan:
        counts = scan.aggregate(_count_ages)
    else:
        cache = cache_frame(frame) if source.should_cache else None
        frame = cache.frame if cache else frame
        table = collect_arrow(frame.groupBy("age").count())
        counts = Counter(dict(zip(*table.to_pydict().values(), strict=True)))
    ages, age_counts = np.array(sorted(counts.items()), np.int64).reshape(-1, 2).T
    is_used = ages >= 0
    if not is_used.any():
        raise build_empty_ledger_error(source.name, options.as_of, needs_amount=True)
    unused = {text: counts[-status] for status, text in UNUSED_REASONS.items() if counts[-status]}
    return Ledger(source, options, frame, scan, ages[is_used], age_counts[is_used], unused, cache)


def read_histories(ledger: Ledger, holdout_days: int) -> CustomerHistories:
    """Summarize each customer at `as_of` and `holdout_days` before it, in one pass."""
    log_progress(f"Aggregating {ledger.source.name}")
    limits, end_ages = ledger.options.limits, [0, holdout_days]
    sample_size = min(_SAMPLE_ROWS, limits.sample_rows)

    def summarize_rows(rows: pa.Table) -> tuple[pa.Table, CustomerSample]:
        table = _summarize_customers(end_ages, rows)
        block = _decode_customers(table)
        sample = BottomKSample.from_block(sample_size, block)
        return table, CustomerSample(len(block), sample, _count_ages(rows))

    tables: BlockDataset[pa.Table]
    frame = ledger.frame.where(F.col("id").isNotNull())
    if ledger.row_count <= limits.sample_rows:
        table, totals = summarize_rows(collect_arrow(frame))
        tables = LocalDataset(frame.sparkSession, [table])
    else:
        rows = ledger.scan or DistributedDataset.from_frame(frame, ledger.row_count, limits)
        tables, totals = group_by_id(rows).cache_blocks(summarize_rows)
    used_counts = {age: count for age, count in totals.age_counts.items() if age >= 0}
    check_unchanged(used_counts == dict(zip(ledger.ages, ledger.age_counts, strict=True)))
    blocks = tables.map(_decode_customers)
    return CustomerHistories(blocks, totals.sample.block, totals.customer_count)


def _count_ages(rows: pa.Table) -> Counter[int]:
    counts = np.bincount(rows["age"].to_numpy() + max(RowStatus))
    indices = np.flatnonzero(counts)
    return Counter(
        dict(zip((indices - max(RowStatus)).tolist(), counts[indices].tolist(), strict=True))
    )


def _summarize_customers(end_ages: list[int], rows: pa.Table) -> pa.Table:
    """Return `id`, `id_hash`, the histories, and the lowest `status` of each customer's rows."""
    encoded = to_array(rows["id"]).dictionary_encode()
    ids, customers = encoded.dictionary, encoded.indices.to_numpy()
    ages, amounts = rows["age"].to_numpy(), rows["amount"].to_numpy()
    statuses = np.zeros(len(ids), np.int8)
    if ages.min() < 0:
        statuses[:] = max(RowStatus)
        np.minimum.at(statuses, customers, (-ages).clip(0).astype(np.int8))
        customers, ages, amounts = (array[ages >= 0] for array in (customers, ages, amounts))
    values = summarize_histories(customers, ages, amounts, len(ids), end_ages)
    # Most fields are small counts, and every later pass moves the table through the JVM.
    columns = {
        str(index): row
        if name.endswith("amount")
        else row.astype(np.min_scalar_type(int(row.max())))
        for index, (name, row) in enumerate(zip(Histories._fields * 2, values, strict=True))
    }
    return pa.table({"id": ids, "id_hash": hash_ids(ids), "status": statuses, **columns})


def _decode_customers(table: pa.Table) -> Block:
    """Reject the customers who have no purchase."""
    ids, hashes = to_array(table["id"]), table["id_hash"].to_numpy()
    is_buyer = table["0"].to_numpy() > 0
    buyers = table if is_buyer.all() else table.filter(is_buyer)
    reasons = pa.array(_REASONS).take(table["status"].to_numpy()[~is_buyer])
    return Block(
        to_array(buyers["id"]),
        hashes[is_buyer],
        np.array([column.to_numpy() for column in buyers.columns[3:]], float),
        HISTORY_SCHEMA.feature_count,
        pa.table({"customer_id": ids.filter(~is_buyer), "reason": reasons}),
        hashes[~is_buyer],
    )
