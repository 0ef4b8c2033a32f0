"""A sampled table bound to a feature schema, so that its rows can be scanned as blocks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segmill.errors import InputError
from segmill.inputs.blocks import Block, FeatureSchema
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.ids import check_unique_ids
from segmill.inputs.tables import SampledTable
from segmill.spark.dataset import BlockDataset, LocalDataset

MAX_PROFILE_CATEGORIES = 50
"""A profiled column keeps this many categories, which bounds the per-segment statistics."""


@dataclass(frozen=True)
class CustomerDataset:
    """The rows of `table` as blocks of `schema`. `sample` is the table's sample, decoded."""

    table: SampledTable
    schema: FeatureSchema
    sample: Block

    @property
    def sample_weight(self) -> float:
        """The number of customers that each sampled customer represents."""
        return self.table.row_count / len(self.table.sample_cells)

    @property
    def blocks(self) -> BlockDataset[Block]:
        """All rows, with every column of `schema`."""
        return self.build_blocks(self.schema)

    @property
    def feature_blocks(self) -> BlockDataset[Block]:
        """All rows, with at least the features: cheaper than `blocks` if nothing is profiled."""
        return self.build_blocks(self.schema.drop_profile_columns())

    def build_blocks(self, schema: FeatureSchema) -> BlockDataset[Block]:
        """Return all rows with at least the columns of `schema`, a prefix of `self.schema`."""
        table = self.table
        if table.fits_in_sample:
            return LocalDataset(table.frame.sparkSession, [self.sample])
        cells = table.keyed_frame.build_dataset(schema.names, table.row_count, table.options.limits)
        return cells.map(schema.decode)

    def check_unique_ids(self, candidate_hashes: np.ndarray) -> None:
        """Raise `InputError` if an id whose hash is in `candidate_hashes` is duplicated."""
        check_unique_ids(self.table.frame, candidate_hashes, self.table.id_name)


def build_customer_dataset(
    table: SampledTable, features: Sequence[ColumnSpec], extra_columns: Sequence[ColumnSpec] = ()
) -> CustomerDataset:
    """Bind `table` to `features`, then `extra_columns`, then the other columns to profile."""
    used_names = {column.name for column in (*features, *extra_columns)}
    profile_columns = [
        column.limit_categories(MAX_PROFILE_CATEGORIES)
        for column in _list_profile_candidates(table)
        if column.name not in used_names and column.kind != "text"
    ]
    schema = FeatureSchema(
        (*features, *extra_columns, *profile_columns), len(features), tuple(table.options.missing)
    )
    return bind_schema(table, schema)


def bind_schema(table: SampledTable, schema: FeatureSchema) -> CustomerDataset:
    """Return the rows of `table` as blocks of `schema`, whose columns it must have."""
    field_names = table.keyed_frame.get_field_names(schema.names)
    sample = schema.decode(table.sample_cells.select(field_names))
    if not len(sample):
        raise InputError(
            f"No row of {table.source.name} has both an id and a value in the columns used."
        )
    return CustomerDataset(table, schema, sample)


def _list_profile_candidates(table: SampledTable) -> list[ColumnSpec]:
    """Return the columns in `options.profile`, or all unambiguous ones but identifiers."""
    if names := table.options.profile:
        return [table.inferred_columns[table.resolve_name(name)].resolve() for name in names]
    return [
        inferred.column
        for name, inferred in table.inferred_columns.items()
        if not inferred.ambiguity_error and name not in table.identifier_names
    ]
