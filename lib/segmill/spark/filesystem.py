"""Decides which file system a path is on, and reads and writes single files on any of them."""

import glob
import os
import re
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from segmill.errors import InputError, SegmillError
from segmill.locations import Location, LocationKind, LocationLike, is_databricks_runtime
from segmill.redaction import redact_secrets
from segmill.spark.frames import collect_arrow
from segmill.spark.session import is_connect_session, is_local_session, spark_session
from segmill.spark.settings import get_core_count

SPARK_ERRORS = (PySparkException, Py4JJavaError)

_EXPLICITLY_LOCAL = re.compile(r"file:|\.\.?(/|$)|~")
_GLOB_CHARACTER = re.compile(r"([*?\[\]{}\\])")
_DBFS_MOUNT = "/dbfs/"
_COPY_BUFFER_BYTES = 1 << 16
_MAX_PROBE_TASKS = 16

# Asking a Spark Connect server costs a query, and its answer does not change.
_server_file_systems: weakref.WeakKeyDictionary[SparkSession, str | None] = (
    weakref.WeakKeyDictionary()
)


class UnsupportedFileSystemError(InputError):
    """The session can write tables to a file system, but not single files."""


@dataclass(frozen=True)
class RemoteFile:
    """A small file that only Spark can open."""

    spark: SparkSession
    location: Location

    def __str__(self) -> str:
        return str(self.location)

    def read_bytes(self) -> bytes:
        """Return the file's content. Raise `OSError` if there is no such file."""
        with suppress(AnalysisException):
            files = self.spark.read.load(escape_glob(self.location.spark_path), "binaryFile")
            if len(rows := files.select("content").take(2)) == 1:
                return bytes(rows[0][0])
        raise FileNotFoundError(0, "No such file")


def format_cause(error: Exception) -> str:
    """Return the first line of `error`, or its type, without secrets or a final period."""
    text = str(getattr(error, "java_exception", error)).strip() or type(error).__name__
    return redact_secrets(text.splitlines()[0]).rstrip(".")


def escape_glob(path: str) -> str:
    """Return a Hadoop glob that matches only `path`."""
    return _GLOB_CHARACTER.sub(r"\\\1", path)


def open_file(value: LocationLike) -> Path | RemoteFile:
    """Return the config, playbook or tariff file at `value`. Only a remote one starts Spark."""
    location = Location.parse_path(value)
    return location.local_path or RemoteFile(spark_session(), location)


def resolve_table_location(spark: SparkSession, value: LocationLike) -> Location:
    """Return the location of an input or a destination.

    As in Spark, a path without a scheme is on the default file system. The exceptions are a path
    that starts with `./` or `~`, and one that only the driver's disk has.
    """
    location = Location.parse(value)
    if isinstance(value, Location) or not (cluster := _find_cluster_location(spark, location)):
        return location
    if not os.path.exists(location.text) and not glob.glob(location.text, recursive=True):
        return cluster
    if location.text.startswith(_DBFS_MOUNT):  # both name the same files
        return cluster
    if read_file_sizes(spark, cluster.spark_path, max_count=1):
        raise InputError(
            f"{location} exists on the driver's disk and on the cluster. "
            f"Write {location.spark_path} or {cluster}."
        )
    return location


def resolve_output_file(spark: SparkSession, value: LocationLike) -> Location:
    """Return the location of an export or a report.

    A path without a scheme is on the driver's disk, unless that is discarded after the job.
    """
    location = Location.parse_path(value)
    if isinstance(value, Location) or not _is_cluster_deploy_mode(spark):
        return location
    location = _find_cluster_location(spark, location) or location
    check_shared_path(spark, location)
    return location


def read_file_sizes(
    spark: SparkSession, pattern: str, max_count: int | None = None
) -> dict[str, int]:
    """Return the bytes of each file that Spark finds at or below the glob `pattern`, by URI."""
    try:
        files = spark.read.load(pattern, "binaryFile", recursiveFileLookup=True)
        files = files.select("_metadata.file_path", "length")
        rows = collect_arrow(files.limit(max_count) if max_count else files).to_pylist()
    except AnalysisException:
        return {}
    return {unquote(row["file_path"]): row["length"] for row in rows}


