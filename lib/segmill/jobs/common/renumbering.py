"""Gives clusters their segment numbers."""

from dataclasses import replace

import numpy as np

from segmill.algorithms.clustering.matching import match_clusters
from segmill.algorithms.numeric.arrays import rank_descending
from segmill.inputs.blocks import Block
from segmill.jobs.common.model import Model
from segmill.jobs.common.previous_run import PreviousRun


def renumber_segments[FittedModel: Model](
    model: FittedModel, sample: Block, cluster_sizes: np.ndarray, previous: PreviousRun | None
) -> FittedModel:
    """Number the clusters by descending size. `cluster_sizes` has shape `(k + 1,)`.

    With `previous`, a matched cluster keeps its number, and the others get unused ones.
    """
    if previous is None:
        return replace(model, segment_numbers=rank_descending(cluster_sizes[1:]))
    matches = match_previous_clusters(model, sample, previous)
    numbers, max_number = np.zeros(model.k + 1, np.int64), previous.model.max_segment_number
    for cluster in np.argsort(-cluster_sizes[1:], kind="stable"):
        if cluster in matches:
            numbers[cluster + 1] = previous.model.segment_numbers[matches[cluster] + 1]
        else:
            max_number += 1
            numbers[cluster + 1] = max_number
    return replace(model, segment_numbers=numbers)


def match_previous_clusters(model: Model, sample: Block, previous: PreviousRun) -> dict[int, int]:
    """Map each 0-based cluster of `model` that continues a previous one to that one's index."""
    clusters = model.predict(sample).clusters
    previous_clusters = previous.find_clusters(sample.id_hashes)
    is_in_both = (clusters > 0) & (previous_clusters > 0)
    return match_clusters(
        clusters[is_in_both] - 1, previous_clusters[is_in_both] - 1, model.k, previous.model.k
    )
