"""Writes ids whose type differs from the stored one, without changing history before the commit.

Delta cannot change a column's type in place. The commit table is therefore rewritten by the commit
itself. Until then, the other tables take the new ids in `PENDING_ID_COLUMN`; they are rewritten
after it.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.errors import InputError, format_option
from segmill.spark.errors import build_error_expression
from segmill.storage.format_v1.tables import PENDING_ID_COLUMN

_INTEGER_TYPES = ["tinyint", "smallint", "int", "bigint"]


def get_id_type(frame: DataFrame) -> str | None:
    """Return the Spark type of `customer_id`, or None if `frame` has no such column."""
    return dict(frame.dtypes).get("customer_id")


def describe_id_type(frame: DataFrame) -> str:
    """Return the id type for a summary, in which all integer types are alike."""
    id_type = get_id_type(frame) or ""
    return "integer" if id_type in _INTEGER_TYPES else id_type


def find_common_id_type(frame: DataFrame, stored_frame: DataFrame | None, may_rewrite: bool) -> str:
    """Return the type that the ids of `frame` are stored as.

    Raises:
        InputError: If the stored ids would have to be converted, and `may_rewrite` is False.
    """
    new_type = get_id_type(frame) or "string"
    stored_type = get_id_type(stored_frame) if stored_frame is not None else None
    if stored_type in (None, new_type):
        return new_type
    if stored_type in _INTEGER_TYPES and new_type in _INTEGER_TYPES:
        wider_type = max(stored_type, new_type, key=_INTEGER_TYPES.index)
        return wider_type if may_rewrite else stored_type
    if stored_type != "string" and not may_rewrite:
        raise InputError(_format_type_error(new_type, stored_type))
    return "string"


def cast_ids(frame: DataFrame, id_type: str) -> DataFrame:
    """Return `frame` with all of its ids, pending or not, in a `customer_id` of `id_type`."""
    current_type = get_id_type(frame)
    if current_type is None or (current_type == id_type and PENDING_ID_COLUMN not in frame.columns):
        return frame
    ids = F.col("customer_id").cast("string")
    if PENDING_ID_COLUMN in frame.columns:
        ids = F.coalesce(F.col(PENDING_ID_COLUMN), ids)
    overflow_error = build_error_expression(_format_type_error(current_type, id_type))
    cast = F.when(ids.isNotNull() & ids.try_cast(id_type).isNull(), overflow_error)
    return frame.withColumn("customer_id", cast.otherwise(ids.try_cast(id_type))).drop(
        PENDING_ID_COLUMN
    )


def stage_ids(frame: DataFrame, stored_frame: DataFrame | None) -> DataFrame:
    """Return `frame` in a form that can be appended to `stored_frame`, whatever its id type."""
    stored_type = get_id_type(stored_frame) if stored_frame is not None else None
    if stored_type in (None, get_id_type(frame)):
        return frame
    return frame.withColumn(PENDING_ID_COLUMN, F.col("customer_id").cast("string")).withColumn(
        "customer_id", F.lit(None).cast(stored_type)
    )


def _format_type_error(new_type: str, stored_type: str) -> str:
    return (
        f"The id type is {new_type}, but the stored runs have {stored_type}. Nothing was "
        f"published. Fix the input, or pass {format_option('accept_changes', True)} to convert "
        "the stored ids."
    )
