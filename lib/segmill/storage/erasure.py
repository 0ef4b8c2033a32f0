"""Removes rows from Delta tables, and then the old files and log entries that still hold them.

Delta records the predicate of a `DELETE` or `UPDATE` in its log. So every change here is a `MERGE`,
whose predicate names only columns.
"""

import json
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa
from pyspark.sql import functions as F

from segmill.spark.frames import create_frame
from segmill.spark.literals import quote_string
from segmill.spark.settings import get_core_count, override_settings
from segmill.storage.commit import WRITER_THREADS
from segmill.storage.destination import Destination

_FILE_RETENTION, _LOG_RETENTION = "delta.deletedFileRetentionDuration", "delta.logRetentionDuration"
_DEFAULT_RETENTION = {_FILE_RETENTION: "interval 7 days", _LOG_RETENTION: "interval 30 days"}
_CHECKPOINT_INTERVAL = "delta.checkpointInterval"
# JSON of the properties that a purge has replaced, so that a rerun can restore them after a crash.
_SAVED_PROPERTIES = "segmill.propertiesBeforePurge"
# With these, a catalog or another engine decides which log files are needed.
_LOG_PROTECTING_FEATURES = re.compile(
    r"delta\.feature\.(v2Checkpoint|checkpointProtection|coordinated|catalog)"
)
_LOG_FILE_VERSION = re.compile(r"\.*(\d{20})\.")
_LISTING_TASKS = "spark.sql.sources.parallelPartitionDiscovery.parallelism"  # by default 10,000


@dataclass(frozen=True)
class Retention:
    """How long a table keeps removed data files and log entries, as Delta interval strings."""

    files: str
    log: str


def delete_rows(destination: Destination, table: str, keys: pa.Table, condition: str) -> None:
    """Delete the rows of `table`, alias `stored`, that match a row of `keys`, alias `source`."""
    _merge_rows(destination, table, keys, condition, "DELETE")


def update_rows(
    destination: Destination, table: str, rows: pa.Table, key_names: Sequence[str]
) -> None:
    """Set the other columns of `rows` in the rows of `table` that have the same `key_names`."""
    value_names = [name for name in rows.column_names if name not in key_names]
    condition = " AND ".join(f"stored.{name} = source.{name}" for name in key_names)
    assignments = ", ".join(f"stored.{name} = source.{name}" for name in value_names)
    _merge_rows(destination, table, rows, condition, f"UPDATE SET {assignments}")


def read_retention(destination: Destination, table: str) -> Retention:
    """Return the retention of `table`, as it is outside a purge."""
    properties = _read_properties(destination, table)
    saved_properties = json.loads(properties.get(_SAVED_PROPERTIES, "{}"))
    properties = properties | saved_properties
    return Retention(
        *(properties.get(name) or default for name, default in _DEFAULT_RETENTION.items())
    )


def compute_expiry_date(destination: Destination, intervals: Sequence[str]) -> date:
    """Return the first date by whose start the longest of `intervals` from now has passed."""
    ends = [F.current_timestamp() + F.lit(text).cast("interval") for text in set(intervals)]
    expiry_date = F.date_add(F.array_max(F.array(*ends)).cast("date"), 1)
    return destination.spark.range(1).select(expiry_date).collect()[0][0]  # type: ignore[no-any-return]


def clean_up_tables(destination: Destination, tables: Sequence[str], purge: bool) -> list[str]:
    """Rewrite the files in which deletion vectors hide rows. With `purge`, delete the old files.

    Returns those of `tables` whose logs still have their earlier entries.
    """
    settings = {_LISTING_TASKS: str(get_core_count(destination.spark))}
    with override_settings(destination.spark, settings), ThreadPoolExecutor(WRITER_THREADS) as pool:
        futures = {name: pool.submit(_clean_up_table, destination, name, purge) for name in tables}
        return [name for name, future in futures.items() if not future.result()]


