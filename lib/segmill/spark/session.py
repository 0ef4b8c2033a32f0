"""Provides a quiet Spark session that can write Delta, however segmill was started."""

import logging
import os
import shlex
import sys
import threading
from pathlib import Path

import pyspark
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from segmill.errors import SegmillError
from segmill.locations import is_databricks_runtime
from segmill.progress import log_progress
from segmill.spark import daemon
from segmill.spark.class_archive import ClassArchive
from segmill.spark.jars import find_java, resolve_jars

_MIN_SPARK_MAJOR_VERSION = 4
_CREATION_LOCK = threading.Lock()
_DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
_DEFAULT_SETTINGS = {
    "spark.app.name": "segmill",
    "spark.log.level": "OFF",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.legacy.javaCharsets": "true",  # GBK and the Windows code pages
    # The logs of segmill's tables are tiny; Delta's default replays them in 50 tasks.
    "spark.databricks.delta.snapshotPartitions": "1",
    # Otherwise each commit runs a query to copy the table's file list into its checksum file.
    "spark.databricks.delta.allFilesInCrc.enabled": "false",
    # With ICU, the first call of lower or upper in a JVM spends two seconds on building a table.
    "spark.sql.icu.caseMappings.enabled": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
_LOCAL_MODE_SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.sql.ui.explainMode": "simple",  # each query is explained for the UI, even without one
    "spark.ui.liveUpdate.period": "0",  # otherwise the progress bar misses simultaneous tasks
    "spark.sql.shuffle.partitions": str(max(16, 2 * (os.cpu_count() or 1))),
    "spark.rdd.compress": "false",  # cached readings hardly compress when they spill to disk
    # With isolation, a task's code generator looks up each class name over RPC.
    "spark.sql.artifact.isolation.enabled": "false",
}


def spark_session(
    packages: tuple[str, ...] = (), disable_c2_compiler: bool = False
) -> SparkSession:
    """Return the active Spark session, or start one with Delta Lake.

    Args:
        packages: Maven coordinates of further jars for a new session.
        disable_c2_compiler: Skip the JVM's optimizing compiler, which small inputs never repay.
    """
    check_spark_version(pyspark.__version__)
    with _CREATION_LOCK:
        spark = _find_running_session() or _create_session(packages, disable_c2_compiler)
    check_spark_version(spark.version)  # a Connect server may be older than its client
    return spark


def check_spark_version(version: str) -> None:
    """Raise `SegmillError` if segmill does not run on the Spark release `version`."""
    if int(version.partition(".")[0]) < _MIN_SPARK_MAJOR_VERSION:
        raise SegmillError(
            f"The Spark version is {version}; segmill needs {_MIN_SPARK_MAJOR_VERSION}.0 or later. "
            "On Databricks, choose Runtime 17.3 or later. Elsewhere, upgrade the cluster, or run "
            'on one machine after pip install ".[spark]".'
        )


def _find_running_session() -> SparkSession | None:
    """Return this thread's active session or, since a new thread has none, the default one."""
    try:
        spark = SparkSession.active()
    except PySparkRuntimeError:
        return None
    return spark if is_connect_session(spark) or spark.sparkContext._jsc else None


def _create_session(packages: tuple[str, ...], disable_c2_compiler: bool) -> SparkSession:
    if _is_remote():
        return SparkSession.builder.getOrCreate()

    for logger_name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(logger_name).disabled = True
    if is_spark_submit():
        SparkContext._ensure_initialized()
        added_jars = _add_delta_to_running_jvm(packages)
    else:
        added_jars = _launch_jvm(packages, disable_c2_compiler)
    conf = SparkConf()
    is_local_mode = _is_local_master(conf.get("spark.master", "local"))
    local_defaults = _LOCAL_MODE_SETTINGS | _get_daemon_settings() if is_local_mode else {}
    for name, value in (_DEFAULT_SETTINGS | local_defaults).items():
        conf.setIfMissing(name, value)
    extensions = filter(None, conf.get("spark.sql.extensions", "").split(","))
    conf.set("spark.sql.extensions", ",".join(dict.fromkeys([*extensions, _DELTA_EXTENSION])))
    spark = SparkSession.builder.config(conf=conf).getOrCreate()
    if not is_local_mode:
        add_jars(spark, added_jars)
    return spark


