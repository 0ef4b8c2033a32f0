"""Applies `split` and then `combine` to the method's segments, anew in every run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from segmill.errors import InputError, format_did_you_mean, format_option
from segmill.jobs.common.assignment import AssignmentPass
from segmill.jobs.common.naming import generate_names
from segmill.jobs.common.output import JobOutput, RunFragment
from segmill.jobs.common.previous_run import PreviousRun
from segmill.jobs.common.renumbering import match_previous_clusters
from segmill.jobs.common.segment_rows import profile_segments
from segmill.jobs.segment.combine import combine_segments, normalize_segment_name, unmerge_segments
from segmill.jobs.segment.model import SegmentModel
from segmill.jobs.segment.problem import ClusteringProblem
from segmill.jobs.segment.split import split_segment


def restore_method_clusters(previous: PreviousRun) -> PreviousRun:
    """Return `previous` with a model that has neither merges nor splits."""
    return replace(previous, model=unmerge_segments(previous).remove_splits())


def steer_segments(
    problem: ClusteringProblem,
    model: SegmentModel[Any],
    assignment: AssignmentPass[Any],
    previous: PreviousRun | None,
) -> tuple[SegmentModel[Any], AssignmentPass[Any]]:
    """Return the numbered `model` with the options' splits and merges, and its assignment."""
    options = problem.options
    if not options.split and not options.combine:
        return model, assignment
    history = _History.from_previous(problem, model, previous)
    member_numbers: dict[str, int] = {}

    def resolve_members(option: str, items: Sequence[str]) -> Iterator[int]:
        """Yield the segment of each number or name in `items`, in the `model` at that moment.

        A list is split at every comma, so a name may span several items. A name means the segment
        that it meant when first given, even if that was renamed.
        """
        while items:
            if items[0].isdecimal() and int(items[0]) in model.segment_numbers[1:]:
                yield int(items[0])
                items = items[1:]
                continue
            names = _generate_current_names(problem, model, assignment, previous)
            for length in range(len(items), 0, -1):
                key = normalize_segment_name(",".join(items[:length]))
                remembered = member_numbers.get(key) or history.find_member(key)
                if number := remembered or _find_number(key, names) or history.find_name(key):
                    break
            else:
                numbers = ", ".join(map(str, sorted(model.segment_numbers[1:])))
                raise InputError(
                    f"{format_option(option)}: there is no segment '{items[0]}'. "
                    f"The segments are {numbers}.{format_did_you_mean(items[0], names.values())}"
                )
            yield member_numbers.setdefault(key, number)
            items = items[length:]

    for number in resolve_members("split", options.split):
        halves = history.find_split(number)
        model, assignment = split_segment(problem, model, assignment, number, history.run, halves)
        if halves:
            history = history.continue_cluster(halves[1], int(model.segment_numbers[-1]))
    groups = [list(resolve_members("combine", group)) for group in options.combine]
    if groups and all(len(group) == 1 for group in groups):  # a flat list of names with commas
        groups = [[number for (number,) in groups]]
    return replace(combine_segments(model, groups), member_numbers=member_numbers), assignment


@dataclass(frozen=True)
class _History:
    """The previous `run` and its `model`, both unmerged; None in a first run.

    `current_numbers` maps the number of each previous segment that continues to its number in
    this run. The two differ under `order_by`. The look-ups return 0 for no segment.
    """

    run: PreviousRun | None
    model: SegmentModel[Any] | None
    current_numbers: Mapping[int, int]

    @classmethod
    def from_previous(
        cls, problem: ClusteringProblem, model: SegmentModel[Any], previous: PreviousRun | None
    ) -> "_History":
        if previous is None:
            return cls(None, None, {})
        unmerged = unmerge_segments(previous)
        unsplit_run = replace(previous, model=unmerged.remove_splits())
        matches = match_previous_clusters(model, problem.customers.sample, unsplit_run)
        numbers = {
            int(unmerged.segment_numbers[old + 1]): int(model.segment_numbers[new + 1])
            for new, old in matches.items()
        }
        return cls(replace(previous, model=unmerged), unmerged, numbers)

    def find_member(self, key: str) -> int:
        """Return the segment that the normalized name `key` meant in the previous run's options."""
        previous_number = self.model.member_numbers.get(key, 0) if self.model else 0
        return self.current_numbers.get(previous_number, 0)

    def find_name(self, key: str) -> int:
        """Return the segment that had the normalized name `key` in the previous run."""
        names = self.model.segment_names if self.model else {}
        return self.current_numbers.get(_find_number(key, names), 0)

    def find_split(self, number: int) -> tuple[int, int] | None:
        """Return the two clusters of the next previous split of segment `number`, if any."""
        if self.model is None:
            return None
        numbers = self.model.segment_numbers
        for new_cluster, split in self.model.split_by_new_cluster.items():
            is_continued = numbers[new_cluster] in self.current_numbers
            if self.current_numbers.get(numbers[split.cluster]) == number and not is_continued:
                return split.cluster, new_cluster
        return None

    def continue_cluster(self, previous_cluster: int, number: int) -> "_History":
        """Return the history in which segment `number` continues `previous_cluster`."""
        assert self.model is not None
        previous_number = int(self.model.segment_numbers[previous_cluster])
        return replace(self, current_numbers={**self.current_numbers, previous_number: number})


def _generate_current_names(
    problem: ClusteringProblem,
    model: SegmentModel[Any],
    assignment: AssignmentPass[Any],
    previous: PreviousRun | None,
) -> dict[int, str]:
    customers = problem.customers
    output = JobOutput(
        customers.table.source, customers.schema, customers.sample, model, assignment, RunFragment()
    )
    return generate_names(output, profile_segments(output), problem.options, previous)


def _find_number(key: str, names: Mapping[int, str]) -> int:
    """Return the segment whose normalized name is `key`; 0 if there is none."""
    return next((n for n, name in names.items() if n and normalize_segment_name(name) == key), 0)
