"""The sentences on a segment's card."""

from segmill.messages.formatting import NO_VALUE, format_percent
from segmill.reporting.run_view import RunView
from segmill.storage.format_v1.tables import SegmentRow

_MAX_CONTRASTS = 4
_MIN_EFFECT_SIZE = 0.1


def list_card_contrasts(run: RunView, segment: SegmentRow) -> list[str]:
    """Return how `segment` differs from all customers, clearest first, without repeats."""
    columns = [
        entry["column"]
        for entry in segment["profile"]
        if entry["strength"] >= _MIN_EFFECT_SIZE
        and "repeats" not in entry
        and run.is_contrast_visible(segment, entry["column"])
    ]
    return [run.format_contrast(segment, column) for column in columns[:_MAX_CONTRASTS]]


def format_neighbor_contrast(run: RunView, segment: SegmentRow) -> str | None:
    """Return what separates `segment` from the most similar one, if both may be described."""
    contrast = run.details.get("neighbors", {}).get(str(segment["segment"]))
    rows = {row["segment"]: row for row in run.described_segments}
    if not contrast or not (neighbor := rows.get(contrast["segment"])):
        return None
    column, level = contrast["column"], contrast["level"]
    if level is None:
        heading = run.format_heading(column)
        value, other = (run.format_segment_value(row, column) for row in (segment, neighbor))
    else:
        heading = run.format_category_heading(column, level)
        value, other = (_format_share(run, row, column, level) for row in (segment, neighbor))
    if NO_VALUE in (value, other) or value == other:
        return None
    return run.messages.format(
        "neighbor", name=neighbor["name"], column=heading, value=value, other=other
    )


def _format_share(run: RunView, segment: SegmentRow, column: str, category: str) -> str:
    share = run.get_category_share(segment, column, category)
    if share is not None or not (entry := run.get_entry(segment, column)):
        return format_percent(share)
    # An unlisted category is rarer than every listed one, and within the unlisted remainder.
    shares = entry["shares"].values()
    bound = min(1 - sum(shares), *shares) if shares else 1
    return run.messages.format("at most", share=format_percent(bound))
