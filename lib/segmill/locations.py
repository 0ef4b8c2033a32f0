"""Tells local paths, URIs, Volumes and catalog names apart, by their text alone.

`spark/filesystem.py` qualifies a path that belongs to the cluster, which takes a session.
"""

import os
import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path, PurePosixPath

from segmill.redaction import redact_secrets

type LocationLike = Location | str | os.PathLike[str]

# A URI that lacks its slashes must not become a local directory.
_URI = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+:/|(s3[an]?|gs|abfss?|wasbs?|hdfs|dbfs|jdbc):")
_VOLUME = re.compile(r"(dbfs:/*)?/Volumes/")
_LOCAL_PREFIX = re.compile(r"^file:(//(localhost)?(?=/)|(?!//))")
_NAME_PART = r"`(?:[^`]|``)+`|\w[\w-]*"
_QUALIFIED_NAME = re.compile(rf"(?!\d)(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))+")
# A file's extension, or the end of a version or date, as in `run-v1.2`.
_FILE_NAME_END = re.compile(
    r"(\.(csv|tsv|txt|dat|gz|bz2|zst|lz4|parquet|xls[xm]?|delta|json|zip)|^[^.]*-[^.]*\.[\d.-]+)$",
    re.IGNORECASE,
)


class LocationKind(Enum):
    LOCAL = auto()
    """A path on the driver's disk."""
    CLUSTER = auto()
    """A path that was given without a scheme, on the cluster's default file system."""
    URI = auto()
    VOLUME = auto()
    """A path in a Unity Catalog volume."""
    CATALOG = auto()
    """`schema.name` or `catalog.schema.name`."""


@dataclass(frozen=True)
class Location:
    """An input, a destination or a file. `str` gives its text without secrets."""

    text: str
    kind: LocationKind

    @classmethod
    def parse(cls, value: LocationLike) -> "Location":
        """Parse the location of a table. A path that exists is not a catalog name."""
        location = cls.parse_path(value)
        is_name = isinstance(value, str) and location.has_catalog_syntax
        if is_name and ("`" in location.text or not os.path.exists(location.text)):
            return cls(location.text, LocationKind.CATALOG)
        return location

    @classmethod
    def parse_path(cls, value: LocationLike) -> "Location":
        """Parse the location of a file."""
        if isinstance(value, Location):
            return value
        text = os.fspath(value)
        if _VOLUME.match(text):
            return cls(text, LocationKind.VOLUME)
        is_uri = _URI.match(text) and not _LOCAL_PREFIX.match(text)
        return cls(text, LocationKind.URI if is_uri else LocationKind.LOCAL)

    def __str__(self) -> str:
        return redact_secrets(self.text)

    @property
    def is_catalog_name(self) -> bool:
        return self.kind is LocationKind.CATALOG

    @property
    def has_catalog_syntax(self) -> bool:
        return bool(_QUALIFIED_NAME.fullmatch(self.text)) and not _FILE_NAME_END.search(self.text)

    @property
    def name_parts(self) -> list[str]:
        """The parts of a catalog name, without their backquotes."""
        parts = re.findall(_NAME_PART, self.text)
        return [part[1:-1].replace("``", "`") if part[0] == "`" else part for part in parts]

    @property
    def extension(self) -> str:
        """The last suffix, in lower case and with its dot."""
        return PurePosixPath(self.text).suffix.lower()

    @property
    def local_path(self) -> Path | None:
        """The path at which this process can open the location; None if only Spark can."""
        if self.kind is LocationKind.LOCAL:  # `Path.expanduser` refuses a name such as `~old.csv`
            return Path(os.path.expanduser(_LOCAL_PREFIX.sub("", self.text, count=1)))
        if self.kind is LocationKind.VOLUME:
            path = Path(self.spark_path)
            # Databricks mounts every volume. On macOS, /Volumes holds the mounted disks.
            return path if is_databricks_runtime() or Path(*path.parts[:3]).is_dir() else None
        return None

    @property
    def spark_path(self) -> str:
        """An absolute path or URI, since the JVM has its own working directory and file system."""
        if self.kind is LocationKind.VOLUME:
            return _VOLUME.sub("/Volumes/", self.text, count=1)
        if path := self.local_path:
            absolute_path = str(path.resolve())
            return absolute_path if _VOLUME.match(absolute_path) else f"file:{absolute_path}"
        return self.text

    def join(self, name: str) -> "Location":
        """Return the entry `name` of this directory."""
        return replace(self, text=f"{self.text.rstrip('/')}/{name}")


def format_catalog_name(parts: list[str]) -> str:
    """Return the SQL identifier with these `parts`, which `Location.parse` also accepts."""
    return ".".join(
        part
        if part.isascii() and part.isidentifier() and not _FILE_NAME_END.search(f".{part}")
        else "`" + part.replace("`", "``") + "`"
        for part in parts
    )


def is_databricks_runtime() -> bool:
    """Return whether this process runs on Databricks compute."""
    return "DATABRICKS_RUNTIME_VERSION" in os.environ
