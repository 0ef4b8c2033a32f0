"""Runs each job monthly from its config file, and then the retention loop.

That loop scores a ledger, lists whom to contact, and evaluates the latest run whose window has
passed. Each task waits until it has succeeded for the previous month.

The Airflow variable `segmill_home` is the directory that contains jobs/. `segmill_conf` is the
directory with the tasks' configs, such as value.yaml, and optionally spark.conf. A task without a
config is skipped. The connection `spark_default` gives the Spark master and the deploy mode.
See docs/airflow.md.
"""

import glob
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import yaml
from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Context, Param
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

TASK_IDS = ("value", "segment", "load", "clv", "churn", "retention", "campaign", "evaluate")
# An asset-triggered or manual run may have no `logical_date`; every run has `run_after`.
AS_OF_TEMPLATE = (
    "{{ params.as_of or (dag_run.logical_date or dag_run.run_after).strftime('%Y-%m-%d') }}"
)

# Airflow's environment has no segmill, so these two repeat definitions in segmill.cli.
FILE_KEYS = ("playbook", "tariffs")
DATE_PLACEHOLDER = re.compile(r"\{(?:as_of|previous_month)(?::[^{}]+)?\}")

# In cluster deploy mode, spark-submit does not exit with the driver's status. The hook's error
# gives it for Kubernetes, and spark-submit's output for YARN.
STATUS_2_ERROR = re.compile(r"(Error|Kubernetes spark exit) code is: 2\b")
STATUS_2_YARN_OUTPUT = re.compile(r"User application exited with status 2\b")


def read_steps(config_path: Path) -> list[dict[str, Any]]:
    """Return each step's settings with those that it inherits; none if the config is malformed."""
    try:
        config = yaml.safe_load(config_path.read_bytes())
        return [config | step for step in config.pop("steps", None) or [{}]]
    except (yaml.YAMLError, AttributeError, TypeError):
        return []  # segmill reports the error, and exits with status 2


def find_named_files(steps: list[dict[str, Any]], config_directory: Path) -> Iterator[Path]:
    """Yield the local playbooks and tariffs of `steps`. A date placeholder matches every date."""
    for name in (step.get(key) for step in steps for key in FILE_KEYS):
        if not isinstance(name, str) or ":/" in name:
            continue
        path = Path(name).expanduser()
        for candidate in (path, config_directory / path, config_directory / path.name):
            pattern = DATE_PLACEHOLDER.sub("*", glob.escape(str(candidate)))
            if matches := [Path(match) for match in glob.glob(pattern) if Path(match).is_file()]:
                yield from (match.absolute() for match in matches)
                break


def has_dated_input(step: dict[str, Any]) -> bool:
    """Return whether the rows that `step` reads depend on `--as-of`."""
    is_cut_at_as_of = step.get("job") in ("indicators", "clv", "campaign", "evaluate") or (
        step.get("job") == "churn" and "time" in step
    )
    return is_cut_at_as_of or bool(
        DATE_PLACEHOLDER.search(f"{step.get('input')}{step.get('where')}")
    )


def read_spark_properties(path: Path) -> dict[str, str]:
    """Return the `name value` and `name=value` lines of `path`; none if it does not exist."""
    text = re.sub(r"\\\n\s*", "", path.read_text("utf-8")) if path.exists() else ""
    return dict(re.findall(r"^[ \t]*([^\s#!=:]+)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$", text, re.MULTILINE))


