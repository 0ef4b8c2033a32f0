"""What `explain` does in a session: read the run, explain one customer, print."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import SparkSession

from segmill import api
from segmill.cli import console
from segmill.cli.progress_bar import show_progress_bar
from segmill.jobs.explain.job import explain_customer
from segmill.jobs.registry import JOBS
from segmill.messages.catalog import MessageCatalog
from segmill.messages.formatting import format_value
from segmill.reporting.run_view import RunView


def print_explanation(
    spark: SparkSession,
    dest: str,
    customer: str,
    input: str | None,
    as_of: str | None,
    as_json: bool,
) -> None:
    """Print why `customer` has their segment in the run at `dest`."""
    with show_progress_bar(spark):
        run = api.read(dest, as_of, spark=spark).run
        explanation = explain_customer(run, JOBS, customer, input, {})
    if as_json:
        console.print_json(explanation.summary | {"features": explanation.rows})
        return
    messages = RunView.from_record(run.record, run.segments).messages
    for line in ("", *explanation.summary["findings"]):
        console.print_line(line)
    names = [name for name in explanation.rows[0] if name not in ("feature", "imputed")]
    console.print_table(
        [messages.format("column"), *(messages.format(f"explain {name}") for name in names)],
        [
            [messages.format_column(row["feature"])]
            + [_format_cell(row, name, messages) for name in names]
            for row in explanation.rows
        ],
    )


def _format_cell(row: Mapping[str, Any], name: str, messages: MessageCatalog) -> str:
    if name == "value" and row["imputed"]:
        return messages.format("explain missing")
    return format_value(row[name])
