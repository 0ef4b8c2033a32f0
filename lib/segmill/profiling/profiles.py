"""Compares each segment with all customers, column by column, in the input's units.

Counts, means and standard deviations come from all rows. Quartiles and effect sizes come from the
sample, which holds all rows if the table fits in it.
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from segmill.algorithms.numeric.order_statistics import (
    QUARTILES,
    GroupRanks,
    interpolate_quantiles,
    rank_groups,
    sort_present_values,
)
from segmill.inputs.blocks import FeatureSchema
from segmill.inputs.columns import ColumnSpec
from segmill.profiling.statistics import SegmentStatistics
from segmill.profiling.units import detect_unit
from segmill.storage.format_v1.tables import ProfileEntry

MIN_EFFECT_SIZE = 0.25
"""The absolute effect size from which a column counts as high or low in a segment."""

MIN_GROUP_SIZE = 10
"""A smaller group is suppressed, because its statistics could identify a customer."""

OTHER_LABEL = "(other)"
MISSING_LABEL = "(blank)"

_MAX_TINY_TABLE_CUSTOMERS = 100  # here `MIN_GROUP_SIZE` would hide most groups
_MIN_TINY_GROUP_SIZE = 2
_MAX_LISTED_CATEGORIES = 12  # bounds the size of a stored profile
# A ratio to the overall mean is unstable if a column with negative values has a mean near zero.
_MIN_MEAN_TO_STD_RATIO = 0.1

type _EntryFields = dict[str, object]


@dataclass(frozen=True)
class Profiles:
    """One entry per column that has a value. Numbers are NumPy scalars, and may be NaN."""

    by_segment: dict[int, list[ProfileEntry]]  # non-empty segments; largest effect size first
    overall: list[ProfileEntry]  # all customers; in column order

    def __add__(self, other: "Profiles") -> "Profiles":
        """Return these profiles with the further columns of `other`."""
        known_names = {entry["column"] for entry in self.overall}

        def extend(entries: list[ProfileEntry], others: list[ProfileEntry]) -> list[ProfileEntry]:
            return entries + [entry for entry in others if entry["column"] not in known_names]

        by_segment = {
            number: sorted(extend(entries, other.by_segment[number]), key=lambda e: -e["strength"])
            for number, entries in self.by_segment.items()
        }
        return Profiles(by_segment, extend(self.overall, other.overall))


class _ColumnProfile(NamedTuple):
    """The fields of one column's entries that depend on its kind."""

    overall: _EntryFields
    by_segment: dict[int, _EntryFields]


class _Quartiles(NamedTuple):
    lower: float
    median: float
    upper: float


class _ColumnMoments(NamedTuple):
    segment_means: np.ndarray  # (segment_count,)
    segment_stds: np.ndarray  # (segment_count,)
    mean: float
    std: float


def get_min_group_size(customer_count: int) -> int:
    """Return the size of the smallest group that may be described among `customer_count`."""
    if customer_count > _MAX_TINY_TABLE_CUSTOMERS:
        return MIN_GROUP_SIZE
    return min(_MIN_TINY_GROUP_SIZE, customer_count)


def build_profiles(
    schema: FeatureSchema,
    statistics: SegmentStatistics,
    sample_values: np.ndarray,
    sample_segments: np.ndarray,
) -> Profiles:
    """Return the profile of each non-empty segment, and of all customers.

    `statistics` is indexed by segment number. `sample_values` has shape
    `(column_count, row_count)`, and `sample_segments`, shape `(row_count,)`, holds segment numbers.
    """
    segments = np.flatnonzero(statistics.sizes).tolist()
    moments, total_moments = statistics.moments, statistics.moments.sum_groups()
    means, stds = moments.mean, moments.std
    overall_means, overall_stds = total_moments.mean, total_moments.std
    by_segment: dict[int, list[ProfileEntry]] = {segment: [] for segment in segments}
    overall, min_count = [], get_min_group_size(statistics.sizes.sum())
    for index, column in enumerate(schema.columns):
        if not total_moments.counts[index]:
            continue
        if column.kind == "category":
            profile = _profile_categorical(
                column, statistics.category_counts[index], segments, min_count
            )
        else:
            column_moments = _ColumnMoments(
                means[:, index], stds[:, index], overall_means[index], overall_stds[index]
            )
            profile = _profile_numeric(
                column, sample_values[index], sample_segments, segments, column_moments
            )
        is_feature = index < schema.feature_count
        missing_counts = statistics.sizes - moments.counts[:, index]
        overall.append(_build_entry(column, is_feature, profile.overall, missing_counts.sum()))
        for segment, fields in profile.by_segment.items():
            entry = _build_entry(column, is_feature, fields, missing_counts[segment])
            by_segment[segment].append(entry)
    for entries in by_segment.values():
        entries.sort(key=lambda entry: -entry["strength"])
    return Profiles(by_segment, overall)


