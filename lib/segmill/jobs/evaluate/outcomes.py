"""Reads what happened after a run: from a column of labels, or from a ledger."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.errors import InputError, format_option
from segmill.inputs.columns import find_missing, normalize_categories, to_trimmed_text
from segmill.inputs.ids import build_id_column
from segmill.inputs.joins import select_latest_run
from segmill.inputs.sources import Source, is_data_frame, open_source
from segmill.inputs.transactions import check_column_types, parse_transactions
from segmill.jobs.churn.columns import flag_positive_values
from segmill.jobs.churn.model import ChurnModel
from segmill.jobs.clv.model import ClvModel
from segmill.jobs.common.follow_ups import resolve_id_name
from segmill.jobs.common.run import Run
from segmill.options.follow_ups import EvaluateOptions
from segmill.spark.cache import CacheHandle, cache_frame
from segmill.spark.frames import collect_arrow
from segmill.spark.verification import FrameChecksum, collect_checksum_groups, require_unchanged
from segmill.storage.format_v1.tables import RUN_COLUMNS

_MAX_LABEL_SPELLINGS = 50
_MAX_END_GAP_DAYS = 31  # a row any later after the window may have a stray date
_MAX_START_GAP = 1 / 3  # of the window, between the run and the ledger's first row after it


@dataclass(frozen=True)
class Outcomes:
    """`frame` has each `id` once, with its `outcome`: 1, 0 or null.

    Attributes:
        ids: The column `id` of every row, if `frame` has their `row_count`, which must be 1.
        is_absence_churn: Whether a customer who is not in `frame` has left, or is missing.
    """

    source: Source
    id_name: str
    frame: DataFrame
    ids: DataFrame | None = None
    is_absence_churn: bool = False
    window_end: date | None = None


@dataclass(frozen=True)
class ActivityLedger:
    """`rows` has `id` and `day`. `days` are the distinct ones, ascending, as of `checksum`."""

    source: Source
    id_name: str
    rows: DataFrame
    days: list[date]
    cache: CacheHandle | None
    checksum: FrameChecksum

    def covers(self, end: date) -> bool:
        """Return whether the ledger has a row on `end`, or soon after it."""
        return any(0 <= (day - end).days <= _MAX_END_GAP_DAYS for day in self.days)


def read_labels(run: Run, options: EvaluateOptions) -> Outcomes:
    """Read the column `options.label`. A blank cell is a missing outcome."""
    assert options.label
    source = open_source(options.outcomes, options, run.spark)
    if set(RUN_COLUMNS) <= set(source.column_names) and not is_data_frame(options.outcomes):
        source = select_latest_run(source, options.model_copy(update={"as_of": run.record.as_of}))
    id_name, label_name = (
        resolve_id_name(source, options.id, run),
        source.resolve_name(options.label),
    )
    check_column_types(source, [id_name, label_name])
    labels = source.get_column(label_name).cast("string")
    distinct = source.frame.select(labels).distinct().limit(_MAX_LABEL_SPELLINGS)
    spellings = collect_arrow(distinct)[0].combine_chunks()
    cells = spellings.filter(pa.array(~find_missing(spellings, tuple(options.missing))))
    keys = normalize_categories(to_trimmed_text(cells)).to_pylist()
    if not (values := sorted(set(keys))):
        raise InputError(f"Label '{label_name}' of {source.name} is empty. Name another column.")
    positive = options.positive or _find_inherited_positive(run, values)
    flags = dict(zip(values, flag_positive_values(label_name, values, positive), strict=True))
    negatives, positives = (
        [cell for cell, key in zip(cells.to_pylist(), keys, strict=True) if flags[key] == flag]
        for flag in (0, 1)
    )
    outcome = F.when(labels.isin(positives), 1).when(labels.isin(negatives), 0)
    if len(spellings) < _MAX_LABEL_SPELLINGS:  # a new spelling would count as a missing outcome
        is_known = labels.isNull() | labels.isin(spellings.drop_null().to_pylist())
        outcome = outcome.when(~require_unchanged(is_known), 0)
    rows = source.frame.select(
        build_id_column(source, id_name).alias("id"), outcome.alias("outcome")
    )
    by_id = rows.groupBy("id").agg(
        F.max("outcome").alias("outcome"), F.count("*").alias("row_count")
    )
    return Outcomes(source, id_name, by_id, ids=rows.select("id"))


def read_activity_ledger(run: Run, options: EvaluateOptions) -> ActivityLedger:
    """Read the ids and dates of a ledger, in the run's time zone unless `options` name one."""
    assert options.time
    timezone = options.timezone or get_ledger_option(run, "timezone")
    options = options.model_copy(update={"as_of": run.record.as_of, "timezone": timezone})
    source = open_source(options.outcomes, options, run.spark)
    names = [resolve_id_name(source, options.id, run), source.resolve_name(str(options.time))]
    check_column_types(source, names)
    parsed = parse_transactions(source, names, [], names[1:], options)
    rows = parsed.frame.select(
        build_id_column(parsed, names[0]).alias("id"), parsed.get_column(names[1]).alias("day")
    ).dropna()
    cache = cache_frame(rows) if source.should_cache else None
    rows = cache.frame if cache else rows
    groups = collect_checksum_groups(rows, rows.columns, days=F.collect_set("day"))
    days = sorted(pc.list_flatten(groups["days"]).unique().to_pylist())
    if not days:
        raise InputError(
            f"{source.name} has no row with an id and a date. Check the columns named."
        )
    return ActivityLedger(
        source, names[0], rows, days, cache, FrameChecksum.from_groups(rows.columns, groups)
    )


