"""One segment's figures against all customers, as the evidence for an action."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from segmill.inputs.columns import parse_booleans
from segmill.messages.catalog import MessageCatalog
from segmill.messages.formatting import format_percent, format_value, truncate_text
from segmill.profiling.profiles import get_min_group_size
from segmill.profiling.units import is_mean_shown
from segmill.storage.format_v1.tables import ProfileEntry, SegmentRow

_MIN_STANDARD_ERRORS = 2  # a smaller difference arises by chance in one test of 20
# A segment is leaving if its churn rate is this multiple of the overall rate, or is high in itself.
_MIN_CHURN_RATIO = 1.25
_HIGH_CHURN_RATE = 0.4
_CHURN_STANDARD_ERRORS = 3  # every segment is tested, so two would flag some by chance
_CHURN_NAME = re.compile(
    r"(?i)(?<!no.)(?<!not.)(churn|attrit)|^((is|has|have)[ _]?)?(left|exited|cancell?ed|lapsed)$"
    r"|流失|离网"
)
_RANK_METRICS = ("mean_probability", "mean_clv", "mean_score")  # each orders one job's segments


class _ChurnRate(NamedTuple):
    rate: float
    overall_rate: float
    text: str


@dataclass(frozen=True)
class SegmentEvidence:
    """`segment` is one of `segments`, and `overall` is the profile of all their customers."""

    segment: SegmentRow
    segments: Sequence[SegmentRow]
    overall: Sequence[ProfileEntry]
    messages: MessageCatalog

    @cached_property
    def customer_count(self) -> int:
        return sum(row["size"] for row in self.segments)

    @property
    def min_group_size(self) -> int:
        return get_min_group_size(self.customer_count)

    @cached_property
    def entries(self) -> list[ProfileEntry]:
        """The entries that may be shown. A number must be known for half of the members."""
        size = self.segment["size"]
        return [
            entry
            for entry in self.segment["profile"]
            if size - entry["missing"] >= self.min_group_size
            and (entry["kind"] == "category" or 2 * entry["missing"] <= size)
        ]

    @cached_property
    def churn_evidence(self) -> str | None:
        """The figure by which the segment is leaving; None if no figure says so."""
        for rate, overall_rate, text in self._list_churn_rates():
            standard_error = math.sqrt(overall_rate * (1 - overall_rate) / self.segment["size"])
            margin = max(
                (_MIN_CHURN_RATIO - 1) * overall_rate, _CHURN_STANDARD_ERRORS * standard_error
            )
            if rate > min(overall_rate + margin, _HIGH_CHURN_RATE):
                return text
        return None

    def compute_chance_effect_size(self, entry: ProfileEntry) -> float:
        """Return the Cliff's delta that a random group of the segment's size rarely exceeds."""
        total_count = self.customer_count - self._get_overall_entry(entry)["missing"]
        member_count = self.segment["size"] - entry["missing"]
        pair_count = member_count * max(total_count - member_count, 1)
        return _MIN_STANDARD_ERRORS * math.sqrt((total_count + 1) / (3 * pair_count))

    def has_peak_ratio(self, min_ratio: float | None) -> bool:
        """Return whether the weekday load peaks at `min_ratio` times its mean, if it is known."""
        curve = np.array(self.segment.get("weekday_curve", ()), float)
        curve = np.abs(curve[~np.isnan(curve)])
        return min_ratio is None or not len(curve) or curve.max() >= min_ratio * curve.mean()

    def format_number(self, entry: ProfileEntry, statistic: str | None, sign: int) -> str | None:
        """Compare the "mean" or "median" of `entry` with all customers'; by default, the typical.

        For a `sign` of 1 or -1, return None unless a displayed figure is above or below theirs.
        """
        overall = self._get_overall_entry(entry)
        typical = "mean" if is_mean_shown(overall) else "median"
        for key in (statistic or typical, "mean", "median"):
            values = [cast(dict[str, Any], e)[key] for e in (entry, overall)]
            if values[0] is None:
                continue
            segment_text, overall_text = (
                format_percent(value) if overall.get("unit") else format_value(value, entry["kind"])
                for value in values
            )
            if not sign or (segment_text != overall_text and sign * (values[0] - values[1]) > 0):
                name = self.messages.format_column(entry["column"])
                if overall.get("unit") == "flag" and key == "mean":
                    return self._format_share(name, self.messages.format_category("yes"), *values)
                heading = self.messages.format(f"{key} of", column=name)
                return self.messages.format(
                    "contrast", column=heading, value=segment_text, overall=overall_text
                )
        return None

    def format_levels(self, entry: ProfileEntry, levels: Sequence[str]) -> str:
        """Compare the share of the categories `levels` with that among all customers."""
        overall_shares = self._get_overall_entry(entry)["shares"]
        is_listed = overall_shares.keys() >= set(levels)
        return self._format_share(
            self.messages.format_column(entry["column"]),
            self.messages.format("either").join(
                truncate_text(self.messages.format_category(level)) for level in levels
            ),
            sum(entry["shares"][level] for level in levels),
            sum(overall_shares[level] for level in levels) if is_listed else None,
        )

    def format_rank(self) -> str:
        """Compare the metric that orders the job's segments, or say that no figure was tested."""
        key = next((key for key in _RANK_METRICS if key in self.segment), None)
        return self._format_metric(key) if key else self.messages.format("evidence none")

    def _list_churn_rates(self) -> Iterator[_ChurnRate]:
        if "mean_probability" in self.segment:
            key = "mean_probability"
            yield _ChurnRate(*self._get_metric(key), self._format_metric(key))
            return  # the model knows more than any one column
        if (key := "mean_probability_alive") in self.segment:
            # One-time buyers count as alive, so the overall rate is no baseline.
            rate = min(max(1 - self._get_metric(key)[0], 0), 1)
            yield _ChurnRate(rate, rate, self._format_metric(key))
        for entry in self.entries:
            if not _CHURN_NAME.search(entry["column"]):
                continue
            overall = self._get_overall_entry(entry)
            if overall.get("unit") and (text := self.format_number(entry, "mean", 0)):
                yield _ChurnRate(entry["mean"], overall["mean"], text)
            elif levels := _select_churn_levels(list(entry.get("shares", ()))):
                rate, overall_rate = (
                    min(sum(e["shares"].get(level, 0) for level in levels), 1)
                    for e in (entry, overall)
                )
                yield _ChurnRate(rate, overall_rate, self.format_levels(entry, levels))

    def _get_overall_entry(self, entry: ProfileEntry) -> ProfileEntry:
        return next(other for other in self.overall if other["column"] == entry["column"])

    def _get_metric(self, key: str) -> tuple[float, float]:
        """Return the segment's metric `key`, and its mean over the customers who have one."""
        rows = [cast(dict[str, Any], row) for row in (self.segment, *self.segments) if key in row]
        values, sizes = ([row[name] for row in rows[1:]] for name in (key, "size"))
        return rows[0][key], float(np.average(values, weights=sizes))

    def _format_metric(self, key: str) -> str:
        segment_text, overall_text = map(
            format_percent if "probability" in key else format_value, self._get_metric(key)
        )
        return self.messages.format(f"evidence {key}", value=segment_text, overall=overall_text)

    def _format_share(self, name: str, level: str, share: float, overall: float | None) -> str:
        message_args = {"column": name, "level": level, "value": format_percent(share)}
        if overall is None:
            return self.messages.format("evidence level", **message_args)
        return self.messages.format(
            "contrast level", overall=format_percent(overall), **message_args
        )


def _select_churn_levels(levels: list[str]) -> list[str]:
    """Return those of a churn column's `levels` that mean that the customer left."""
    answers = parse_booleans(pa.array(levels, pa.string()))
    return [
        level
        for level, answer in zip(levels, answers, strict=True)
        if answer == 1 or _CHURN_NAME.match(level)
    ]