def _build_entry(
    column: ColumnSpec, is_feature: bool, fields: _EntryFields, missing_count: int
) -> ProfileEntry:
    header = {"column": column.name, "kind": column.kind, "used": is_feature}
    return cast(ProfileEntry, {**header, **fields, "missing": missing_count})


def _profile_numeric(
    column: ColumnSpec,
    values: np.ndarray,
    sample_segments: np.ndarray,
    segments: list[int],
    moments: _ColumnMoments,
) -> _ColumnProfile:
    """Profile a number or date column, whose sampled `values` have shape `(row_count,)`."""
    ranks = rank_groups(values, sample_segments, max(sample_segments.max(initial=0), *segments) + 1)
    quartiles = _Quartiles(*interpolate_quantiles(sort_present_values(values), QUARTILES))
    min_mean = _MIN_MEAN_TO_STD_RATIO * moments.std * (quartiles.lower < 0)
    has_index = column.kind == "number" and moments.mean > min_mean
    unit = column.kind == "number" and detect_unit(column.name, values, moments.mean, moments.std)
    unit_fields: _EntryFields = {"unit": unit} if unit else {}
    segment_fields = {}
    for segment in segments:
        mean, std = moments.segment_means[segment], moments.segment_stds[segment]
        effect_size = _compute_effect_size(ranks, segment, mean - moments.mean, moments.std)
        segment_fields[segment] = {
            **_build_distribution_fields(mean, std, _Quartiles(*ranks.quartiles[segment])),
            **unit_fields,
            "index": 100 * mean / moments.mean if has_index else None,
            "lean": effect_size,
            "strength": abs(effect_size),
        }
    overall_fields = _build_distribution_fields(moments.mean, moments.std, quartiles) | unit_fields
    return _ColumnProfile(overall_fields, segment_fields)


def _build_distribution_fields(mean: float, std: float, quartiles: _Quartiles) -> _EntryFields:
    return {
        "mean": mean,
        "deviation": std,
        "median": quartiles.median,
        "lower_quartile": quartiles.lower,
        "upper_quartile": quartiles.upper,
    }


def _compute_effect_size(
    ranks: GroupRanks, segment: int, mean_difference: float, overall_std: float
) -> float:
    """Return Cliff's delta, from -1 to 1: P(member > non-member) - P(member < non-member)."""
    member_count = ranks.counts[segment]
    non_member_count = ranks.counts.sum() - member_count
    if member_count and non_member_count:
        return float(2 * (ranks.rank_sums[segment] / member_count) / non_member_count)
    # A small segment may have no member in the sample, so approximate from the means of all rows.
    if overall_std > 0 and not np.isnan(mean_difference):
        return float(np.tanh(mean_difference / overall_std / 2))
    return 0.0


def _profile_categorical(
    column: ColumnSpec, counts: np.ndarray, segments: list[int], min_count: int
) -> _ColumnProfile:
    """Profile a category column from `counts`, shape `(segment_count, category_count + 2)`."""
    total_counts = counts.sum(axis=0)
    categories = [*column.categories, OTHER_LABEL, MISSING_LABEL]
    segment_fields = {
        segment: {
            "shares": _compute_shares(categories, counts[segment], min_count),
            **_find_distinguishing_category(categories, counts[segment], total_counts, min_count),
        }
        for segment in segments
    }
    overall_fields: _EntryFields = {"shares": _compute_shares(categories, total_counts, min_count)}
    return _ColumnProfile(overall_fields, segment_fields)


def _compute_shares(categories: list[str], counts: np.ndarray, min_count: int) -> dict[str, float]:
    """Return the shares of the most frequent `categories` that have at least `min_count` rows."""
    indices = np.argsort(-counts, kind="stable")[:_MAX_LISTED_CATEGORIES]
    return {categories[i]: counts[i] / counts.sum() for i in indices if counts[i] >= min_count}


def _find_distinguishing_category(
    categories: list[str], counts: np.ndarray, total_counts: np.ndarray, min_count: int
) -> _EntryFields:
    """Describe the category whose share in a segment most exceeds its share outside it."""
    outside_counts = total_counts - counts
    differences = counts / max(counts.sum(), 1) - outside_counts / max(outside_counts.sum(), 1)
    effect_sizes = np.where(counts >= min_count, differences, 0) * outside_counts.any()
    best = int(effect_sizes.argmax())
    fields: _EntryFields = {"level": None, "share": None, "index": None}
    if effect_sizes[best] > 0:
        fields = {
            "level": categories[best],
            "share": counts[best] / counts.sum(),
            "index": 100 * counts[best] / counts.sum() / (total_counts[best] / total_counts.sum()),
        }
    return {**fields, "lean": effect_sizes[best], "strength": effect_sizes[best]}
