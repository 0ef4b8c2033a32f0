"""Splits the lines of large delimited text into cells inside the task that uses them.

That costs far less than a copy of every cell as a Spark string.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from segmill.inputs.column_names import FILE_COLUMN, POSITION_COLUMN, deduplicate_column_names
from segmill.inputs.csv.line_blocks import LineBlock
from segmill.inputs.csv.parser import BlockParser
from segmill.spark.dataset import DistributedDataset, compute_block_rows
from segmill.spark.frames import collect_arrow
from segmill.spark.tasks import Batches, rebatch


@dataclass(frozen=True)
class CsvScan:
    """A `TableScan` of files with one dialect, in which every line is one valid record.

    `lines` are in file order, and `unordered_lines` are the same in the form that is quickest to
    read repeatedly. Besides the header's columns, it has `FILE_COLUMN` and `POSITION_COLUMN`.
    """

    lines: DistributedDataset[LineBlock]
    unordered_lines: DistributedDataset[LineBlock]
    parser: BlockParser
    row_count: int
    is_driver_readable: bool = True

    def build_dataset(self, names: Sequence[str]) -> DistributedDataset[pa.Table]:
        """Return blocks with the columns `names`, in that order."""
        parser, read_lines = self.parser, self.unordered_lines.read_blocks

        def read_blocks(batches: Batches) -> Iterator[pa.Table]:
            block_rows = compute_block_rows(len(names))
            tables = map(partial(_parse_columns, parser, names), read_lines(batches))
            parts = (part for table in tables for part in table.to_batches(block_rows))
            return rebatch(parts, block_rows // 2)

        return replace(self.unordered_lines, read_blocks=read_blocks, row_count=self.row_count)

    def read_table(self, names: Sequence[str]) -> pa.Table:
        """Return all rows of `build_dataset(names)` on the driver."""
        return self._read_rows(self.unordered_lines, names, self.row_count)

    def read_head(self, names: Sequence[str], max_rows: int) -> pa.Table:
        """Return up to `max_rows` leading rows with the columns `names`."""
        first_lines = replace(self.lines, frame=self.lines.frame.limit(max_rows))
        return self._read_rows(first_lines, names, max_rows)

    def _read_rows(
        self, lines: DistributedDataset[LineBlock], names: Sequence[str], max_rows: int
    ) -> pa.Table:
        tables = [_parse_columns(self.parser, names, LineBlock("", 0, b""))]
        for block in lines.read_blocks(collect_arrow(lines.frame).to_batches()):
            tables.append(_parse_columns(self.parser, names, block))
            if sum(map(len, tables)) >= max_rows:
                break
        return pa.concat_tables(tables)[:max_rows]


def parse_all_columns(parser: BlockParser, schema: pa.Schema, block: LineBlock) -> pa.Table:
    """Return the cells of `block`, then its `file` or `position`, whichever `schema` ends with."""
    internal_name = FILE_COLUMN if schema.names[-1] == "file" else POSITION_COLUMN
    names = [*deduplicate_column_names(parser.dialect.header), internal_name]
    return _parse_columns(parser, names, block).rename_columns(schema.names)


def _parse_columns(parser: BlockParser, names: Sequence[str], block: LineBlock) -> pa.Table:
    indices = {name: i for i, name in enumerate(deduplicate_column_names(parser.dialect.header))}
    constants = {FILE_COLUMN: block.location, POSITION_COLUMN: block.position}
    cells = parser.parse_content(block.content, [indices[n] for n in names if n in indices]).table
    columns = iter(cells.columns)
    arrays = [next(columns) if n in indices else pa.repeat(constants[n], len(cells)) for n in names]
    return pa.table(arrays, list(names))
