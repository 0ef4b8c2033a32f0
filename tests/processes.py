"""Starts the programs and servers that the platform tests need, all on this machine."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

BIN_DIRECTORY = Path(sys.executable).parent
PROCESS_TIMEOUT_SECONDS = 900
SERVER_START_TIMEOUT_SECONDS = 120
_MAX_OUTPUT_CHARACTERS = 6000


def build_environment(bin_directory=BIN_DIRECTORY, **overrides):
    """Return this process's variables without Spark's, with `bin_directory` first in PATH."""
    inherited = {name: value for name, value in os.environ.items() if "SPARK" not in name}
    defaults = {
        "PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}",
        "SPARK_LOCAL_IP": "127.0.0.1",
        # Short jobs finish sooner without the C2 compiler.
        "SPARK_SUBMIT_OPTS": "-XX:+UseParallelGC -XX:TieredStopAtLevel=1",
    }
    return inherited | defaults | {name: str(value) for name, value in overrides.items()}


def run_process(*command, env=None, **popen_options):
    """Run `command`, assert that it exits with 0, and return its standard output."""
    process = subprocess.run(
        list(map(str, command)),
        env=env or build_environment(),
        capture_output=True,
        text=True,
        timeout=PROCESS_TIMEOUT_SECONDS,
        **popen_options,
    )
    assert process.returncode == 0, (
        process.stdout[-_MAX_OUTPUT_CHARACTERS:] + process.stderr[-_MAX_OUTPUT_CHARACTERS:]
    )
    return process.stdout


def find_free_port():
    """Return a loopback port that nothing is listening on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def start_process(*command, **popen_options):
    """Start `command` in a new process group, and kill the group on exit."""
    with subprocess.Popen(
        list(map(str, command)), start_new_session=True, **popen_options
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def start_server(port, *command, **popen_options):
    """As `start_process`, but first wait until the server accepts connections on `port`."""
    with start_process(*command, **popen_options) as process:
        deadline = time.monotonic() + SERVER_START_TIMEOUT_SECONDS
        while not _is_listening(port):
            assert process.poll() is None, f"{command[0]} exited with {process.returncode}"
            assert time.monotonic() < deadline, f"{command[0]} is not listening on port {port}"
            time.sleep(0.2)
        yield


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
