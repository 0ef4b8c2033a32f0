"""A progress bar for the running Spark tasks, on standard error."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pyspark.sql import SparkSession
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from segmill.cli.console import find_progress_terminal
from segmill.spark.session import is_connect_session

_POLL_INTERVAL_SECONDS = 0.25
_DISPLAY_DELAY_SECONDS = 1.0  # a bar for a shorter pass would only flicker

type TaskCounts = tuple[int, int]
"""The completed and the total tasks of the running stages. `(0, 0)` if none is running."""


@contextmanager
def show_progress_bar(spark: SparkSession) -> Iterator[None]:
    """Draw a bar for each long pass of `spark`, if progress goes to a terminal."""
    if (console := find_progress_terminal()) is None:
        yield
        return
    stop_event = threading.Event()
    with _track_tasks(spark) as get_task_counts:
        thread = threading.Thread(
            target=_draw_bars, args=(get_task_counts, console, stop_event), daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()


def _draw_bars(
    get_task_counts: Callable[[], TaskCounts], console: Console, stop_event: threading.Event
) -> None:
    # An error here means that the session has ended, which the job itself reports.
    with suppress(Exception):
        while not stop_event.wait(_POLL_INTERVAL_SECONDS):
            _draw_bar(get_task_counts, console, stop_event)


def _draw_bar(
    get_task_counts: Callable[[], TaskCounts], console: Console, stop_event: threading.Event
) -> None:
    """Draw one bar until no stage is running, and then erase it."""
    columns = ("        ", BarColumn(), MofNCompleteColumn(), "tasks", TimeElapsedColumn())
    progress = Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar_id, display_time = progress.add_task(""), time.monotonic() + _DISPLAY_DELAY_SECONDS
    try:
        while not stop_event.is_set():
            completed_count, total_count = get_task_counts()
            if not total_count:
                return
            progress.update(bar_id, completed=completed_count, total=total_count)
            if time.monotonic() >= display_time:
                progress.start()
                progress.refresh()
            stop_event.wait(_POLL_INTERVAL_SECONDS)
    finally:
        progress.live.stop()


@contextmanager
def _track_tasks(spark: SparkSession) -> Iterator[Callable[[], TaskCounts]]:
    """Yield a function that returns the task counts. Connect pushes them; classic is polled."""
    if not is_connect_session(spark):
        tracker = spark.sparkContext.statusTracker()

        def poll_tracker() -> TaskCounts:
            stages = filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))
            return _sum_counts((stage.numCompletedTasks, stage.numTasks) for stage in stages)

        yield poll_tracker
        return

    counts_by_operation: dict[str | None, TaskCounts] = {}

    def record_progress(
        stages: Any, inflight_tasks: int, operation_id: str | None, done: bool
    ) -> None:
        if done:
            counts_by_operation.pop(operation_id, None)
        else:
            counts_by_operation[operation_id] = _sum_counts(
                (stage.num_completed_tasks, stage.num_tasks) for stage in stages or ()
            )

    handler: Any = record_progress
    spark.registerProgressHandler(handler)
    try:
        yield lambda: _sum_counts(counts_by_operation.copy().values())
    finally:
        spark.removeProgressHandler(handler)


def _sum_counts(counts: Iterable[TaskCounts]) -> TaskCounts:
    pairs = list(counts)
    return sum(completed for completed, _ in pairs), sum(total for _, total in pairs)
