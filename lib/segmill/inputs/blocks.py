"""A block of decoded customer rows, and the schema that decodes an Arrow table into one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.errors import InputError, format_option
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.inference import DATE_ORDER_REMEDY, DECIMAL_MARK_REMEDY
from segmill.inputs.parsing.numbers import DECIMAL_MARKS, parse_numbers
from segmill.inputs.parsing.timestamps import parse_timestamps

NO_ID_REASON = "no id, or a row of totals"
NO_VALUES_REASON = "no value in any column used"

_SERIAL_DATE = re.compile(r"[2-5]\d{4}([.,]\d+)?")  # days since 1900, for 1954 to 2064


@dataclass(frozen=True)
class Block:
    """Decoded customers. The first `feature_count` rows of `values` are the features."""

    ids: pa.Array
    id_hashes: np.ndarray  # (row_count,) int64; they order and sample the customers
    values: np.ndarray  # (column_count, row_count)
    feature_count: int
    rejects: pa.Table  # customer_id, reason
    rejected_id_hashes: np.ndarray  # of the rejected rows that have an id

    def __len__(self) -> int:
        return len(self.id_hashes)

    def __getitem__(self, row_indices: np.ndarray) -> "Block":
        """Return the customers at `row_indices`. The rejects are unchanged."""
        return replace(
            self,
            ids=self.ids.take(row_indices),
            id_hashes=self.id_hashes[row_indices],
            values=self.values.take(row_indices, axis=1),
        )

    @property
    def features(self) -> np.ndarray:
        """A view of shape `(feature_count, row_count)`."""
        return self.values[: self.feature_count]

    @property
    def fold_hashes(self) -> np.ndarray:
        """A pseudorandom 24-bit integer per customer, for assigning cross-validation folds."""
        return (self.id_hashes >> 8) & 0xFFFFFF

    @staticmethod
    def concatenate(blocks: Sequence["Block"]) -> "Block":
        """Return the customers of all `blocks`, with the rejects of the first only."""
        return replace(
            blocks[0],
            ids=pa.concat_arrays([block.ids for block in blocks]),
            id_hashes=np.concatenate([block.id_hashes for block in blocks]),
            values=np.hstack([block.values for block in blocks]),
        )

    def limit_rows(self, count: int) -> "Block":
        """Return a copy of the first `count` customers. The rejects are unchanged."""
        return self[np.arange(min(len(self), count))]

    def limit_columns(self, count: int) -> "Block":
        """Return the same customers with only the first `count` columns."""
        return replace(self, values=self.values[:count])


@dataclass(frozen=True)
class BottomKSample:
    """The `size` customers with the lowest id hashes: a mergeable sample that needs no count."""

    size: int
    block: Block

    @classmethod
    def from_block(cls, size: int, block: Block) -> "BottomKSample":
        """Sample up to `size` customers of `block`, in ascending order of id hash."""
        hashes = block.id_hashes
        max_hash = np.partition(hashes, size)[size] if len(block) > size else np.iinfo(np.int64).max
        candidates = np.flatnonzero(hashes <= max_hash)
        return cls(size, block[candidates[np.argsort(hashes[candidates], kind="stable")[:size]]])

    def __add__(self, other: "BottomKSample") -> "BottomKSample":
        return BottomKSample.from_block(self.size, Block.concatenate([self.block, other.block]))


@dataclass(frozen=True)
class FeatureSchema:
    """The columns of a block, of which the first `feature_count` are the features.

    An invalid cell is an error in a feature. The other columns are only profiled, so an invalid
    cell in them is missing.
    """

    columns: tuple[ColumnSpec, ...]
    feature_count: int
    missing_tokens: tuple[str, ...] = ()

    @property
    def features(self) -> tuple[ColumnSpec, ...]:
        return self.columns[: self.feature_count]

    @property
    def names(self) -> list[str]:
        """The names of all columns, features first."""
        return [column.name for column in self.columns]

    @property
    def category_counts(self) -> np.ndarray:
        """Shape `(feature_count,)`; 0 for a number or a date."""
        return np.array([len(column.categories) for column in self.features])

    @property
    def is_number(self) -> np.ndarray:
        """Shape `(feature_count,)`; false for a date or a category."""
        return np.array([column.kind == "number" for column in self.features])

    def drop_profile_columns(self) -> "FeatureSchema":
        """Return the schema of the features alone."""
        return FeatureSchema(self.features, self.feature_count, self.missing_tokens)

    def decode(self, table: pa.Table) -> Block:
        """Decode `table`, whose columns are the id, its hash, and then `columns` in order.

        Rows with no id, or with every feature missing, go to the block's rejects.
        """
        ids, id_hashes = to_array(table.column(0)), table.column(1).to_numpy()
        has_id = ids.is_valid().to_numpy(zero_copy_only=False)
        values = self._decode_values(table, ids, has_id)
        is_usable = has_id
        if np.isnan(values[0]).any():
            is_usable = has_id & ~np.isnan(values[: self.feature_count]).all(axis=0)
        rejected_rows = np.flatnonzero(~is_usable)
        reasons = pc.if_else(pa.array(has_id[rejected_rows]), NO_VALUES_REASON, NO_ID_REASON)
        rejects = pa.table({"customer_id": ids.take(rejected_rows), "reason": reasons})
        rejected_id_hashes = id_hashes[rejected_rows[has_id[rejected_rows]]]
        if len(rejected_rows):
            ids, id_hashes = ids.filter(is_usable), id_hashes[is_usable]
            values = values.compress(is_usable, axis=1)
        return Block(ids, id_hashes, values, self.feature_count, rejects, rejected_id_hashes)

    def _decode_values(self, table: pa.Table, ids: pa.Array, has_id: np.ndarray) -> np.ndarray:
        values = np.empty((len(self.columns), len(ids)))
        for index, column in enumerate(self.columns):
            cells = to_array(table.column(index + 2))
            values[index], invalid_rows = column.decode(cells, self.missing_tokens)
            invalid_rows = invalid_rows[has_id[invalid_rows]]
            if len(invalid_rows) and index < self.feature_count:
                row = int(invalid_rows[0])
                raise build_cell_error(column, str(cells[row]), f"customer {ids[row]}")
        return values


def to_array(column: pa.ChunkedArray) -> pa.Array:
    """Return `column` as one array. Unlike `combine_chunks`, it does not copy a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def build_cell_error(column: ColumnSpec, cell: str, row_description: str) -> InputError:
    """Return the error for a `cell` that `column` cannot decode, in the row `row_description`."""
    cell = " ".join(cell.split())[:60]
    text, location = pa.array([cell]), f"In column '{column.name}', {row_description} has '{cell}'"
    if column.kind == "date" and parse_timestamps(text).is_valid[0]:
        return InputError(
            f"{location}, whose order of day, month and year the other rows do not confirm. "
            f"Use one date format. {DATE_ORDER_REMEDY}"
        )
    if column.kind == "date" and _SERIAL_DATE.fullmatch(cell):
        return InputError(
            f"{location}, which looks like a spreadsheet's serial number for a date. "
            "Format the column as dates, and export it again."
        )
    is_number = any(not np.isnan(parse_numbers(text, mark)[0]) for mark in DECIMAL_MARKS)
    if column.kind == "number" and column.text_format != "flag" and is_number:
        return InputError(
            f"{location}, whose decimal mark the other rows do not confirm. "
            f"Use one number format. {DECIMAL_MARK_REMEDY}"
        )
    return InputError(
        f"Column '{column.name}' holds {column.kind}s, but {row_description} has '{cell}'. "
        f"Correct the cell, pass {format_option('missing', cell)} to treat it as missing, "
        "or exclude the column."
    )
