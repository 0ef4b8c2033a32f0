"""The tables `campaigns` and `evaluations`. Each write is one Delta commit."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.spark.errors import build_error_expression
from segmill.spark.frames import collect_arrow, create_frame
from segmill.spark.literals import quote_string
from segmill.storage.commit import translate_write_errors
from segmill.storage.destination import Destination
from segmill.storage.format_v1 import TABLE_COLUMNS
from segmill.storage.format_v1.tables import RUN_COLUMNS
from segmill.storage.id_types import cast_ids, get_id_type
from segmill.storage.runs import RunRecord, add_run_columns, build_foreign_content_error

_EVALUATION_SCHEMA = pa.schema(
    {"campaign": pa.string(), "outcome": pa.string(), "metric": pa.string(), "value": pa.float64()}
)


@dataclass(frozen=True)
class EvaluationRecord:
    """The rows of `evaluations` for one run and campaign. `outcome` is that of `EvaluationRow`."""

    as_of: date
    campaign: str | None
    outcome: str | None
    metrics: dict[str, float | None]


def read_campaign(destination: Destination, name: str) -> DataFrame | None:
    """Return the rows of campaign `name`, on all dates; None if there is no table."""
    table = _read_table_to_write(destination, "campaigns")
    return None if table is None else table.where(F.col("campaign") == name)


def select_listed_rows(rows: DataFrame, as_of: date) -> DataFrame:
    """Return those `rows` of a campaign that make up its current list for `as_of`."""
    return rows.where((F.col("as_of") == as_of) & F.col("rank").isNotNull())


def merge_campaign_rows(rows: DataFrame, earlier_rows: DataFrame | None, as_of: date) -> DataFrame:
    """Return `rows`, and without a rank the others that `earlier_rows` has for `as_of`.

    Those are no longer listed, but they may have been contacted, so their arms are remembered.
    """
    if earlier_rows is None:
        return rows
    dropped = earlier_rows.where(F.col("as_of") == as_of).join(rows, "customer_id", "anti")
    return rows.unionByName(dropped.withColumn("rank", F.lit(None).cast("long")))


def write_campaign(destination: Destination, name: str, as_of: date, rows: DataFrame) -> None:
    """Replace the list of campaign `name` for `as_of`, unless an arm would change."""
    with translate_write_errors(destination):
        if (stored := read_campaign(destination, name)) is None:
            destination.write_table("campaigns", rows, "error")
            return
        rows = cast_ids(rows, get_id_type(stored) or "string")
        # Part of the write's own query, so Delta's conflict check covers whatever commits later.
        stored_arms = stored.select("customer_id", F.col("arm").alias("stored_arm"))
        moved = stored_arms.join(rows, "customer_id").where(F.col("arm") != F.col("stored_arm"))
        error = build_error_expression(
            f"Campaign '{name}' at {destination} has customer ",
            F.col("customer_id").cast("string"),
            " in the other arm, so this list was not stored. Build it again from the stored run.",
        )
        guard_rows = moved.drop("stored_arm").withColumn("arm", error.cast("string"))
        rows = merge_campaign_rows(rows, stored, as_of).unionByName(guard_rows)
        destination.write_table(
            "campaigns", rows, "overwrite", replaceWhere=_build_condition(as_of, name)
        )


def read_evaluations(destination: Destination, run_ids: Collection[str]) -> list[EvaluationRecord]:
    """Return the evaluations of the runs `run_ids`, by date and campaign."""
    table = destination.read_table("evaluations")
    if table is None or not _has_declared_columns(table, "evaluations"):
        return []
    records: dict[tuple[date, str], EvaluationRecord] = {}
    for row in collect_arrow(table.where(F.col("run_id").isin(list(run_ids)))).to_pylist():
        record = EvaluationRecord(row["as_of"], row["campaign"], row["outcome"], {})
        record = records.setdefault((row["as_of"], row["campaign"] or ""), record)
        record.metrics[row["metric"]] = row["value"]
    return [records[key] for key in sorted(records)]


def write_evaluation(destination: Destination, run: RunRecord, record: EvaluationRecord) -> None:
    """Replace the evaluation of `run` for the campaign of `record`."""
    identity = {"campaign": record.campaign, "outcome": record.outcome}
    rows = [identity | {"metric": name, "value": value} for name, value in record.metrics.items()]
    frame = create_frame(destination.spark, pa.Table.from_pylist(rows, _EVALUATION_SCHEMA))
    frame, condition = add_run_columns(frame, run), _build_condition(run.as_of, record.campaign)
    with translate_write_errors(destination):
        if _read_table_to_write(destination, "evaluations") is None:
            destination.write_table("evaluations", frame, "error")
        else:
            destination.write_table("evaluations", frame, "overwrite", replaceWhere=condition)


def _build_condition(as_of: date, campaign: str | None) -> str:
    test = f"= {quote_string(campaign)}" if campaign else "IS NULL"
    return f"as_of = '{as_of}' AND campaign {test}"


def _has_declared_columns(frame: DataFrame, table: str) -> bool:
    return {*TABLE_COLUMNS[table], *RUN_COLUMNS} <= set(frame.columns)


def _read_table_to_write(destination: Destination, table: str) -> DataFrame | None:
    frame = destination.read_table(table)
    is_foreign = (
        destination.has_content(table) if frame is None else not _has_declared_columns(frame, table)
    )
    if is_foreign:
        raise build_foreign_content_error(destination, table)
    return frame
