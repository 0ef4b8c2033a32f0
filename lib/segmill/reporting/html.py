"""Renders the HTML report from a run's stored aggregates, without reading customer rows."""

import re
from collections.abc import Sequence
from importlib.resources import files

from segmill.messages.formatting import format_percent, format_value
from segmill.options.serialization import serialize_value
from segmill.redaction import redact_secrets
from segmill.reporting.actions import format_action_evidence
from segmill.reporting.cards import format_neighbor_contrast, list_card_contrasts
from segmill.reporting.heatmap import build_heatmap
from segmill.reporting.sections.base import ReportSections
from segmill.reporting.view_model import ReportViewModel
from segmill.storage.follow_ups import EvaluationRecord
from segmill.storage.format_v1.tables import SegmentRow
from segmill.storage.runs import RunRecord

_MAX_TABLE_COLUMNS = 8  # a wider table continues below, so that it fits a printed page
_SQL_LITERAL = re.compile(r"""(`[^`]*`)|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\b\d[\w.]*""")


def render_report(
    record: RunRecord,
    segments: Sequence[SegmentRow],
    sections: ReportSections,
    language: str | None = None,
    evaluations: Sequence[EvaluationRecord] = (),
) -> str:
    """Return a self-contained page for `record`, in `language` or else in the run's language.

    `segments` must not be empty. All text is escaped, and small groups are suppressed.
    """
    import jinja2  # deferred, because a run that writes no report also imports this module

    view = ReportViewModel(record, segments, sections, language, evaluations)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = files("segmill.reporting").joinpath("report.html").read_text("utf-8")
    return environment.from_string(template).render(
        record=record,
        input_name=redact_secrets(record.input),
        run=view.run,
        messages=view.run.messages,
        findings=view.build_findings(),
        segment_metrics=view.select_segment_metrics(),
        heatmap=list(build_heatmap(view.run, sections.derived_columns)),
        galleries=view.build_galleries(),
        tables=view.build_all_tables(),
        notes=view.build_notes(),
        options=_select_displayed_options(record),
        run_metrics=view.select_run_metrics(),
        max_share=max(segment["share"] for segment in segments),
        max_table_columns=_MAX_TABLE_COLUMNS,
        format_action_evidence=format_action_evidence,
        list_card_contrasts=list_card_contrasts,
        format_neighbor_contrast=format_neighbor_contrast,
        format_percent=format_percent,
        format_value=format_value,
        get_color=sections.get_color,
    )


def _select_displayed_options(record: RunRecord) -> dict[str, object]:
    """Return the options that are set, without secrets or values that may be a customer's."""
    options = serialize_value(record.options)  # an earlier release recorded more of a database
    if condition := options.get("where"):
        options["where"] = _SQL_LITERAL.sub(lambda match: match[1] or "…", condition)
    return {name: value for name, value in options.items() if value not in (None, False, [], {})}
