"""`combine`: merges segments, and recovers a stored model's numbers from before its merges."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from segmill.inputs.column_names import normalize_column_name
from segmill.jobs.common.previous_run import PreviousRun
from segmill.jobs.segment.model import SegmentModel


def normalize_segment_name(name: str) -> str:
    """Return the key by which `name` is looked up, without case, commas or spaces."""
    return "".join(normalize_column_name(name).replace(",", " ").split())


def combine_segments(
    model: SegmentModel[Any], groups: Sequence[Iterable[int]]
) -> SegmentModel[Any]:
    """Give each group of segment numbers its lowest. Groups that share a member become one."""
    if not groups:
        return model
    numbers = model.segment_numbers.copy()
    for group in groups:
        merged_numbers = numbers[np.isin(model.segment_numbers, list(group))]
        numbers[np.isin(numbers, merged_numbers)] = merged_numbers.min()
    return replace(
        model,
        segment_numbers=numbers,
        unmerged_numbers=model.segment_numbers,
        max_segment_number=int(model.segment_numbers.max()),
    )


def unmerge_segments(previous: PreviousRun) -> SegmentModel[Any]:
    """Return the previous model with a number of its own for each cluster."""
    model = previous.model
    assert isinstance(model, SegmentModel)
    if model.unmerged_numbers is not None:
        return replace(model, segment_numbers=model.unmerged_numbers, unmerged_numbers=None)
    if len(set(model.segment_numbers)) == len(model.segment_numbers):
        return model
    return _infer_unmerged_numbers(model, previous)


def _infer_unmerged_numbers(model: SegmentModel[Any], previous: PreviousRun) -> SegmentModel[Any]:
    """Number the merged clusters of a model that was stored without `unmerged_numbers`.

    Numbers were first given by descending size. So a group's largest cluster keeps its number,
    and the others take those that the run's `combine` lists, or else the next unused ones.
    """
    merged, numbers = model.segment_numbers, model.segment_numbers.copy()
    groups = previous.run.record.options.get("combine") or []
    listed_groups = [{int(member) for member in group if member.isdecimal()} for group in groups]
    sizes = np.bincount(model.predict(previous.sample).clusters, minlength=model.k + 1)
    by_size = np.argsort(-sizes, kind="stable")
    for index, cluster in enumerate(by_size):
        if (number := merged[cluster]) in merged[by_size[:index]]:
            listed = sorted(n for group in listed_groups if number in group for n in group)
            unused = next(n for n in count(number) if n not in numbers)
            numbers[cluster] = next((n for n in listed if n not in numbers), unused)

    # A merged segment's name joined its members' names, in the order of their numbers.
    member_numbers: dict[str, int] = {}
    for number, name in model.segment_names.items():
        members, names = np.sort(numbers[merged == number]).tolist(), name.split(" + ")
        if len(members) == len(names) > 1:
            member_numbers |= dict(zip(map(normalize_segment_name, names), members, strict=True))
    return replace(
        model,
        segment_numbers=numbers,
        member_numbers=member_numbers,
        max_segment_number=max(model.max_segment_number, int(numbers.max())),
    )
