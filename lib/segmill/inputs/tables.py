"""Opens a table with one row per customer, then counts it, samples it and infers its types."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
from pyspark.sql import DataFrame

from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block, FeatureSchema
from segmill.inputs.column_names import MAX_COLUMNS, normalize_column_name
from segmill.inputs.columns import ColumnKind, ColumnSpec
from segmill.inputs.identifiers import is_identifier
from segmill.inputs.ids import build_id_column, check_unique_ids, compute_hash_threshold
from segmill.inputs.inference import ExampleCollector, InferredColumn, infer_columns
from segmill.inputs.joins import join_tables, select_latest_run
from segmill.inputs.keyed_frame import KeyedFrame
from segmill.inputs.sources import Input, Source, is_data_frame, open_source
from segmill.inputs.text_formats import adapt_text_formats
from segmill.inputs.total_row import count_rows_and_mask_total
from segmill.options.inputs import JoinOptions, ReadOptions
from segmill.options.jobs.common import TableOptions
from segmill.options.limits import Limits
from segmill.progress import log_progress
from segmill.spark.cache import CacheHandle, cache_frame
from segmill.spark.id_hashes import IdHashes
from segmill.spark.settings import get_core_count

_MIN_SAMPLE_ROWS = 10_000  # a very wide table exceeds `limits.sample_values` to keep this many


@dataclass(frozen=True)
class SampledTable:
    """An input's row count, a sample selected and ordered by id hash, and its inferred columns."""

    source: Source
    options: TableOptions
    id_name: str | None  # None if row numbers are the ids
    keyed_frame: KeyedFrame
    row_count: int
    fits_in_sample: bool  # the sample has every row
    sample_cells: pa.Table  # id, id_hash, c0, c1 and so on
    inferred_columns: dict[str, InferredColumn]  # all but the id and unsupported types
    collect_examples: ExampleCollector | None  # None if `fits_in_sample`
    allow_duplicate_ids: bool
    cache_handle: CacheHandle | None  # keeps `frame` cached while this table is referenced

    @property
    def frame(self) -> DataFrame:
        """All rows, starting with the columns `id` and `id_hash`."""
        return self.keyed_frame.frame

    @property
    def column_names(self) -> list[str]:
        """The usable columns, in input order."""
        return list(self.inferred_columns)

    @cached_property
    def identifier_names(self) -> frozenset[str]:
        """The columns that identify customers, or are free text. Only an option can select them."""
        id_hashes, missing_tokens = (
            self._identified_rows["id_hash"].to_numpy(),
            self.options.missing,
        )
        return frozenset(
            name
            for name, inferred in self.inferred_columns.items()
            if is_identifier(
                inferred.column, self.get_identified_cells(name), id_hashes, tuple(missing_tokens)
            )
        )

    def resolve_name(self, name: str) -> str:
        """Return the usable column name that matches `name`, or raise `InputError`."""
        resolved = self.source.resolve_name(name)
        if resolved not in self.inferred_columns:
            type_name = self.source.get_type_name(resolved)
            reason = "is the id" if resolved == self.id_name else f"has the type {type_name}"
            raise InputError(f"Column '{resolved}' {reason}, so it cannot be used here.")
        return resolved

    def get_sample_cells(self, name: str) -> pa.Array:
        """Return the sample's undecoded cells of the column `name`."""
        return _get_cells(self.sample_cells, self.keyed_frame, name)

    def get_identified_cells(self, name: str) -> pa.Array:
        """Return `get_sample_cells(name)` without the rows that have no id, such as totals."""
        return _get_cells(self._identified_rows, self.keyed_frame, name)

    @cached_property
    def _identified_rows(self) -> pa.Table:
        return _select_identified_rows(self.sample_cells)

    def resolve_column(self, name: str, kind: ColumnKind) -> ColumnSpec:
        """Return the column `name` as `kind`, whichever kind was inferred."""
        inferred = self.inferred_columns[name]
        if inferred.column.kind != kind:
            cells = {name: self.get_identified_cells(name)}
            inferred = infer_columns(
                cells, self.options, {name: kind}, self.source.separator, self.collect_examples
            )[name]
        return inferred.resolve()

    def decode_sample(self, stored_schema: FeatureSchema) -> Block:
        """Decode the sample with a previous run's schema. Absent columns are all missing."""
        names_by_key = {normalize_column_name(name): name for name in self.column_names}
        names = [names_by_key.get(normalize_column_name(name)) for name in stored_schema.names]
        cells = [
            self.get_sample_cells(name) if name else pa.nulls(len(self.sample_cells), pa.float64())
            for name in names
        ]
        arrays = [self.sample_cells["id"], self.sample_cells["id_hash"], *cells]
        table = pa.table(arrays, names=list(map(str, range(len(arrays)))))
        schema = adapt_text_formats(
            stored_schema, cells, self.options, self.source.separator, self.collect_examples
        )
        return schema.decode(table)


