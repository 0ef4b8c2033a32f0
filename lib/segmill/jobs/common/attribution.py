"""A model's account of one customer's result, which `explain` completes and shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segmill.inputs.blocks import Block
from segmill.reporting.run_view import RunView


@dataclass(frozen=True)
class Attribution:
    """What each feature contributes to one customer's result.

    Attributes:
        columns: By name, each of shape `(feature_count,)`.
        metrics: The customer's metrics, as JSON values.
        findings: Sentences in the run's language.
        sort_keys: Shape `(feature_count,)`; features are listed in descending order of it.
    """

    columns: Mapping[str, np.ndarray | Sequence[object]]
    metrics: Mapping[str, Any]
    findings: Sequence[str]
    sort_keys: np.ndarray | None = None


type AttributionFunction = Callable[[Any, Block, RunView], Attribution]
"""Takes a job's model, a block of one customer, and the run."""


def format_segment(run: RunView, number: int) -> str:
    """Return the name of segment `number`, or the number if the run has no customer in it."""
    return next((row["name"] for row in run.segments if row["segment"] == number), str(number))


def find_runner_up(
    point: np.ndarray, centers: np.ndarray, segments: np.ndarray, assigned_segment: int
) -> tuple[int, int | None]:
    """Return the indices of the nearest centers inside and outside `assigned_segment`.

    `point` is `(axis_count,)`, `centers` is `(center_count, axis_count)`, and `segments` is each
    center's segment number. For segment 0, which has no center, the first is the nearest of all.
    """
    order = np.argsort(np.square(centers - point).sum(axis=1), kind="stable").tolist()
    if not assigned_segment:
        return order[0], None
    assigned_index = next(index for index in order if segments[index] == assigned_segment)
    return assigned_index, next(
        (index for index in order if segments[index] != assigned_segment), None
    )
