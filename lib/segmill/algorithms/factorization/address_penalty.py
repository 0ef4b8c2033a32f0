"""The penalty on differences in V between meters with a common address prefix.

In a group of n meters, `sum_ij |V_i - V_j|^2 = 2 n sum_i |V_i - mean|^2`. Group sums therefore
determine the penalty, and no meter-by-meter matrix is needed.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.factorization.meter_factors import AddressPenaltyTerms
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_sums

ADDRESS_SEPARATOR = " / "

_FIXED_POINT_UNIT = 2.0**-22  # V is summed in integer multiples, so order cannot affect the sum
_MIN_COMPACTION_ROWS = 10_000  # fewer pending rows are not worth a sort
# Estimated level weights are scaled to the maximum; the minimum keeps every level in the penalty.
_MIN_LEVEL_WEIGHT, _MAX_LEVEL_WEIGHT = 0.01, 0.9

type Addresses = Sequence[str | None] | np.ndarray


class AddressTotals(NamedTuple):
    """Meter counts and fixed-point sums of V, one row for each element of `addresses`."""

    addresses: np.ndarray
    totals: np.ndarray  # int64, (address_count, 1 + slot_count * rank): the count, then flat V

    @property
    def meter_counts(self) -> np.ndarray:
        """The number of meters in each row, shape `(address_count,)`."""
        return self.totals[:, 0]

    def expand_to_groups(self) -> "AddressTotals":
        """Return the totals of each address and of each of its prefixes, sorted by path."""
        paths = list_group_paths(self.addresses)
        membership = _build_membership(self.addresses, _index_paths(paths))
        return AddressTotals(np.array(paths, object), membership.T @ self.totals)


@dataclass(frozen=True)
class AddressSums:
    """V summed by full address; a `Shardable` aggregate. `+` compacts when the rows double."""

    chunks: list[AddressTotals]

    @classmethod
    def from_factors(cls, addresses: np.ndarray, meter_factors: np.ndarray) -> "AddressSums":
        """Sum `meter_factors` `(meter_count, slot_count, rank)` by the non-null `addresses`."""
        flat_factors = meter_factors.reshape(len(meter_factors), prod(meter_factors.shape[1:]))
        fixed_point = np.rint(flat_factors / _FIXED_POINT_UNIT)
        totals = np.insert(fixed_point, 0, 1, axis=1).astype(np.int64)
        return cls([AddressTotals(addresses, totals)]).compact()

    def __add__(self, other: "AddressSums") -> "AddressSums":
        combined = AddressSums(self.chunks + other.chunks)
        row_counts = [len(chunk.addresses) for chunk in combined.chunks]
        should_compact = sum(row_counts) > 2 * row_counts[0] + _MIN_COMPACTION_ROWS
        return combined.compact() if should_compact else combined

    def split_shards(self, shard_count: int) -> list["AddressSums"]:
        """Partition by a hash of the address, so that the driver receives each address once."""
        addresses, totals = self.merge_chunks()
        shards = np.array([zlib.crc32(address.encode()) % shard_count for address in addresses])
        return [
            AddressSums([AddressTotals(addresses[shards == shard], totals[shards == shard])])
            for shard in range(shard_count)
        ]

    def compact(self) -> "AddressSums":
        """Return the same sums in one chunk."""
        return AddressSums([self.merge_chunks()])

    def merge_chunks(self) -> AddressTotals:
        """Return one row per distinct address, sorted by address."""
        addresses, address_indices = np.unique(
            np.concatenate([chunk.addresses for chunk in self.chunks]), return_inverse=True
        )
        totals = np.zeros((len(addresses), self.chunks[0].totals.shape[1]), np.int64)
        start = 0
        for chunk in self.chunks:
            stop = start + len(chunk.totals)
            totals += _build_one_hot(address_indices[start:stop], len(addresses)) @ chunk.totals
            start = stop
        return AddressTotals(addresses, totals)


@dataclass(frozen=True)
class LevelStatistics(PartialAggregate):
    """Sums over address groups that show how much of V each level explains."""

    # (level_count, 2): `size * |mean - parent's mean|^2` and `1 - size / parent's size`.
    # At the top level, the parent's mean is 0 and its size infinite.
    level_sums: ExactSums
    top_sums: ExactSums  # (1 + slot_count * rank,): `size` and `size * mean` at the top level

    def estimate_level_weights(self, mean_squared_norm: float) -> np.ndarray:
        """Weight each level by the variance between its groups and their parents, beyond noise.

        `mean_squared_norm` is the mean of `|V|^2` over meters. Returns shape `(level_count,)`.
        """
        top_sums = self.top_sums.value
        meter_count, grand_square = top_sums[0], np.square(top_sums[1:] / top_sums[0]).sum()
        between_squares, degrees_of_freedom = self.level_sums.value.T
        degrees_of_freedom[0] -= 1
        between_squares[0] -= meter_count * grand_square
        between_squares[0] *= degrees_of_freedom[0] > 0  # one group leaves only rounding error
        total_variance = max(mean_squared_norm - grand_square, 0)
        noise_variance = (
            total_variance - np.append(0, np.cumsum(between_squares)[:-1]) / meter_count
        )
        signal = np.maximum(between_squares - degrees_of_freedom * noise_variance, 0)
        return np.clip(
            _MAX_LEVEL_WEIGHT * signal / (signal.max() or 1.0), _MIN_LEVEL_WEIGHT, _MAX_LEVEL_WEIGHT
        )


@dataclass(frozen=True)
class AddressGroups:
    """One group for each address and address prefix, with the mean V of its meters.

    In all methods, `level_weights` `(level_count,)` holds the weight (lambda) of each address
    level, coarsest first.
    """

    paths: list[str]
    sizes: np.ndarray  # (group_count,): meter counts
    means: np.ndarray  # float32, (group_count, slot_count, rank)

    @classmethod
    def from_totals(cls, groups: AddressTotals, factor_shape: tuple[int, int]) -> "AddressGroups":
        """Average the totals of `groups`. `factor_shape` is `(slot_count, rank)`."""
        means = groups.totals[:, 1:] * _FIXED_POINT_UNIT / groups.totals[:, :1]
        means = means.reshape(-1, *factor_shape).astype(np.float32)
        return cls(groups.addresses.tolist(), groups.meter_counts.copy(), means)

    @cached_property
    def depths(self) -> np.ndarray:
        """Each group's address level, 0 for the coarsest. Shape `(group_count,)`."""
        return np.array([path.count(ADDRESS_SEPARATOR) for path in self.paths], np.int64)

    @cached_property
    def _index_by_path(self) -> dict[str, int]:
        return _index_paths(self.paths)

    def select_groups(self, addresses: Addresses) -> "AddressGroups":
        """Return at least the groups of `addresses`."""
        return self

    def compute_penalty_terms(
        self, addresses: Addresses, level_weights: np.ndarray
    ) -> AddressPenaltyTerms:
        """Return the terms of meters at `addresses`. A null or unknown address gets zeros."""
        membership = _build_membership(addresses, self._index_by_path)
        return self._sum_over_groups(membership, level_weights[self.depths])

    def compute_leave_one_out_terms(
        self, addresses: Addresses, meter_factors: np.ndarray, level_weights: np.ndarray
    ) -> AddressPenaltyTerms:
        """Like `compute_penalty_terms`, with each meter's own V removed from its groups' means.

        `meter_factors` has shape `(len(addresses), slot_count, rank)`.
        """
        membership = _build_membership(addresses, self._index_by_path)
        group_weights = level_weights[self.depths]
        terms = self._sum_over_groups(membership, group_weights)
        self_weights = membership @ (group_weights / self.sizes)
        return AddressPenaltyTerms(
            terms.weights - self_weights,
            terms.weighted_means - self_weights[:, None, None] * meter_factors,
        )

    def compute_gram(self, level_weights: np.ndarray) -> ExactSums:
        """Return the sum over groups of `lambda * size * mean' mean`, shape `(rank * rank,)`."""
        columns = np.ascontiguousarray(self.means.transpose(2, 0, 1), float)
        grams = np.array([(left * right).sum(axis=1) for left in columns for right in columns])
        return compute_exact_sums(grams * (level_weights[self.depths] * self.sizes))

    def change_basis(self, basis_change: np.ndarray) -> "AddressGroups":
        """Return the groups with each mean multiplied by `basis_change` `(rank, rank)`."""
        return AddressGroups(self.paths, self.sizes, (self.means @ basis_change).astype(np.float32))

    def summarize_levels(
        self, level_count: int, parents: "AddressGroups | None" = None
    ) -> LevelStatistics:
        """Compare each group with its parent, which is in `parents` or else in these groups."""
        parents, is_top = parents or self, self.depths == 0
        parent_indices = [parents._index_by_path[p] for p in map(get_parent_path, self.paths) if p]
        offsets = self.means.reshape(len(self.paths), -1).astype(float)
        top_rows = np.insert(offsets[is_top], 0, 1, axis=1) * self.sizes[is_top, None]
        offsets[~is_top] -= parents.means.reshape(-1, offsets.shape[1])[parent_indices]
        parent_sizes = np.full(len(self.paths), np.inf)
        parent_sizes[~is_top] = parents.sizes[parent_indices]
        terms = [np.square(offsets).sum(axis=1) * self.sizes, 1 - self.sizes / parent_sizes]
        return LevelStatistics(
            compute_exact_sums(np.array(terms), self.depths.clip(max=level_count - 1), level_count),
            compute_exact_sums(top_rows.T),
        )

    def _sum_over_groups(
        self, membership: sparse.csr_array, group_weights: np.ndarray
    ) -> AddressPenaltyTerms:
        # Convert only the means that these meters use to float64.
        used_groups, columns = np.unique(membership.indices, return_inverse=True)
        weighted_membership = sparse.csr_array(
            (group_weights[membership.indices], columns, membership.indptr),
            (membership.shape[0], len(used_groups)),
        )
        factor_shape = self.means.shape[1:]
        means = self.means[used_groups].reshape(len(used_groups), prod(factor_shape)).astype(float)
        weighted_means = (weighted_membership @ means).reshape(-1, *factor_shape)
        return AddressPenaltyTerms(membership @ group_weights, weighted_means)