class SegmillOperator(SparkSubmitOperator):
    """Submits `segmill run` for the config that is named like the task."""

    template_fields = (*SparkSubmitOperator.template_fields, "config_directory")

    def __init__(self, *, config_directory: str, **kwargs: Any) -> None:
        # With `durable`, YARN's cluster mode needs the REST API. A rerun replaces its own date.
        super().__init__(durable=False, **kwargs)
        self.config_directory = config_directory
        self._has_yarn_status_2 = False

    def execute(self, context: Context) -> None:
        # YARN would otherwise make a second attempt of its own, whatever the exit status.
        self.conf = {"spark.yarn.maxAppAttempts": "1"} | (self.conf or {})
        config = f"{self.config_directory.rstrip('/')}/{self.task_id}.yaml"
        if ":/" not in config:  # the driver reads a URI itself
            config = self._ship_config(Path(config).absolute(), context)
        self.application_args = [config, *self.application_args]
        try:
            super().execute(context)
        except AirflowException as error:
            if self._has_yarn_status_2 or STATUS_2_ERROR.search(str(error)):
                raise AirflowFailException(
                    "segmill exited with status 2: the input or the options are wrong. "
                    "Correct them as the driver's log says, and then clear this task."
                ) from error
            raise

    def _ship_config(self, config_path: Path, context: Context) -> str:
        """Add the config's files and Spark properties to the job. Return its path on the driver."""
        directory = config_path.parent
        if not any((directory / f"{task_id}.yaml").exists() for task_id in TASK_IDS):
            raise AirflowFailException(f"segmill_conf={directory} has no config of any task.")
        if not config_path.exists():
            raise AirflowSkipException(f"There is no {config_path}.")
        steps = read_steps(config_path)
        needs_dated_input = (
            context["dag_run"].run_type == "backfill"
            and not context["params"]["allow_undated_input"]
        )
        if needs_dated_input and steps and not has_dated_input(steps[0]):
            raise AirflowFailException(
                f"{config_path}: a backfill would store today's input under every month. Put a "
                "placeholder such as {as_of:%Y-%m} in 'input' or 'where', or set the parameter "
                "allow_undated_input."
            )
        paths = sorted({config_path, *find_named_files(steps, directory)})
        if len({path.name for path in paths}) < len(paths):
            raise AirflowFailException(
                f"{config_path}: --files needs distinct file names, got {list(map(str, paths))}."
            )
        # --properties-file would make spark-submit ignore the cluster's spark-defaults.conf.
        self.conf |= read_spark_properties(directory / "spark.conf")
        other_files = filter(None, (self.files, self.conf.pop("spark.files", None)))
        self.files = ",".join([*(path.as_uri() for path in paths), *other_files])
        connection_options = SparkSubmitHook.get_connection(self._conn_id).extra_dejson
        is_cluster_mode = (self._deploy_mode or connection_options.get("deploy-mode")) == "cluster"
        return config_path.name if is_cluster_mode else str(config_path)

    def _get_hook(self) -> SparkSubmitHook:
        """Return a hook whose output is searched, since its error omits YARN's diagnostics."""
        hook = super()._get_hook()
        process_log = hook._process_spark_submit_log
        hook._process_spark_submit_log = lambda lines: process_log(self._scan_output(lines))
        return hook

    def _scan_output(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            self._has_yarn_status_2 |= bool(STATUS_2_YARN_OUTPUT.search(line))
            yield line


# `depends_on_past` orders the months, since a backfill ignores the DAG's `max_active_runs`. With
# `max_active_runs=1`, a month that waits would also keep a cleared earlier month from starting.
with DAG(
    "segmill_monthly",
    schedule="@monthly",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    params={
        "as_of": Param(None, type=["null", "string"], format="date"),
        "allow_undated_input": Param(False, type="boolean"),
    },
    default_args={
        "retries": 2,
        "retry_delay": timedelta(minutes=10),
        "depends_on_past": True,
        "ignore_first_depends_on_past": True,  # a new task has no instance in earlier runs
        "max_active_tis_per_dag": 1,  # a run without a logical date has no previous run
        "trigger_rule": "none_failed",  # an upstream task without a config is skipped
    },
    tags=["segmill"],
    doc_md=__doc__,
) as dag:
    tasks = {
        task_id: SegmillOperator(
            task_id=task_id,
            name=f"segmill-{task_id}",
            application="{{ var.value.segmill_home }}/jobs/run.py",
            application_args=["--as-of", AS_OF_TEMPLATE],
            config_directory="{{ var.value.segmill_conf }}",
            # The previous month's campaign and evaluation write to the same destination.
            wait_for_downstream=task_id == "retention",
        )
        for task_id in TASK_IDS
    }
    for task_id in ("value", "clv"):  # `value_run` may name this month's run of either
        tasks[task_id] >> [tasks["churn"], tasks["retention"]]
    tasks["retention"] >> tasks["campaign"] >> tasks["evaluate"]
    tasks["retention"] >> tasks["evaluate"]  # `wait_for_downstream` covers only direct edges
