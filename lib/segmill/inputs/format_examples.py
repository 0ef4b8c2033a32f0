"""Collects, from all rows, the few cells that decide a column's number or date format."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from segmill.errors import EmptyInputError
from segmill.inputs.blocks import to_array
from segmill.inputs.columns import ColumnKind, drop_missing
from segmill.inputs.parsing.numbers import has_marks, select_decimal_examples
from segmill.inputs.parsing.timestamps import extract_numeric_dates, list_distinct_hours
from segmill.spark.dataset import BlockDataset


@dataclass(frozen=True)
class _Examples:
    """An aggregate with an array for each of `kinds`, whose size does not grow with the rows."""

    kinds: list[ColumnKind]
    cells: list[pa.Array]

    def __add__(self, other: "_Examples") -> "_Examples":
        merged = map(pa.concat_arrays, zip(self.cells, other.cells, strict=True))
        return _Examples(self.kinds, list(map(_select_examples, self.kinds, merged)))


def collect_format_examples(
    open_blocks: Callable[[list[str]], BlockDataset[pa.Table]],
    missing_tokens: Sequence[str],
    kinds: Mapping[str, ColumnKind],
) -> dict[str, pa.Array]:
    """Return examples of each string column in `kinds` that has a cell whose format matters.

    `open_blocks` returns blocks that start with the named columns. With it and `missing_tokens`
    bound, this is an `ExampleCollector` that takes one pass.
    """
    kernel = partial(_examine_block, list(kinds.values()), tuple(missing_tokens))
    with suppress(EmptyInputError):
        examples = open_blocks(list(kinds)).aggregate(kernel)
        return {
            name: cells.sort()
            for (name, kind), cells in zip(kinds.items(), examples.cells, strict=True)
            if (has_marks(cells) if kind == "number" else len(cells))
        }
    return {}


def _examine_block(
    kinds: list[ColumnKind], missing_tokens: tuple[str, ...], rows: pa.Table
) -> _Examples:
    examples = []
    for kind, column in zip(kinds, rows.columns, strict=False):
        cells = to_array(column).cast(pa.string())
        if kind == "date":
            cells = list_distinct_hours(cells)
        examples.append(_select_examples(kind, drop_missing(cells, missing_tokens)))
    return _Examples(kinds, examples)


def _select_examples(kind: ColumnKind, text: pa.Array) -> pa.Array:
    return select_decimal_examples(text) if kind == "number" else extract_numeric_dates(text)
