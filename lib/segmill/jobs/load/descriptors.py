"""Describes load segments by columns other than the readings, such as those of a survey."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block
from segmill.inputs.column_names import normalize_column_name
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.customers import build_customer_dataset
from segmill.inputs.ids import build_id_column
from segmill.inputs.joins import join_source, join_tables
from segmill.inputs.meters.addresses import open_address_source
from segmill.inputs.meters.layouts.base import MeterLayout
from segmill.inputs.sources import Source
from segmill.inputs.tables import sample_table
from segmill.options.inputs import JoinOptions, ReadOptions
from segmill.options.jobs.common import TableOptions
from segmill.options.jobs.load import LoadOptions
from segmill.profiling.profiles import Profiles, build_profiles
from segmill.profiling.statistics import SegmentStatistics
from segmill.spark.frames import quote_identifier

_ID_COLUMN, _SEGMENT_COLUMN = "__meter", "__segment"


def join_descriptors(
    assignments: DataFrame, meter_features: DataFrame, layout: MeterLayout, options: LoadOptions
) -> Source:
    """Return each meter's segment with the joined columns, and those that `profile` names.

    A name that no joined table has is looked up in the features, the addresses, then the readings.
    """
    frame = assignments.select("customer_id", "segment").toDF(_ID_COLUMN, _SEGMENT_COLUMN)
    source = join_tables(Source(frame, "the meters"), F.col(_ID_COLUMN), options.join, options)
    tables = [(Source(meter_features, "meter_features"), "customer_id")]
    if options.addresses is not None:
        tables.append(open_address_source(frame.sparkSession, options, layout.id_column))
    if layout.id_column:
        tables.append((layout.source, layout.id_column))
    for table, id_name in tables:
        if names := [
            n for n in options.profile if _has_column(table, n) and not _has_column(source, n)
        ]:
            join = JoinOptions(input=None, id=_ID_COLUMN)
            joined = join_source(
                source, F.col(_ID_COLUMN), _select_by_meter(table, id_name, names), join
            )
            source = replace(joined, join_matches=source.join_matches)
    if names := [name for name in options.profile if not _has_column(source, name)]:
        raise InputError(
            f"{format_option('profile')} names '{names[0]}', which is in neither the readings, "
            f"meter_features, {format_option('addresses')} nor a {format_option('join')}. "
            "Correct the name, or join its table."
        )
    return source


def profile_descriptors(source: Source, segment_count: int, options: LoadOptions) -> Profiles:
    """Profile the result of `join_descriptors`. Shares are among the meters that have a value."""
    read_options: dict[str, Any] = {
        name: getattr(options, name) for name in ReadOptions.model_fields
    }
    table_options = TableOptions.model_validate(
        read_options | {"id": _ID_COLUMN, "profile": options.profile}
    )
    table = sample_table(source, table_options)
    meters = build_customer_dataset(table, [ColumnSpec(_SEGMENT_COLUMN, "number")])
    columns = meters.schema.columns

    def summarize_block(block: Block) -> SegmentStatistics:
        segments, origin = block.values[0].astype(np.int64), np.zeros(len(columns))
        return SegmentStatistics.from_values(columns, block.values, origin, segments, segment_count)

    statistics, values = meters.blocks.aggregate(summarize_block), meters.sample.values
    profiles = build_profiles(
        meters.schema, statistics.drop_missing_categories(), values, values[0].astype(np.int64)
    )
    return Profiles(
        {
            n: [e | {"among_known": e["missing"] > 0} for e in entries if not e["used"]]
            for n, entries in profiles.by_segment.items()
        },
        [entry for entry in profiles.overall if not entry["used"]],
    )


def _has_column(source: Source, name: str) -> bool:
    return normalize_column_name(name) in map(normalize_column_name, source.column_names)


def _select_by_meter(source: Source, id_name: str, names: list[str]) -> Source:
    """Return the columns `names` with a row per meter: the greatest value, if rows differ."""
    columns = [
        F.max(quote_identifier(name)).alias(name) for name in map(source.resolve_name, names)
    ]
    ids = build_id_column(source, id_name).alias(_ID_COLUMN)
    return source.with_frame(source.frame.groupBy(ids).agg(*columns))
