"""Finds each segment's most similar segment, and the features that separate the two."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from segmill.storage.format_v1.tables import ProfileEntry

_MIN_SEPARATION = 0.5  # in pooled standard deviations: a medium effect
_MIN_VARIANCE_RATIO = 0.01  # of the overall variance, so that constant groups have a finite effect
_MAX_DIFFERENCES = 8


class Difference(NamedTuple):
    """A feature that separates two segments. `level` is the category, if it has categories."""

    column: str
    level: str | None


class Neighbor(NamedTuple):
    """The most similar segment, and its `differences`, clearest first."""

    segment: int
    differences: list[Difference]


def find_neighbors(
    profiles: Mapping[int, Sequence[ProfileEntry]], overall: Sequence[ProfileEntry]
) -> dict[int, Neighbor]:
    """Return the neighbor of each segment in `profiles`; none if there is only one."""
    features = [entry for entry in overall if entry["used"]]
    if len(profiles) < 2 or not features:
        return {}
    numbers = list(profiles)
    entries = [{entry["column"]: entry for entry in profile} for profile in profiles.values()]
    axes, means, variances, weights = [], [], [], []
    for feature in features:
        segment_entries = [by_name[feature["column"]] for by_name in entries]
        if feature["kind"] == "category":
            for level in feature["shares"]:
                shares = np.array([entry["shares"].get(level, 0.0) for entry in segment_entries])
                axes.append(Difference(feature["column"], level))
                means.append(shares)
                variances.append(shares * (1 - shares) + _MIN_VARIANCE_RATIO / 4)
                weights.append(1 / (1 - sum(s * s for s in feature["shares"].values()) or 1.0))
        elif variance := feature["deviation"] ** 2:
            axes.append(Difference(feature["column"], None))
            means.append(np.array([entry["mean"] for entry in segment_entries], float))
            deviations = np.array([entry["deviation"] for entry in segment_entries], float)
            variances.append(
                deviations**2
                + _MIN_VARIANCE_RATIO * min(variance, np.nanmax(deviations) ** 2 or variance)
            )
            weights.append(1 / variance)
    mean_matrix, variance_matrix = (
        np.reshape(rows, (-1, len(numbers))).T for rows in (means, variances)
    )

    neighbors = {}
    for index, number in enumerate(numbers):
        mean_differences = np.nan_to_num(mean_matrix[index] - mean_matrix)
        distances = (mean_differences * mean_differences * weights).sum(axis=1)
        distances[index] = np.inf
        other = int(distances.argmin())
        pooled_stds = np.sqrt((variance_matrix[index] + variance_matrix[other]) / 2)
        effects = np.nan_to_num(mean_differences[other] / pooled_stds)
        # Of a category column, only the categories that this segment has more of describe it.
        effects = np.where([axis.level is None for axis in axes], np.abs(effects), effects)
        order = np.argsort(-effects.round(9), kind="stable")[:_MAX_DIFFERENCES]
        differences = [axes[axis] for axis in order if effects[axis] >= _MIN_SEPARATION]
        neighbors[number] = Neighbor(numbers[other], differences)
    return neighbors
