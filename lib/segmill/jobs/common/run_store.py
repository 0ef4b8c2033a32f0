"""Reads and writes whole runs at a destination."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from pyspark.sql import SparkSession

from segmill.errors import InputError
from segmill.jobs.common.job import JobRegistry
from segmill.jobs.common.model import Model
from segmill.jobs.common.presentation import render_run_report
from segmill.jobs.common.run import Run
from segmill.locations import LocationLike
from segmill.progress import log_progress
from segmill.spark.filesystem import UnsupportedFileSystemError, write_text_file
from segmill.spark.frames import create_frame
from segmill.storage.commit import check_destination_owner, commit_run
from segmill.storage.destination import Destination
from segmill.storage.follow_ups import EvaluationRecord, read_evaluations
from segmill.storage.id_types import cast_ids, get_id_type
from segmill.storage.model_codec import decode_model
from segmill.storage.runs import (
    DestinationState,
    RunRecord,
    add_run_columns,
    read_destination_state,
    read_run_record,
    read_run_rows,
)
from segmill.storage.segments_table import build_segments_table, collect_segment_rows

_MAX_READ_ATTEMPTS = 3  # a rerun may replace the run between two reads
_MAX_LISTED_DATES = 6


@dataclass(frozen=True)
class RunStore:
    """The runs at one destination."""

    destination: Destination
    registry: JobRegistry

    @classmethod
    def from_location(
        cls, spark: SparkSession, location: LocationLike, registry: JobRegistry
    ) -> "RunStore":
        return cls(Destination.from_location(spark, location), registry)

    def read_state(self) -> DestinationState:
        """Return the destination's job and its started and committed runs."""
        commit_tables = {name: job.commit_table for name, job in self.registry.items()}
        return read_destination_state(self.destination, commit_tables)

    def validate_destination(self, job_name: str) -> DestinationState:
        """Return the state, after checking that `job_name` may write here. Takes no lock."""
        self.destination.check_writable()
        state = self.read_state()
        check_destination_owner(self.destination, state, job_name)
        return state

    def read_run(self, as_of: date | None = None) -> Run:
        """Return the committed run of `as_of`; by default, that of the latest date."""
        for _ in range(_MAX_READ_ATTEMPTS):
            state = self.read_state()
            dates = sorted(state.committed_runs)
            if not dates:
                raise InputError(
                    f"There is no complete segmill run at {self.destination}. Check the path."
                )
            if as_of and as_of not in dates:
                latest_dates = ", ".join(map(str, dates[-_MAX_LISTED_DATES:]))
                raise InputError(
                    f"{self.destination} has no run as of {as_of}. Its latest are: {latest_dates}."
                )
            if run := self.read_latest_run(state, as_of or dates[-1]):
                return run
        raise InputError(
            f"The tables at {self.destination} are from different runs. Run the job again."
        )

    def require_latest_run(self, state: DestinationState, max_date: date) -> Run:
        """As `read_latest_run`, but raise `InputError` if there is no such run."""
        as_of = state.find_latest_date(max_date)
        if state.committed_runs and not as_of:
            raise InputError(
                f"{self.destination} has no run as of {max_date} or earlier. Its first is as of "
                f"{min(state.committed_runs)}."
            )
        return self.read_latest_run(state, as_of) or self.read_run(as_of)

    def read_evaluations(
        self, record: RunRecord, state: DestinationState | None = None
    ) -> list[EvaluationRecord]:
        """Return the evaluations of the run of `record`, and of the committed runs before it."""
        if self.destination.read_table("evaluations") is None:  # saves reading the state
            return []
        committed_runs = (state or self.read_state()).committed_runs
        run_ids = [run_id for as_of, run_id in committed_runs.items() if as_of < record.as_of]
        return read_evaluations(self.destination, [*run_ids, record.run_id])

    def update_report(self, known_run: Run) -> None:
        """Write the latest run's report again. `known_run` is not read again if it is that run."""
        if self.destination.report_location:
            state = self.read_state()
            is_latest = state.committed_runs[max(state.committed_runs)] == known_run.record.run_id
            run = known_run if is_latest else self.read_run()
            self._write_report(self.render_report(run, state))

    def read_latest_run(self, state: DestinationState, max_date: date | None) -> Run | None:
        """Return the latest run in `state` up to `max_date`.

        Return None if there is none, or if a concurrent run has just replaced it.
        """
        as_of = state.find_latest_date(max_date)
        if as_of is None:
            return None
        run_id = state.committed_runs[as_of]
        record = read_run_record(self.destination, as_of, run_id)
        if record is None:
            return None
        frames = {
            name: read_run_rows(self.destination, name, as_of, run_id) for name in record.tables
        }
        segments = collect_segment_rows(frames["segments"]) if "segments" in frames else []
        if "segments" in frames and not segments:
            return None
        id_type = get_id_type(frames[self.registry[record.job].commit_table]) or "string"
        tables = {
            name: add_run_columns(cast_ids(frame, id_type), record)
            for name, frame in frames.items()
            if name != "segments"
        }

        def load_model() -> Model:
            model_types = self.registry[record.model_job].model_types
            return decode_model(record.model, model_types).with_side_tables(tables)

        return Run(
            record,
            segments,
            tables,
            load_model=load_model if record.model else None,
            load_baseline=lambda: self.read_latest_run(state, as_of - timedelta(days=1)),
        )

    def write_run(self, run: Run, state: DestinationState) -> str | None:
        """Replace the run's date at the destination. `state` is from `validate_destination`.

        Returns the report, if the destination gets one.
        """
        self._check_replacement(run, state)
        log_progress(f"Writing {self.destination}")
        record, tables = run.record, {**run.tables, **run.guard_tables()}
        is_backfill = any(as_of > record.as_of for as_of in state.committed_runs)
        has_report = self.destination.report_location and run.segments and not is_backfill
        commit_table = self.registry[record.job].commit_table
        may_convert_ids = bool(record.options.get("accept_changes"))
        with ThreadPoolExecutor() as pool:
            report = pool.submit(self.render_report, run, state) if has_report else None
            preconditions: list[Future[Any]] = [report] if report else []
            if run.segments:
                segments = create_frame(run.spark, build_segments_table(run.segments))
                tables["segments"] = add_run_columns(segments, record)
            commit_run(
                self.destination,
                state,
                record,
                tables,
                commit_table,
                may_convert_ids,
                preconditions,
            )
        if report is None:
            return None
        self._write_report(report.result())
        return report.result()

    def _write_report(self, html: str) -> None:
        assert self.destination.report_location is not None
        try:
            write_text_file(self.destination.spark, self.destination.report_location, html)
        except UnsupportedFileSystemError as error:  # the run itself is complete
            log_progress(f"No report was written. {error}")

    def render_report(self, run: Run, state: DestinationState) -> str:
        """Return the run's report, with the evaluations that are stored here."""
        return render_run_report(run, self.registry, None, self.read_evaluations(run.record, state))

    def _check_replacement(self, run: Run, state: DestinationState) -> None:
        """Raise `InputError` if `run` would replace a much better run of its date."""
        record = run.record
        is_unchecked = record.options.get("fresh") or record.options.get("accept_changes")
        if is_unchecked or state.committed_runs.get(record.as_of) in (None, record.run_id):
            return
        if replaced_run := self.read_latest_run(state, record.as_of):
            self.registry[record.job].check_run(replaced_run, run)
