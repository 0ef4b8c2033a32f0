"""Lists an input's files and reads their bytes, locally or through Spark."""

import glob
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from segmill.errors import InputError, format_did_you_mean
from segmill.inputs.compression import (
    CODECS_BY_EXTENSION,
    HIDDEN_PREFIXES,
    get_extension,
    open_members,
    translate_read_errors,
)
from segmill.inputs.header import MAX_HEAD_ROWS
from segmill.locations import Location
from segmill.redaction import redact_secrets
from segmill.spark.filesystem import escape_glob, read_file_sizes
from segmill.spark.frames import collect_arrow, map_in_arrow
from segmill.spark.tasks import Batches

_HEAD_BYTES = 1 << 16
_MAX_WHOLE_FILE_BYTES = 2**31 - 1  # of a Spark binary value
_ASSUMED_COMPRESSION_RATIO = 4  # of every format but plain CSV


@dataclass(frozen=True)
class InputFile:
    """A file's path or URI, and its size in bytes. `str` gives the location without secrets."""

    location: str
    size: int

    def __str__(self) -> str:
        return redact_secrets(self.location)

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]

    @property
    def extension(self) -> str:
        return get_extension(self.location)

    @property
    def local_path(self) -> Path | None:
        """The path at which the driver can open the file, if there is one."""
        return Location.parse_path(self.location).local_path

    @property
    def estimated_text_bytes(self) -> int:
        """The size after decompression."""
        if self.extension == "zip" and self.local_path:
            with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(self.local_path) as archive:
                return sum(member.file_size for member in archive.infolist())
        is_compressed = self.extension in ("zip", *CODECS_BY_EXTENSION)
        return self.size * (_ASSUMED_COMPRESSION_RATIO if is_compressed else 1)

    @property
    def glob_pattern(self) -> str:
        """The location as a Hadoop glob that matches only this file."""
        return escape_glob(Location.parse_path(self.location).spark_path)


@dataclass(frozen=True)
class PathDecoder:
    """Maps the URL-encoded path that Spark reports for a file to its `InputFile.location`."""

    locations_by_path: dict[Path, str]

    @classmethod
    def from_files(cls, files: list[InputFile]) -> "PathDecoder":
        return cls({path.resolve(): file.location for file in files if (path := file.local_path)})

    def decode(self, spark_path: str) -> str:
        uri = unquote(spark_path)
        path = Location.parse_path(uri).local_path
        return self.locations_by_path.get(path, uri) if path else uri


def list_files(spark: SparkSession, location: str) -> list[InputFile]:
    """Return the sorted files at `location` (a file, directory or glob), except hidden ones."""
    path = Location.parse_path(location).local_path
    files = list_remote_files(spark, location) if path is None else _list_local_files(path)
    if not files:
        siblings = path.parent.glob("*") if path and not path.exists() else ()
        hint = format_did_you_mean(path.name if path else "", (file.name for file in siblings))
        raise InputError(
            f"There is no file to read at {redact_secrets(location)}.{hint or ' Check the path.'}"
        )
    return sorted(files, key=lambda file: file.location)


def estimate_local_bytes(location: str) -> int | None:
    """Estimate the uncompressed size of `location`. Return None if it is not a local path."""
    path = Location.parse(location).local_path
    if path is None or not (files := _list_local_files(path)):  # it may be on the cluster
        return None
    return sum(
        file.size * (1 if file.location.endswith(".csv") else _ASSUMED_COMPRESSION_RATIO)
        for file in files
    )


def check_file_size(location: str, size: int, expected_size: int) -> None:
    """Raise `InputError` if the file at `location` no longer has the size that was planned for."""
    if size != expected_size:
        raise InputError(f"{redact_secrets(location)} changed while it was being read. Run again.")


