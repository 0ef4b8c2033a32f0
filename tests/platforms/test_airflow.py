"""The DAG in jobs/dags, run by Airflow's scheduler in its own virtual environment.

One backfill serves most tests. `segment` runs in Spark; spark_submit_mock.py records the rest.
"""

import json
import shutil
import sqlite3
import sys
import time
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path
from subprocess import STDOUT
from types import SimpleNamespace

import pytest
import segmill
import yaml
from helpers import REPOSITORY_ROOT
from processes import (
    BIN_DIRECTORY,
    build_environment,
    find_free_port,
    run_process,
    start_process,
    start_server,
)
from segmill.datasets.customers import generate_power_customers

AIRFLOW_BIN_DIRECTORY = REPOSITORY_ROOT / ".venv-airflow/bin"
AIRFLOW = AIRFLOW_BIN_DIRECTORY / "airflow"
DAG_PATH = REPOSITORY_ROOT / "jobs/dags/segmill_monthly.py"
BACKFILL_TIMEOUT_SECONDS = 600
MONTHS = ("2025-11-01", "2025-12-01", "2026-01-01")  # two are before the DAG's start_date
ROW_COUNT_BY_INPUT_MONTH = {"2025-10": 300, "2025-11": 320, "2025-12": 340}
SUBMITTED_TASK_IDS = ("value", "segment", "load", "churn", "retention", "campaign", "evaluate")
YARN_FAILURE_OUTPUT = """ERROR Client: Application diagnostics message: User application exited with status {}
Exception in thread "main" org.apache.spark.SparkException: Application application_1_0001 finished with failed status"""  # noqa: E501
FAILED_ATTEMPTS = {
    f"value-{MONTHS[0]}": [(YARN_FAILURE_OUTPUT.format(1), 1)],
    f"load-{MONTHS[1]}": [("segmill: There is no column 'meter'.", 2)],
    f"churn-{MONTHS[1]}": [(YARN_FAILURE_OUTPUT.format(2), 1)],
}
OPERATOR_SCRIPT = """
import json, os, sys
from datetime import datetime
from types import SimpleNamespace
from segmill_monthly import dag

outcomes = {}
for name, case in json.loads(sys.argv[1]).items():
    connection = {"conn_type": "spark", "host": "local[2]"}
    os.environ["AIRFLOW_CONN_SPARK_DEFAULT"] = json.dumps(connection)
    dag_run = SimpleNamespace(
        logical_date=None, run_after=datetime(2026, 5, 6), run_type=case.get("run_type", "manual")
    )
    variables = {"segmill_home": "/opt/segmill", "segmill_conf": case["directory"]}
    params = dag.params.dump() | case.get("params", {})
    context = {"dag_run": dag_run, "params": params, "var": {"value": variables}}
    task = dag.get_task("value").prepare_for_execution()
    task.render_template_fields(context)
    try:
        task.execute(context)
        outcomes[name] = task.application_args
    except Exception as error:
        outcomes[name] = f"{type(error).__name__}: {error}"
print(json.dumps(outcomes))
"""


def build_airflow_environment(directory, **overrides):
    """Return Airflow's variables, with the mock as spark-submit."""
    mock_path = directory / "bin/spark-submit"
    mock_path.parent.mkdir()
    mock_source = Path(__file__).with_name("spark_submit_mock.py").read_text()
    mock_path.write_text(f"#!{sys.executable} -S\n{mock_source}")
    mock_path.chmod(0o755)
    environment = build_environment(
        AIRFLOW_HOME=directory / "airflow",
        AIRFLOW__CORE__LOAD_EXAMPLES=False,
        MOCK_DIRECTORY=directory,
        MOCK_REAL_SPARK_SUBMIT=BIN_DIRECTORY / "spark-submit",
        PYSPARK_PYTHON=BIN_DIRECTORY / "python",
        **{"MOCK_REAL_TASKS": ""} | overrides,
    )
    return environment | {"PATH": f"{mock_path.parent}:{environment['PATH']}"}


