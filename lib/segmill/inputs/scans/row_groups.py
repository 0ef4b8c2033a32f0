"""Divides row groups among tasks, and reads a task's split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from segmill.inputs.column_names import POSITION_COLUMN
from segmill.inputs.files import check_file_size
from segmill.inputs.scans.footers import Footer, open_parquet_file
from segmill.inputs.scans.stores import FileStore
from segmill.spark.errors import build_unreadable_file_error


@dataclass(frozen=True)
class FileSlice:
    """Consecutive row groups of one file. `constants` has the columns that it does not store."""

    footer: Footer
    row_groups: list[int]
    constants: dict[str, pa.Scalar]


def split_row_groups(files: Sequence[FileSlice], task_count: int) -> list[list[FileSlice]]:
    """Divide the row groups of `files`, in order, among up to `task_count` tasks of equal size."""
    groups = [(index, group) for index, file in enumerate(files) for group in file.row_groups]
    sizes = np.array([files[index].footer.row_group_sizes[group] for index, group in groups])
    task_indices = (np.cumsum(sizes) - sizes / 2) * task_count // sizes.sum()
    tasks: dict[int, list[FileSlice]] = {}
    rows = zip(task_indices.astype(int).tolist(), groups, strict=True)
    for (task_index, index), members in groupby(rows, lambda row: (row[0], row[1][0])):
        file, row_groups = files[index], [group for _, (_, group) in members]
        tasks.setdefault(task_index, []).append(FileSlice(file.footer, row_groups, file.constants))
    return list(tasks.values())


def read_slices(
    store: FileStore, slices: Sequence[FileSlice], schema: pa.Schema, batch_rows: int
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of `slices` as `schema`, in which `POSITION_COLUMN` is the row number."""
    filesystem = store.connect()
    for file_slice in slices:
        footer = file_slice.footer
        try:
            with filesystem.open_input_file(store.get_path(footer.uri)) as stream:
                check_file_size(unquote(footer.uri), stream.size(), footer.size)
                yield from _read_slice(
                    open_parquet_file(stream, is_prefetched=bool(store.bucket)),
                    file_slice,
                    schema,
                    batch_rows,
                )
        except (OSError, pa.ArrowException):
            raise build_unreadable_file_error(footer.uri) from None


def _read_slice(
    file: pq.ParquetFile, file_slice: FileSlice, schema: pa.Schema, batch_rows: int
) -> Iterator[pa.RecordBatch]:
    footer, row_groups = file_slice.footer, file_slice.row_groups
    names = schema.names
    stored_names = [name for name in dict.fromkeys(names) if name in footer.column_names]
    first_row = 1 + sum(footer.row_group_sizes[: row_groups[0]])
    # One row group at a time, since a reader buffers all those that it is given.
    for batch in chain.from_iterable(
        file.iter_batches(batch_rows, [group], stored_names, use_threads=False)
        for group in row_groups
    ):
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name in set(names) - set(stored_names):
            if name == POSITION_COLUMN:
                columns[name] = pa.array(np.arange(first_row, first_row + len(batch)))
            else:
                columns[name] = pa.repeat(file_slice.constants[name], len(batch))
        first_row += len(batch)
        yield pa.RecordBatch.from_arrays([columns[name] for name in names], schema=schema)
