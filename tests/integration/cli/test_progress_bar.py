"""The progress bar, on a pseudo-terminal. test_connect.py also runs this file."""

import os
import pty
import re
import select
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr

import pytest
from segmill.cli import console
from segmill.cli.progress_bar import show_progress_bar
from segmill.progress import log_progress

READ_TIMEOUT_SECONDS = 60
SHOW_CURSOR, ERASE_LINE = "\x1b[?25h", "\x1b[2K"


@pytest.fixture
def terminal(monkeypatch):
    """The descriptor from which to read a pseudo-terminal's output, and the terminal as a file."""
    monkeypatch.setenv("TERM", "xterm")
    for name in ("TTY_COMPATIBLE", "TTY_INTERACTIVE", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    reader, writer = pty.openpty()
    with open(writer, "w", encoding="utf-8") as file:
        yield reader, file
    os.close(reader)


def read_until(descriptor, pattern):
    output, deadline = "", time.monotonic() + READ_TIMEOUT_SECONDS
    while not re.search(pattern, output):
        assert time.monotonic() < deadline, output[-500:]
        if select.select([descriptor], [], [], 1)[0]:
            output += os.read(descriptor, 1 << 16).decode(errors="replace")
    return output


def test_bar_counts_completed_tasks_and_is_erased(spark, terminal, tmp_path):
    (reader, file), release_path = terminal, tmp_path / "release"

    def block_last_task(batches):
        for batch in batches:
            while batch["id"][0].as_py() == 2 and not release_path.exists():
                time.sleep(0.05)
            yield batch

    def release_last_task():
        try:
            read_until(reader, r"2/3\S* tasks")
        finally:
            release_path.touch()

    frame = spark.range(0, 3, 1, 3).mapInArrow(block_last_task, "id long")
    with redirect_stderr(file), console.show_progress(), ThreadPoolExecutor() as pool:
        release = pool.submit(release_last_task)
        with show_progress_bar(spark):
            assert len(frame.collect()) == 3
        release.result()
        log_progress("Finished")
    after_bar = read_until(reader, "Finished").rpartition("tasks")[2]
    assert SHOW_CURSOR in after_bar and ERASE_LINE in after_bar


def test_no_bar_without_a_terminal_or_with_progress_disabled(terminal, tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    with open(tmp_path / "log", "w") as log_file:
        for file, is_enabled in ((log_file, True), (terminal[1], False)):
            with redirect_stderr(file), console.show_progress(is_enabled):
                assert console.find_progress_terminal() is None
