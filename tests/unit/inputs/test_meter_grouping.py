from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from segmill.inputs.meters import grouping
from segmill.inputs.meters.addresses import GroupCountSketch
from segmill.inputs.meters.chunks import get_run_dtype
from segmill.inputs.meters.meter_index import MeterIndex
from segmill.inputs.scans.arrow_ids import hash_ids

METER_COUNT, ROWS_PER_METER = 200, 4
INDEX = MeterIndex(
    np.sort(hash_ids(pa.array(range(METER_COUNT)))), np.full(METER_COUNT, ROWS_PER_METER), None
)


def build_chunks(ids):
    columns = {"channel": "", "runs": bytes(get_run_dtype(False).itemsize), "values": bytes(100)}
    return pa.table({"id": ids} | {name: [cell] * len(ids) for name, cell in columns.items()})


@pytest.mark.parametrize(
    ("order", "max_pending_bytes", "overflows"),
    [("by meter", 4000, False), ("random", 10**6, False), ("random", 50_000, True)],
)
def test_a_meter_is_whole_in_one_block_or_left_to_the_shuffle(
    monkeypatch, order, max_pending_bytes, overflows
):
    monkeypatch.setattr(grouping, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(grouping, "_SORTED_BYTES", 4000)
    monkeypatch.setattr(grouping, "_MAX_PENDING_BYTES", max_pending_bytes)
    # Meter 0 has a row in another task, and the last meter is not in the index.
    ids = np.arange(METER_COUNT + 1).repeat(ROWS_PER_METER)[1:]
    if order == "random":
        ids = np.random.default_rng(0).permutation(ids)
    blocks = grouping.group_within_task(map(build_chunks, np.array_split(ids, 90)), INDEX)
    complete_counts, incomplete_counts = Counter(), Counter()
    for chunks, is_complete in blocks:
        counts = Counter(chunks["id"].to_pylist())
        if is_complete:
            assert set(counts.values()) == {ROWS_PER_METER}
            assert chunks == chunks.sort_by("id_hash")
        (complete_counts if is_complete else incomplete_counts).update(counts)
    assert complete_counts + incomplete_counts == Counter(ids.tolist())
    assert {0, METER_COUNT} <= set(incomplete_counts)
    assert (len(incomplete_counts) > 2) == overflows


@pytest.mark.parametrize("address_count", [90, 30_000])
def test_merged_sketches_estimate_the_number_of_addresses_and_prefixes(address_count):
    addresses = pa.chunked_array([[f"{i // 3} / {i}" for i in range(address_count)] + [None]])
    left, right = map(GroupCountSketch.from_addresses, (addresses[:-50], addresses[-80:]))
    assert (left + right).estimate_count() == pytest.approx(address_count * 4 / 3, rel=0.1)
