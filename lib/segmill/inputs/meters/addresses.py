"""Meter addresses as paths, from the largest area down to the first missing level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from segmill.algorithms.factorization.address_penalty import ADDRESS_SEPARATOR, list_group_paths
from segmill.errors import InputError, format_option
from segmill.inputs.column_names import format_names, normalize_column_name
from segmill.inputs.columns import DEFAULT_MISSING_TOKENS
from segmill.inputs.ids import build_id_column
from segmill.inputs.scans.arrow_ids import hash_ids
from segmill.inputs.sources import Source, open_lookup_source
from segmill.options.inputs import MeterReadOptions
from segmill.spark.frames import collect_arrow, quote_identifier

_SKETCH_SIZE = 1024  # gives a standard error of 3%


@dataclass(frozen=True)
class GroupCountSketch:
    """The smallest hashes of the distinct addresses and prefixes, which give their number."""

    hashes: np.ndarray  # uint64, sorted

    @classmethod
    def from_addresses(cls, addresses: pa.ChunkedArray) -> "GroupCountSketch":
        paths = pa.array(list_group_paths(addresses.unique().to_pylist()), pa.string())
        return cls(np.sort(hash_ids(paths).view(np.uint64))[:_SKETCH_SIZE])

    def __add__(self, other: "GroupCountSketch") -> "GroupCountSketch":
        return GroupCountSketch(np.union1d(self.hashes, other.hashes)[:_SKETCH_SIZE])

    def estimate_count(self) -> int:
        """Return the number of groups, which is exact below the sketch's size."""
        if len(self.hashes) < _SKETCH_SIZE:
            return len(self.hashes)
        return (_SKETCH_SIZE - 1) * 2**64 // int(self.hashes[-1])


def build_address_path(source: Source, level_columns: Sequence[str]) -> Column:
    """Return the values of `level_columns` (largest area first), joined into one path.

    Each level includes its ancestors, so streets with the same name in two cities are distinct.
    """
    tokens = [token.strip().lower() for token in DEFAULT_MISSING_TOKENS + source.missing_tokens]
    path = F.lit(None).cast("string")
    for name in reversed(level_columns):
        text = F.lower(F.trim(source.get_column(name).cast("string")))
        component = F.replace(text, F.lit(ADDRESS_SEPARATOR), F.lit("/"))
        path = F.when(~text.isin(tokens), F.concat_ws(ADDRESS_SEPARATOR, component, path))
    return path


def select_max_addresses(id_codes: np.ndarray, addresses: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return the greatest address of each code from 0 up, which no order of the rows changes."""
    groups = pa.table({"code": id_codes, "address": addresses}).group_by("code", use_threads=False)
    return groups.aggregate([("address", "max")]).sort_by("code")["address_max"].combine_chunks()


def select_row_addresses(source: Source, id_column: str, level_columns: Sequence[str]) -> DataFrame:
    """Return `meter` and `address` from the readings' own columns: the greatest, if they differ."""
    names = dict.fromkeys(map(source.resolve_name, [id_column, *level_columns]))
    source = source.with_frame(source.frame.select(*map(quote_identifier, names)).distinct())
    meter = build_id_column(source, id_column).cast("string").alias("meter")
    address = F.max(build_address_path(source, level_columns)).alias("address")
    return source.frame.groupBy(meter).agg(address)


def open_address_source(
    spark: SparkSession, options: MeterReadOptions, id_column: str | None
) -> tuple[Source, str]:
    """Return `options.addresses` and its id column: `id_column` if it has one, or its first."""
    source = open_lookup_source(options.addresses, options, spark)
    normalized_names = map(normalize_column_name, source.column_names)
    if not id_column or normalize_column_name(id_column) not in normalized_names:
        id_column = source.column_names[0]
    return source, id_column


def read_address_table(
    spark: SparkSession, options: MeterReadOptions, id_column: str | None
) -> DataFrame:
    """Read `options.addresses` into the columns `meter` and `address`, one row per meter."""
    source, id_column = open_address_source(spark, options, id_column)
    if not options.levels:
        raise InputError(
            f"{format_option('addresses')} requires {format_option('levels')}. List the address "
            f"columns, largest area first. The columns are {format_names(source.column_names)}."
        )
    meter = build_id_column(source, id_column).cast("string").alias("meter")
    address = build_address_path(source, options.levels).alias("address")
    addresses = source.frame.select(meter, address).dropna().distinct()
    _check_unique_addresses(addresses, source.name)
    return addresses


def _check_unique_addresses(addresses: DataFrame, source_name: str) -> None:
    counts = addresses.groupBy("meter").count().where("count > 1")
    if duplicates := collect_arrow(counts.orderBy("meter").limit(1)).to_pylist():
        raise InputError(
            f"In {source_name}, meter '{duplicates[0]['meter']}' has {duplicates[0]['count']} "
            "different addresses, expected 1. Keep one row per meter."
        )