def write_configs(directory):
    """Write a config for every task but `clv`, the files that they name, and spark.conf."""
    config_directory = directory / "conf"
    shutil.copytree(REPOSITORY_ROOT / "conf", config_directory)
    (config_directory / "clv.yaml").unlink()
    for name in ("value", "load", "churn"):
        path = config_directory / f"{name}.yaml"
        path.write_text(path.read_text().replace(".csv", "_{as_of}.csv"))
    segment_config = {
        "job": "segment",
        "input": f"{directory}/customers_{{previous_month:%Y-%m}}.csv",
        "out": f"{directory}/segment",
        "id": "customer",
        "k": 3,
        "playbook": "playbooks/power.yaml",
    }
    (config_directory / "segment.yaml").write_text(yaml.dump(segment_config))
    customers = generate_power_customers(max(ROW_COUNT_BY_INPUT_MONTH.values()))
    for month, row_count in ROW_COUNT_BY_INPUT_MONTH.items():
        customers[:row_count].to_csv(directory / f"customers_{month}.csv", index=False)
    return config_directory


def query_database(directory, query):
    with closing(sqlite3.connect(directory / "airflow/airflow.db", timeout=60)) as connection:
        return connection.execute(query).fetchall()


def get_task_states(directory):
    """Return each task's states, by ascending logical date."""
    rows = query_database(
        directory,
        "SELECT task_id, task_instance.state FROM task_instance JOIN dag_run USING (run_id) "
        "WHERE working_set ORDER BY logical_date",
    )
    return {task_id: [row[1] for row in rows if row[0] == task_id] for task_id, _ in rows}


def read_calls(directory):
    lines = (directory / "calls.jsonl").read_text().splitlines()
    return sorted(map(json.loads, lines), key=lambda call: call["start_time"])


def wait_until(condition, directory):
    deadline = time.monotonic() + BACKFILL_TIMEOUT_SECONDS
    while not condition(states := get_task_states(directory)):
        has_unexpected_failure = any(
            "failed" in states[task_id] for task_id in states.keys() - {"load", "churn"}
        )
        assert time.monotonic() < deadline and not has_unexpected_failure, (states, directory)
        time.sleep(0.5)


@pytest.fixture(scope="module")
def backfill(tmp_path_factory):
    """Backfill three months at once, and clear the two tasks that fail in the second."""
    directory, port = tmp_path_factory.mktemp("backfill"), find_free_port()
    (directory / "dags").mkdir()
    dag_source = DAG_PATH.read_text().replace("timedelta(minutes=10)", "timedelta(seconds=1)")
    (directory / "dags" / DAG_PATH.name).write_text(dag_source)
    for name, attempts in FAILED_ATTEMPTS.items():
        (directory / f"{name}.json").write_text(json.dumps(attempts))
    connection = {"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": "cluster"}}
    environment = build_airflow_environment(
        directory,
        AIRFLOW__API__BASE_URL=f"http://127.0.0.1:{port}",
        AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION=False,
        AIRFLOW__CORE__DAGS_FOLDER=directory / "dags",
        AIRFLOW__CORE__PARALLELISM=3,
        AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE=False,  # no run for the current month
        AIRFLOW_CONN_SPARK_DEFAULT=json.dumps(connection),
        AIRFLOW_VAR_SEGMILL_HOME=REPOSITORY_ROOT,
        AIRFLOW_VAR_SEGMILL_CONF=write_configs(directory),
        MOCK_REAL_TASKS="segment",
    )

    def run_airflow(arguments):
        run_process(AIRFLOW, *arguments.split(), env=environment, cwd=directory)

    def is_blocked(states):
        return all(states[task_id][1] == "failed" for task_id in ("load", "churn")) and all(
            states[task_id][2] == "success" for task_id in ("segment", "evaluate")
        )

    run_airflow("db migrate")
    run_airflow("dags reserialize")
    run_airflow(
        f"backfill create --dag-id segmill_monthly --from-date {MONTHS[0]} --to-date {MONTHS[-1]} "
        "--reprocess-behavior completed --max-active-runs 10"
    )
    with ExitStack() as stack:
        log_file = stack.enter_context(open(directory / "airflow.log", "w"))
        options = {"env": environment, "cwd": directory, "stdout": log_file, "stderr": STDOUT}
        server_arguments = f"api-server --apps execution --host 127.0.0.1 --port {port}".split()
        stack.enter_context(start_server(port, AIRFLOW, *server_arguments, **options))
        stack.enter_context(start_process(AIRFLOW, "scheduler", "--skip-serve-logs", **options))
        wait_until(is_blocked, directory)
        blocked_states, blocked_calls = get_task_states(directory), read_calls(directory)
        run_airflow("tasks clear segmill_monthly --only-failed --yes")
        wait_until(lambda states: states["load"][2] == states["churn"][2] == "success", directory)
    return SimpleNamespace(
        directory=directory,
        blocked_states=blocked_states,
        blocked_calls=blocked_calls,
        calls=read_calls(directory),
    )


