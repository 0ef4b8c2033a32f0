"""Formats counts as a contingency table."""

from collections.abc import Iterable, Mapping

from segmill.reporting.elements import ReportTable
from segmill.reporting.run_view import MAX_DESCRIBED_SEGMENTS

type CrosstabKey = int | str | None


def build_crosstab(
    title: str,
    counts: Mapping[tuple[CrosstabKey, CrosstabKey], int],
    min_group_size: int,
    null_row_label: str = "",
    null_column_label: str = "",
) -> ReportTable:
    """Return `counts`, keyed by row and column, as a table with sorted keys and None last.

    A count below `min_group_size` is shown only as being below it.
    """
    row_keys = _sort_keys(row_key for row_key, _ in counts)
    column_keys = _sort_keys(column_key for _, column_key in counts)

    def format_count(count: int) -> str:
        if not count:
            return ""
        return f"{count:,}" if count >= min_group_size else f"<{min_group_size}"

    header = ["", *(null_column_label if key is None else str(key) for key in column_keys)]
    rows = [
        [null_row_label if row_key is None else str(row_key)]
        + [format_count(counts.get((row_key, column_key), 0)) for column_key in column_keys]
        for row_key in row_keys
    ]
    return ReportTable(title, header, rows)


def _sort_keys(keys: Iterable[CrosstabKey]) -> list[CrosstabKey]:
    return sorted(set(keys), key=lambda key: (key is None, key))[:MAX_DESCRIBED_SEGMENTS]
