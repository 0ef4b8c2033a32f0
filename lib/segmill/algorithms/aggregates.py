"""Statistics of a subset of rows that merge, in any order, into the statistics of all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol, Self, runtime_checkable


@runtime_checkable
class Shardable(Protocol):
    """An aggregate too large to merge in one process. Each shard is merged separately."""

    def split_shards(self, shard_count: int) -> Sequence["Shardable"]:
        """Return `shard_count` aggregates, with equal keys always in the same shard."""

    def compact(self) -> "Shardable":
        """Return the smallest equivalent of a fully merged shard."""


@dataclass(frozen=True)
class PartialAggregate:
    """Base class of frozen dataclasses that `+` merges field by field.

    Each field's own `+` must be associative and commutative. None is the identity.
    """

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(merge_aggregates, _get_values(self), _get_values(other)))


def merge_aggregates(left: Any, right: Any) -> Any:
    """Return `left + right`, with None as the identity."""
    return right if left is None else left if right is None else left + right


def split_aggregate(aggregate: Any, shard_count: int, default_shard: int) -> list[Any]:
    """Return `shard_count` aggregates that merge back to `aggregate`.

    `Shardable` fields are split by key. All other fields go to shard `default_shard`, and are
    None in the other shards.
    """
    if isinstance(aggregate, Shardable):
        return list(aggregate.split_shards(shard_count))
    if _has_shardable_field(aggregate):
        shards = (split_aggregate(v, shard_count, default_shard) for v in _get_values(aggregate))
        return [type(aggregate)(*values) for values in zip(*shards, strict=True)]
    return [aggregate if shard == default_shard else None for shard in range(shard_count)]


def compact_aggregate(aggregate: Any) -> Any:
    """Return `aggregate` with every `Shardable` field compacted."""
    if isinstance(aggregate, Shardable):
        return aggregate.compact()
    if _has_shardable_field(aggregate):
        return type(aggregate)(*map(compact_aggregate, _get_values(aggregate)))
    return aggregate


def _has_shardable_field(aggregate: Any) -> bool:
    return isinstance(aggregate, PartialAggregate) and any(
        isinstance(value, Shardable) or _has_shardable_field(value)
        for value in _get_values(aggregate)
    )


def _get_values(aggregate: PartialAggregate) -> list[Any]:
    return [getattr(aggregate, field.name) for field in fields(aggregate)]
