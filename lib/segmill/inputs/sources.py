"""Opens any input as a Spark DataFrame: files, Delta, a catalog table, a database or pandas."""

import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from segmill.errors import InputError, format_option
from segmill.inputs.base import FileTable, Source
from segmill.inputs.column_names import (
    FILE_COLUMN,
    POSITION_COLUMN,
    deduplicate_column_names,
    find_duplicate_keys,
)
from segmill.inputs.csv.reader import has_few_large_archives, read_csv_files
from segmill.inputs.csv.tasks import NON_TEXT_EXTENSIONS
from segmill.inputs.database import format_database_name, read_database
from segmill.inputs.files import InputFile, fetch_contents, list_files
from segmill.inputs.pandas_frames import convert_pandas_frame, is_pandas_frame
from segmill.inputs.parquet import find_enclosing_tables, read_parquet_files
from segmill.inputs.row_filter import filter_source
from segmill.inputs.workbook import build_workbook_table, read_worksheet
from segmill.locations import Location, LocationKind, LocationLike, format_catalog_name
from segmill.options.inputs import JdbcOptions, ReadOptions
from segmill.options.parsing import parse_options
from segmill.redaction import redact_secrets
from segmill.spark.errors import unwrap_spark_errors
from segmill.spark.filesystem import SPARK_ERRORS, resolve_table_location
from segmill.spark.frames import create_frame, quote_identifier
from segmill.spark.session import check_spark_version, spark_session

if TYPE_CHECKING:
    import pandas as pd

type Input = DataFrame | pd.DataFrame | str | os.PathLike[str] | JdbcOptions | dict[str, Any]
"""A Spark or pandas DataFrame, a path, URI or catalog name, or a database's `JdbcOptions`."""

_UNSUPPORTED_FEATURE = re.compile(r"NOT_SUPPORTED|UNSUPPORTED|SQLSTATE: 0A")


def get_session(data: Input) -> SparkSession:
    """Return the session of `data` if it is a Spark DataFrame, or else the default session."""
    return data.sparkSession if isinstance(data, DataFrame) else spark_session()


def is_data_frame(data: Input) -> bool:
    """Whether `data` is a Spark or pandas DataFrame, as opposed to a reference to stored data."""
    return isinstance(data, DataFrame) or is_pandas_frame(data)


def resolve_input_location(spark: SparkSession, value: LocationLike) -> Location:
    """Return the location of an input, which may also be a table of the current schema."""
    is_bare_name = isinstance(value, str) and value.isidentifier() and not os.path.exists(value)
    if is_bare_name and spark.catalog.tableExists(str(value)):
        return Location(str(value), LocationKind.CATALOG)
    return resolve_table_location(spark, value)


def open_source(data: Input, options: ReadOptions, spark: SparkSession | None = None) -> Source:
    """Open a job's main input, with unique, trimmed column names, and apply `options.where`.

    `spark` defaults to `get_session(data)`.
    """
    source = replace(_open_input(data, options, spark), missing_tokens=tuple(options.missing))
    return filter_source(source, options.where, options)


def open_lookup_source(data: Input, options: ReadOptions, spark: SparkSession) -> Source:
    """Open a joined table or an address table, to which `where` and `header_row` do not apply.

    `sheet` applies only if the workbook has such a sheet.
    """
    options = options.model_copy(update={"header_row": None})
    source = _open_input(data, options, spark, is_lookup=True)
    return replace(source, missing_tokens=tuple(options.missing))


def _open_input(
    data: Input, options: ReadOptions, spark: SparkSession | None, is_lookup: bool = False
) -> Source:
    if isinstance(data, DataFrame):
        check_spark_version(data.sparkSession.version)
        # `data` may hold a plan from before it was cached, or from an earlier Delta version.
        file_table = FileTable(data.select("*"), is_user_frame=True)
        return _name_columns(Source(data, file_table=file_table), data.columns)
    if is_pandas_frame(data):
        table = convert_pandas_frame(data)
        return _open_arrow_table(spark or get_session(data), table, "a pandas DataFrame")
    if not isinstance(data, str | os.PathLike | JdbcOptions | dict):
        raise InputError(
            f"The input has type {type(data).__name__}; expected a Spark or pandas DataFrame, "
            "a path, a table name or database options."
        )
    spark = spark or get_session(data)
    with unwrap_spark_errors():
        if isinstance(data, JdbcOptions | dict):
            jdbc = parse_options(JdbcOptions, data) if isinstance(data, dict) else data
            return _open_database(spark, jdbc)
        if os.fspath(data).startswith("jdbc:"):
            raise InputError(
                "A JDBC URL alone is not an input. In a config file, write "
                "input: {url: ..., table: ...}; in Python, pass a dict with those keys."
            )
        location = resolve_input_location(spark, data)
        if table_source := _open_spark_table(spark, location):
            source = _name_columns(table_source, table_source.frame.columns)
        else:
            source = _open_files(spark, location.text, options, is_lookup)
        return replace(source, name=str(location))


def _name_columns(source: Source, header: list[str]) -> Source:
    """Name the leading columns of `source` by `header`, made unique."""
    old_names = source.frame.columns
    names = deduplicate_column_names(header) + old_names[len(header) :]
    frame = source.frame if names == old_names else source.frame.toDF(*names)
    pairs = zip(names, header, strict=False)
    return replace(
        source,
        frame=frame,
        duplicate_keys=find_duplicate_keys(header),
        original_names=tuple((n, h) for n, h in pairs if n != h and n.split() == h.split()),
    )


