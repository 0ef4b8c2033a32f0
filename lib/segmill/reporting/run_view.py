"""Read access to a stored run's profiles, with small groups suppressed."""

from collections.abc import Sequence
from dataclasses import dataclass

from segmill.messages.catalog import MessageCatalog
from segmill.messages.formatting import NO_VALUE, format_percent, truncate_text
from segmill.profiling.profiles import get_min_group_size
from segmill.profiling.units import format_typical_value, get_typical_value, is_mean_shown
from segmill.storage.format_v1 import Details, Summary
from segmill.storage.format_v1.tables import ProfileEntry, SegmentRow
from segmill.storage.runs import RunRecord

MAX_DESCRIBED_SEGMENTS = 60
"""Bounds the size of the page for any k. The stored tables hold every segment."""

_SHARE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class RunView:
    """The data from which shared code and a job's report sections build their text."""

    summary: Summary
    details: Details
    segments: Sequence[SegmentRow]
    described_segments: Sequence[SegmentRow]  # those whose profiles may be shown, in display order
    min_group_size: int
    messages: MessageCatalog

    @classmethod
    def from_record(
        cls,
        record: RunRecord,
        segments: Sequence[SegmentRow],
        language: str | None = None,
    ) -> "RunView":
        """Return the view of `record` in `language`, which defaults to that of the run.

        It hides every group small enough to identify a customer, and describes only the
        `MAX_DESCRIBED_SEGMENTS` largest segments, with segment 0 last.
        """
        # A run that applies a stored model records that model's language and labels as `words`.
        settings = record.details.get("words") or record.options
        messages = MessageCatalog.from_options(settings, language)
        min_group_size = get_min_group_size(record.summary["customers"])
        described_segments = _select_largest_segments(segments, min_group_size)
        return cls(
            record.summary, record.details, segments, described_segments, min_group_size, messages
        )

    def get_entry(self, segment: SegmentRow, column: str) -> ProfileEntry | None:
        """Return the entry of `column` in `segment`, or None if too few members have a value."""
        entry = next((entry for entry in segment["profile"] if entry["column"] == column), None)
        if entry is None or segment["size"] - entry["missing"] < self.min_group_size:
            return None
        return entry

    def get_overall_entry(self, column: str) -> ProfileEntry:
        """Return the entry of `column` in the profile of all customers."""
        return next(entry for entry in self.details["everyone"] if entry["column"] == column)

    def select_distinguishing_columns(self, count: int, is_feature: bool = True) -> list[str]:
        """Return up to `count` features, or other columns if not `is_feature`.

        Each segment's most distinguishing column comes first, then each one's second, and so on.
        """
        candidates = [
            (
                "repeats" in entry,
                rank,
                -entry["strength"] * segment["share"] ** 0.5,
                entry["column"],
            )
            for segment in self.described_segments
            for rank, entry in enumerate(e for e in segment["profile"] if e["used"] == is_feature)
        ]
        return list(dict.fromkeys(column for *_, column in sorted(candidates)))[:count]

    def format_heading(self, column: str) -> str:
        """Return the display name of `column`, with its statistic unless it is a category."""
        overall, name = self.get_overall_entry(column), self.messages.format_column(column)
        if overall["kind"] == "category":
            return name
        if overall.get("unit") == "flag":
            return self.format_category_heading(column, "yes")
        return self.messages.format(
            "mean of" if is_mean_shown(overall) else "median of", column=name
        )

    def format_category_heading(self, column: str, category: str) -> str:
        """Return the heading of the share of customers who have `category` in `column`."""
        name, level = self.messages.format_column(column), self.format_category(category)
        return self.messages.format("trait level", column=name, level=level)

    def get_category_share(self, segment: SegmentRow, column: str, category: str) -> float | None:
        """Return the share of `category`. An unlisted one is 0 only if the others sum to 1."""
        if (entry := self.get_entry(segment, column)) is None:
            return None
        is_complete = sum(entry["shares"].values()) > 1 - _SHARE_TOLERANCE
        return entry["shares"].get(category, 0.0 if is_complete else None)

    def is_contrast_visible(self, segment: SegmentRow, column: str) -> bool:
        """Return whether `format_contrast` may be shown, and shows the direction of the effect."""
        entry, overall = self.get_entry(segment, column), self.get_overall_entry(column)
        if entry is None or entry["kind"] == "category":
            return entry is not None
        difference = get_typical_value(entry, overall) - get_typical_value(overall, overall)
        is_distinct = _format_entry(entry, overall) != _format_entry(overall, overall)
        return is_distinct and difference * entry["lean"] > 0

    def format_category(self, category: str) -> str:
        """Return `category` translated and truncated."""
        return truncate_text(self.messages.format_category(category))

    def format_segment_value(self, segment: SegmentRow, column: str) -> str:
        """Return the typical value of `column` in `segment`, or `NO_VALUE` if it is suppressed."""
        entry = self.get_entry(segment, column)
        return _format_entry(entry, self.get_overall_entry(column)) if entry else NO_VALUE

    def format_overall_value(self, column: str) -> str:
        """Return the typical value of `column` among all customers."""
        overall = self.get_overall_entry(column)
        if self.summary["customers"] - overall["missing"] < self.min_group_size:
            return NO_VALUE
        return _format_entry(overall, overall)

    def format_contrast(self, segment: SegmentRow, column: str) -> str:
        """Return a clause that compares `column` in `segment` with all customers."""
        entry, heading = self.get_entry(segment, column), self.format_heading(column)
        if entry and (category := entry.get("level")):
            share, index = entry["share"], entry["index"]
            assert share is not None and index is not None  # stored together with the category
            return self.messages.format(
                "contrast known" if entry.get("among_known") else "contrast level",
                column=heading,
                level=self.format_category(category),
                value=format_percent(share),
                overall=format_percent(share * 100 / index),
            )
        if entry and entry.get("unit") == "flag":
            return self.messages.format(
                "contrast level",
                column=self.messages.format_column(column),
                level=self.format_category("yes"),
                value=self.format_segment_value(segment, column),
                overall=self.format_overall_value(column),
            )
        return self.messages.format(
            "contrast",
            column=heading,
            value=self.format_segment_value(segment, column),
            overall=self.format_overall_value(column),
        )


def format_segment_label(segment: SegmentRow) -> str:
    """Return the number and name of `segment`."""
    return f"{segment['segment']}. {segment['name']}"


def _select_largest_segments(segments: Sequence[SegmentRow], min_size: int) -> list[SegmentRow]:
    candidates = [segment for segment in segments if segment["size"] >= min_size]
    largest = sorted(candidates, key=lambda segment: -segment["size"])[:MAX_DESCRIBED_SEGMENTS]
    return sorted(largest, key=lambda segment: (segment["segment"] == 0, segment["segment"]))


def _format_entry(entry: ProfileEntry, overall: ProfileEntry) -> str:
    """Return the median or mean of `entry`, or its distinguishing or most frequent category."""
    if entry["kind"] == "category":
        category = entry.get("level") or next(iter(entry["shares"]), None)
        if not category:
            return NO_VALUE
        share = entry.get("share") or entry["shares"].get(category)
        return f"{truncate_text(category)} {format_percent(share)}"
    return format_typical_value(entry, overall)
