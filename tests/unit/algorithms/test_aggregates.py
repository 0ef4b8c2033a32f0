import operator
import pickle
from dataclasses import dataclass
from functools import reduce

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from segmill.algorithms.aggregates import PartialAggregate, compact_aggregate, split_aggregate
from segmill.spark.id_hashes import IdHashes


@dataclass(frozen=True)
class Inner(PartialAggregate):
    hashes: IdHashes
    total: int


@dataclass(frozen=True)
class Outer(PartialAggregate):
    inner: Inner
    optional_count: int | None


@given(st.lists(st.lists(st.integers(-20, 20)), min_size=1, max_size=5), st.integers(1, 4))
def test_sharded_merge_equals_direct_merge(task_values, shard_count):
    aggregates = [
        Outer(Inner(IdHashes([np.array(values, np.int64)]), sum(values)), 1 if index else None)
        for index, values in enumerate(task_values)
    ]
    shards_by_task = [
        split_aggregate(aggregate, shard_count, index % shard_count)
        for index, aggregate in enumerate(aggregates)
    ]
    shards = [reduce(operator.add, shard) for shard in zip(*shards_by_task, strict=True)]
    merged = reduce(operator.add, map(compact_aggregate, shards))

    values = sum(task_values, [])
    duplicates = sorted({value for value in values if values.count(value) > 1})
    assert merged.inner.hashes.find_duplicates().tolist() == duplicates
    assert (merged.inner.total, merged.optional_count) == (
        sum(values),
        len(task_values) - 1 or None,
    )


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300)))
def test_id_hashes_survive_their_compact_pickle(values):
    restored = pickle.loads(pickle.dumps(IdHashes([np.array(values, np.int64)])))
    assert np.concatenate(restored.chunks).tolist() == sorted(values)
