"""Ignores warnings temporarily, without leaving a filter behind when threads overlap."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


@contextmanager
def ignore_warnings(message: str = "", category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore the warnings of `category` whose text starts with the pattern `message`.

    The filters belong to the process, so one thread at a time is inside such a context.
    """
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message, category)
        yield


def ignore_pandas_version_warning() -> None:
    """Ignore PySpark's warning about pandas 3 permanently. Jobs pass Spark only Arrow tables."""
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
