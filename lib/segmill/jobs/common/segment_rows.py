"""Builds the rows of `segments`: size, profile, name, rule and action."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from segmill.inputs.blocks import Block
from segmill.inputs.tables import SampledTable
from segmill.jobs.common.output import JobOutput
from segmill.messages.catalog import MessageCatalog
from segmill.options.jobs.common import SegmentationOptions
from segmill.options.playbook import load_playbook
from segmill.profiling.neighbors import Neighbor, find_neighbors
from segmill.profiling.playbooks import suggest_action
from segmill.profiling.profiles import build_profiles, get_min_group_size
from segmill.profiling.redundancy import mark_redundant_entries
from segmill.profiling.rules import fit_segment_rules
from segmill.profiling.typical import find_typical_ids
from segmill.spark.filesystem import open_file
from segmill.storage.format_v1.tables import ProfileEntry, SegmentRow
from segmill.storage.json_values import convert_to_json_value

# Enough for quartiles, where the table does not fit in the sample.
_MIN_PROFILE_ROWS = 20_000
_PROFILE_ROWS_PER_SEGMENT = 500


@dataclass(frozen=True)
class SegmentProfiles:
    """The profiles of the non-empty segments, by number, and the sample behind their quartiles."""

    by_segment: dict[int, list[ProfileEntry]]
    overall: list[ProfileEntry]
    neighbors: dict[int, Neighbor]
    sizes: np.ndarray  # by segment number
    sample: Block
    sample_segments: np.ndarray


def profile_segments(output: JobOutput) -> SegmentProfiles:
    """Profile each segment against all customers."""
    model, statistics = output.model, output.assignment.aggregate
    row_count = len(output.sample)
    if row_count != statistics.customer_count:
        row_count = min(row_count, max(_MIN_PROFILE_ROWS, _PROFILE_ROWS_PER_SEGMENT * model.k))
    sample = output.sample[np.arange(row_count)]
    sample_segments = model.segment_numbers[model.predict(sample).clusters]
    segment_statistics = statistics.clusters.renumber(model.segment_numbers)
    profiles = build_profiles(output.schema, segment_statistics, sample.values, sample_segments)
    if output.further_profiles:
        profiles += output.further_profiles
    by_segment = {
        number: convert_to_json_value([e for e in profile if e["column"] not in model.target_names])
        for number, profile in profiles.by_segment.items()
    }
    by_segment = mark_redundant_entries(by_segment, output.schema, sample.values)
    # A neighbor's statistics are shown, so it must be large enough to describe.
    min_size, sizes = get_min_group_size(statistics.customer_count), segment_statistics.sizes
    comparable = {n: profile for n, profile in by_segment.items() if n and sizes[n] >= min_size}
    neighbors = find_neighbors(comparable, profiles.overall)
    return SegmentProfiles(
        by_segment, profiles.overall, neighbors, segment_statistics.sizes, sample, sample_segments
    )


def build_segment_row(
    output: JobOutput, profiles: SegmentProfiles, number: int, name: str
) -> SegmentRow:
    """Return segment `number` with its size, profile and job-specific metrics."""
    return {
        "segment": number,
        "name": name,
        "size": int(profiles.sizes[number]),
        "share": profiles.sizes[number] / profiles.sizes.sum(),
        **output.fragment.segment_metrics.get(number, {}),  # type: ignore[typeddict-item]
        "profile": profiles.by_segment[number],
    }


def describe_segments(
    output: JobOutput,
    profiles: SegmentProfiles,
    names: Mapping[int, str],
    options: SegmentationOptions,
    table: SampledTable | None,
) -> list[SegmentRow]:
    """Return each segment's row, with its rule, action and typical customers.

    `table` holds the cells that the features were decoded from, if they were.
    """
    playbook, sample = load_playbook(options.playbook, open_file), profiles.sample
    messages = MessageCatalog.from_options(dict(options))
    rows_for_rules = output.model.select_rule_rows(profiles.sample_segments)
    rules = fit_segment_rules(
        output.schema,
        sample.values[:, rows_for_rules],
        profiles.sample_segments[rows_for_rules],
        profiles.by_segment,
        get_min_group_size(int(profiles.sizes.sum())),
        messages,
        table,
    )
    rows = [build_segment_row(output, profiles, n, names[n]) for n in profiles.by_segment]
    is_category = output.schema.category_counts > 0
    for row in rows:
        action = suggest_action(playbook, output.model.job, row, rows, profiles.overall, messages)
        row.update({**(rules[row["segment"]] or {}), **action})  # type: ignore[typeddict-item]
        if options.typical:
            is_member = profiles.sample_segments == row["segment"]
            row["typical"] = find_typical_ids(sample, is_category, is_member, options.typical)
    return rows
