"""NumPy views of the buffers of Arrow strings, for kernels that work on bytes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa


class CellBytes(NamedTuple):
    """Cell i is `data[bounds[i] : bounds[i + 1]]`. Both are views, and must not be changed."""

    data: np.ndarray  # uint8
    bounds: np.ndarray  # (cell_count + 1,) int32


def get_cell_bytes(cells: pa.Array) -> CellBytes:
    """Return the buffers of `cells`, whose type is `pa.string()` or `pa.binary()`."""
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return CellBytes(np.frombuffer(data or b"", np.uint8), bounds)
