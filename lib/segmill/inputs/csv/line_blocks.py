"""Reads text files in blocks of whole lines: by byte range in each task, or through Spark."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from segmill.inputs.compression import translate_read_errors
from segmill.inputs.files import InputFile, PathDecoder, check_file_size
from segmill.options.limits import Limits
from segmill.spark.cache import cache_frame
from segmill.spark.dataset import DistributedDataset, compute_task_count
from segmill.spark.settings import get_core_count
from segmill.spark.tasks import Batches

_RANGE_BYTES = 2 << 20  # a block and its cells stay in the CPU's cache
_BYTES_PER_VALUE = 8  # a typical cell with its separator
_BATCH_BYTES = 8 << 20  # of the lines that Spark hands over at once
_LINE_TERMINATOR = re.compile(rb"[\r\n]")
_SEARCH_BYTES = 4096


class LineBlock(NamedTuple):
    """Whole lines of the file `location`. The blocks of a file ascend or tie in `position`."""

    location: str
    position: int
    content: bytes


_BLOCK_SCHEMA = pa.schema({"location": pa.string(), "position": pa.int64(), "content": pa.binary()})


class _ByteRange(NamedTuple):
    file: InputFile
    absolute_path: Path  # a worker may have another working directory
    start: int
    end: int


def open_byte_ranges(
    spark: SparkSession, files: list[InputFile], limits: Limits
) -> DistributedDataset[LineBlock]:
    """Return the lines of the local, uncompressed `files`, which tasks read themselves."""
    total_bytes = sum(file.size for file in files)
    task_count = compute_task_count(spark, total_bytes // _BYTES_PER_VALUE)
    splits: dict[int, list[_ByteRange]] = {}
    offset, task_bytes = 0, 1 + total_bytes // task_count
    for file in files:
        assert file.local_path
        path = file.local_path.absolute()
        task_starts = range(task_bytes - offset % task_bytes, file.size, task_bytes)
        for start, end in pairwise([0, *task_starts, file.size]):
            task_index = (offset + start) // task_bytes
            splits.setdefault(task_index, []).append(_ByteRange(file, path, start, end))
        offset += file.size
    return DistributedDataset.from_splits(spark, list(splits.values()), _read_ranges, 0, limits)


def open_spark_lines(
    spark: SparkSession, files: list[InputFile], column_count: int, limits: Limits
) -> DistributedDataset[LineBlock]:
    """Return the lines of `files` as Spark reads them. The terminators become line feeds."""
    location = files[0].location if len(files) == 1 else None
    return DistributedDataset(
        frame=select_keyed_lines(spark, files),
        row_count=0,
        read_blocks=partial(_join_runs, location, PathDecoder.from_files(files)),
        batch_rows=max(_BATCH_BYTES // (_BYTES_PER_VALUE * column_count), 1),
        limits=limits,
    )


def cache_on_all_cores(blocks: DistributedDataset[LineBlock]) -> DistributedDataset[LineBlock]:
    """Return `blocks`, which too few tasks read, shuffled and cached if the platform allows."""
    tables = blocks.map(lambda block: pa.Table.from_pylist([block._asdict()], _BLOCK_SCHEMA))
    frame = tables.to_frame(_BLOCK_SCHEMA)
    handle = cache_frame(frame.repartition(get_core_count(frame.sparkSession)), batch_rows=1)
    if not handle.is_cached:  # every pass would shuffle
        return blocks

    def read_blocks(batches: Batches) -> Iterator[LineBlock]:
        return (LineBlock(**row) for batch in batches for row in batch.to_pylist())

    return replace(blocks, frame=handle.frame, read_blocks=read_blocks, batch_rows=0, cache=handle)


def select_keyed_lines(spark: SparkSession, files: list[InputFile]) -> DataFrame:
    """Return each `line` with a `key`: its file's path or, for one file, its split's offset."""
    key = F.col("_metadata.file_path" if len(files) > 1 else "_metadata.file_block_start")
    lines = spark.read.text([file.glob_pattern for file in files])
    return lines.select(key.alias("key"), F.col("value").cast("binary").alias("line"))


def split_runs(batches: Batches) -> Iterator[tuple[Any, pa.Array]]:
    """Yield each run of rows with an equal `key`, as that value and the column `line`."""
    for batch in batches:
        runs, start = pc.run_end_encode(batch["key"]), 0
        for key, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            yield key, batch["line"][start:end]
            start = end


def join_lines(lines: pa.Array) -> bytes:
    """Return the binary array `lines`, joined by line feeds."""
    line_list = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(line_list, pa.scalar(b"\n", lines.type))[0].as_py()


def _join_runs(location: str | None, paths: PathDecoder, batches: Batches) -> Iterator[LineBlock]:
    for key, lines in split_runs(batches):
        content = join_lines(lines) + b"\n"
        yield LineBlock(location or paths.decode(key), key if location else 0, content)


def _read_ranges(ranges: list[_ByteRange]) -> Iterator[LineBlock]:
    """Each bound moves to the next line start, so adjacent ranges divide the lines exactly."""
    for file, path, start, end in ranges:
        with translate_read_errors(file.location), path.open("rb") as stream:
            check_file_size(file.location, os.fstat(stream.fileno()).st_size, file.size)
            offsets = [*range(start, end, _RANGE_BYTES), end]
            for first, last in pairwise([_find_line_start(stream, offset) for offset in offsets]):
                stream.seek(first)
                yield LineBlock(file.location, first, stream.read(last - first))


def _find_line_start(stream: IO[bytes], offset: int) -> int:
    """Return the first line start after `offset`, or 0 for 0. Splitting CRLF adds an empty line."""
    stream.seek(offset)
    while offset and (chunk := stream.read(_SEARCH_BYTES)):
        if terminator := _LINE_TERMINATOR.search(chunk):
            return offset + terminator.end()
        offset += len(chunk)
    return offset