def _clean_up_table(destination: Destination, table: str, purge: bool) -> bool:
    """Return whether the log's earlier entries were deleted."""
    sql_name, properties = destination.get_sql_name(table), _read_properties(destination, table)
    saved_properties = json.loads(properties.get(_SAVED_PROPERTIES, "{}"))
    if saved_properties:
        _restore_properties(destination, table, saved_properties)
        properties = _read_properties(destination, table)
    if "delta.feature.deletionVectors" in properties:
        destination.spark.sql(f"REORG TABLE {sql_name} APPLY (PURGE)").collect()
    if not purge:
        return False

    # A table property needs no session setting, which serverless compute would refuse.
    overrides = {_FILE_RETENTION: "interval 0 hours"}
    log_directory = destination.directory / table / "_delta_log" if destination.directory else None
    if any(map(_LOG_PROTECTING_FEATURES.match, properties)):
        log_directory = None
    if log_directory:  # the next commit then writes a checkpoint, and those of VACUUM do not
        checkpoint_version = max(_list_log_files(log_directory).values()) + 1
        overrides[_CHECKPOINT_INTERVAL] = str(checkpoint_version)
    saved_properties = {name: properties.get(name) for name in overrides}
    _set_properties(
        destination, table, overrides | {_SAVED_PROPERTIES: json.dumps(saved_properties)}
    )
    try:
        destination.spark.sql(f"VACUUM {sql_name}").collect()
    finally:
        _restore_properties(destination, table, saved_properties)
    return bool(log_directory and _delete_log_entries(log_directory, checkpoint_version))


def _read_properties(destination: Destination, table: str) -> dict[str, str]:
    """Return the table's properties, which also list its features."""
    rows = destination.spark.sql(f"SHOW TBLPROPERTIES {destination.get_sql_name(table)}").collect()
    return {row["key"]: row["value"] for row in rows}


def _merge_rows(
    destination: Destination, table: str, rows: pa.Table, condition: str, action: str
) -> None:
    sql_name = destination.get_sql_name(table).replace("{", "{{").replace("}", "}}")
    destination.spark.sql(
        f"MERGE INTO {sql_name} stored USING {{rows}} source ON {condition} "
        f"WHEN MATCHED THEN {action}",
        rows=create_frame(destination.spark, rows),
    ).collect()


def _set_properties(destination: Destination, table: str, properties: Mapping[str, str]) -> None:
    pairs = ", ".join(f"'{name}' = {quote_string(value)}" for name, value in properties.items())
    sql_name = destination.get_sql_name(table)
    destination.spark.sql(f"ALTER TABLE {sql_name} SET TBLPROPERTIES ({pairs})")


def _restore_properties(
    destination: Destination, table: str, saved_properties: Mapping[str, str | None]
) -> None:
    if values := {name: value for name, value in saved_properties.items() if value}:
        _set_properties(destination, table, values)
    unset_names = [_SAVED_PROPERTIES, *(name for name in saved_properties if name not in values)]
    names, sql_name = ", ".join(map(quote_string, unset_names)), destination.get_sql_name(table)
    destination.spark.sql(f"ALTER TABLE {sql_name} UNSET TBLPROPERTIES IF EXISTS ({names})")


def _list_log_files(log_directory: Path) -> dict[Path, int]:
    """Return the version of each commit, checkpoint and checksum file."""
    matches = {path: _LOG_FILE_VERSION.match(path.name) for path in log_directory.iterdir()}
    return {path: int(match[1]) for path, match in matches.items() if match}


def _delete_log_entries(log_directory: Path, checkpoint_version: int) -> bool:
    """Delete the log before `checkpoint_version`, oldest first, as Delta's own cleanup does.

    That cleanup never deletes an entry of the current day. Returns False, and deletes nothing,
    unless a complete checkpoint of at least that version exists.
    """
    pointer_path = log_directory / "_last_checkpoint"
    if not pointer_path.exists():
        return False
    if json.loads(pointer_path.read_bytes())["version"] < checkpoint_version:
        return False
    versions = _list_log_files(log_directory)
    for path in sorted(versions, key=versions.__getitem__):
        if versions[path] < checkpoint_version:
            path.unlink(missing_ok=True)
    return True
