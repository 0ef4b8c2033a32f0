"""What the command prints: progress on standard error, results on standard output."""

import json
import logging
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table

from segmill.progress import logger

_REDIRECTED_WIDTH = 150
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class _ProgressHandler(logging.Handler):
    """Prints each message on standard error, after the elapsed time."""

    def __init__(self) -> None:
        super().__init__()
        self._start_time = time.monotonic()
        self.console = _create_console(stderr=True)

    def emit(self, record: logging.LogRecord) -> None:
        elapsed_seconds = time.monotonic() - self._start_time
        line = f"{elapsed_seconds:5.0f} s  {_sanitize_text(record.getMessage())}"
        self.console.print(line, style="dim", soft_wrap=True)


@contextmanager
def show_progress(is_enabled: bool = True) -> Iterator[None]:
    """Print the `segmill` logger's messages within this context, or discard them."""
    handler = _ProgressHandler() if is_enabled else logging.NullHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)


def find_progress_terminal() -> Console | None:
    """Return the console of `show_progress`, if there is one and it is an interactive terminal."""
    consoles = (item.console for item in logger.handlers if isinstance(item, _ProgressHandler))
    return next((item for item in consoles if item.is_interactive and item.file.isatty()), None)


def get_width() -> int:
    """Return the width of standard output, in characters."""
    return _create_console().width


def print_json(value: Mapping[str, object]) -> None:
    """Print `value` as one line of JSON."""
    print(json.dumps(value, default=str))


def print_line(text: str) -> None:
    """Print `text` without wrapping it."""
    _create_console().print(_sanitize_text(text), soft_wrap=True)


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], text_column_count: int = 1
) -> None:
    """Print a table whose first `text_column_count` columns are left-aligned."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        is_text = index < text_column_count
        table.add_column(
            _sanitize_text(title), justify="left" if is_text else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(_sanitize_text, row))
    _create_console().print(table)


def _create_console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _REDIRECTED_WIDTH
    return console


def _sanitize_text(text: str) -> str:
    """Replace control characters, so that a user's cell cannot send terminal escape codes."""
    return _CONTROL_CHARACTER.sub(" ", text)
