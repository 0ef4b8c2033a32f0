"""The Arrow equivalent of `hash_id`, and the id types that Arrow kernels support."""

import numpy as np
import pyarrow as pa
from pyspark.sql.types import DataType, DecimalType, IntegralType, StringType

from segmill.algorithms.numeric import xxhash
from segmill.inputs.arrow_buffers import get_cell_bytes


def is_supported_id_type(data_type: DataType) -> bool:
    """Return whether Arrow and Spark write every value of `data_type` as the same string."""
    is_whole_decimal = isinstance(data_type, DecimalType) and not data_type.scale
    return is_whole_decimal or isinstance(data_type, IntegralType | StringType)


def hash_ids(ids: pa.Array) -> np.ndarray:
    """Return what `hash_id` gives for `ids`, as int64."""
    if pa.types.is_integer(ids.type):
        hashes = xxhash.hash_integers(
            np.array(ids.fill_null(0) if ids.null_count else ids, np.int64)
        )
    else:
        hashes = xxhash.hash_strings(*get_cell_bytes(ids.cast(pa.string())))
    if ids.null_count:
        hashes[ids.is_null().to_numpy(zero_copy_only=False)] = xxhash.SEED
    return hashes
