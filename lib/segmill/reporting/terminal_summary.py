"""Builds the content of the summary that the command prints after a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from segmill.messages.formatting import format_percent
from segmill.reporting.actions import format_action_evidence
from segmill.reporting.run_view import RunView, format_segment_label
from segmill.reporting.sections.base import ReportSections
from segmill.reporting.view_model import ReportViewModel
from segmill.storage.format_v1.tables import SegmentRow
from segmill.storage.runs import RunRecord


@dataclass(frozen=True)
class TextTable:
    """A table whose first `text_column_count` columns hold text. The others hold numbers."""

    header: list[str]
    rows: list[list[str]]
    text_column_count: int = 1


def build_terminal_summary(
    record: RunRecord,
    segments: Sequence[SegmentRow],
    sections: ReportSections,
    profile_column_count: int,
    destination_name: str,
    report_path: str | None,
) -> list[str | TextTable]:
    """Return the lines and tables to print, in order, starting with a blank line.

    The table of segments shows up to `profile_column_count` features. The last line names
    `destination_name`, and `report_path` unless it is None. Control characters are not removed.
    """
    view = ReportViewModel(record, segments, sections)
    messages = view.run.messages
    items: list[str | TextTable] = ["", *view.build_findings()]
    if segments:
        items.append(_build_segment_table(view.run, profile_column_count))
    for table in view.build_summary_tables():
        items += [table.title, TextTable(table.header, table.rows)]
    for segment in view.run.described_segments:
        if action := segment.get("action"):
            items.append(f"{format_segment_label(segment)}: {action}")
            if evidence := format_action_evidence(view.run, segment):
                items.append(f"   {evidence}")
    items += view.build_notes()
    report_hint = messages.format("see report", file=report_path) if report_path else ""
    items.append(messages.format("written", tables=destination_name) + report_hint)
    return items


def _build_segment_table(run: RunView, profile_column_count: int) -> TextTable:
    columns = run.select_distinguishing_columns(profile_column_count)
    header = ["", *map(run.messages.format, ("segment", "size", "share"))]
    header += map(run.format_heading, columns)
    rows = [
        [
            str(segment["segment"]),
            segment["name"],
            f"{segment['size']:,}",
            format_percent(segment["share"]),
            *(run.format_segment_value(segment, column) for column in columns),
        ]
        for segment in run.segments
    ]
    total_row = [
        "",
        run.messages.format("everyone"),
        f"{run.summary['customers']:,}",
        format_percent(1),
        *map(run.format_overall_value, columns),
    ]
    return TextTable(header, [*rows, total_row], text_column_count=2)
