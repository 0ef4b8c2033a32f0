"""The binary chunks in which readings are grouped by meter.

A run is a sequence of consecutive readings: one day's slots, or a single reading. A chunk is a
row with the runs of one channel of a meter: `runs` holds their headers, and `values` holds
`run_length` readings for each.
"""

import numpy as np
import pyarrow as pa

from segmill.inputs.arrow_buffers import get_cell_bytes

CHUNK_FIELDS = {
    "channel": pa.string(),
    "run_length": pa.int32(),
    "runs": pa.binary(),
    "values": pa.binary(),
    "address": pa.string(),
    "has_end_stamps": pa.bool_(),
    "evidence": pa.binary(),
}
"""`evidence` is a pickled `RowEvidence` in the first chunk of each block, and otherwise null."""

_RUN_FIELDS = [("start", "<i4"), ("utc_offset", "<i2"), ("interval", "<i2"), ("second", "i1")]
REVISION_FIELDS = {"revision": "<i8", "estimated_count": "<i2", "substituted_count": "<i2"}

NO_TIME, NO_UTC_OFFSET, UNKNOWN_INTERVAL = -(2**31), -(2**15), 0


def get_run_dtype(has_revisions: bool) -> np.dtype:
    """Return the dtype of a run's header. Its times are in minutes, except for `second`.

    `start` is the nearest minute since 1970, in UTC if there is a `utc_offset`.
    """
    return np.dtype(_RUN_FIELDS + list(REVISION_FIELDS.items()) * has_revisions)


def get_value_dtype(is_cumulative: bool) -> type:
    """Return the dtype of `values`. float32 would lose the increments of a large register total."""
    return np.float64 if is_cumulative else np.float32


def pack_binary(items: np.ndarray, byte_bounds: np.ndarray) -> pa.Array:
    """Return a binary array whose row i is bytes `byte_bounds[i : i + 2]` of `items`."""
    offsets = pa.py_buffer(byte_bounds.astype(np.int32))
    data = pa.py_buffer(np.ascontiguousarray(items).view(np.uint8))
    return pa.Array.from_buffers(pa.binary(), len(byte_bounds) - 1, [None, offsets, data])


def unpack_binary(column: pa.Array, dtype: np.dtype | type) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated items of `column`, and their row bounds, shape `(row_count + 1,)`."""
    data, byte_bounds = get_cell_bytes(column)
    items = data[byte_bounds[0] : byte_bounds[-1]].view(dtype)
    return items, (byte_bounds - byte_bounds[0]).astype(np.int64) // items.itemsize