def add_jars(spark: SparkSession, jars: list[Path]) -> None:
    """Make the driver's `jars` available to the queries and executors of a classic session."""
    for jar in jars:
        spark.sql(f"ADD JAR '{jar.as_uri()}'")


def is_spark_submit() -> bool:
    """Return whether spark-submit started this process, and so the JVM."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_connect_session(spark: SparkSession) -> bool:
    """Return whether `spark` is a Spark Connect client, which has no JVM."""
    return "connect" in type(spark).__module__


def is_local_session(spark: SparkSession) -> bool:
    """Return whether the driver's JVM, on this machine, also runs the tasks."""
    is_remote = _is_remote() or is_connect_session(spark)
    return not is_remote and _is_local_master(spark.sparkContext.master or "")


def will_configure_jvm() -> bool:
    """Return whether `spark_session` would launch a JVM with segmill's own flags."""
    is_provided = _is_remote() or is_spark_submit() or SparkContext._gateway is not None
    return not is_provided and "SPARK_SUBMIT_OPTS" not in os.environ


def build_jvm_flags(disable_c2_compiler: bool) -> list[str]:
    """Return the flags of a JVM that segmill launches, except those of the class archive."""
    # At the default metaspace size, loading Spark's classes causes several full collections.
    flags = ["-XX:+UseParallelGC", "-XX:MetaspaceSize=256m"]
    if sys.platform == "linux":  # a growing heap otherwise takes a page fault for every 4 kB
        flags.append("-XX:+UseTransparentHugePages")
    return [*flags, "-XX:TieredStopAtLevel=1"] if disable_c2_compiler else flags


def stop_jvm(spark: SparkSession) -> int:
    """Stop `spark` and the JVM that this process launched, and return the JVM's exit code."""
    spark.stop()
    assert SparkContext._gateway is not None
    process = SparkContext._gateway.proc
    process.stdin.close()  # the JVM exits at the end of its input
    return process.wait()


def _is_local_master(master: str) -> bool:
    return master.split("[")[0] == "local"


def _is_remote() -> bool:
    return "SPARK_REMOTE" in os.environ or is_databricks_runtime()


def _launch_jvm(packages: tuple[str, ...], disable_c2_compiler: bool) -> list[Path]:
    find_java()
    jars = resolve_jars(packages)
    log_progress("Starting Spark")
    if SparkContext._gateway is not None:  # a stopped session leaves its JVM running
        return jars
    if has_own_flags := will_configure_jvm():
        archive = ClassArchive.from_jars(jars)
        archive_flags = archive.acquire_jvm_flags() if archive else []
        jvm_flags = [*build_jvm_flags(disable_c2_compiler), *archive_flags]
        os.environ["SPARK_SUBMIT_OPTS"] = shlex.join(jvm_flags)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_DRIVER_MEMORY", "3g")
    conf = SparkConf().set("spark.driver.extraClassPath", os.pathsep.join(map(str, jars)))
    try:
        with open(os.environ.get("SEGMILL_SPARK_LOG", os.devnull), "ab") as log_file:
            gateway = launch_gateway(conf, {"stdout": log_file, "stderr": log_file})
        SparkContext._ensure_initialized(gateway=gateway)
    except Exception as error:
        raise SegmillError(
            "Spark did not start. It needs Java 25, or Java 17 before Spark 4.2; to see why, set "
            "SEGMILL_SPARK_LOG to a file name and run again."
        ) from error
    finally:
        if has_own_flags:  # a child process would take them for the user's
            del os.environ["SPARK_SUBMIT_OPTS"]
    return jars


def _add_delta_to_running_jvm(packages: tuple[str, ...]) -> list[Path]:
    """Add the jars to the class loader of spark-submit's JVM, unless it has Delta."""
    jvm = SparkContext._jvm
    assert jvm is not None
    class_loader = jvm.Thread.currentThread().getContextClassLoader()
    has_delta = class_loader.getResource(_DELTA_EXTENSION.replace(".", "/") + ".class") is not None
    jars = [] if has_delta else resolve_jars(packages)
    for jar in jars:
        class_loader.addURL(jvm.java.net.URL(jar.as_uri()))
    return jars


def _get_daemon_settings() -> dict[str, str]:
    """Return the setting of segmill's worker daemon, unless segmill is in a zip file.

    Spark ships a zip to its workers only after their daemon has started.
    """
    is_installed = Path(daemon.__file__).is_file()
    return {"spark.python.daemon.module": daemon.__name__} if is_installed else {}
