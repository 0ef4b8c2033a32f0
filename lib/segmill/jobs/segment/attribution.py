"""Why a customer is in one segment rather than the next nearest."""

from dataclasses import replace
from typing import Any

import numpy as np

from segmill.algorithms.numeric.distances import find_nearest_centers
from segmill.inputs.blocks import Block
from segmill.jobs.common.attribution import Attribution, find_runner_up, format_segment
from segmill.jobs.segment.model import SegmentModel
from segmill.messages.formatting import format_number
from segmill.reporting.run_view import RunView


def attribute_segment(model: SegmentModel[Any], customer: Block, run: RunView) -> Attribution:
    """Split the squared distance to the center, and its lead over the runner-up, by column."""
    prediction, transform, messages = model.predict(customer), model.feature_transform, run.messages
    point, segment = prediction.points[:, 0], int(model.segment_numbers[prediction.clusters[0]])
    centers, center_segments = _select_prototypes(model, point, int(prediction.clusters[0]))
    assigned_index, other_index = find_runner_up(point, centers, center_segments, segment)

    # Before any PCA, each axis belongs to one column. The dropped components cancel in `pull`.
    scaled = replace(transform, components=None).transform(customer.features)[:, 0]

    def split_squared_distance(center: np.ndarray) -> np.ndarray:
        if pca := transform.components:
            center = pca.mean + center @ pca.axes
        return np.bincount(transform.source_columns, np.square(scaled - center))

    assigned_distances = split_squared_distance(centers[assigned_index])
    columns = {"squared_distance": assigned_distances}
    distance = float(np.linalg.norm(point - centers[assigned_index]))
    if other_index is None:
        column = messages.format_column(model.schema.names[assigned_distances.argmax()])
        findings = [] if segment else [messages.format("explain outlier", column=column)]
        return Attribution(columns, {"distance": distance}, findings, assigned_distances)

    pulls = split_squared_distance(centers[other_index]) - assigned_distances
    runner_up = int(center_segments[other_index])
    runner_up_distance = float(np.linalg.norm(point - centers[other_index]))
    finding = messages.format(
        "explain runner up",
        name=format_segment(run, runner_up),
        other=format_number(runner_up_distance),
        value=format_number(distance),
        column=messages.format_column(model.schema.names[pulls.argmax()]),
    )
    metrics = {
        "distance": distance,
        "runner_up": runner_up,
        "runner_up_distance": runner_up_distance,
    }
    return Attribution(columns | {"pull": pulls}, metrics, [finding], pulls)


def _select_prototypes(
    model: SegmentModel[Any], point: np.ndarray, cluster: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centers whose nearest decided the segment of `point`, and their segments.

    In a split `cluster`, they are the two halves of its last split. Elsewhere, a split cluster
    competes as a whole, for the half that `point` would join.
    """
    numbers, unsplit_model = model.segment_numbers, model.remove_splits()
    # The cluster that `point` would reach from each of the method's clusters.
    routes = np.arange(unsplit_model.k + 1)
    assigned_halves = None
    for new_cluster, split in model.split_by_new_cluster.items():
        halves = [split.cluster, new_cluster]
        half = halves[find_nearest_centers(point[:, None], split.centers).labels[0]]
        routes[routes == split.cluster] = half
        if half == cluster and numbers[split.cluster] != numbers[new_cluster]:
            assigned_halves = split.centers, numbers[halves]
    unsplit_model = replace(unsplit_model, segment_numbers=numbers[routes])
    return assigned_halves or unsplit_model.get_prototypes()