def check_shared_path(spark: SparkSession, location: Location) -> None:
    """Raise `InputError` if `location` is a local path that the executors do not share.

    Each would write its part of a table to its own disk, and the commit would still succeed.
    """
    if location.kind is not LocationKind.LOCAL or is_local_session(spark):
        return
    path = Path(location.spark_path.removeprefix("file:"))
    directory = next(parent for parent in (path, *path.parents) if parent.is_dir())
    with tempfile.NamedTemporaryFile("w", dir=directory, prefix="segmill-probe-") as probe:
        print("probe", file=probe, flush=True)
        os.chmod(probe.name, 0o644)  # executors may run as another user
        task_count = min(get_core_count(spark), _MAX_PROBE_TASKS)
        with suppress(*SPARK_ERRORS):
            lines = spark.read.text(escape_glob(f"file:{probe.name}"))
            if len(reduce(type(lines).union, [lines] * task_count).collect()) == task_count:
                return
    raise InputError(
        f"Cannot write to {location}: it is on the driver's disk, which the executors do not "
        "share. Choose a URI, a Volume, a catalog name or a directory that every node mounts."
    )


@contextmanager
def stage_file(spark: SparkSession | None, location: Location) -> Iterator[Path]:
    """Yield a temporary path to write, and then replace `location` with that file.

    `spark` defaults to the active session, and is used only for a remote `location`.
    """
    path, temporary_name = location.local_path, f".{uuid.uuid4().hex}{location.extension}"
    try:
        if path and location.kind is LocationKind.LOCAL:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                yield path.with_name(temporary_name)
                path.with_name(temporary_name).replace(path)
            finally:
                path.with_name(temporary_name).unlink(missing_ok=True)
            return
        with tempfile.TemporaryDirectory() as directory:
            yield (staged_path := Path(directory, "content"))
            if path:  # a Volume allows only sequential writes, which rules out a zip file
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(staged_path, path)
            else:
                _upload_file(spark or spark_session(), staged_path, location, temporary_name)
    except OSError as error:
        raise InputError(f"Cannot write {location}: {error.strerror}.") from None


def write_text_file(spark: SparkSession | None, location: Location, text: str) -> None:
    """Replace the file at `location` with `text`, as `stage_file` does."""
    with stage_file(spark, location) as path:
        path.write_text(text, "utf-8")


def supports_file_writes(spark: SparkSession, location: Location) -> bool:
    """Return False for a URI outside the default file system of a Spark Connect server.

    The server copies files only to that one, whatever the session's settings.
    """
    if location.kind is not LocationKind.URI or not is_connect_session(spark):
        return True
    return _get_uri_root(location.text) == _get_default_file_system(spark)


def check_file_writes_supported(spark: SparkSession, location: Location) -> None:
    """Raise `InputError` unless `supports_file_writes`."""
    if not supports_file_writes(spark, location):
        raise UnsupportedFileSystemError(
            f"Cannot write {location}: Spark Connect writes single files only to the server's "
            "default file system. Choose a Volume, a path there, or a local file."
        )


def check_volume_available(spark: SparkSession, location: Location) -> None:
    """Raise `InputError` for a Volume on a Spark that would create it as a plain directory."""
    is_unmounted = location.kind is LocationKind.VOLUME and not location.local_path
    if is_unmounted and _get_default_file_system(spark) not in ("dbfs:", None):
        raise InputError(
            f"{location} is a Unity Catalog volume, and this Spark has no access to volumes. "
            "Run on Databricks, or choose another location."
        )


