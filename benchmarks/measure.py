"""Measures a call's wall time and peak memory, and formats the result rows."""

import gc
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil
import pyarrow as pa

HEADER = ["case", "s", "peer", "peer s", "speed", "MB driver / all", "quality: segmill, peer"]
MEMORY_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Measurement:
    """One call's wall time and peak resident memory."""

    seconds: float
    driver_mb: int  # the Python driver
    total_mb: int  # including the JVM and its Python workers


@dataclass(frozen=True)
class Timing(Measurement):
    """One side's median time, peak memory and median quality figures over its repeats."""

    quality: dict[str, float]


@dataclass(frozen=True)
class ResultRow:
    """One printed row. It shows the quality figures that both sides have."""

    label: str
    timing: Timing
    peer_name: str = ""
    peer_timing: Timing | None = None

    def format_cells(self):
        """Return the text of each column of `HEADER`."""
        timing, peer = self.timing, self.peer_timing
        sides = [timing, peer] if peer else [timing]
        figures = (
            f"{name} {', '.join(_format_figure(side.quality[name]) for side in sides)}"
            for name in timing.quality
            if name in sides[-1].quality
        )
        return [
            self.label,
            f"{timing.seconds:.2f}",
            self.peer_name,
            f"{peer.seconds:.2f}" if peer else "",
            f"{peer.seconds / timing.seconds:.2f}x" if peer else "",
            f"{timing.driver_mb} / {timing.total_mb}",
            "; ".join(figures),
        ]


def measure_call(function, is_subprocess=False):
    """Return the output and the `Measurement` of `function()`, while a thread polls memory.

    With `is_subprocess`, only the processes that the call starts are counted.
    """
    gc.collect()
    pa.default_memory_pool().release_unused()
    root, stop_event = psutil.Process(), threading.Event()
    excluded = {root, *root.children(recursive=True)} if is_subprocess else set()
    peak_driver_bytes = peak_total_bytes = 0

    def poll_memory():
        nonlocal peak_driver_bytes, peak_total_bytes
        while True:
            driver_bytes = total_bytes = 0
            for process in {root, *root.children(recursive=True)} - excluded:
                with suppress(psutil.Error):  # it has exited, and may remain as a zombie
                    size = process.memory_info().rss
                    total_bytes += size
                    is_driver = _is_python_driver(process) if is_subprocess else process == root
                    driver_bytes += size * is_driver
            peak_driver_bytes = max(peak_driver_bytes, driver_bytes)
            peak_total_bytes = max(peak_total_bytes, total_bytes)
            if stop_event.wait(MEMORY_POLL_SECONDS):
                return

    poller = threading.Thread(target=poll_memory, daemon=True)
    poller.start()
    try:
        start_time = time.perf_counter()
        output = function()
        seconds = time.perf_counter() - start_time
    finally:
        stop_event.set()
        poller.join()
    return output, Measurement(seconds, peak_driver_bytes >> 20, peak_total_bytes >> 20)


def _is_python_driver(process):
    """Return whether `process` is `python -m segmill` or a script, as opposed to a worker."""
    executable, *arguments = process.cmdline() or [""]
    is_script = any(argument.endswith(".py") for argument in arguments[:1])
    return "python" in executable.rpartition("/")[2] and (is_script or "segmill" in arguments[:2])


def _format_figure(number):
    return f"{number:,.0f}" if number == round(number) else f"{number:.4f}"
