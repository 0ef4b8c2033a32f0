"""Compares a run with an earlier one: migration between segments, and drift of columns."""

from collections.abc import Iterator

from segmill.messages.formatting import NO_VALUE, format_percent, format_value
from segmill.reporting.crosstab import build_crosstab
from segmill.reporting.elements import ReportTable
from segmill.reporting.run_view import RunView

_MAX_DRIFT_ROWS = 18  # as many as the features in the profile heatmap


def build_migration_findings(run: RunView) -> Iterator[str]:
    """Yield how many customers changed segment and why, if `run` has a previous run."""
    if counts := run.summary.get("migration"):
        stayed_share = counts["stayed"] / max(counts["stayed"] + counts["moved"], 1)
        yield run.messages.format(
            "moves",
            since=run.summary["previous_as_of"],
            share=format_percent(stayed_share),
            moved=f"{counts['moved']:,}",
            joined=f"{counts['joined']:,}",
            left=f"{counts['left']:,}",
        )
        if refit_count := run.summary.get("moved_by_refit"):
            refit_share = format_percent(refit_count / counts["moved"])
            yield run.messages.format("moved by refit", share=refit_share)


def build_comparison_tables(run: RunView) -> Iterator[ReportTable]:
    """Yield the migration and drift tables that `run` has data for."""
    messages = run.messages
    if migration := run.details.get("migration"):
        yield build_crosstab(
            messages.format("migration", since=run.summary["previous_as_of"]),
            {(row["from_segment"], row["to_segment"]): row["customers"] for row in migration},
            run.min_group_size,
            null_row_label=messages.format("joined"),
            null_column_label=messages.format("left"),
        )
    if drift := run.details.get("drift"):
        header_keys = ("column", "stability index", "median before", "median now")
        rows = [
            [
                messages.format_column(row["column"]),
                f"{row['stability_index']:.2f}" + (" ▲" if row["drifted"] else ""),
                _format_median(run, row["median_before"], row["missing_before"], row["kind"]),
                _format_median(run, row["median_now"], row["missing_now"], row["kind"]),
            ]
            for row in sorted(drift, key=lambda row: -row["stability_index"])[:_MAX_DRIFT_ROWS]
        ]
        yield ReportTable(messages.format("drift"), list(map(messages.format, header_keys)), rows)


def _format_median(run: RunView, median: float, missing_rate: float, kind: str) -> str:
    """Suppress the median of a column that too few customers have a value in."""
    value_count = round((1 - missing_rate) * run.summary["customers"])
    return format_value(median, kind) if value_count >= run.min_group_size else NO_VALUE
