"""`--dry-run`: how the input is read, what each column is used for, and what would be written."""

from typing import TypedDict

from segmill.cli import console
from segmill.cli.invocation import JobInvocation
from segmill.jobs.common.description import InputDescription
from segmill.jobs.common.run_store import RunStore
from segmill.redaction import redact_secrets
from segmill.storage.runs import DestinationState


class ColumnSummary(TypedDict):
    column: str
    read_as: str
    use: str


class DryRunSummary(TypedDict):
    """What `--dry-run --json` prints."""

    job: str
    input: str
    read_as: str
    columns: list[ColumnSummary]
    out: str
    tables: list[str]
    effect: str


def summarize_dry_run(
    invocation: JobInvocation, store: RunStore, state: DestinationState
) -> DryRunSummary:
    """Plan the job and describe the plan.

    A step that reads an earlier step's output cannot be planned, since that output is not written.
    """
    job, options = store.registry[invocation.job_name], invocation.options
    if invocation.upstream_steps:
        upstream_steps = ", ".join(invocation.upstream_steps)
        description = InputDescription(
            f"not checked, since it needs the output of {upstream_steps}"
        )
        tables = job.list_tables(options, state.find_latest_date(options.max_previous_date))
    else:
        previous = store.read_latest_run(state, options.max_previous_date)
        plan = job.build_plan(invocation.input, options, previous, store.registry)
        description, tables = plan.describe_input(), list(plan.tables)
    action = "replacing" if options.as_of in state.committed_runs else "adding"
    is_location = isinstance(invocation.input, str)
    return {
        "job": job.name,
        "input": redact_secrets(invocation.input) if is_location else "a database",
        "read_as": description.format_description,
        "columns": [
            {"column": column.name, "read_as": column.type_description, "use": column.role}
            for column in description.columns
        ],
        "out": str(store.destination),
        "tables": tables,
        "effect": f"{action} the run as of {options.as_of}",
    }


def print_dry_run(summary: DryRunSummary) -> None:
    """Print `summary` as text."""
    console.print_line("")
    console.print_line(f"{summary['job']} would read {summary['input']}: {summary['read_as']}.")
    if rows := [[row["column"], row["read_as"], row["use"]] for row in summary["columns"]]:
        console.print_table(["column", "read as", "use"], rows, text_column_count=3)
    console.print_line(
        f"It would write {', '.join(summary['tables'])} at {summary['out']}, "
        f"{summary['effect']}. Nothing was written."
    )
