"""Writes a run so that readers see all of it or none.

No transaction spans Delta tables, so one table's commit is the run's:

1. append the run's rows to `runs`, then to every table but the commit table;
2. replace the run's `as_of` in the commit table, atomically;
3. delete the rows of the runs that had started for that `as_of` before this one.

Step 2 succeeds only if no other run has committed that `as_of` since this one read the
destination's state. So a live run whose rows step 3 deletes can no longer commit.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.errors import InputError, SegmillError
from segmill.spark.errors import unwrap_spark_errors
from segmill.spark.filesystem import format_cause
from segmill.spark.frames import create_frame
from segmill.spark.literals import quote_string
from segmill.spark.settings import override_settings
from segmill.storage.column_types import cast_columns, cast_to_common_types, find_changed_types
from segmill.storage.destination import Destination
from segmill.storage.format_v1 import TABLE_COLUMNS
from segmill.storage.format_v1.tables import RUN_COLUMNS
from segmill.storage.id_types import cast_ids, find_common_id_type, get_id_type, stage_ids
from segmill.storage.runs import (
    DestinationState,
    RunRecord,
    add_run_columns,
    build_foreign_content_error,
)

_CONCURRENT_RUN = "Another run wrote"
_CONFLICT_MARKERS = (
    _CONCURRENT_RUN,
    "Concurrent",
    "ProtocolChanged",
    "MetadataChanged",
    "ALREADY_EXISTS",
    "PATH_EXISTS",
)
_NEW_SCHEMA = {"overwriteSchema": "true", "partitionOverwriteMode": "static"}
# By default Spark sorts each task's rows by `as_of`, although they all have the same.
_UNSORTED_WRITE = {"spark.sql.maxConcurrentOutputFileWriters": "2"}
WRITER_THREADS = 4  # a small commit is mostly latency, so several overlap well


def check_destination_owner(destination: Destination, state: DestinationState, job: str) -> None:
    """Raise `InputError` if `destination` holds foreign files or another job's runs."""
    if state.job is None and not destination.is_empty():
        raise build_foreign_content_error(destination)
    if state.job not in (None, job):
        raise InputError(
            f"{destination} belongs to the {state.job} job. Give {job} a destination of its own."
        )


def commit_run(
    destination: Destination,
    state: DestinationState,
    record: RunRecord,
    tables: Mapping[str, DataFrame],
    commit_table: str,
    may_convert_ids: bool,
    preconditions: Iterable[Future[Any]] = (),
) -> None:
    """Write `record` and `tables`. `state` is the destination's state when the run started.

    `may_convert_ids` allows the stored runs' ids or other columns to be converted to strings.
    `preconditions` run concurrently with step 1. If one raises, the run is not committed.
    """
    if state.committed_runs.get(record.as_of) == record.run_id:
        return
    same_date_ids = [run_id for as_of, run_id in state.started_runs if as_of == record.as_of]
    with translate_write_errors(destination):
        stored_tables = read_stored_tables(destination, ["runs", *tables])
        appended_tables = [name for name in stored_tables if name != commit_table]
        if record.run_id in same_date_ids:  # the same result, written again after a failure
            _delete_runs(destination, appended_tables, record, [record.run_id])
        id_type = find_common_id_type(
            tables[commit_table], stored_tables.get(commit_table), may_convert_ids
        )
        frames = {name: cast_ids(frame, id_type) for name, frame in tables.items()}
        if commit_table in stored_tables:
            frames[commit_table] = cast_to_common_types(
                frames[commit_table], stored_tables[commit_table], may_convert_ids
            )
        record_frame = add_run_columns(create_frame(destination.spark, record.to_arrow()), record)
        _append_rows(destination, "runs", record_frame)
        _run_concurrently(
            lambda name: _append_rows(
                destination, name, stage_ids(frames[name], stored_tables.get(name))
            ),
            (name for name in frames if name != commit_table),
        )

    for precondition in preconditions:
        precondition.result()
    with translate_write_errors(destination):
        with override_settings(destination.spark, _UNSORTED_WRITE):
            _replace_partition(destination, commit_table, frames[commit_table], record, state)
        replaced_ids = [run_id for run_id in same_date_ids if run_id != record.run_id]
        _delete_runs(destination, appended_tables, record, replaced_ids)
        for name in appended_tables:
            if get_id_type(stored_tables[name]) not in (None, id_type):
                _convert_stored_ids(destination, name, id_type)


