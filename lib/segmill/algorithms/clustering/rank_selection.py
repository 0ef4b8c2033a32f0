"""Selects the row at a rank by distance and id, without sorting all rows.

A sample brackets the rank. One pass counts the rows before the bracket and collects those in it.
If they are too many, it samples them instead, and the next pass has a narrower bracket.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.numeric.distances import find_nearest_centers

_BRACKET_DEVIATIONS = 4  # a bracket misses its rank less than once in 15,000 times
_BRACKET_PADDING = 4  # sampled rows; near either end, the normal approximation fails
_MIN_CAPACITY = 100  # a smaller sample would hardly narrow a bracket


class SortKey(NamedTuple):
    """A position in the order of rows."""

    distance: float
    id_key: pa.Scalar


@dataclass(frozen=True)
class RankedRows:
    """Rows that are ordered by squared distance to an origin, and then by id."""

    distances: np.ndarray  # (row_count,)
    ids: pa.Array
    points: np.ndarray  # (feature_count, row_count)

    @classmethod
    def from_points(cls, points: np.ndarray, ids: pa.Array, origin: np.ndarray) -> "RankedRows":
        """Measure `points` (feature_count, row_count) from `origin` (feature_count,)."""
        return cls(find_nearest_centers(points, origin[None]).squared_distances, ids, points)

    @classmethod
    def from_chunks(cls, chunks: list["RankedRows"]) -> "RankedRows":
        """Concatenate `chunks`."""
        return cls(
            np.concatenate([chunk.distances for chunk in chunks]),
            pa.concat_arrays([chunk.ids for chunk in chunks]),
            np.hstack([chunk.points for chunk in chunks]),
        )

    def __len__(self) -> int:
        return len(self.distances)

    def __getitem__(self, rows: np.ndarray) -> "RankedRows":
        return RankedRows(self.distances[rows], self.ids.take(rows), self.points.take(rows, axis=1))

    def select_row(self, rank: int) -> "RankedRows":
        """Return the one row at the 0-based `rank`."""
        distance = np.partition(self.distances, rank)[rank]
        tied_rows = np.flatnonzero(self.distances == distance)
        id_order = pc.sort_indices(_build_id_keys(self.ids.take(tied_rows))).to_numpy()
        return self[tied_rows[id_order[[rank - np.count_nonzero(self.distances < distance)]]]]

    def select_key(self, rank: int) -> SortKey:
        """Return the key of the row at the 0-based `rank`."""
        row = self.select_row(rank)
        return SortKey(row.distances[0], _build_id_keys(row.ids)[0])

    def is_before(self, key: SortKey, inclusive: bool) -> np.ndarray:
        """Return whether each row is before `key`, or at it if `inclusive`: (row_count,)."""
        mask = self.distances < key.distance
        if len(tied_rows := np.flatnonzero(self.distances == key.distance)):
            compare = pc.less_equal if inclusive else pc.less
            mask[tied_rows] = compare(_build_id_keys(self.ids.take(tied_rows)), key.id_key)
        return mask


@dataclass(frozen=True)
class BracketRows(PartialAggregate):
    """The number of rows before a bracket and in it, and those collected from it."""

    preceding_count: int
    row_count: int
    chunks: list[RankedRows]


@dataclass(frozen=True)
class Bracket:
    """The keys from `lower` to `upper` inclusive, which probably contain the 0-based `rank`.

    None is unbounded. About `capacity` of the estimated `row_count` rows are collected.
    """

    rank: int
    capacity: int
    row_count: float
    lower: SortKey | None = None
    upper: SortKey | None = None

    @classmethod
    def from_sample(cls, rank: int, capacity: int, row_count: int, sample: RankedRows) -> "Bracket":
        """Bracket `rank` among `row_count` rows, of which `sample` is a uniform sample."""
        return cls(rank, max(capacity, _MIN_CAPACITY), row_count)._narrow(sample, rank, row_count)

    def collect_rows(self, rows: RankedRows, id_hashes: np.ndarray) -> BracketRows:
        """Count and collect one block's `rows`, sampling them by `id_hashes` (row_count,)."""
        is_inside = rows.is_before(self.upper, True) if self.upper else np.ones(len(rows), bool)
        preceding_count = 0
        if self.lower:
            is_preceding = rows.is_before(self.lower, False)
            preceding_count = int(np.count_nonzero(is_preceding))
            is_inside &= ~is_preceding
        indices = np.flatnonzero(is_inside)
        # The low bits, because the high bits select the table's sample.
        is_sampled = (id_hashes[indices] & 0xFFFFFFFF) < self.capacity / self.row_count * 2**32
        return BracketRows(preceding_count, len(indices), [rows[indices[is_sampled]]])

    def resolve(self, collected: BracketRows, total_count: int) -> "np.ndarray | Bracket":
        """Return the point (feature_count,) at `rank`, or else the bracket for the next pass."""
        offset = self.rank - collected.preceding_count
        if offset < 0:
            return Bracket(
                self.rank, self.capacity, collected.preceding_count + 1, None, self.lower
            )
        if offset >= collected.row_count:
            following_count = total_count - collected.preceding_count - collected.row_count
            return Bracket(self.rank, self.capacity, following_count + 1, self.upper, None)
        rows = RankedRows.from_chunks(collected.chunks)
        if len(rows) == collected.row_count:
            return rows.select_row(offset).points[:, 0]
        bracket = self._narrow(rows, offset, collected.row_count)
        if (bracket.lower, bracket.upper) == (self.lower, self.upper):
            # Duplicate ids, which a later pass reports, are sampled together and do not narrow.
            return replace(bracket, capacity=2 * self.capacity)
        return bracket

    def _narrow(self, sample: RankedRows, offset: int, row_count: int) -> "Bracket":
        """Bracket the row at `offset` among the `row_count` rows that `sample` represents."""
        fraction, size = offset / row_count, len(sample)
        margin = _BRACKET_DEVIATIONS * (size * fraction * (1 - fraction)) ** 0.5 + _BRACKET_PADDING
        first, last = (
            int(max(fraction * size - margin, -1)),
            int(min(fraction * size + margin, size)),
        )
        return replace(
            self,
            row_count=row_count * (last - first) / (size + 1),
            lower=sample.select_key(first) if 0 <= first < size else self.lower,
            upper=sample.select_key(last) if last < size else self.upper,
        )


def select_unambiguous_points(
    points: np.ndarray, origin: np.ndarray, ranks: list[int]
) -> np.ndarray | None:
    """Return the `points` (feature_count, row_count) at `ranks` by distance to `origin`.

    The result is (rank_count, feature_count), or None if it depends on the order of ids.
    """
    distances = find_nearest_centers(points, origin[None]).squared_distances
    selected = []
    for distance in np.sort(distances)[ranks]:
        tied_points = points.take(np.flatnonzero(distances == distance), axis=1)
        if (tied_points != tied_points[:, :1]).any():
            return None
        selected.append(tied_points[:, 0].copy())
    return np.array(selected)


def _build_id_keys(ids: pa.Array) -> pa.Array:
    """Return keys in the order of `ids`. Text of digits sorts last, and by length: 9 before 10."""
    if not (pa.types.is_string(ids.type) or pa.types.is_large_string(ids.type)):
        return ids
    ids = ids.cast(pa.string())
    digit_counts = pc.if_else(pc.ascii_is_decimal(ids), pc.binary_length(ids), 0)
    return pc.binary_join_element_wise(pc.ascii_lpad(digit_counts.cast(pa.string()), 10), ids, "")
