"""A ledger's rows as `id`, `age` and `amount`: by Spark, or by a scan of the files.

`age` is the days before `as_of` or, for a row that is not used, minus its `RowStatus`.
"""

from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType

from segmill.algorithms.numeric.exact_sum import MAX_MAGNITUDE
from segmill.inputs.ids import build_id_column
from segmill.inputs.scans.keyed_scan import plan_keyed_scan
from segmill.inputs.sources import Source
from segmill.inputs.transactions import check_column_types, parse_transactions
from segmill.jobs.indicators.aggregation import RowStatus, build_unused_status
from segmill.jobs.indicators.table import resolve_roles
from segmill.options.jobs.clv import PurchaseOptions
from segmill.spark.dataset import DistributedDataset


def select_ledger_rows(source: Source, options: PurchaseOptions) -> DataFrame:
    """Return all rows of `source`, parsed."""
    return _select_rows(_parse_rows(source, options), options)


def open_ledger_rows(
    source: Source, options: PurchaseOptions
) -> tuple[DataFrame, DistributedDataset[pa.Table] | None]:
    """Return `select_ledger_rows`, and a scan of the same rows where that is faster."""
    parsed = _parse_rows(source, options)
    scan = _scan_rows(parsed if parsed.computed_scan else source, options)
    return _select_rows(parsed, options), scan


def _parse_rows(source: Source, options: PurchaseOptions) -> Source:
    names = list(resolve_roles(source, options))
    check_column_types(source, names)
    number_names = [source.resolve_name(n) for n in (options.amount, options.quantity) if n]
    date_name = source.resolve_name(options.time)
    return parse_transactions(source, names, number_names, [date_name], options)


def _select_rows(parsed: Source, options: PurchaseOptions) -> DataFrame:
    ids, amount = build_id_column(parsed, options.id), parsed.get_column(options.amount)
    if options.quantity:
        amount = amount * parsed.get_column(options.quantity)
    days = F.datediff(F.lit(options.as_of), parsed.get_column(options.time))
    age = build_unused_status(ids, days, amount, sign=-1).otherwise(days)
    return parsed.frame.select(ids.alias("id"), age.alias("age"), amount.alias("amount"))


def _scan_rows(source: Source, options: PurchaseOptions) -> DistributedDataset[pa.Table] | None:
    """Return all rows, with `id_hash`; None if they are few, or Spark must parse them."""
    names = [source.resolve_name(n) for n in (options.time, options.amount, options.quantity) if n]
    type_names = {"date", "timestamp_ntz", *([] if options.timezone else ["timestamp"])}
    is_typed = source.get_type_name(names[0]) in type_names and all(
        isinstance(source.frame.schema[name].dataType, NumericType) for name in names[1:]
    )
    if options.missing or not is_typed:
        return None
    scan = plan_keyed_scan(source, options.id, names, options)
    if scan is None or scan.scan.row_count <= options.limits.sample_rows:
        return None
    rows = scan.build_dataset(names).map(partial(_convert_rows, options.as_of))
    assert isinstance(rows, DistributedDataset)
    return rows


def _convert_rows(as_of: date, rows: pa.Table) -> pa.Table:
    ids, id_hashes, times, *factors = rows.columns
    days = (as_of - date(1970, 1, 1)).days - times.cast(pa.date32()).cast(pa.int32()).to_numpy()
    amounts = np.ones(len(rows))
    for factor in factors:
        values = factor.to_numpy().astype(float, copy=False)
        amounts *= np.where(np.abs(values) < MAX_MAGNITUDE, values, np.nan)
    conditions = {
        -RowStatus.NO_ID: ids.is_null().to_numpy(),
        -RowStatus.NO_DATE: np.isnan(days),
        -RowStatus.AFTER_AS_OF: days < 0,
        -RowStatus.NO_AMOUNT: np.isnan(amounts),
    }
    ages = np.select(list(conditions.values()), list(conditions), days)
    return pa.table(
        {"id": ids, "id_hash": id_hashes, "age": ages.astype(np.int32), "amount": amounts}
    )
