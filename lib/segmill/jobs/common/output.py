"""A fitted job's results, before its segments are described and its run is recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame

from segmill.inputs.blocks import Block, FeatureSchema
from segmill.inputs.sources import Source
from segmill.jobs.common.assignment import AssignmentPass
from segmill.jobs.common.model import Model
from segmill.profiling.profiles import Profiles
from segmill.storage.format_v1 import Details, Summary
from segmill.storage.format_v1.common import Note
from segmill.storage.format_v1.tables import SegmentMetrics


@dataclass(frozen=True, kw_only=True)
class RunFragment:
    """A job's own part of the run record. Mappings are by segment number.

    Attributes:
        titles: The first part of each segment's name, such as its tier.
        segment_metrics: The job's own columns of `segments`.
        tables: The job's own tables, by name.
    """

    summary: Summary = field(default_factory=lambda: Summary())
    details: Details = field(default_factory=lambda: Details())
    notes: Sequence[Note] = ()
    titles: Mapping[int, str] = field(default_factory=dict)
    segment_metrics: Mapping[int, SegmentMetrics] = field(default_factory=dict)
    tables: Mapping[str, DataFrame] = field(default_factory=dict)

    def __add__(self, other: "RunFragment") -> "RunFragment":
        return RunFragment(
            summary=self.summary | other.summary,
            details=self.details | other.details,
            notes=[*self.notes, *other.notes],
            titles={**self.titles, **other.titles},
            segment_metrics={
                number: self.segment_metrics.get(number, {}) | other.segment_metrics.get(number, {})
                for number in {**self.segment_metrics, **other.segment_metrics}
            },
            tables={**self.tables, **other.tables},
        )


@dataclass(frozen=True)
class JobOutput:
    """A numbered `model` and its `assignment` pass. `schema` includes the profiled columns.

    `further_profiles` are of columns that the pass did not read.
    """

    source: Source
    schema: FeatureSchema
    sample: Block
    model: Model
    assignment: AssignmentPass[Any]
    fragment: RunFragment
    further_profiles: Profiles | None = None