def open_table(data: Input, options: ReadOptions, joins: Sequence[JoinOptions] = ()) -> Source:
    """Open `data` and apply `joins`. Of a table that segmill wrote, only the latest run is read."""
    source = open_source(data, options)
    if {"customer_id", "run_id", "as_of"} <= set(source.column_names) and not is_data_frame(data):
        source = select_latest_run(source, options)
    if (column_count := len(source.column_names)) > MAX_COLUMNS:
        raise InputError(
            f"{source.name} has {column_count:,} columns; the limit is {MAX_COLUMNS:,}."
        )
    if joins:
        if not options.id:
            raise InputError(f"A join needs {format_option('id')}, the column to match rows on.")
        source = join_tables(source, build_id_column(source, options.id), joins, options)
    return source


def sample_table(
    source: Source, options: TableOptions, allow_duplicate_ids: bool = False
) -> SampledTable:
    """Count `source`, draw a sample within `options.limits` and infer each column's type.

    Unless `allow_duplicate_ids`, a duplicate id in the sample raises `InputError`.
    """
    log_progress(f"Reading {source.name}")
    id_name = options.id and source.resolve_name(options.id)
    names = [name for name in source.usable_column_names if name != id_name]
    keyed_frame = KeyedFrame.from_source(source, id_name, names, options)
    if cache_handle := _cache_rows(keyed_frame):
        keyed_frame = replace(keyed_frame, frame=cache_handle.frame)

    row_count, keyed_frame = count_rows_and_mask_total(keyed_frame, id_name)
    if not row_count:
        raise InputError(f"{source.name} has no rows. It needs a row for each customer.")
    sample_size = _compute_sample_size(len(names), options.limits)
    fits_in_sample = row_count <= sample_size
    cells = _collect_sample(keyed_frame, row_count, sample_size, allow_duplicate_ids)
    if not allow_duplicate_ids:
        id_hashes = cells.filter(cells["id"].is_valid())["id_hash"].to_numpy()
        # A sample far below its expected size suggests few distinct ids, so all rows are checked.
        is_undersized = not fits_in_sample and len(id_hashes) < sample_size / 2
        candidate_hashes = None if is_undersized else IdHashes([id_hashes]).find_duplicates()
        check_unique_ids(keyed_frame.frame, candidate_hashes, id_name)

    kinds: dict[str, ColumnKind] = {
        source.resolve_name(name): "category" for name in options.categorical
    }
    identified_rows = _select_identified_rows(cells)
    cells_by_name = {name: _get_cells(identified_rows, keyed_frame, name) for name in names}
    collect_examples = None if fits_in_sample else keyed_frame.build_example_collector(options)
    return SampledTable(
        source=source,
        options=options,
        id_name=id_name,
        keyed_frame=keyed_frame,
        row_count=row_count,
        fits_in_sample=fits_in_sample,
        sample_cells=cells,
        inferred_columns=infer_columns(
            cells_by_name, options, kinds, source.separator, collect_examples
        ),
        collect_examples=collect_examples,
        allow_duplicate_ids=allow_duplicate_ids,
        cache_handle=cache_handle,
    )


def _cache_rows(keyed_frame: KeyedFrame) -> CacheHandle | None:
    """Cache rows that are costly to read again, spread over all cores if one task reads them."""
    source, frame = keyed_frame.source, keyed_frame.frame
    if keyed_frame.scan:
        return None
    if source.is_unsplit:
        handle = cache_frame(frame.repartition(get_core_count(frame.sparkSession), "id_hash"))
        return handle if handle.is_cached else None  # or else every pass would shuffle
    return cache_frame(frame) if source.should_cache else None


def _select_identified_rows(sample_cells: pa.Table) -> pa.Table:
    """Return the rows that have an id, or all rows if none has."""
    ids = sample_cells["id"]
    return sample_cells.filter(ids.is_valid()) if 0 < ids.null_count < len(ids) else sample_cells


def _compute_sample_size(column_count: int, limits: Limits) -> int:
    rows_within_budget = limits.sample_values // (column_count + 1)
    return min(limits.sample_rows, max(rows_within_budget, _MIN_SAMPLE_ROWS))


def _collect_sample(
    keyed_frame: KeyedFrame, row_count: int, sample_size: int, allow_duplicate_ids: bool
) -> pa.Table:
    """Collect about `sample_size` rows, in an order that does not depend on the partitioning."""
    if row_count > sample_size:
        cells = keyed_frame.collect_sample(compute_hash_threshold(sample_size / row_count))
    else:
        cells = keyed_frame.collect_rows()
    tie_breakers = cells.column_names[2:] if allow_duplicate_ids else []
    return cells.sort_by([(name, "ascending") for name in ("id_hash", *tie_breakers)])


def _get_cells(sample_cells: pa.Table, keyed_frame: KeyedFrame, name: str) -> pa.Array:
    return sample_cells[keyed_frame.get_field_name(name)].combine_chunks()
