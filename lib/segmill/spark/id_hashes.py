"""Finds duplicate ids by their 64-bit hashes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_MAX_DUPLICATES = 1000
_MIXING_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # spreads ids that share a divisor


@dataclass(frozen=True)
class IdHashes:
    """A shardable aggregate of id hashes. Each of `chunks` is an int64 array.

    An integer id can be its own hash. It is then pickled in a few bits, or none if ids are dense.
    """

    chunks: list[np.ndarray]

    def __add__(self, other: "IdHashes") -> "IdHashes":
        return IdHashes(self.chunks + other.chunks)

    def __reduce__(self) -> tuple[Callable[..., "IdHashes"], tuple[np.ndarray, np.ndarray]]:
        hashes = np.concatenate(self.chunks)
        if not (hashes[:-1] <= hashes[1:]).all():
            hashes.sort()
        gaps = np.diff(hashes).view(np.uint64)
        return _add_gaps, (hashes[:1], gaps.astype(np.min_scalar_type(gaps.max(initial=0))))

    def find_duplicates(self) -> np.ndarray:
        """Return the lowest 1,000 hashes that occur more than once."""
        hashes = np.concatenate(self.chunks)
        hashes.sort(kind="stable")  # merges the tasks' sorted runs
        return np.unique(hashes[1:][hashes[1:] == hashes[:-1]])[:_MAX_DUPLICATES]

    def compact(self) -> "IdHashes":
        """Return only the duplicates."""
        return IdHashes([np.repeat(self.find_duplicates(), 2)])

    def split_shards(self, shard_count: int) -> list["IdHashes"]:
        """Return `shard_count` aggregates, with equal hashes in the same one."""
        hashes = np.concatenate(self.chunks)
        mixed = hashes.view(np.uint64) * _MIXING_MULTIPLIER >> np.uint64(32)
        shards = (mixed % np.uint64(shard_count)).astype(np.uint16)
        offsets = np.cumsum(np.bincount(shards, minlength=shard_count))[:-1]
        sorted_hashes = hashes[np.argsort(shards, kind="stable")]
        return [IdHashes([chunk]) for chunk in np.split(sorted_hashes, offsets)]


def _add_gaps(first_hash: np.ndarray, gaps: np.ndarray) -> IdHashes:
    steps = np.concatenate([first_hash, gaps], dtype=np.int64, casting="unsafe")
    return IdHashes([steps.cumsum(out=steps)])
