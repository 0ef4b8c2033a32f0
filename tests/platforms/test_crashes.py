"""The commit protocol with a killed driver, concurrent drivers and a full disk."""

import re
import shlex
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest
import segmill
from helpers import REPOSITORY_ROOT, collect_labels
from processes import PROCESS_TIMEOUT_SECONDS, build_environment, start_process
from segmill.spark.class_archive import ClassArchive
from segmill.spark.jars import resolve_jars
from segmill.spark.settings import override_settings
from segmill.storage.destination import Destination
from segmill.storage.format_v1 import TABLE_COLUMNS

CUSTOMER_COUNT = 500
STORED_K = 3
CONFLICT_MESSAGE = "Another run wrote"

# Runs the command. Before the commit step STEP on TABLE, it either kills its own process group,
# or pauses until it reads a line. Arguments: kill|pause STEP TABLE|any COMMAND_ARGUMENTS...
INTERRUPTED_COMMAND_SCRIPT = """
import os, signal, sys
from segmill.cli.main import main
from segmill.storage import commit
action, step_name, target_table = sys.argv[1:4]
run_step = getattr(commit, step_name)
def interrupt_step(destination, table, *arguments):
    if target_table in ("any", table):
        if action == "kill":
            os.killpg(0, signal.SIGKILL)
        print("paused", flush=True)
        sys.stdin.readline()
    run_step(destination, table, *arguments)
setattr(commit, step_name, interrupt_step)
main(sys.argv[4:])
"""


