"""The location of a job's Delta tables: a directory, a URI or a catalog prefix."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from segmill.errors import InputError, SegmillError
from segmill.locations import Location, LocationLike, format_catalog_name, is_databricks_runtime
from segmill.spark.filesystem import (
    SPARK_ERRORS,
    check_shared_path,
    check_volume_available,
    escape_glob,
    read_file_sizes,
    resolve_table_location,
    supports_file_writes,
)
from segmill.spark.frames import quote_identifier
from segmill.spark.session import is_connect_session
from segmill.storage.comments import (
    add_column_comments,
    find_missing_comments,
    store_missing_comments,
)
from segmill.storage.format_v1 import TABLE_COLUMNS
from segmill.storage.format_v1.tables import TABLES

_REPORT_FILE_NAME = "report.html"
_NOT_FOUND_CONDITIONS = ("PATH_NOT_FOUND", "TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND", "DELTA_")
# By default Delta's log keeps each file's least and greatest id, even after an erasure.
_NEW_TABLE_PROPERTIES = {"delta.dataSkippingStatsColumns": "run_id"}
_MAX_LISTED_FILES = 1000
_MAX_SCHEMA_PARTS = 2


@dataclass(frozen=True)
class Destination:
    """In a catalog, `table_prefix` starts the name of each table in the schema `schema_parts`."""

    spark: SparkSession
    location: Location
    schema_parts: tuple[str, ...] = ()
    table_prefix: str = ""

    @classmethod
    def from_location(cls, spark: SparkSession, value: LocationLike) -> "Destination":
        """Resolve `value`. A catalog name is looked up, and its schema must exist."""
        location = resolve_table_location(spark, _strip_trailing_slash(value))
        if not (location.is_catalog_name or isinstance(value, str) and location.has_catalog_syntax):
            return cls(spark, location)
        prefix = _find_catalog_prefix(spark, location.name_parts)
        if prefix and location.is_catalog_name:
            return cls(spark, location, *prefix)
        if prefix:
            raise InputError(
                f"{location} is both a directory and a catalog prefix. Write ./{location} for the "
                f"directory, or `{location.name_parts[0]}`.{location.text.partition('.')[2]} for "
                "the catalog."
            )
        if location.is_catalog_name:
            raise InputError(
                f"{location} is read as a catalog prefix, but there is no schema "
                f"{format_catalog_name(location.name_parts[:-1])}. Create it, or write "
                f"./{location} for a directory."
            )
        return cls(spark, location)

    def __str__(self) -> str:
        return str(self.location)

    @property
    def directory(self) -> Path | None:
        """The destination's directory, if the driver can open it."""
        return self.location.local_path

    @property
    def report_location(self) -> Location | None:
        """Where runs write their report; None where the session can write only tables."""
        if self.location.is_catalog_name or not supports_file_writes(self.spark, self.location):
            return None
        return self.location.join(_REPORT_FILE_NAME)

    def get_sql_name(self, table: str) -> str:
        """Return the identifier of `table` in Spark SQL."""
        if self.location.is_catalog_name:
            return format_catalog_name([*self.schema_parts, self.table_prefix + table])
        return f"delta.{quote_identifier(self._get_spark_path(table))}"

    def get_table_location(self, table: str) -> str:
        """Return `table` as another job's input."""
        if self.location.is_catalog_name:
            return self.get_sql_name(table)
        return self.location.join(table).text

    def read_table(self, table: str) -> DataFrame | None:
        """Return the current version of `table`, or None if it has no commit."""
        if self.directory and not any((self.directory / table / "_delta_log").glob("*.json")):
            return None
        try:
            if self.location.is_catalog_name:
                frame = self.spark.table(self.get_sql_name(table))
            else:
                frame = self.spark.read.load(self._get_spark_path(table), "delta")
            return frame if frame.columns else None
        except AnalysisException as error:
            if (error.getCondition() or "").startswith(_NOT_FOUND_CONDITIONS):
                return None
            raise

    def write_table(self, table: str, frame: DataFrame, mode: str, **options: str) -> None:
        """Write `frame` to `table`, partitioned by `as_of`, with Delta's `mode` and `options`.

        A new table gets its comments in the same commit, and an older one afterwards.
        """
        sql_name, stored_frame = self.get_sql_name(table), self.read_table(table)
        frame = add_column_comments(frame, table)
        lacks_comments = stored_frame is not None and bool(
            find_missing_comments(stored_frame, table)
        )
        if stored_frame is None or "overwriteSchema" in options:
            options |= {"comment": TABLES[table].description, **_NEW_TABLE_PROPERTIES}
        writer = frame.write.format("delta").partitionBy("as_of").options(**options)
        if self.location.is_catalog_name and (condition := options.pop("replaceWhere", None)):
            # `saveAsTable` would replace the table in the catalog, which needs its ownership.
            frame.writeTo(sql_name).options(**options).overwrite(F.expr(condition))
        elif self.location.is_catalog_name:
            writer.mode(mode).saveAsTable(sql_name)
        elif stored_frame is not None:
            writer.mode(mode).save(self._get_spark_path(table))
        else:
            try:
                writer.mode("error").saveAsTable(sql_name)  # `save` ignores the comment
            except AnalysisException:  # as when an interrupted first write has left files
                writer.mode(mode).save(self._get_spark_path(table))
                lacks_comments = True
        if lacks_comments and (stored_frame := self.read_table(table)) is not None:
            store_missing_comments(stored_frame, table, sql_name)

    def has_content(self, table: str) -> bool:
        """Return whether anything but an interrupted first write is at `table`'s location."""
        if self.location.is_catalog_name:
            return self.spark.catalog.tableExists(self.get_sql_name(table))
        return bool(self._list_files(table))

    def is_empty(self) -> bool:
        """Return whether the destination has no files. A catalog schema may be shared."""
        return self.location.is_catalog_name or not self._list_files("")

    def check_writable(self) -> None:
        """Raise `InputError` if the destination is a directory that cannot be written."""
        check_volume_available(self.spark, self.location)
        if not self.directory:
            return
        directory = self.directory.resolve()
        existing_path = next(path for path in (directory, *directory.parents) if path.exists())
        if not existing_path.is_dir():
            raise InputError(
                f"Cannot write to {self}: {existing_path} is a file. Choose a directory."
            )
        try:
            with tempfile.TemporaryFile(dir=existing_path):
                pass
        except OSError as error:
            raise InputError(
                f"Cannot write to {self}: {error.strerror} in {existing_path}. "
                "Choose another destination."
            ) from None
        check_shared_path(self.spark, self.location)

    def check_delta_available(self) -> None:
        """Raise `SegmillError` if the session is known to lack Delta Lake."""
        if is_databricks_runtime() or is_connect_session(self.spark):
            return
        if "Delta" not in (self.spark.conf.get("spark.sql.extensions", None) or ""):
            raise SegmillError(
                "This Spark session has no Delta Lake. Start it with segmill.spark_session(), "
                "or add Delta's jars and extension to it."
            )

    def _list_files(self, table: str) -> list[str]:
        """Return some of the files under `table`, excluding Delta's uncommitted ones."""
        if self.directory:
            entries = (self.directory / table).rglob("*")
            paths = [entry.as_posix() for entry in entries if entry.is_file()]
        else:
            pattern = escape_glob(self._get_spark_path(table))
            paths = list(read_file_sizes(self.spark, pattern, _MAX_LISTED_FILES))
        return [path for path in paths if not _is_uncommitted_file(Path(path))]

    def _get_spark_path(self, table: str) -> str:
        return f"{self.location.spark_path}/{table}"


def _strip_trailing_slash(value: LocationLike) -> LocationLike:
    return value.rstrip("/") or "/" if isinstance(value, str) else value


def _find_catalog_prefix(
    spark: SparkSession, parts: list[str]
) -> tuple[tuple[str, ...], str] | None:
    """Return the schema that `parts` name or are in, and the start of its tables' names."""
    for schema_parts, table_prefix in ((parts, ""), (parts[:-1], f"{parts[-1]}_")):
        # Unity Catalog's connector raises an error for a nested schema.
        with suppress(*SPARK_ERRORS if table_prefix == "" else ()):
            is_short = len(schema_parts) <= _MAX_SCHEMA_PARTS
            if is_short and spark.catalog.databaseExists(format_catalog_name(schema_parts)):
                return tuple(schema_parts), table_prefix
    return None


def _is_uncommitted_file(path: Path) -> bool:
    is_data_file = path.parent.name.startswith("as_of=") and path.name.startswith("part-")
    return path.name.startswith(".") or (is_data_file and path.parent.parent.name in TABLE_COLUMNS)
