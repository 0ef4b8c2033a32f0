"""Reads delimited text as a DataFrame of strings. Spark carries only bytes or lines.

The same parser runs in one of three ways, which give the same rows and the same errors:

1. On the driver, for a small input.
2. On splits of each file in parallel, once a scan has shown that every line is a valid record.
3. Otherwise on each file from start to end, in one task.
"""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from segmill.errors import InputError
from segmill.inputs.column_names import FILE_COLUMN, POSITION_COLUMN
from segmill.inputs.compression import CODECS_BY_EXTENSION, UNSPLITTABLE_EXTENSIONS
from segmill.inputs.csv.dialect import CsvDialect
from segmill.inputs.csv.line_blocks import (
    cache_on_all_cores,
    open_byte_ranges,
    open_spark_lines,
    select_keyed_lines,
)
from segmill.inputs.csv.parser import BlockParser, CsvStream
from segmill.inputs.csv.scan import CsvScan, parse_all_columns
from segmill.inputs.csv.tasks import (
    FileParser,
    build_row_schema,
    count_split_rows,
    open_csv_streams,
)
from segmill.inputs.files import (
    InputFile,
    PathDecoder,
    fetch_contents,
    read_file_heads,
    read_whole_files,
)
from segmill.inputs.header import MAX_HEAD_ROWS
from segmill.options.inputs import ReadOptions
from segmill.spark.frames import collect_arrow, create_frame, map_in_arrow
from segmill.spark.session import is_local_session
from segmill.spark.settings import get_core_count

_MIN_PARTITION_BYTES = 8 << 20  # of rows parsed on the driver; a task has a fixed cost
_MAX_DRIVER_BYTES = 256 << 20  # a compression ratio may be far above the assumed one
_WHOLE_FILE_EXTENSIONS = UNSPLITTABLE_EXTENSIONS - {"gz"}  # Hadoop has no codec for them


class CsvTable(NamedTuple):
    """All files as one table of strings. `scan` has the same rows, where the files allow."""

    frame: DataFrame  # the columns of `dialect.header`, then FILE_COLUMN and POSITION_COLUMN
    dialect: CsvDialect  # of the first file
    row_number: Column | None
    scan: CsvScan | None = None


def read_csv_files(
    spark: SparkSession, files: list[InputFile], source_name: str, options: ReadOptions
) -> CsvTable:
    """Read `files`, which may differ in dialect and column order, matching columns by name."""
    # Tasks receive the options, which must not refer to a DataFrame.
    options = ReadOptions.model_construct(
        encoding=options.encoding,
        header_row=options.header_row,
        multiline=options.multiline,
        limits=options.limits,
        scan=options.scan,
    )
    is_small = sum(file.estimated_text_bytes for file in files) <= options.limits.unsplit_text_bytes
    if is_small and (table := _parse_on_driver(spark, files, options)):
        return table
    has_readable_lines = "\n".encode(options.encoding) == b"\n" and not any(
        file.extension in _WHOLE_FILE_EXTENSIONS for file in files
    )
    if not has_readable_lines:
        streams = _open_streams(spark, files, options)
        return _parse_whole_files(spark, files, _get_first_stream(streams, files), options)
    heads = _open_heads(spark, files, options)
    first_head = _get_first_stream(heads, files)
    if all(head.dialect == first_head.dialect for head in heads):
        parser = BlockParser(first_head.dialect, source_name, options.encoding)
        if (row_count := _count_splittable_rows(spark, files, parser, options)) is not None:
            return _parse_splits(spark, files, parser, row_count, options)
    if max(file.size for file in files) > options.limits.whole_file_bytes:
        return _parse_sorted_lines(spark, files, first_head, options)
    return _parse_whole_files(spark, files, first_head, options)


def has_few_large_archives(
    spark: SparkSession, files: list[InputFile], options: ReadOptions
) -> bool:
    """Whether decompressing `files` takes long, and leaves some cores idle."""
    return len(files) < get_core_count(spark) and any(
        file.extension in UNSPLITTABLE_EXTENSIONS
        and file.estimated_text_bytes > options.limits.unsplit_text_bytes
        for file in files
    )


def _open_streams(
    spark: SparkSession, files: list[InputFile], options: ReadOptions
) -> Iterator[CsvStream]:
    """Open each file on the driver. Remote files are downloaded in groups, as they are needed."""
    for file, content in fetch_contents(spark, files, options.limits.unsplit_text_bytes):
        yield from open_csv_streams(file.location, content, options)


def _open_heads(
    spark: SparkSession, files: list[InputFile], options: ReadOptions
) -> Iterator[CsvStream]:
    """Open each file, or only its first lines if it is remote."""
    if files[0].local_path:
        return _open_streams(spark, files, options)
    heads = read_file_heads(spark, files, (options.header_row or 1) - 1 + MAX_HEAD_ROWS)
    return (
        CsvStream(file.location, io.BytesIO(head), options)
        for file, head in zip(files, heads, strict=True)
        if head
    )


def _get_first_stream(streams: Iterator[CsvStream], files: list[InputFile]) -> CsvStream:
    if stream := next(streams, None):
        return stream
    others = f", as are the other {len(files) - 1} input files" * (len(files) > 1)
    raise InputError(f"{files[0]} is empty{others}. It needs a header and a row for each customer.")


