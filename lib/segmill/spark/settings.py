"""Temporary session settings, which threads may overlap. A platform may refuse any of them."""

import threading
from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
_BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
_LARGE_ROW_BATCH_BYTES = 4 << 20  # a block or two, yet no limit that slows another thread's query
_ASSUMED_CONNECT_CORES = 64  # Spark Connect does not expose its parallelism


@dataclass
class _OverriddenSetting:
    """`user_value` is None if the user has not set it. `requests` has each open context's value."""

    user_value: str | None
    applied_value: str | None
    requests: dict[object, str] = field(default_factory=dict)


_lock = threading.RLock()
_overridden: dict[tuple[Hashable, str], _OverriddenSetting] = {}  # by session id and name


@contextmanager
def override_settings(spark: SparkSession, overrides: Mapping[str, str]) -> Iterator[None]:
    """Apply those `overrides` that the platform allows, until the last context that has them exits.

    Where contexts overlap, the smallest batch limit applies, and otherwise the latest value.
    """
    token = object()
    try:
        _update_settings(spark, token, overrides)
        yield
    finally:
        try:
            _update_settings(spark, token, dict.fromkeys(overrides))
        except KeyboardInterrupt:
            _update_settings(spark, token, dict.fromkeys(overrides))
            raise


def configure_scan(spark: SparkSession, batch_rows: int) -> AbstractContextManager[None]:
    """Return a context in which Arrow batches have at most `batch_rows` rows and no byte limit.

    Spark's byte limit measures the whole batch after every row, which doubles a pass's cost. It is
    used only if `batch_rows` is 0, for few and large rows.
    """
    # The JVM never compiles a longer method, and 60 columns are enough to generate one.
    overrides = {"spark.sql.codegen.hugeMethodLimit": "8000"}
    if not batch_rows:
        return override_settings(spark, overrides | {_BATCH_BYTES: str(_LARGE_ROW_BATCH_BYTES)})
    with suppress(PySparkException):
        session_rows = int(spark.conf.get(BATCH_ROWS) or 0)
        overrides[BATCH_ROWS] = str(
            min(batch_rows, session_rows) if session_rows > 0 else batch_rows
        )
        overrides[_BATCH_BYTES] = str(2**31 - 1)
    return override_settings(spark, overrides)


def get_core_count(spark: SparkSession) -> int:
    """Return the number of tasks that can run at once."""
    with suppress(PySparkException):
        return spark.sparkContext.defaultParallelism
    return _ASSUMED_CONNECT_CORES


def compute_partition_count(spark: SparkSession, size: int, partition_size: int) -> int:
    """Return the lowest multiple of the core count that keeps partitions below `partition_size`."""
    core_count = get_core_count(spark)
    return core_count * (1 + size // (core_count * partition_size))


def _update_settings(spark: SparkSession, token: object, values: Mapping[str, str | None]) -> None:
    """Record the `values` that the context `token` requests; None withdraws one. Idempotent."""
    # Several Python objects may wrap one JVM session.
    session_id = getattr(spark, "session_id", None) or spark._jsparkSession.hashCode()
    with _lock:
        for name, value in values.items():
            if value is not None or (session_id, name) in _overridden:
                with suppress(PySparkException):
                    _update_setting(spark, (session_id, name), token, value)


def _update_setting(
    spark: SparkSession, key: tuple[Hashable, str], token: object, value: str | None
) -> None:
    name = key[1]
    current_value = spark.conf.get(name, None)
    setting = _overridden.setdefault(key, _OverriddenSetting(current_value, current_value))
    if current_value != setting.applied_value and current_value not in setting.requests.values():
        setting.user_value = current_value  # the user has changed it meanwhile
    requests = {other: text for other, text in setting.requests.items() if other is not token}
    if value is not None:
        setting.requests[token] = requests[token] = value
    new_value = [setting.user_value, *requests.values()][-1]
    if requests and name in (BATCH_ROWS, _BATCH_BYTES):
        new_value = min(requests.values(), key=int)
    # If the call below is interrupted, `setting` accounts for both the old and the new value.
    setting.applied_value = new_value
    if new_value is None and current_value is not None:
        spark.conf.unset(name)
    elif new_value is not None and new_value != current_value:
        spark.conf.set(name, new_value)
    setting.requests = requests
    if not requests:
        del _overridden[key]
