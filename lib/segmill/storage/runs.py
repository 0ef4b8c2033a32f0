"""The `runs` table: each run's record, and which runs at a destination are committed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from importlib.metadata import version
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.errors import InputError
from segmill.storage.destination import Destination
from segmill.storage.format_v1 import FORMAT_VERSION, Details, Summary
from segmill.storage.format_v1.models import StoredModel
from segmill.storage.format_v1.tables import RUN_COLUMNS, RUN_JSON_COLUMNS
from segmill.storage.json_values import dump_json


@dataclass(frozen=True)
class RunRecord:
    """One row of `runs`. `tables` lists the run's other tables."""

    run_id: str
    as_of: date
    job: str
    input: str
    input_version: int | None
    options: dict[str, Any]
    summary: Summary
    model: StoredModel = field(repr=False)
    details: Details = field(repr=False)
    tables: list[str]

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "RunRecord":
        """Parse a row of `runs`."""
        scalar_names = ("run_id", "as_of", "job", "input", "input_version")
        return cls(
            **{name: row[name] for name in scalar_names},
            **{name: json.loads(row[name]) for name in RUN_JSON_COLUMNS},
        )

    @property
    def model_job(self) -> str:
        """The job that fitted the run's model, which for `assign` is another job."""
        return self.model.get("job", self.job)

    def to_arrow(self) -> pa.Table:
        """Return the row, without `run_id` and `as_of`."""
        return pa.table(
            {
                "job": [self.job],
                "format_version": pa.array([FORMAT_VERSION], pa.int32()),
                "segmill_version": [version("segmill")],
                "created_at": [datetime.now(UTC)],
                "input": [self.input],
                "input_version": pa.array([self.input_version], pa.int64()),
                "options": [dump_json(self.options)],
                "summary": [dump_json(self.summary)],
                "model": [dump_json(self.model)],
                "details": [dump_json(self.details)],
                "tables": [dump_json(self.tables)],
            }
        )


@dataclass(frozen=True)
class DestinationState:
    """The job that owns a destination, and its runs as `(as_of, run_id)`."""

    job: str | None
    started_runs: list[tuple[date, str]]
    committed_runs: dict[date, str]

    def find_latest_date(self, max_date: date | None) -> date | None:
        """Return the latest committed date up to `max_date`; None if there is none."""
        dates = (as_of for as_of in self.committed_runs if max_date and as_of <= max_date)
        return max(dates, default=None)


def read_destination_state(
    destination: Destination, commit_tables: Mapping[str, str]
) -> DestinationState:
    """Return the runs at `destination`.

    A run is committed exactly when its job's table in `commit_tables` contains its `run_id`.
    """
    destination.check_delta_available()
    runs = destination.read_table("runs")
    if runs is None:
        return DestinationState(None, [], {})
    if not {*RUN_COLUMNS, "job", "format_version"} <= set(runs.columns):
        raise build_foreign_content_error(destination, "runs")
    run_rows = runs.select("as_of", "run_id", "job", "format_version").collect()
    if not run_rows:
        return DestinationState(None, [], {})
    if (format_version := max(row.format_version for row in run_rows)) > FORMAT_VERSION:
        raise InputError(
            f"{destination} is stored in format {format_version}, and this segmill reads formats "
            f"up to {FORMAT_VERSION}. Upgrade segmill."
        )
    job = run_rows[0].job
    if job not in commit_tables:
        raise InputError(f"{destination} belongs to the unknown job '{job}'. Upgrade segmill.")
    commits = destination.read_table(commit_tables[job])
    if commits is not None and not set(RUN_COLUMNS) <= set(commits.columns):
        raise build_foreign_content_error(destination, commit_tables[job])
    commit_rows = [] if commits is None else commits.select("as_of", "run_id").distinct().collect()
    return DestinationState(
        job,
        started_runs=[(row.as_of, row.run_id) for row in run_rows],
        committed_runs={row.as_of: row.run_id for row in commit_rows},
    )


def build_foreign_content_error(destination: Destination, table: str = "") -> InputError:
    """Return the error for a `table`, or for files, that segmill did not write."""
    content = f"a '{table}'" if table else "files"
    return InputError(
        f"{destination} contains {content} that segmill did not write. Nothing was changed. "
        "Choose a new or empty destination."
    )


def add_run_columns(frame: DataFrame, record: RunRecord) -> DataFrame:
    """Return `frame` with the `run_id` and `as_of` of `record`."""
    return frame.withColumns({"run_id": F.lit(record.run_id), "as_of": F.lit(record.as_of)})


def read_run_rows(destination: Destination, table: str, as_of: date, run_id: str) -> DataFrame:
    """Return one run's rows of `table`."""
    frame = destination.read_table(table)
    if frame is None:
        raise InputError(f"The table '{table}' is missing from {destination}. Run the job again.")
    return frame.where((F.col("as_of") == as_of) & (F.col("run_id") == run_id))


def read_run_record(destination: Destination, as_of: date, run_id: str) -> RunRecord | None:
    """Return a run's record, or None if a concurrent run has just replaced it."""
    rows = read_run_rows(destination, "runs", as_of, run_id).drop("created_at").collect()
    return RunRecord.from_row(rows[0].asDict()) if rows else None
