"""The class archive in the user's cache. test_crashes.py starts its drivers from it."""

import json
import subprocess
import time

import pytest
from processes import PROCESS_TIMEOUT_SECONDS, build_environment, run_process
from segmill.spark.class_archive import ClassArchive
from segmill.spark.jars import resolve_jars

BUILD_TIMEOUT_SECONDS = 800  # the build has the lowest priority, and other tests may be running


def test_first_command_builds_the_archive_and_the_next_loads_it(power_customers, tmp_path):
    if not (archive := ClassArchive.from_jars(resolve_jars())):
        pytest.skip("the class archive is disabled")
    log_path = archive.path.with_suffix(".log")
    archive.path.unlink(missing_ok=True)
    log_path.unlink(missing_ok=True)
    power_customers.to_csv(tmp_path / "in.csv", index=False)
    env = build_environment()
    del env["SPARK_SUBMIT_OPTS"]
    command = ["segmill", "segment", "in.csv", "--id", "customer", "-k", "3", "--out", "out"]

    first_run = subprocess.run(
        [*command, "--dry-run", "--json"],
        env=env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=PROCESS_TIMEOUT_SECONDS,
    )
    assert json.loads(first_run.stdout) and "in the background" in first_run.stderr
    assert not archive.path.exists()  # the command's pipes closed without waiting for the build
    deadline = time.monotonic() + BUILD_TIMEOUT_SECONDS
    while not archive.path.exists():
        assert time.monotonic() < deadline, log_path.read_text()
        time.sleep(0.5)

    env["_JAVA_OPTIONS"] = f"-Xlog:class+load:file={tmp_path}/load-%p.log"
    assert json.loads(run_process(*command, "--json", env=env, cwd=tmp_path))["customers"] == 3000
    load_log = "".join(path.read_text() for path in tmp_path.glob("load-*.log"))
    assert "org.apache.spark.sql.delta.DeltaLog source: shared objects file" in load_log
    assert f"SharedArchiveFile={archive.path}" in run_process("segmill", "prepare", env=env)
