"""The short statements about a feature that are true of a segment, such as "high spend"."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from segmill.messages.catalog import MessageCatalog
from segmill.messages.formatting import truncate_text
from segmill.profiling.profiles import MIN_EFFECT_SIZE
from segmill.profiling.units import format_typical_value, get_typical_value
from segmill.storage.format_v1.tables import ProfileEntry

MIN_MAJORITY = 2 / 3
"""The share of a segment that must have a category, for a name to state it."""

_BOOLEAN_WORDS = {"t": "yes", "true": "yes", "f": "no", "false": "no"}
_DATE_AFFIX = re.compile(r"(?i)^(date|dt)( of)? | date$")


@dataclass(frozen=True)
class TraitFinder:
    """States traits in the language of `messages`. `profiles` are by segment number."""

    profiles: Mapping[int, Sequence[ProfileEntry]]
    overall: Sequence[ProfileEntry]
    messages: MessageCatalog

    def find_distinctive_trait(self, entry: ProfileEntry) -> str | None:
        """Return how `entry` differs from the other customers, if it clearly does."""
        if entry["strength"] < MIN_EFFECT_SIZE:
            return None
        if _has_categories(entry):
            category = _find_majority(entry)
            is_distinctive = category and category == _find_excess_category(entry)
            return self._format_category(entry, category) if category and is_distinctive else None
        direction = self._find_direction(entry)
        return self._format_trait(entry, direction) if direction else None

    def list_true_traits(self, entry: ProfileEntry) -> list[str]:
        """Return every trait of `entry`, from the most general to the most specific."""
        if _has_categories(entry):
            category = _find_majority(entry)
            return [self._format_category(entry, category)] if category else []
        if entry["mean"] is None:
            return []
        overall, keys = self._overall_by_column[entry["column"]], []
        if direction := self._find_direction(entry):
            keys.append(direction)
            if self._is_extreme(entry, 1 if direction == "high" else -1):
                keys.append(f"{direction}est")
        value = format_typical_value(entry, overall)
        return [self._format_trait(entry, key, value=value) for key in (*keys, "around")]

    @cached_property
    def _overall_by_column(self) -> dict[str, ProfileEntry]:
        return {entry["column"]: entry for entry in self.overall}

    @cached_property
    def _entries_by_column(self) -> dict[str, list[ProfileEntry]]:
        entries: dict[str, list[ProfileEntry]] = {name: [] for name in self._overall_by_column}
        for profile in self.profiles.values():
            for entry in profile:
                entries[entry["column"]].append(entry)
        return entries

    def _find_direction(self, entry: ProfileEntry) -> str | None:
        """The ranks, the mean and the typical value must agree, so that no table contradicts it."""
        if entry["strength"] < MIN_EFFECT_SIZE or entry["mean"] is None:
            return None
        sign = 1 if entry["lean"] > 0 else -1
        if self._exceeds(entry, self._overall_by_column[entry["column"]], sign):
            return "high" if sign > 0 else "low"
        return None

    def _is_extreme(self, entry: ProfileEntry, sign: int) -> bool:
        others = self._entries_by_column[entry["column"]]
        return all(o is entry or o["mean"] is None or self._exceeds(entry, o, sign) for o in others)

    def _exceeds(self, entry: ProfileEntry, other: ProfileEntry, sign: int) -> bool:
        overall = self._overall_by_column[entry["column"]]
        difference = get_typical_value(entry, overall) - get_typical_value(other, overall)
        return sign * difference > 0 and sign * (entry["mean"] - other["mean"]) > 0

    def _format_trait(self, entry: ProfileEntry, key: str, **arguments: str) -> str:
        column = self.messages.format_column(entry["column"])
        if entry["kind"] == "date":  # "late renewal" reads better than "late date renewal"
            column = _DATE_AFFIX.sub("", column)
        return self.messages.format(f"trait {entry['kind']} {key}", column=column, **arguments)

    def _format_category(self, entry: ProfileEntry, category: str) -> str:
        label = self.messages.format_category(_BOOLEAN_WORDS.get(category.lower(), category))
        column = self.messages.format_column(entry["column"])
        return self.messages.format("trait level", column=column, level=truncate_text(label))


def _has_categories(entry: ProfileEntry) -> bool:
    return entry["kind"] == "category" or entry.get("unit") == "flag"


def _find_majority(entry: ProfileEntry) -> str | None:
    if entry["kind"] == "category":
        shares = entry["shares"]
    else:
        shares = {} if entry["mean"] is None else {"yes": entry["mean"], "no": 1 - entry["mean"]}
    return next((category for category, share in shares.items() if share >= MIN_MAJORITY), None)


def _find_excess_category(entry: ProfileEntry) -> str | None:
    if entry["kind"] == "category":
        return entry["level"]
    return "yes" if entry["lean"] > 0 else "no"
