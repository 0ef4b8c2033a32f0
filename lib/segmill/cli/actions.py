"""What commands do in a session: check the destination, plan, run, write, print."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict

from pyspark.sql import SparkSession

from segmill import api
from segmill.cli import console
from segmill.cli.dry_run import print_dry_run, summarize_dry_run
from segmill.cli.follow_ups import run_follow_up
from segmill.cli.invocation import JobInvocation
from segmill.cli.progress_bar import show_progress_bar
from segmill.errors import InputError
from segmill.jobs.common.presentation import (
    export_run,
    get_report_sections,
    list_input_locations,
    resolve_run_output_file,
)
from segmill.jobs.common.run import Run
from segmill.jobs.common.run_store import RunStore
from segmill.jobs.registry import JOBS
from segmill.jobs.segment.compare import compare_methods
from segmill.locations import Location
from segmill.messages.formatting import format_value
from segmill.options.jobs.segment import CompareOptions
from segmill.options.serialization import serialize_options
from segmill.reporting.export import check_export_format
from segmill.reporting.output_files import check_output_file
from segmill.reporting.terminal_summary import build_terminal_summary
from segmill.spark.filesystem import resolve_output_file, write_text_file
from segmill.storage.destination import Destination

_WIDE_CONSOLE = 120


def write_stored_report(
    spark: SparkSession,
    dest: str,
    html: str | None,
    as_of: str | None,
    language: str | None,
    export: str | None,
    overwrite: bool,
) -> Location:
    """Write a stored run's report to `html`, by default inside `dest`, and return its location."""
    file = html or Destination.from_location(spark, dest).report_location
    if file is None:
        raise InputError(f"{dest} can hold only tables. Name a file with --html.")
    result = api.read(dest, as_of, spark=spark)
    location = resolve_run_output_file(result.run, file, overwrite)
    page = result.html(language)
    if export:  # first, so that a refusal leaves both files unchanged
        result.export(export, overwrite=overwrite)
    write_text_file(spark, location, page)
    return location


def print_comparison(
    spark: SparkSession, input: str, options: CompareOptions, as_json: bool
) -> None:
    """Print the metrics of every clustering method on `input`."""
    with show_progress_bar(spark):
        rows = list(map(asdict, compare_methods(input, options)))
    if as_json:
        console.print_json({row["method"]: row for row in rows})
    else:
        header = [name.replace("_", " ") for name in rows[0]]
        console.print_table(header, [list(map(format_value, row.values())) for row in rows])


def check_output_files(spark: SparkSession | None, invocations: Sequence[JobInvocation]) -> None:
    """Check before any step runs, and against the inputs of every step.

    Without `spark`, this checks the local files, which is quick. With it, it checks the others.
    """
    input_locations = [
        location
        for step in invocations
        for location in list_input_locations(step.input, serialize_options(step.options))
    ]
    for output in (step.output for step in invocations):
        if output.export and not spark:
            check_export_format(output.export)
        for file in filter(None, (output.export, output.html)):
            location = resolve_output_file(spark, file) if spark else Location.parse_path(file)
            if not (spark and location.local_path):
                check_output_file(location, input_locations, output.overwrite, spark)


def check_mlflow_outputs(invocations: Sequence[JobInvocation]) -> None:
    """Check the MLflow server of each step that logs to one."""
    if outputs := [step.output for step in invocations if step.output.mlflow_experiment]:
        from segmill.mlflow.command import check_outputs

        check_outputs(outputs)


def run_invocation(
    spark: SparkSession, invocation: JobInvocation, as_json: bool
) -> Mapping[str, object]:
    """Run one job, print its result unless `as_json`, and return its summary."""
    if invocation.job_name not in JOBS:
        return run_follow_up(spark, invocation, as_json)
    store = RunStore.from_location(spark, invocation.output.out, JOBS)
    # Nothing may print on standard output under a bar, since erasing the bar would erase it too.
    if invocation.output.dry_run:
        with show_progress_bar(spark):
            state = store.validate_destination(invocation.job_name)
            dry_run_summary = summarize_dry_run(invocation, store, state)
        if not as_json:
            print_dry_run(dry_run_summary)
        return dry_run_summary

    with _track_run(invocation) as log_run:
        with show_progress_bar(spark):
            run, report = _run_and_write(invocation, store)
        if not as_json:
            _print_run(run, store.destination, report)
        log_run(run)
    return run.record.summary


def _track_run(invocation: JobInvocation) -> AbstractContextManager[Callable[[Run], None]]:
    """Return a context with a function that logs the published run, if the options ask for it."""
    if not invocation.output.mlflow_experiment:
        return nullcontext(lambda run: None)
    from segmill.mlflow.command import track_job

    return track_job(invocation.name, invocation.options, invocation.output)


def _run_and_write(invocation: JobInvocation, store: RunStore) -> tuple[Run, Location | None]:
    """Return the published run, and the location of the report to name to the user."""
    job, options, output = JOBS[invocation.job_name], invocation.options, invocation.output
    state = store.validate_destination(job.name)
    previous = store.read_latest_run(state, options.max_previous_date)
    run = job.execute_plan(job.build_plan(invocation.input, options, previous, JOBS))
    if output.export:  # so that a published run does not end in a refusal
        check_export_format(output.export, run.record.summary["customers"])
    html = store.write_run(run, state)
    report = store.destination.report_location if html else None
    if output.html:
        report = resolve_run_output_file(run, output.html, output.overwrite)
        write_text_file(run.spark, report, html or store.render_report(run, state))
    if output.export:
        export_run(run, JOBS, output.export, output.overwrite)
    return run, report


def _print_run(run: Run, destination: Destination, report: Location | None) -> None:
    items = build_terminal_summary(
        run.record,
        run.segments,
        get_report_sections(run, JOBS),
        profile_column_count=4 if console.get_width() >= _WIDE_CONSOLE else 2,
        destination_name=str(destination),
        report_path=str(report) if report else None,
    )
    for item in items:
        if isinstance(item, str):
            console.print_line(item)
        else:
            console.print_table(item.header, item.rows, item.text_column_count)
