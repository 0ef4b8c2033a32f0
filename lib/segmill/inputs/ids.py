"""Normalizes and hashes customer ids, and checks that they are unique."""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DecimalType

from segmill.errors import InputError, format_option
from segmill.inputs.base import Source
from segmill.inputs.id_rules import (
    EXACT_INTEGER_LIMITS,
    ROUNDED_ID_MESSAGE,
    SCIENTIFIC_PATTERN,
    WRAPPED_ID_PATTERN,
    list_id_tokens,
)
from segmill.spark.errors import build_error_expression
from segmill.spark.frames import collect_arrow


def build_id_column(source: Source, name: str | None) -> Column:
    """Return the ids in column `name`, null where a row has none; or row numbers for None.

    Cast to a string, an id is the same whichever type holds it. Floats and decimals with a
    scale become strings; other types are kept.
    """
    if name is None:
        if source.row_number is None:
            raise InputError(
                f"The rows of {source.name} have no defined order, so they cannot be numbered. "
                f"Set {format_option('id')} to the column that identifies a customer."
            )
        return source.row_number.cast("long")
    ids, data_type = (
        source.get_column(name),
        source.frame.schema[source.resolve_name(name)].dataType,
    )
    type_name, missing_tokens = data_type.typeName(), source.missing_tokens
    if type_name == "string":
        return clean_string_id(ids, missing_tokens)
    if type_name in EXACT_INTEGER_LIMITS:
        ids = _format_float_id(ids, EXACT_INTEGER_LIMITS[type_name])
    elif isinstance(data_type, DecimalType) and data_type.scale:
        fractional_ids = F.regexp_replace(ids.cast("string"), "0+$", "")
        ids = F.when(ids == F.floor(ids), F.floor(ids).cast("string")).otherwise(fractional_ids)
    return F.when(~ids.cast("string").isin(*missing_tokens), ids) if missing_tokens else ids


def clean_string_id(cell: Column, missing_tokens: tuple[str, ...] = ()) -> Column:
    """Return the id in `cell`, or null if it is a missing-value token or labels a row of totals.

    An id in scientific notation fails the query with an `InputError`.
    """
    tokens = list_id_tokens(missing_tokens)
    max_token_bytes = max(len(token.encode()) for token in tokens)
    text = F.trim(cell)
    # Each cheap test spares most rows the costlier one after it.
    is_token = (F.octet_length(text) <= max_token_bytes) & F.lower(text).isin(*tokens)
    is_wrapped = text.startswith("=") | text.contains(".0")
    return (
        F.when(is_token, None)
        .when(text.contains("+") & text.rlike(SCIENTIFIC_PATTERN), _build_rounding_error(text))
        .when(is_wrapped, F.regexp_replace(text, WRAPPED_ID_PATTERN, "$1$2$3"))
        .otherwise(text)
    )


def _format_float_id(ids: Column, exact_integer_limit: float) -> Column:
    return (
        F.when(F.isnan(ids), None)
        .when(F.abs(ids) >= exact_integer_limit, _build_rounding_error(ids.cast("string")))
        .when(ids == F.rint(ids), ids.cast("long").cast("string"))
        .otherwise(ids.cast("string"))
    )


def _build_rounding_error(id_text: Column) -> Column:
    prefix, suffix = ROUNDED_ID_MESSAGE.split("{}")
    return build_error_expression(prefix, id_text, suffix)


def build_relaxed_id_key(ids: Column) -> Column:
    """Return `ids` as lowercase strings without leading zeros, to match variant spellings."""
    return F.lower(F.ltrim(ids.cast("string"), F.lit("0")))


def hash_id(ids: Column) -> Column:
    """Return the 64-bit hash of `ids` as strings, so that CSV and Parquet give the same sample."""
    return F.xxhash64(ids.cast("string"))


def compute_hash_threshold(fraction: float) -> int:
    """Return the value below which about `fraction` of all id hashes fall."""
    return min(int(fraction * 2**64) - 2**63, 2**63 - 1)


def check_unique_ids(
    frame: DataFrame,
    candidate_hashes: np.ndarray | None,
    id_name: str | None,
    source_name: str | None = None,
) -> None:
    """Raise `InputError` if the column `id` of `frame` has duplicates.

    Only rows whose `id_hash` is in `candidate_hashes` are checked, or all rows if it is None.
    The ids are compared because two ids can share a hash. `id_name` and `source_name` are for
    the message.
    """
    if candidate_hashes is not None:
        if not len(candidate_hashes):
            return
        frame = frame.where(F.col("id_hash").isin(candidate_hashes.tolist()))
    duplicates = frame.where("id is not null").groupBy("id").count().where("count > 1")
    if rows := collect_arrow(duplicates.orderBy("id").limit(3)).to_pylist():
        examples = ", ".join(f"'{row['id']}' ({row['count']} rows)" for row in rows)
        column = f"'{id_name}' of {source_name}" if source_name else f"'{id_name}'"
        raise InputError(
            f"Column {column} repeats ids, such as {examples}. Keep one row per customer, or set "
            f"{format_option('id')} to another column. `segmill indicators` aggregates "
            "transactions to one row per customer."
        )
