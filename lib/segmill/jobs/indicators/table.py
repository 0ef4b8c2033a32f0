"""A ledger's indicators as of one date, with an account of every row and customer."""

import math
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.inputs.sources import Source
from segmill.jobs.indicators.aggregation import (
    ROW_COUNT_COLUMN,
    STATUS_COLUMN,
    UNUSED_REASONS,
    RowStatus,
    select_status,
)
from segmill.jobs.indicators.growth import select_growth
from segmill.jobs.indicators.ledger_end import build_empty_ledger_error, list_stale_notes
from segmill.options.inputs import DatedReadOptions
from segmill.options.jobs.indicators import IndicatorsOptions
from segmill.progress import log_progress
from segmill.spark.cache import CacheHandle, cache_frame
from segmill.spark.verification import FrameChecksum, collect_checksum_groups
from segmill.storage.format_v1 import Summary
from segmill.storage.format_v1.common import Note

_COLUMN_OPTIONS = ("id", "time", "amount", "quantity", "invoice", "due", "paid", "paid_amount")
_LOG_SCALE = 1000  # logarithms are summed as whole numbers, so row order cannot affect the sum


@dataclass(frozen=True)
class StatusTotals:
    """Totals over the rows of one `RowStatus`."""

    row_count: int
    customer_count: int
    min_days_ago: int | None
    max_days_ago: int | None
    mean_log_amount: float | None  # of customers' mean amounts, in units of 1 / _LOG_SCALE

    @classmethod
    def from_buckets(cls, buckets: pa.Table) -> "StatusTotals":
        """Merge one status's rows of the query in `build_indicator_table`."""
        row_count, customer_count, log_sum, log_count = (
            pc.sum(buckets[name]).as_py()
            for name in ("row_count", "customer_count", "log_sum", "log_count")
        )
        return cls(
            row_count,
            customer_count,
            pc.min(buckets["min_days_ago"]).as_py(),
            pc.max(buckets["max_days_ago"]).as_py(),
            log_sum / log_count if log_count else None,
        )

    @property
    def typical_amount(self) -> float | None:
        """The geometric mean, which a few very large customers do not move."""
        return None if self.mean_log_amount is None else math.exp(self.mean_log_amount / _LOG_SCALE)


@dataclass(frozen=True)
class IndicatorTable:
    """`groups` is from `aggregate_ledger`, in `cache`. `checksum` is of `frame`, as in `totals`."""

    groups: DataFrame
    cache: CacheHandle
    totals: dict[RowStatus, StatusTotals]
    options: IndicatorsOptions
    checksum: FrameChecksum
    growth_notes: list[Note]

    @property
    def frame(self) -> DataFrame:
        """One row for each customer who has a usable row."""
        return select_status(self.groups, RowStatus.USED)

    @property
    def used(self) -> StatusTotals:
        return self.totals[RowStatus.USED]

    @property
    def rejects(self) -> DataFrame:
        """The other customers, each with a `reason`. A query fails if they have changed."""
        return self._counted_rejects[0]

    @cached_property
    def _counted_rejects(self) -> tuple[DataFrame, dict[str, int]]:
        unused = self.groups.where(F.col(STATUS_COLUMN) > RowStatus.NO_ID.value)
        rejected = unused.join(self.frame, "customer_id", "anti")
        reason_by_status = F.lit([UNUSED_REASONS.get(status, "") for status in RowStatus])
        reason = F.concat(F.lit("every row: "), reason_by_status[F.min(STATUS_COLUMN)])
        rejects = rejected.groupBy("customer_id").agg(reason.alias("reason"))
        if max(self.totals) <= RowStatus.NO_ID:
            return rejects.limit(0), {}
        groups = collect_checksum_groups(rejects, rejects.columns, ["reason"], size=F.count("*"))
        if not groups.num_rows:
            return rejects.limit(0), {}
        rows = groups.group_by("reason").aggregate([("size", "sum")]).sort_by("reason").to_pylist()
        guarded = FrameChecksum.from_groups(rejects.columns, groups).guard(rejects)
        return guarded, {row["reason"]: row["size_sum"] for row in rows}

    def summarize_rows(self, is_guarded: bool = False) -> Summary:
        """Count the rows that are used and not used, and the rejected customers.

        Unless the caller has `frame` guarded, raise `InputError` if it has changed since `totals`.
        """
        totals, reject_counts = self.totals, self._counted_rejects[1]
        if not is_guarded:
            self.checksum.check(self.frame)
        return {
            "rows_read": sum(status_totals.row_count for status_totals in totals.values()),
            "rows_used": self.used.row_count,
            "rows_unused": {
                reason: totals[status].row_count
                for status, reason in UNUSED_REASONS.items()
                if status in totals
            },
            "rejected": sum(reject_counts.values()),
            "rejects": reject_counts,
        }

    def list_stale_notes(self, max_days: int) -> list[Note]:
        """Return a note if the last row is over `max_days` before `as_of`."""
        return list_stale_notes(self.options.as_of, self.used.min_days_ago or 0, max_days)


def resolve_roles(source: Source, options: DatedReadOptions) -> dict[str, str]:
    """Map each ledger column that `options` name to the option that names it."""
    return {
        source.resolve_name(name): role
        for role in _COLUMN_OPTIONS
        if (name := getattr(options, role, None))
    }


def build_indicator_table(
    ledger: Source, options: IndicatorsOptions, groups: DataFrame
) -> IndicatorTable:
    """Cache and count `groups`, the result of `aggregate_ledger`, in one pass over `ledger`."""
    log_progress(f"Aggregating {ledger.name}")
    cache = cache_frame(groups)
    groups, growth_notes = cache.frame, list[Note]()
    if not options.growth_days:  # `build_growth_measures` has added several candidates
        groups, growth_notes = select_growth(groups, options.as_of)
    mean_amounts = F.col("average") if options.amount else F.lit(0.0)
    log_amounts = F.rint(F.log(F.abs(mean_amounts)) * _LOG_SCALE)  # null for 0
    names = select_status(groups, RowStatus.USED).columns
    buckets = collect_checksum_groups(
        groups,
        names,
        [STATUS_COLUMN],
        row_count=F.sum(ROW_COUNT_COLUMN),
        customer_count=F.count("*"),
        min_days_ago=F.min("recency_days"),
        max_days_ago=F.max("tenure_days"),
        log_sum=F.sum(log_amounts),
        log_count=F.count(log_amounts),
    )
    by_status = {
        RowStatus(status): buckets.filter(pc.field(STATUS_COLUMN) == status)
        for status in buckets[STATUS_COLUMN].unique().to_pylist()
    }
    totals = {status: StatusTotals.from_buckets(rows) for status, rows in by_status.items()}
    if RowStatus.USED not in totals:
        raise build_empty_ledger_error(ledger.name, options.as_of, bool(options.amount))
    checksum = FrameChecksum.from_groups(names, by_status[RowStatus.USED])
    return IndicatorTable(groups, cache, totals, options, checksum, growth_notes)