def list_group_paths(addresses: Iterable[str | None]) -> list[str]:
    """Return the distinct `addresses` and their prefixes, sorted."""
    return sorted({path for address in set(addresses) for path in _list_prefixes(address)})


def get_parent_path(path: str) -> str:
    """Return `path` without its last level; "" at the top level."""
    return ADDRESS_SEPARATOR.join(path.split(ADDRESS_SEPARATOR)[:-1])


def _list_prefixes(address: str | None) -> list[str]:
    parts = address.split(ADDRESS_SEPARATOR) if address else []
    return list(accumulate(parts, lambda path, part: path + ADDRESS_SEPARATOR + part))


def _index_paths(paths: list[str]) -> dict[str, int]:
    return {path: index for index, path in enumerate(paths)}


def _build_membership(addresses: Addresses, index_by_path: dict[str, int]) -> sparse.csr_array:
    """Return the 0/1 matrix `(address_count, group_count)` of the groups of each address."""
    row_by_address = {
        address: [index_by_path[path] for path in _list_prefixes(address) if path in index_by_path]
        for address in set(addresses)
    }
    rows = [row_by_address[address] for address in addresses]
    columns = np.array([index for row in rows for index in row], np.int64)
    row_offsets = np.append(0, np.cumsum([len(row) for row in rows], dtype=np.int64))
    return sparse.csr_array(
        (np.ones(len(columns), np.int64), columns, row_offsets), (len(rows), len(index_by_path))
    )


def _build_one_hot(indices: np.ndarray, index_count: int) -> sparse.csr_array:
    """Return the 0/1 matrix `(index_count, len(indices))` with a 1 at each `(indices[j], j)`."""
    ones = np.ones(len(indices), np.int64)
    return sparse.csr_array((ones, (indices, np.arange(len(indices)))), (index_count, len(indices)))