@contextmanager
def translate_write_errors(destination: Destination) -> Iterator[None]:
    """Re-raise a failure to write to `destination` as a `SegmillError` that names the cause."""
    try:
        with unwrap_spark_errors():
            yield
    except SegmillError:
        raise
    except Exception as error:
        if any(marker in f"{type(error).__name__} {error}" for marker in _CONFLICT_MARKERS):
            raise SegmillError(
                f"{_CONCURRENT_RUN} to {destination} at the same time, so this one stopped. "
                "No complete run there was changed by this one. Run one job at a time there."
            ) from error
        cause = "the disk is full" if "No space left" in str(error) else format_cause(error)
        raise SegmillError(
            f"Could not write to {destination}: {cause}. Earlier results are intact; run it again."
        ) from error


def read_stored_tables(
    destination: Destination, tables_to_write: list[str]
) -> dict[str, DataFrame]:
    """Return the tables that exist, after checking that segmill wrote `tables_to_write`."""
    stored_tables = {
        name: frame for name in TABLE_COLUMNS if (frame := destination.read_table(name)) is not None
    }
    # A catalog schema may have another table of such a name.
    stored_tables = {
        name: frame for name, frame in stored_tables.items() if {*RUN_COLUMNS} <= {*frame.columns}
    }
    for name in tables_to_write:
        if name not in stored_tables and destination.has_content(name):
            raise build_foreign_content_error(destination, name)
    return stored_tables


def _append_rows(destination: Destination, table: str, frame: DataFrame) -> None:
    destination.write_table(table, frame, "append", mergeSchema="true")


def _replace_partition(
    destination: Destination,
    table: str,
    frame: DataFrame,
    record: RunRecord,
    state: DestinationState,
) -> None:
    stored_frame = destination.read_table(table)
    if stored_frame is None:
        destination.write_table(table, frame, "error")
        return
    # Part of the write's own query, so Delta's conflict check covers whatever commits later.
    expected_run_id = state.committed_runs.get(record.as_of, "")
    concurrent_rows = stored_frame.where(
        (F.col("as_of") == record.as_of) & (F.col("run_id") != expected_run_id)
    )
    conflict_error = F.raise_error(F.concat(F.lit(_CONCURRENT_RUN + " "), "run_id")).cast("string")
    guard_rows = concurrent_rows.select(conflict_error.alias("run_id"), "as_of")
    frame = frame.unionByName(guard_rows, allowMissingColumns=True)
    options = {"replaceWhere": f"as_of = '{record.as_of}'", "mergeSchema": "true"}
    id_type, changed_types = get_id_type(frame), find_changed_types(stored_frame, frame)
    if changed_types or id_type not in (None, get_id_type(stored_frame)):
        other_dates = stored_frame.where(F.col("as_of") != record.as_of)
        other_dates = cast_columns(cast_ids(other_dates, id_type or "string"), changed_types)
        frame, options = other_dates.unionByName(frame, allowMissingColumns=True), _NEW_SCHEMA
    destination.write_table(table, frame, "overwrite", userMetadata=record.run_id, **options)


def _delete_runs(
    destination: Destination, tables: list[str], record: RunRecord, run_ids: list[str]
) -> None:
    literals = ", ".join(map(quote_string, run_ids))

    def delete_rows(table: str) -> None:
        destination.spark.sql(
            f"DELETE FROM {destination.get_sql_name(table)} "
            f"WHERE as_of = '{record.as_of}' AND run_id IN ({literals})"
        ).collect()

    if run_ids and "runs" in tables:
        # A campaign's members may have been contacted, so their arms outlive the run.
        _run_concurrently(delete_rows, (t for t in tables if t not in ("runs", "campaigns")))
        delete_rows("runs")  # last, since it lists what a later run must delete


def _convert_stored_ids(destination: Destination, table: str, id_type: str) -> None:
    if (stored_frame := destination.read_table(table)) is not None:
        destination.write_table(table, cast_ids(stored_frame, id_type), "overwrite", **_NEW_SCHEMA)


def _run_concurrently(action: Callable[[str], None], tables: Iterable[str]) -> None:
    with ThreadPoolExecutor(WRITER_THREADS) as pool:
        list(pool.map(action, tables))