def get_window_days(run: Run, options: EvaluateOptions) -> int:
    """Return the number of days after the run in which a row means that a customer stayed."""
    if days := options.churn_days or get_ledger_option(run, "churn_days"):
        return int(days)
    if isinstance(run.model, ClvModel):
        return run.model.forecaster.horizon_days
    raise InputError(
        f"The run did not come from a ledger, so {format_option('churn_days')} is required: the "
        "days without a row after which a customer has left."
    )


def get_ledger_option(run: Run, name: str) -> Any:
    """Return an option of the ledger that the run's model was fitted on, if there was one."""
    model = run.model
    return model.ledger_options.get(name) if isinstance(model, ChurnModel | ClvModel) else None


def derive_outcomes(ledger: ActivityLedger, run: Run, window_days: int) -> Outcomes:
    """Mark as churned whoever has no row in the `window_days` after the run."""
    as_of, name = run.record.as_of, ledger.source.name
    end = as_of + timedelta(window_days)
    if not ledger.covers(end):
        last_day = max((day for day in ledger.days if day < end), default=None)
        raise InputError(
            f"{name} has no row {f'after {last_day} ' * bool(last_day)}that reaches {end}, the end "
            f"of the {window_days} days after the run, so customers who return by then would "
            "count as churned. Evaluate once the ledger reaches that date."
        )
    first_day = ledger.days[0]
    if (first_day - as_of).days > 1 + _MAX_START_GAP * window_days:
        raise InputError(
            f"{name} starts on {first_day}, expected every row after {as_of}. Add the earlier rows."
        )
    # Every active customer of a run on a ledger has a row in its last `churn_days`.
    active_days = get_ledger_option(run, "churn_days")
    start = as_of - timedelta(int(active_days or 0))
    has_all_customers = bool(active_days) and first_day <= start
    rows = ledger.rows.where((F.col("day") > start) & (F.col("day") <= end))
    by_id = rows.groupBy("id").agg((F.max("day") <= as_of).cast("int").alias("outcome"))
    return Outcomes(
        ledger.source, ledger.id_name, by_id, is_absence_churn=not has_all_customers, window_end=end
    )


def _find_inherited_positive(run: Run, values: list[str]) -> str | None:
    """Return the run's own `positive`, if the outcomes have that value too."""
    positive = run.record.options.get("positive")
    is_present = positive and normalize_categories(pa.array([positive]))[0].as_py() in values
    return positive if is_present else None
