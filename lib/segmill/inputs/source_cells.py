"""Reads some columns of a source as Arrow tables, in the quickest way that the source allows."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from segmill.inputs.base import Source
from segmill.inputs.column_names import FILE_COLUMN
from segmill.inputs.scans.direct import plan_direct_scan
from segmill.options.inputs import ReadOptions
from segmill.spark.dataset import BlockDataset, DistributedDataset
from segmill.spark.frames import collect_arrow, quote_identifier


class LeadingCells(NamedTuple):
    """The first `cells` of each column. If `is_complete`, the source has no other row."""

    cells: dict[str, pa.Array]
    is_complete: bool


def open_text_blocks(
    source: Source, options: ReadOptions, names: Sequence[str]
) -> BlockDataset[pa.Table]:
    """Return blocks with the string columns `names`, and then `source.file_path`."""
    if source.csv_scan:
        return source.csv_scan.build_dataset([*names, FILE_COLUMN])
    if scan := plan_direct_scan(source, names, options):
        return scan.build_dataset(names).map(
            lambda rows: rows.append_column(FILE_COLUMN, pa.repeat("", len(rows)))
        )
    frame = source.frame.select(*map(quote_identifier, names), source.file_path.alias(FILE_COLUMN))
    return DistributedDataset.from_frame(frame, 0, options.limits)


def collect_head(source: Source, names: Sequence[str], max_rows: int) -> LeadingCells:
    """Return the cells of the columns `names` in up to `max_rows` leading rows."""
    if not names:
        return LeadingCells({}, is_complete=True)
    if source.csv_scan:
        rows = source.csv_scan.read_head(names, max_rows)
        is_complete = len(rows) == source.csv_scan.row_count
    else:
        rows = collect_arrow(source.frame.select(*map(quote_identifier, names)).limit(max_rows))
        is_complete = len(rows) < max_rows
    columns = (cells.combine_chunks() for cells in rows.columns)
    return LeadingCells(dict(zip(names, columns, strict=True)), is_complete)