def _open_arrow_table(
    spark: SparkSession, table: pa.Table, format_description: str, **internal_columns: pa.Array
) -> Source:
    # Spark's Arrow conversion needs unique names.
    columns = {f"c{index}": column for index, column in enumerate(table.columns)}
    row_numbers = np.arange(1, len(table) + 1, dtype=np.int64)
    frame = create_frame(
        spark, pa.table(columns | internal_columns | {POSITION_COLUMN: row_numbers})
    )
    source = Source(frame, format_description=format_description, row_number=F.col(POSITION_COLUMN))
    return _name_columns(source, table.column_names)


def _open_database(spark: SparkSession, jdbc: JdbcOptions) -> Source:
    frame = read_database(spark, jdbc)
    source = Source(frame, format_database_name(jdbc), "a database table", should_cache=True)
    is_partitioned = "partitioncolumn" in map(str.lower, jdbc.properties)
    return _name_columns(replace(source, is_unsplit=not is_partitioned), frame.columns)


def _open_spark_table(spark: SparkSession, location: Location) -> Source | None:
    """Open a catalog table or a Delta directory. Return None if `location` is neither."""
    if location.is_catalog_name:
        identifier = format_catalog_name(location.name_parts)
        try:
            frame = spark.table(identifier)
            frame.schema  # noqa: B018  (Spark Connect looks the table up only now)
        except AnalysisException:
            raise InputError(
                f"There is no table or file named {location}. Check the name."
            ) from None
        return _open_catalog_table(spark, identifier, frame)
    path = location.local_path
    if path is None or (path / "_delta_log").is_dir():
        return _open_delta_directory(spark, location.text)
    return None


def _open_catalog_table(spark: SparkSession, identifier: str, frame: DataFrame) -> Source:
    """Pin a Delta table's version, unless a row filter or a column mask forbids time travel."""
    source = Source(frame, format_description="a catalog table")
    try:
        return _open_delta_table(spark, identifier) or source
    except PySparkException as error:
        if not _UNSUPPORTED_FEATURE.search(str(error)):
            raise
    return replace(source, should_cache=True)  # so that all passes read the same rows


def _open_delta_directory(spark: SparkSession, location: str) -> Source | None:
    identifier = f"delta.{quote_identifier(Location.parse_path(location).spark_path)}"
    try:
        source = _open_delta_table(spark, identifier)
    except SPARK_ERRORS as error:
        if "is not a directory" in str(error):  # HDFS refuses to look for a log below a file
            return None
        raise
    return source and replace(
        source, file_table=FileTable(source.frame, delta_identifier=identifier)
    )


def _open_delta_table(spark: SparkSession, identifier: str) -> Source | None:
    """Pin the current version, so that a concurrent write cannot affect the run."""
    try:
        version = spark.sql(f"DESCRIBE HISTORY {identifier} LIMIT 1").collect()[0]["version"]
    except AnalysisException:
        return None
    frame = spark.sql(f"SELECT * FROM {identifier} VERSION AS OF {version}")
    frame.schema  # noqa: B018  (Spark Connect may refuse only now)
    return Source(frame, format_description=f"a Delta table at version {version}", version=version)


def _open_files(
    spark: SparkSession, location: str, options: ReadOptions, is_lookup: bool
) -> Source:
    files = list_files(spark, location)
    extensions = {file.extension for file in files}
    if "parquet" in extensions:
        return _open_parquet(spark, location, files)
    if extensions <= {"xlsx", "xlsm"}:
        return _open_workbooks(spark, files, options, is_lookup)
    if unsupported := extensions & NON_TEXT_EXTENSIONS:
        raise InputError(
            f"Cannot read the .{min(unsupported)} file at {redact_secrets(location)}. Save it as "
            "CSV or xlsx, or select the files to read with a glob such as directory/*.csv."
        )
    table = read_csv_files(spark, files, redact_secrets(location), options)
    source = Source(
        table.frame,
        format_description=table.dialect.description,
        row_number=table.row_number,
        should_cache=True,
        is_unsplit=has_few_large_archives(spark, files, options),
        csv_scan=table.scan,
        text_bytes=sum(file.estimated_text_bytes for file in files),
        separator=table.dialect.separator,
    )
    # The header is trimmed, but Spark's own reader would keep the spaces in a name.
    line = table.dialect.leading_lines[-1].rstrip("\r")
    cells = [cell.strip('"') for cell in line.split(table.dialect.separator)]
    padded_names = {cell.strip(): cell for cell in cells}
    return _name_columns(source, [padded_names.get(name, name) for name in table.dialect.header])


def _open_parquet(spark: SparkSession, location: str, files: list[InputFile]) -> Source:
    for directory in find_enclosing_tables(location, files):
        if Location.parse_path(directory).local_path or _open_delta_directory(spark, directory):
            raise InputError(
                f"{redact_secrets(location)} has files of the Delta table "
                f"{redact_secrets(directory)}, which may include deleted rows. Read the table "
                f"itself, and select rows with {format_option('where')}."
            )
    source = read_parquet_files(spark, location, files)
    return _name_columns(source, source.column_names)


def _open_workbooks(
    spark: SparkSession, files: list[InputFile], options: ReadOptions, is_lookup: bool
) -> Source:
    sheets = [
        read_worksheet(content, str(file), options, is_sheet_optional=is_lookup)
        for file, content in fetch_contents(spark, files)
    ]
    table, description = build_workbook_table(sheets, options), sheets[0].format_description
    paths = np.repeat([file.location for file in files], [len(sheet.rows) for sheet in sheets])
    source = _open_arrow_table(spark, table, description, **{FILE_COLUMN: pa.array(paths)})
    return source if len(files) == 1 else replace(source, row_number=None)
