"""Combines the content that every run has with the report sections of its job."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from segmill.messages.formatting import format_percent
from segmill.reporting.comparison import build_comparison_tables, build_migration_findings
from segmill.reporting.elements import Gallery, ReportTable
from segmill.reporting.evaluation import (
    build_evaluation_findings,
    build_evaluation_galleries,
    build_evaluation_tables,
)
from segmill.reporting.run_view import RunView
from segmill.reporting.sections.base import ReportSections, SegmentMetric
from segmill.storage.follow_ups import EvaluationRecord
from segmill.storage.format_v1.common import Note
from segmill.storage.format_v1.tables import SegmentRow
from segmill.storage.runs import RunRecord

# These change how the segments may be used.
_FINDING_NOTES = ("no clusters", "segment changed", "segment gone", "segment moved", "refit moves")


@dataclass(frozen=True)
class ReportViewModel:
    """A stored run as sentences, tables and charts, for the terminal and the HTML report."""

    record: RunRecord
    segments: Sequence[SegmentRow]
    sections: ReportSections
    language: str | None = None
    evaluations: Sequence[EvaluationRecord] = ()

    @cached_property
    def run(self) -> RunView:
        """The run's profiles and messages."""
        return RunView.from_record(self.record, self.segments, self.language)

    def build_findings(self) -> list[str]:
        """Return the headline sentences."""
        summary = self.record.summary
        headline = self.run.messages.format(
            f"lead {self.record.job}",
            rows=f"{summary['rows_read']:,}",
            customers=f"{summary['customers']:,}",
            k=summary["k"],
            as_of=summary["as_of"],
        )
        job_findings = self.sections.build_findings(self.run)
        return [
            headline,
            *job_findings,
            *build_migration_findings(self.run),
            *(self.run.messages.format_note(note) for note in self._select_notes(True)),
            *build_evaluation_findings(self.run, self.evaluations),
        ]

    def build_notes(self) -> list[str]:
        """Return the run's notes, and its counts of rejects, unused rows and missing values."""
        summary, messages = self.record.summary, self.run.messages
        notes = [messages.format_note(note) for note in self._select_notes(False)]
        for key, counts in (
            ("rejected", summary["rejects"]),
            ("unused", summary.get("rows_unused", {})),
        ):
            notes += [
                messages.format(key, count=f"{count:,}", reason=messages.translate(reason))
                for reason, count in counts.items()
            ]
        notes += [
            messages.format(
                "join matched",
                input=join["input"],
                matched=f"{join['matched']:,}",
                rows=f"{join['rows']:,}",
                rate=format_percent(join["match_rate"]),
            )
            for join in summary.get("joins", [])
        ]
        if missing_counts := summary.get("filled"):
            columns = messages.join(
                f"{messages.format_column(name)} ({count:,})"
                for name, count in missing_counts.items()
            )
            notes.append(messages.format("filled", columns=columns))
        if imputed_count := summary.get("mostly_imputed"):
            notes.append(messages.format("mostly imputed", count=f"{imputed_count:,}"))
        return notes

    def _select_notes(self, is_finding: bool) -> list[Note]:
        notes = self.record.details["notes"]
        return [note for note in notes if (note["note"] in _FINDING_NOTES) == is_finding]

    def build_summary_tables(self) -> list[ReportTable]:
        """Return the tables that the terminal shows."""
        return list(self.sections.build_tables(self.run))

    def build_all_tables(self) -> list[ReportTable]:
        """Return the tables that the HTML report shows."""
        return [
            *build_evaluation_tables(self.run, self.evaluations),
            *self.build_summary_tables(),
            *self.sections.build_detail_tables(self.run),
            *build_comparison_tables(self.run),
            *self.sections.build_appendix_tables(self.run),
        ]

    def build_galleries(self) -> list[Gallery]:
        """Return the job's charts. This imports Matplotlib."""
        return [
            *self.sections.build_galleries(self.run),
            *build_evaluation_galleries(self.run, self.evaluations),
        ]

    def select_segment_metrics(self) -> list[SegmentMetric]:
        """Return the job's per-segment metrics that at least one segment has a value for."""
        return [
            metric
            for metric in self.sections.segment_metrics
            if any(segment.get(metric.key) is not None for segment in self.segments)
        ]

    def select_run_metrics(self) -> dict[str, object]:
        """Return the job's run-level metrics that have a value, by summary key."""
        values = {key: self.record.summary.get(key) for key in self.sections.run_metric_keys}
        return {key: value for key, value in values.items() if value is not None}
