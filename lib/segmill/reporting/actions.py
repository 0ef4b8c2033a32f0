"""The sentence that gives the evidence for a segment's action."""

from segmill.reporting.run_view import RunView
from segmill.storage.format_v1.tables import SegmentRow


def format_action_evidence(run: RunView, segment: SegmentRow) -> str:
    """Return the sentence, or "" if `segment` has no stored evidence."""
    if not (evidence := segment.get("action_evidence")):
        return ""
    if as_of := run.summary.get("model_as_of"):  # the figures are not those of this batch
        return run.messages.format("action evidence fitted", as_of=as_of, evidence=evidence)
    return run.messages.format("action evidence", evidence=evidence)
