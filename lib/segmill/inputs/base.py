"""`Source`, an opened input of any format."""

from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from segmill.errors import InputError
from segmill.inputs.column_names import (
    FILE_COLUMN,
    POSITION_COLUMN,
    normalize_column_name,
    resolve_column_name,
)
from segmill.inputs.csv.scan import CsvScan
from segmill.inputs.join_match import JoinMatch
from segmill.inputs.table_scan import ComputedScan
from segmill.spark.cache import CacheHandle
from segmill.spark.frames import quote_identifier

_USABLE_TYPES = {
    *("string", "char", "varchar", "boolean", "date", "timestamp", "timestamp_ntz"),
    *("byte", "short", "integer", "long", "float", "double", "decimal"),
}


@dataclass(frozen=True)
class FileTable:
    """A DataFrame that may read Parquet files, with its original column names.

    `is_user_frame` is False if segmill opened it from a path, so that it has no other operator.
    `delta_identifier` is then set for a Delta table.
    """

    frame: DataFrame
    is_user_frame: bool = False
    delta_identifier: str | None = None


@dataclass(frozen=True)
class Source:
    """An opened input. `name` and `format_description` are for messages and hold no secrets."""

    frame: DataFrame
    name: str = "the input"
    format_description: str = "a DataFrame"
    row_number: Column | None = None  # starts at 1; None if the row order is undefined
    version: int | None = None  # the Delta table version that `frame` is pinned to
    should_cache: bool = False  # every pass would otherwise parse or fetch the rows again
    is_unsplit: bool = False  # fewer tasks read the rows than there are cores
    csv_scan: CsvScan | None = None  # the same rows, parsed by the task that uses them
    computed_scan: ComputedScan | None = None  # the same rows, with cells converted by that task
    file_table: FileTable | None = None  # the same rows and columns, if files may hold them
    duplicate_keys: frozenset[str] = frozenset()  # normalized names that the header repeats
    original_names: tuple[tuple[str, str], ...] = ()  # (name, as in the header), if it has spaces
    text_bytes: int = 0  # the estimated size of text files after decompression
    separator: str = ""  # of delimited text; "" for any other input
    missing_tokens: tuple[str, ...] = ()  # the option `missing`
    join_matches: tuple[JoinMatch, ...] = ()
    cache: CacheHandle | None = None  # keeps rows that `frame` derives from cached

    @property
    def column_names(self) -> list[str]:
        """The input's columns, without the internal ones."""
        return [name for name in self.frame.columns if name not in (FILE_COLUMN, POSITION_COLUMN)]

    @property
    def usable_column_names(self) -> list[str]:
        """Those of `column_names` that hold strings, numbers, booleans, dates or timestamps."""
        type_names = {field.name: field.dataType.typeName() for field in self.frame.schema}
        return [name for name in self.column_names if type_names[name] in _USABLE_TYPES]

    @property
    def file_path(self) -> Column:
        """Each row's file, for text files and workbooks. Otherwise ""."""
        return F.col(FILE_COLUMN) if FILE_COLUMN in self.frame.columns else F.lit("")

    def resolve_name(self, name: str) -> str:
        """Return the column name that matches `name`, ignoring case and extra whitespace."""
        if normalize_column_name(name) in self.duplicate_keys:
            raise InputError(f"Two columns of {self.name} are named '{name}'. Rename one of them.")
        return resolve_column_name(name, self.column_names, self.name)

    def get_column(self, name: str) -> Column:
        """Return the column that matches `name`."""
        return F.col(quote_identifier(self.resolve_name(name)))

    def get_type_name(self, name: str) -> str:
        """Return the Spark type name, such as "string", of the column named exactly `name`."""
        return self.frame.schema[name].dataType.typeName()

    def with_frame(self, frame: DataFrame) -> "Source":
        """Return a copy with the rows of `frame`, which match no file any more."""
        return replace(self, frame=frame, csv_scan=None, computed_scan=None, file_table=None)
