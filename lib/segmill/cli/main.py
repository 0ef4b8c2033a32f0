"""The `segmill` command.

Each command imports its implementation when it runs, so that --help does not load Spark.
"""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from segmill.cli.invocation import OPTIONS_BY_COMMAND, JobInvocation, list_output_names
from segmill.cli.parameters import build_parameters, format_flag
from segmill.errors import InputError, SegmillError, render_options
from segmill.options.jobs import OPTIONS_BY_JOB
from segmill.options.jobs.segment import CompareOptions
from segmill.options.output import OutputOptions
from segmill.options.parsing import parse_options
from segmill.python_path import prefer_installed_pyspark
from segmill.redaction import redact_secrets
from segmill.warning_filters import ignore_pandas_version_warning

_MAX_CAUSE_LENGTH = 1500


def _build_job_command(job_name: str) -> click.Command:
    def run_job(**settings: Any) -> None:
        invocation = JobInvocation.from_settings(job_name, settings)
        from segmill.cli.runner import run_invocations

        run_invocations([invocation])

    options_type, is_job = OPTIONS_BY_COMMAND[job_name], job_name in OPTIONS_BY_JOB
    output_names = [name for name in list_output_names(job_name) if is_job or name != "out"]
    parameters = [item for item in build_parameters(OutputOptions) if item.name in output_names]
    parameters += build_parameters(options_type)
    return click.Command(
        job_name,
        callback=run_job,
        params=[click.Argument(["input"], metavar="INPUT" if is_job else "DEST"), *parameters],
        help=options_type.__doc__,
    )


commands = click.Group(
    commands=[_build_job_command(job_name) for job_name in OPTIONS_BY_COMMAND],
    help="Customer segmentation on Apache Spark and Delta Lake.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
click.version_option(package_name="segmill")(commands)


@commands.command("run")
@click.argument("config")
@click.option("--as-of", help="The date of every step.")
@click.option("--input", help="Use this input for the first step.")
@click.option("--out", help="Use this destination; with several steps, a directory for them all.")
@click.option("--json", is_flag=True, help="Print the summary as one JSON object.")
@click.option("--dry-run", is_flag=True, help="Show what would be read and written.")
@click.option("--accept-changes", is_flag=True, help="Publish even if an input has changed a lot.")
@click.option("--overwrite", is_flag=True, help="Let an export replace any file but an input.")
def run_config(config: str, **overrides: Any) -> None:
    """Run the job, or the steps, in a YAML file."""
    from segmill.cli.config import read_config
    from segmill.cli.runner import run_invocations

    run_invocations(read_config(config, overrides))


@commands.command("demo")
@click.option(
    "--out", default="out/demo", show_default=True, help="Directory for data and results."
)
@click.option("--json", "as_json", is_flag=True, help="Print the summaries as one JSON object.")
def run_demo(out: str, as_json: bool) -> None:
    """Run every job on generated customers."""
    from segmill.cli.demo import prepare_demo
    from segmill.cli.runner import run_invocations

    run_invocations(prepare_demo(out, as_json))


@commands.command("report")
@click.argument("dest")
@click.option("--html", help="File [default: DEST/report.html].")
@click.option("--as-of", help="The run's date [default: the latest].")
@click.option("--language", type=click.Choice(["en", "zh"]), help="[default: the run's]")
@click.option("--export", help="Also write the assignments to this CSV or xlsx file.")
@click.option("--overwrite", is_flag=True, help="Replace files that segmill did not write.")
def write_report(dest: str, html: str | None, **options: Any) -> None:
    """Render a stored run's report again."""
    from segmill.cli.runner import render_stored_report

    render_stored_report(dest, html, **options)


@commands.command("explain")
@click.argument("dest")
@click.option("--customer", required=True, help="The customer's or meter's id.")
@click.option("--input", help="The rows to read, with the run's options [default: its input].")
@click.option("--as-of", help="The run's date [default: the latest].")
@click.option("--json", "as_json", is_flag=True, help="Print the explanation as one JSON object.")
def explain_customer(dest: str, **options: Any) -> None:
    """Say why one customer has their tier, segment or risk."""
    from segmill.cli.runner import run_explanation

    run_explanation(dest, **options)


@commands.command("erase")
@click.argument("dest")
@click.option(
    "--customer",
    "customers",
    required=True,
    multiple=True,
    help="A customer's or meter's id. Repeat it for several.",
)
@click.option(
    "--purge",
    is_flag=True,
    help="Also delete the old files now, which ends time travel. No job may be using DEST.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be erased.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
def erase_customers(dest: str, **options: Any) -> None:
    """Remove customers from every table and date, and from the report."""
    from segmill.cli.runner import run_erasure

    run_erasure(dest, **options)


@commands.command(
    "compare",
    params=[click.Argument(["input"]), *build_parameters(CompareOptions)],
    help=CompareOptions.__doc__,
)
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as one JSON object.")
def compare_methods(input: str, as_json: bool, **settings: Any) -> None:
    options = parse_options(CompareOptions, settings)
    from segmill.cli.runner import run_comparison

    run_comparison(input, options, as_json)


@commands.command("jars")
def print_jars() -> None:
    """Print Delta's jars for spark-submit --jars, fetching them if necessary."""
    from segmill.spark.jars import resolve_jars

    click.echo(",".join(map(str, resolve_jars())))


@commands.command("prepare")
def prepare_startup() -> None:
    """Build the class archive that starts Spark faster, and print its Spark properties."""
    from segmill.cli.prepare import prepare_class_archive

    for name, value in prepare_class_archive().items():
        click.echo(f"{name} {value}")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. Returns on success, since a Databricks task counts any exit as a failure."""
    ignore_pandas_version_warning()
    prefer_installed_pyspark()
    atexit.register(gc.freeze)  # the interpreter's final collections take most of a second
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        commands.main(arguments or ["--help"], prog_name="segmill", standalone_mode=False)
    except click.UsageError as error:
        _exit_with_error(error.format_message(), 2)
    except click.Abort:
        _exit_with_error("stopped.", 1)
    except SegmillError as error:
        exit_code = 2 if isinstance(error, InputError) else 1
        _exit_with_error(render_options(error.template, format_flag), exit_code)
    except Exception as error:
        if os.environ.get("SEGMILL_DEBUG"):
            raise
        _exit_with_error(_describe_unexpected_error(error), 1)


def _describe_unexpected_error(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "pyspark":
        return 'Spark is missing. Install segmill with its extra: pip install ".[spark]"'
    cause = "\n".join(line for line in str(error).splitlines() if not line.startswith("\t"))
    return f"{type(error).__name__}: {cause[:_MAX_CAUSE_LENGTH]}\nSet SEGMILL_DEBUG=1 for a trace."


def _exit_with_error(message: str, exit_code: int) -> NoReturn:
    click.echo(redact_secrets(f"segmill: {message}"), err=True)
    sys.exit(exit_code)
