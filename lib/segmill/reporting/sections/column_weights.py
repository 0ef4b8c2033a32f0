"""How many times each column counts in a `segment` run."""

from collections.abc import Iterator

from segmill.messages.formatting import format_value
from segmill.reporting.elements import ReportTable
from segmill.reporting.run_view import RunView

_MIN_SHOWN_DIFFERENCE = 0.01


def build_column_weight_tables(run: RunView) -> Iterator[ReportTable]:
    """Yield a table of the columns that do not count once, if there are any."""
    messages = run.messages
    rows = [
        [messages.format_column(name), format_value(weight)]
        for name, weight in sorted(
            run.summary.get("weights", {}).items(), key=lambda item: -item[1]
        )
        if abs(weight - 1) >= _MIN_SHOWN_DIFFERENCE
    ]
    if rows:
        header = ["", messages.format("column weight")]
        yield ReportTable(messages.format("column weights"), header, rows)