def _find_cluster_location(spark: SparkSession, location: Location) -> Location | None:
    """Return a path without a scheme as a URI on the default file system, unless that is local."""
    text = location.text
    if location.kind is not LocationKind.LOCAL or _EXPLICITLY_LOCAL.match(text):
        return None
    file_system = _get_default_file_system(spark)
    if file_system in ("file:", None):
        return None
    if file_system == "dbfs:":  # a notebook's working directory is in /Workspace
        is_workspace_file = not text.startswith("/") or text.startswith("/Workspace/")
        uri = "dbfs:" + re.sub(f"^{_DBFS_MOUNT}", "/", text)
        return None if is_workspace_file else Location(uri, LocationKind.CLUSTER)
    if text.startswith("/"):
        return Location(f"{file_system}{text}", LocationKind.CLUSTER)
    if is_connect_session(spark):  # the server's working directory is unknown
        return None
    directory = _get_hadoop_file_system(spark, "/").getWorkingDirectory().toString()
    return Location(directory, LocationKind.CLUSTER).join(text)


def _get_default_file_system(spark: SparkSession) -> str | None:
    """Return the scheme and authority of `fs.defaultFS`; None if the server does not say."""
    if is_databricks_runtime():
        return "dbfs:"
    if not is_connect_session(spark):
        return _get_uri_root(_get_hadoop_file_system(spark, "/").getUri().toString())
    with suppress(PySparkException):
        if spark not in _server_file_systems:
            uri = spark.sql("SET fs.defaultFS").collect()[0]["value"]
            _server_file_systems[spark] = _get_uri_root(uri) if urlsplit(uri).scheme else None
    return _server_file_systems.get(spark)


def _get_uri_root(uri: str) -> str:
    scheme, authority = urlsplit(uri)[:2]
    return f"{scheme}://{authority}" if authority else f"{scheme}:"


def _is_cluster_deploy_mode(spark: SparkSession) -> bool:
    if is_connect_session(spark) or is_databricks_runtime():
        return False
    conf = spark.sparkContext.getConf()
    # On Kubernetes, the driver's pod submits the application again in client mode.
    is_in_pod = conf.get("spark.kubernetes.submitInDriver") == "true"
    return is_in_pod or conf.get("spark.submit.deployMode") == "cluster"


def _get_hadoop_file_system(spark: SparkSession, uri: str) -> Any:
    configuration = spark._jsparkSession.sessionState().newHadoopConf()
    return _build_hadoop_path(spark, uri).getFileSystem(configuration)


def _build_hadoop_path(spark: SparkSession, *parts: object) -> Any:
    return getattr(spark._jvm, "org.apache.hadoop.fs.Path")(*parts)


def _upload_file(spark: SparkSession, path: Path, location: Location, temporary_name: str) -> None:
    """Copy `path` to `location` with Spark's own credentials."""
    check_volume_available(spark, location)
    try:
        if is_connect_session(spark):
            _upload_through_connect(spark, path, location)
            return
        file_system = _get_hadoop_file_system(spark, location.spark_path)
        target = _build_hadoop_path(spark, location.spark_path)
        temporary = _build_hadoop_path(spark, target.getParent(), temporary_name)
        # A stream, as for the tables. S3A's `copyFromLocalFile` uses another HTTP client.
        source = getattr(spark._jvm, "java.io.FileInputStream")(str(path))
        streams = getattr(spark._jvm, "org.apache.hadoop.io.IOUtils")
        streams.copyBytes(source, file_system.create(temporary), _COPY_BUFFER_BYTES, True)
        file_system.delete(target, False)  # a rename does not replace a file
        if not file_system.rename(temporary, target):
            raise SegmillError(f"Could not rename {temporary_name} to {location}. Run it again.")
    except SPARK_ERRORS as error:
        raise SegmillError(f"Could not write {location}: {format_cause(error)}.") from error


def _upload_through_connect(spark: SparkSession, path: Path, location: Location) -> None:
    check_file_writes_supported(spark, location)
    uri = location.spark_path
    try:
        spark.copyFromLocalToFs(str(path), "/" + uri.removeprefix(_get_uri_root(uri)).lstrip("/"))
    except Exception as error:  # PySpark does not convert this call's gRPC errors
        cause = redact_secrets(" ".join(str(error).split()))
        raise UnsupportedFileSystemError(
            f"The server refused to write {location}: {cause}"
        ) from error