def _parse_on_driver(
    spark: SparkSession, files: list[InputFile], options: ReadOptions
) -> CsvTable | None:
    """Return None if the rows take far more memory than the files' sizes suggest."""
    streams = _open_streams(spark, files, options)
    first_stream = _get_first_stream(streams, files)
    parser = FileParser(first_stream.dialect.header, first_stream.name, options)
    batches, stream_count, byte_count = [], 0, 0
    for stream in chain([first_stream], streams):
        for batch in parser.parse_stream(stream):
            batches.append(batch)
            if (byte_count := byte_count + batch.nbytes) > _MAX_DRIVER_BYTES:
                return None
        stream_count += 1
    table = pa.Table.from_batches(batches, parser.schema)
    if stream_count == 1:  # a literal is cheaper than a copy in every row
        table = table.drop_columns("file")
    partition_count = min(1 + table.nbytes // _MIN_PARTITION_BYTES, get_core_count(spark))
    rows = create_frame(spark, table).coalesce(partition_count)
    frame = _add_internal_columns(rows, first_stream.name)
    return CsvTable(
        frame, first_stream.dialect, F.col(POSITION_COLUMN) if stream_count == 1 else None
    )


def _count_splittable_rows(
    spark: SparkSession, files: list[InputFile], parser: BlockParser, options: ReadOptions
) -> int | None:
    """Return the row count, or None unless every line is a record with standard quotes.

    The driver is quicker than a Spark job, up to `driver_scan_bytes`.
    """

    def count_file_rows(file: InputFile) -> int | None:
        row_count = 0
        for stream in _open_streams(spark, [file], options):
            for block in stream.parse_blocks([0]):
                if not block.is_splittable:
                    return None
                row_count += len(block.table)
        return row_count

    total_bytes = sum(file.estimated_text_bytes for file in files)
    if files[0].local_path and total_bytes <= options.limits.driver_scan_bytes:
        with ThreadPoolExecutor(pa.cpu_count()) as executor:
            counts = list(executor.map(count_file_rows, files))
    else:
        lines, count_rows = select_keyed_lines(spark, files), partial(count_split_rows, parser)
        counts = collect_arrow(map_in_arrow(lines, count_rows, "row_count long"))[0].to_pylist()
    return None if None in counts else sum(filter(None, counts))


def _parse_splits(
    spark: SparkSession,
    files: list[InputFile],
    parser: BlockParser,
    row_count: int,
    options: ReadOptions,
) -> CsvTable:
    column_count, is_single_file = len(parser.dialect.header), len(files) == 1
    is_plain = all(file.local_path and file.extension not in CODECS_BY_EXTENSION for file in files)
    if is_plain and options.scan != "spark" and is_local_session(spark):
        lines = open_byte_ranges(spark, files, options.limits)
    else:
        lines = open_spark_lines(spark, files, column_count, options.limits)
    is_unsplit = has_few_large_archives(spark, files, options)
    internal_types = {"position": pa.int64()} if is_single_file else {"file": pa.string()}
    schema = build_row_schema(column_count, **internal_types)
    rows = lines.map(partial(parse_all_columns, parser, schema)).to_frame(schema)
    file_order = Window.orderBy(POSITION_COLUMN, F.monotonically_increasing_id())
    return CsvTable(
        _add_internal_columns(rows, files[0].location),
        parser.dialect,
        F.row_number().over(file_order) if is_single_file else None,
        CsvScan(lines, cache_on_all_cores(lines) if is_unsplit else lines, parser, row_count),
    )


def _parse_whole_files(
    spark: SparkSession, files: list[InputFile], first_stream: CsvStream, options: ReadOptions
) -> CsvTable:
    parser = FileParser(first_stream.dialect.header, first_stream.name, options)
    rows = map_in_arrow(
        read_whole_files(spark, files),
        partial(parser.parse_contents, PathDecoder.from_files(files)),
        parser.schema,
    )
    return _build_sequential_table(spark, rows, files, first_stream, options)


def _parse_sorted_lines(
    spark: SparkSession, files: list[InputFile], first_stream: CsvStream, options: ReadOptions
) -> CsvTable:
    """Shuffle each file's lines to one task, which need not hold them all in memory."""
    parser = FileParser(first_stream.dialect.header, first_stream.name, options)
    lines = spark.read.text([file.glob_pattern for file in files]).select(
        F.col("_metadata.file_path").alias("key"),
        F.col("_metadata.file_block_start").alias("split"),
        F.monotonically_increasing_id().alias("index"),
        F.col("value").cast("binary").alias("line"),
    )
    sorted_lines = lines.repartition("key").sortWithinPartitions("key", "split", "index")
    file_sizes = {file.location: file.size for file in files}
    parse = partial(parser.parse_sorted_lines, PathDecoder.from_files(files), file_sizes)
    rows = map_in_arrow(sorted_lines.select("key", "line"), parse, parser.schema)
    return _build_sequential_table(spark, rows, files, first_stream, options)


def _build_sequential_table(
    spark: SparkSession,
    rows: DataFrame,
    files: list[InputFile],
    first_stream: CsvStream,
    options: ReadOptions,
) -> CsvTable:
    is_single_file = len(files) == 1 and (
        files[0].extension != "zip" or sum(1 for _ in _open_streams(spark, files, options)) == 1
    )
    frame = _add_internal_columns(rows, first_stream.name)
    return CsvTable(frame, first_stream.dialect, F.col(POSITION_COLUMN) if is_single_file else None)


def _add_internal_columns(rows: DataFrame, first_file: str) -> DataFrame:
    """Replace `file` and `position`, either of which `rows` may lack, by the internal columns."""
    names = set(rows.columns)
    columns = {
        FILE_COLUMN: F.col("file") if "file" in names else F.lit(first_file),
        POSITION_COLUMN: F.col("position") if "position" in names else F.lit(0),
    }
    return rows.withColumns(columns).drop("file", "position")