def select_calls(calls, *task_ids):
    return [call for call in calls if call["task_id"] in task_ids]


def list_option_values(call, name):
    return [value for option, value in pairwise(call["arguments"]) if option == name]


@pytest.mark.parametrize("task_id", SUBMITTED_TASK_IDS)
def test_task_runs_its_months_in_order(backfill, task_id):
    calls = select_calls(backfill.calls, task_id)
    assert tuple(call["as_of"] for call in calls if not call["exit_status"]) == MONTHS
    assert all(first["end_time"] < second["start_time"] for first, second in pairwise(calls))


def test_retention_waits_for_the_previous_months_campaign_and_evaluation(backfill):
    task_ids = ("retention", "campaign", "evaluate")
    calls = select_calls(backfill.calls, *task_ids)
    expected = [(month, task_id) for month in MONTHS for task_id in task_ids]
    assert [(call["as_of"], call["task_id"]) for call in calls] == expected


def test_each_month_reads_its_input_and_starts_from_the_previous_month(backfill, spark):
    summaries = [segmill.read(backfill.directory / "segment", month).summary for month in MONTHS]
    assert [summary["customers"] for summary in summaries] == [*ROW_COUNT_BY_INPUT_MONTH.values()]
    assert [summary.get("previous_as_of") for summary in summaries] == [None, *MONTHS[:-1]]


@pytest.mark.parametrize("task_id", ["load", "churn"])
def test_status_2_is_not_retried_and_blocks_the_tasks_later_months(backfill, task_id):
    calls = select_calls(backfill.blocked_calls, task_id)
    assert tuple(call["as_of"] for call in calls) == MONTHS[:2]
    assert backfill.blocked_states[task_id] == ["success", "failed", None]


def test_status_1_is_retried(backfill):
    assert [call["exit_status"] for call in select_calls(backfill.calls, "value")] == [1, 0, 0, 0]


def test_task_without_a_config_is_skipped(backfill):
    assert backfill.blocked_states["clv"] == ["skipped"] * 3


def test_config_its_files_and_spark_properties_are_submitted(backfill):
    call, config_directory = select_calls(backfill.calls, "load")[0], backfill.directory / "conf"
    expected_uris = [(config_directory / name).as_uri() for name in ("load.yaml", "tariffs.yaml")]
    assert list_option_values(call, "--files") == [",".join(expected_uris)]
    assert call["arguments"][-3:] == ["load.yaml", "--as-of", MONTHS[0]]
    assert set(list_option_values(call, "--conf")) == {
        "spark.yarn.maxAppAttempts=1",
        "spark.driver.memory=4g",
        "spark.executor.memory=4g",
        "spark.executor.memoryOverhead=2g",
        "spark.driver.maxResultSize=2g",
        "spark.log.level=WARN",
    }


def test_operator_arguments_and_errors_in_client_mode(tmp_path):
    directory = str(REPOSITORY_ROOT / "conf")
    cases = {
        "no_logical_date": {"directory": directory},
        "as_of": {"directory": directory, "params": {"as_of": "2026-01-31"}},
        "uri": {"directory": "s3a://lake/conf/"},
        "no_configs": {"directory": str(tmp_path)},
        "undated": {"directory": directory, "run_type": "backfill"},
        "allowed": {
            "directory": directory,
            "run_type": "backfill",
            "params": {"allow_undated_input": True},
        },
    }
    stdout = run_process(
        *(AIRFLOW_BIN_DIRECTORY / "python", "-c", OPERATOR_SCRIPT, json.dumps(cases)),
        env=build_airflow_environment(tmp_path),
        cwd=DAG_PATH.parent,
    )
    outcomes, config = json.loads(stdout.splitlines()[-1]), f"{directory}/value.yaml"
    assert outcomes["no_logical_date"] == outcomes["allowed"] == [config, "--as-of", "2026-05-06"]
    assert outcomes["as_of"] == [config, "--as-of", "2026-01-31"]
    assert outcomes["uri"][0] == "s3a://lake/conf/value.yaml"
    assert outcomes["no_configs"].startswith(f"AirflowFailException: segmill_conf={tmp_path} has")
    assert outcomes["undated"].startswith(f"AirflowFailException: {config}: a backfill would")
