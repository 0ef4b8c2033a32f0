"""Reads a database table or query through JDBC."""

import os
import re

from pyspark.sql import DataFrame, SparkSession

from segmill.errors import InputError, SegmillError
from segmill.options.inputs import JdbcOptions
from segmill.options.serialization import serialize_value
from segmill.redaction import redact_secrets, strip_jdbc_url
from segmill.spark.jars import POSTGRESQL_PACKAGE, resolve_jars
from segmill.spark.session import add_jars, is_connect_session
from segmill.spark.settings import override_settings

_MIN_SECRET_LENGTH = 6  # masking shorter property values, such as "true", would garble messages
# Java finds a driver by its URL only if the jar was on the class path when the JVM started.
_DRIVER_CLASSES = {
    "postgresql": "org.postgresql.Driver",
    "mysql": "com.mysql.cj.jdbc.Driver",
    "mariadb": "org.mariadb.jdbc.Driver",
    "oracle": "oracle.jdbc.OracleDriver",
    "sqlserver": "com.microsoft.sqlserver.jdbc.SQLServerDriver",
}
_MISSING_DRIVER = re.compile(r"No suitable driver|ClassNotFoundException")


def read_database(spark: SparkSession, jdbc: JdbcOptions) -> DataFrame:
    """Connect to `jdbc.url` and return its table or query. Errors never contain the password."""
    if bool(jdbc.table) == bool(jdbc.query):
        raise InputError("A database input needs exactly one of 'table' and 'query'.")
    if jdbc.password_env and jdbc.password_env not in os.environ:
        raise InputError(f"Set the environment variable {jdbc.password_env} to the password.")
    password = os.environ.get(jdbc.password_env or "")
    reader_options = build_reader_options(jdbc, password)
    try:
        return _load_with_driver(spark, reader_options)
    except SegmillError:
        raise
    except Exception as error:
        cause = _redact_connection(_extract_root_cause(spark, error), jdbc, password)
        cause = cause.removeprefix("Caused by").strip(": ")
        if _MISSING_DRIVER.search(cause):
            cause = f"its JDBC driver is missing ({cause}). " + (
                "Install the driver's jar on the Spark Connect server or the cluster."
                if is_connect_session(spark)
                else "Name the driver's Maven package in SEGMILL_PACKAGES, and its class as "
                "'driver' in 'properties'."
            )
        raise InputError(f"Cannot read {format_database_name(jdbc)}: {cause}") from None


def format_database_name(jdbc: JdbcOptions) -> str:
    """Return the URL and table of `jdbc`, without secrets, as a run records them."""
    return str(serialize_value(jdbc, "input"))


def build_reader_options(jdbc: JdbcOptions, password: str | None) -> dict[str, str]:
    """Return the options of Spark's JDBC reader, which stream the rows in batches."""
    optional = {"dbtable": jdbc.table, "query": jdbc.query, "user": jdbc.user, "password": password}
    if _get_subprotocol(jdbc.url) == "mysql" and "useCursorFetch=" not in jdbc.url:
        optional["useCursorFetch"] = "true"  # otherwise the driver buffers the whole result
    return (
        {"url": jdbc.url, "fetchsize": "10000"}
        | {name: value for name, value in optional.items() if value}
        | jdbc.properties
    )


def _get_subprotocol(url: str) -> str:
    return url.removeprefix("jdbc:").partition(":")[0]


def _load_with_driver(spark: SparkSession, reader_options: dict[str, str]) -> DataFrame:
    """Load with the session's own driver, else by its class name, else after adding its jar."""
    subprotocol = _get_subprotocol(reader_options["url"])
    if (frame := _try_load(spark, reader_options)) is not None:
        return frame
    if driver_class := _DRIVER_CLASSES.get(subprotocol):
        reader_options = {"driver": driver_class} | reader_options
        if (frame := _try_load(spark, reader_options)) is not None:
            return frame
    if not is_connect_session(spark):
        packages = (POSTGRESQL_PACKAGE,) if subprotocol == "postgresql" else ()
        add_jars(spark, resolve_jars(packages, with_delta=False))
    return _load_frame(spark, reader_options)


def _try_load(spark: SparkSession, reader_options: dict[str, str]) -> DataFrame | None:
    """Return None if the driver is missing."""
    try:
        return _load_frame(spark, reader_options)
    except Exception as error:
        if _MISSING_DRIVER.search(str(error)):
            return None
        raise


def _load_frame(spark: SparkSession, reader_options: dict[str, str]) -> DataFrame:
    frame = spark.read.options(**reader_options).load(format="jdbc")
    frame.schema  # noqa: B018  (Spark Connect connects only now)
    return frame


def _extract_root_cause(spark: SparkSession, error: Exception) -> str:
    # Only the JVM stack trace contains the database's message.
    with override_settings(spark, {"spark.sql.pyspark.jvmStacktrace.enabled": "true"}):
        lines = [line for line in str(error).splitlines() if line[:1] not in ("", "\t")]
    return next((line for line in reversed(lines) if "Exception" in line), lines[0])


def _redact_connection(message: str, jdbc: JdbcOptions, password: str | None) -> str:
    """Remove the URL's parameters, `password` and any property that may be a secret."""
    secrets = [
        value
        for value in jdbc.properties.values()
        if len(value) >= _MIN_SECRET_LENGTH and not value.isdigit()
    ]
    message = message.replace(jdbc.url, strip_jdbc_url(jdbc.url))
    for secret in sorted(filter(None, [password, *secrets]), key=len, reverse=True):
        message = message.replace(secret, "***")
    return redact_secrets(message)
