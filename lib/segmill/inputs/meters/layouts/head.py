"""The first rows of a table, from which the layout is detected without Spark."""

from dataclasses import dataclass

import pyarrow as pa

from segmill.inputs.column_names import resolve_column_name
from segmill.inputs.columns import drop_missing, is_string_array
from segmill.inputs.parsing.numbers import detect_decimal_marks

_MIN_NUMERIC_FRACTION = 0.5  # a majority, because readings can be mixed with status codes


@dataclass(frozen=True)
class TableHead:
    """The first cells of each column of the input `source_name`."""

    source_name: str
    cells: dict[str, pa.Array]
    missing_tokens: tuple[str, ...] = ()

    def resolve_name(self, name: str) -> str:
        """Return the column name that matches `name`, ignoring case and extra whitespace."""
        return resolve_column_name(name, list(self.cells), self.source_name)

    def get_text(self, name: str) -> pa.Array:
        """Return the cells of column `name` that are not missing, as trimmed text."""
        return drop_missing(self.cells[name].cast(pa.string()), self.missing_tokens)

    def is_numeric(self, name: str) -> bool:
        """Return whether column `name` has a numeric type, or is mostly numbers or empty."""
        cells = self.cells[name]
        if not is_string_array(cells):
            return (
                pa.types.is_integer(cells.type)
                or pa.types.is_floating(cells.type)
                or pa.types.is_decimal(cells.type)
            )
        text = self.get_text(name)
        return not len(text) or detect_decimal_marks(text).numeric_fraction > _MIN_NUMERIC_FRACTION
