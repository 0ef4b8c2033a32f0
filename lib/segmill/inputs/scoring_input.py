"""Reads an input with a stored schema. Nothing is counted or sampled."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from segmill.inputs.blocks import Block, FeatureSchema
from segmill.inputs.column_names import normalize_column_name
from segmill.inputs.keyed_frame import KeyedFrame
from segmill.inputs.source_cells import LeadingCells, collect_head
from segmill.inputs.sources import Source
from segmill.inputs.text_formats import FORMAT_PROBE_ROWS, adapt_text_formats
from segmill.inputs.total_row import count_rows_and_mask_total
from segmill.options.inputs import ReadOptions
from segmill.options.limits import Limits
from segmill.spark.dataset import BlockDataset, LocalDataset

_ASSUMED_ROW_COUNT = 20_000_000  # large enough that executors search for duplicate ids


@dataclass(frozen=True)
class ScoringInput:
    """The rows of `source` as blocks of `schema`."""

    source: Source
    blocks: BlockDataset[Block]
    schema: FeatureSchema  # the stored schema, with this input's text formats
    empty_block: Block  # has the blocks' types
    id_frame: DataFrame | None  # has `id` and `id_hash`; None if ids cannot be duplicated
    rows_read: int | None = None  # set if the input has several rows per customer
    read_small_input: Callable[[], pa.Table] | None = None  # set if the driver may hold all rows

    def open_eager_blocks(self) -> BlockDataset[Block]:
        """Return `blocks` for a pass that runs now. A small input then starts no Python worker."""
        if self.read_small_input is None:
            return self.blocks
        block = self.schema.decode(self.read_small_input())
        return LocalDataset(self.source.frame.sparkSession, [block])


def build_scoring_input(
    source: Source, id_name: str | None, schema: FeatureSchema, options: ReadOptions
) -> ScoringInput:
    """Read `source` with `schema`. Features are required; other absent columns are all missing."""
    names_by_key = {normalize_column_name(name): name for name in source.usable_column_names}
    names: list[str | None] = [source.resolve_name(column.name) for column in schema.features]
    names += [
        names_by_key.get(normalize_column_name(name))
        for name in schema.names[schema.feature_count :]
    ]
    keyed_frame = KeyedFrame.from_source(source, id_name, names, options)
    if id_name is None:
        _, keyed_frame = count_rows_and_mask_total(keyed_frame, id_name)
    text_names = [
        name
        for name, column in zip(names, schema.columns, strict=True)
        if name and column.kind != "category" and source.get_type_name(name) == "string"
    ]
    head = collect_head(source, text_names, FORMAT_PROBE_ROWS)
    cells = [head.cells.get(name or "", pa.nulls(0)) for name in names]
    collect_examples = None if head.is_complete else keyed_frame.build_example_collector(options)
    schema = adapt_text_formats(schema, cells, options, source.separator, collect_examples)
    blocks = keyed_frame.build_dataset(names, _ASSUMED_ROW_COUNT, options.limits).map(schema.decode)
    return ScoringInput(
        source,
        blocks,
        schema,
        schema.decode(to_arrow_schema(keyed_frame.frame.schema).empty_table()),
        keyed_frame.frame,
        read_small_input=_find_small_input_reader(keyed_frame, head, options.limits),
    )


def _find_small_input_reader(
    keyed_frame: KeyedFrame, head: LeadingCells, limits: Limits
) -> Callable[[], pa.Table] | None:
    """Return a reader of all rows, if `head` or the scan shows that they are few."""
    max_rows = min(limits.sample_rows, limits.sample_values // (len(keyed_frame.column_names) + 1))
    row_count = max(map(len, head.cells.values()), default=0) if head.is_complete else 0
    if keyed_frame.scan:
        row_count = keyed_frame.scan.scan.row_count
    return keyed_frame.collect_rows if 0 < row_count <= max_rows else None