@pytest.fixture(scope="module")
def input_path(power_customers, tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "in.csv"
    power_customers[:CUSTOMER_COUNT].to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def stored_destination(run_command, input_path, tmp_path_factory):
    """A destination with one run of `STORED_K` segments, for tests to copy."""
    destination = tmp_path_factory.mktemp("stored") / "out"
    assert run_command(*build_arguments(input_path, destination, STORED_K)).summary["k"] == STORED_K
    return destination


def build_arguments(input_path, destination, k):
    options = ["--id", "customer", "--as-of", "2026-01-01", "-k", str(k), "--json"]
    return ["segment", str(input_path), "--out", str(destination), *options]


def build_driver_environment():
    """Return the environment of a driver, which loads the class archive if there is one."""
    env, archive = build_environment(), ClassArchive.from_jars(resolve_jars())
    env["SPARK_SUBMIT_OPTS"] += " " + shlex.join(archive.acquire_jvm_flags() if archive else [])
    return env


def start_driver(*command):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return start_process(*command, env=build_driver_environment(), text=True, **pipes)


def read_verified_k(spark, input_path, destination):
    """Return the committed run's k, or None if there is no such run.

    Asserts that the run's tables, its model and the query in docs/tables.md agree.
    """
    try:
        result = segmill.read(destination)
    except segmill.InputError as error:
        assert "no complete" in str(error)
        return None
    labels = collect_labels(result)
    assert len(labels) == CUSTOMER_COUNT
    assert labels.value_counts().sort_index().tolist() == list(result.segments["size"])
    assert collect_labels(result.model.assign(input_path)).equals(labels)

    page_text = (REPOSITORY_ROOT / "docs/tables.md").read_text()
    query = re.search(r"```sql\n(SELECT.*?)```", page_text, re.DOTALL)[1]
    rows = spark.sql(query.replace("/data/segments", str(destination))).toPandas()
    assert (len(rows), rows.name.nunique()) == (CUSTOMER_COUNT, result.summary["k"])
    return result.summary["k"]


def read_stored_tables(spark, location):
    destination = Destination.from_location(spark, location)
    frames = {name: destination.read_table(name) for name in TABLE_COLUMNS}
    return {name: frame for name, frame in frames.items() if frame is not None}


def vacuum_tables(spark, location, table_names):
    """Delete every file that the tables' current versions do not reference."""
    destination = Destination.from_location(spark, location)
    settings = {
        "spark.databricks.delta.retentionDurationCheck.enabled": "false",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
    }
    with override_settings(spark, settings):
        for name in table_names:
            spark.sql(f"VACUUM {destination.get_sql_name(name)} RETAIN 0 HOURS").collect()


@pytest.mark.parametrize(
    ("step_name", "table", "expected_k"),
    [
        ("_append_rows", "segments", STORED_K),
        ("_replace_partition", "any", STORED_K),
        ("_delete_runs", "any", 4),
    ],
)
def test_killed_driver_leaves_a_complete_run_and_a_retry_deletes_stale_rows(
    spark, run_command, input_path, stored_destination, tmp_path, step_name, table, expected_k
):
    destination = shutil.copytree(stored_destination, tmp_path / "out")
    arguments = build_arguments(input_path, destination, 4)
    command = ["python", "-c", INTERRUPTED_COMMAND_SCRIPT, "kill", step_name, table, *arguments]
    with start_process(*command, env=build_driver_environment()) as driver:
        assert driver.wait(PROCESS_TIMEOUT_SECONDS) == -signal.SIGKILL
    vacuum_tables(spark, destination, ["assignments", "segments"])
    assert read_verified_k(spark, input_path, destination) == expected_k

    run_id = run_command(*arguments).summary["run_id"]
    tables = read_stored_tables(spark, destination)
    run_ids = {
        name: [row.run_id for row in frame.select("run_id").collect()]
        for name, frame in tables.items()
    }
    assert run_ids == {
        "runs": [run_id],
        "assignments": [run_id] * CUSTOMER_COUNT,
        "segments": [run_id] * 4,
        "rejects": [],
    }
    expected = segmill.segment(input_path, id="customer", k=4)
    assert collect_labels(tables["assignments"]).equals(collect_labels(expected))
    assert segmill.read(destination).segments.equals(expected.segments)


def test_driver_fails_if_another_run_commits_first(
    spark, run_command, input_path, stored_destination, tmp_path
):
    destination = shutil.copytree(stored_destination, tmp_path / "out")
    command = ["python", "-c", INTERRUPTED_COMMAND_SCRIPT, "pause", "_replace_partition", "any"]
    with start_driver(*command, *build_arguments(input_path, destination, 4)) as driver:
        assert "paused\n" in driver.stdout, driver.stderr.read()
        assert run_command(*build_arguments(input_path, destination, 5)).summary["k"] == 5
        _, stderr = driver.communicate("resume\n", PROCESS_TIMEOUT_SECONDS)
    assert driver.returncode == 1 and CONFLICT_MESSAGE in stderr, stderr
    assert read_verified_k(spark, input_path, destination) == 5


def test_concurrent_first_runs_each_commit_or_report_a_conflict(spark, input_path, tmp_path):
    destination, outcomes = tmp_path / "out", {}
    with ExitStack() as stack:
        drivers = {
            k: stack.enter_context(
                start_driver("segmill", *build_arguments(input_path, destination, k))
            )
            for k in (4, 5)
        }
        for k, driver in drivers.items():
            _, stderr = driver.communicate(timeout=PROCESS_TIMEOUT_SECONDS)
            failure = "conflict" if CONFLICT_MESSAGE in stderr else stderr
            outcomes[k] = failure if driver.returncode else "committed"

    # Timing decides the case. Both fail if each loses the race to create a different table.
    assert (outcomes[4], outcomes[5], read_verified_k(spark, input_path, destination)) in {
        ("committed", "committed", 4),
        ("committed", "committed", 5),
        ("committed", "conflict", 4),
        ("conflict", "committed", 5),
        ("conflict", "conflict", None),
    }


def test_full_disk_is_reported_and_the_stored_run_is_intact(
    spark, run_command, input_path, stored_destination, tmp_path
):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path]).returncode:
        pytest.skip("requires permission to mount a tmpfs")
    try:
        destination = shutil.copytree(stored_destination, tmp_path / "out")
        arguments = build_arguments(input_path, destination, 4)
        padding_path = tmp_path / "padding"
        padding_path.write_bytes(bytes(shutil.disk_usage(tmp_path).free - 12_000))
        command_result = run_command(*arguments)
        assert command_result.exit_code == 1, command_result
        assert "the disk is full" in command_result.stderr
        assert read_verified_k(spark, input_path, destination) == STORED_K
        padding_path.unlink()
        assert run_command(*arguments).summary["k"] == 4
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