def read_whole_files(spark: SparkSession, files: list[InputFile]) -> DataFrame:
    """Return a row per file, with its URL-encoded path as `file` and its bytes as `content`."""
    if (largest := max(files, key=lambda file: file.size)).size > _MAX_WHOLE_FILE_BYTES:
        raise InputError(
            f"{largest} has {largest.size:,} bytes, and a file of this format or encoding is read "
            f"whole; the limit is {_MAX_WHOLE_FILE_BYTES:,}. Split it, or save it as UTF-8 CSV."
        )
    contents = spark.read.load([file.glob_pattern for file in files], "binaryFile")
    return contents.select(F.col("_metadata.file_path").alias("file"), "content")


def fetch_contents(
    spark: SparkSession, files: list[InputFile], max_group_bytes: int = 0
) -> Iterator[tuple[InputFile, Path | bytes]]:
    """Yield each file with its local path, or else its bytes.

    Remote files are downloaded by one job if they total at most `max_group_bytes`.
    """
    is_one_group = sum(file.size for file in files) <= max_group_bytes
    for group in [files] if is_one_group else ([file] for file in files):
        contents = {}
        if not group[0].local_path:
            rows = collect_arrow(read_whole_files(spark, group)).to_pylist()
            contents = {unquote(row["file"]): row["content"] for row in rows}
        for file in group:
            yield file, file.local_path or contents[file.location]


def read_file_heads(
    spark: SparkSession, files: list[InputFile], line_count: int = MAX_HEAD_ROWS
) -> list[bytes]:
    """Return the first bytes of each of `files`, or of an archive's first member, decompressed.

    Of a remote text file, these are its first `line_count` lines.
    """
    if files[0].local_path or any(file.extension == "zip" for file in files):
        return [_read_head(file, content) for file, content in fetch_contents(spark, files)]
    lines = spark.read.text([file.glob_pattern for file in files])
    first_splits = lines.where("_metadata.file_block_start = 0").select(
        F.col("_metadata.file_path").alias("file"), F.col("value").cast("binary").alias("line")
    )
    first_lines = (
        first_splits.limit(line_count)
        if len(files) == 1
        else map_in_arrow(first_splits, partial(_take_first_lines, line_count), first_splits.schema)
    )
    heads: dict[str, bytes] = {}
    for row in collect_arrow(first_lines).to_pylist():
        location = unquote(row["file"])
        heads[location] = heads.get(location, b"") + row["line"] + b"\n"
    return [heads.get(file.location, b"") for file in files]


def _list_local_files(path: Path) -> list[InputFile]:
    files = []
    for match in [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True)):
        if match.name[:1] in ("_", ".") and not match.is_dir() and match == path:
            raise InputError(f"Spark skips files whose name starts with _ or a dot. Rename {path}.")
        for file in match.rglob("*") if match.is_dir() else [match]:
            parts = file.relative_to(match).parts or (file.name,)
            if file.is_file() and not any(part.startswith(HIDDEN_PREFIXES) for part in parts):
                files.append(InputFile(str(file), file.stat().st_size))
    return files


def list_remote_files(spark: SparkSession, location: str) -> list[InputFile]:
    """Return the files that Spark finds at `location`, if any."""
    # As for local paths, a literal match takes precedence over a glob.
    for pattern in dict.fromkeys([escape_glob(location), location]):
        if sizes := read_file_sizes(spark, pattern):
            return [InputFile(*item) for item in sizes.items()]
    return []


def _read_head(file: InputFile, content: Path | bytes) -> bytes:
    members = open_members(file.location, content)
    name, stream = next(members)
    with translate_read_errors(name):
        return stream.read(_HEAD_BYTES)


def _take_first_lines(line_count: int, batches: Batches) -> Iterator[pa.RecordBatch]:
    seen_files = set()
    for batch in batches:
        for file in batch["file"].unique():
            if file not in seen_files:
                seen_files.add(file)
                yield batch.filter(pc.equal(batch["file"], file)).slice(0, line_count)
