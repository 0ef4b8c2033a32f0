"""`split`: divides one segment in two, and changes no other."""

from typing import Any

import numpy as np

from segmill.algorithms.clustering.kmeans import WeightedPoints, count_distinct_points
from segmill.algorithms.clustering.min_size import absorb_small_clusters, compute_cluster_sizes
from segmill.algorithms.clustering.refinement import compute_previous_centers, fit_centers
from segmill.algorithms.numeric.distances import find_nearest_centers
from segmill.algorithms.numeric.top_k import TopKRows
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block
from segmill.jobs.common.assignment import AssignmentPass, run_assignment_pass
from segmill.jobs.common.previous_run import PreviousRun
from segmill.jobs.segment.model import ClusteringStatistics, SegmentModel, SegmentPrediction
from segmill.jobs.segment.problem import ClusteringProblem
from segmill.jobs.segment.sizes import SizeRule

_MIN_MEMBER_ROWS = 1000  # a segment with fewer rows in the sample gets a sample of its own


def split_segment(
    problem: ClusteringProblem,
    model: SegmentModel[Any],
    assignment: AssignmentPass[Any],
    number: int,
    previous: PreviousRun | None,
    previous_halves: tuple[int, int] | None,
) -> tuple[SegmentModel[Any], AssignmentPass[Any]]:
    """Divide segment `number`, and assign all rows. The larger half keeps `number`.

    If `previous` divided it too, `previous_halves` are its two clusters, and each half continues
    one of them.
    """
    cluster, rule = model.segment_numbers.tolist().index(number), SizeRule.from_problem(problem)
    size = int(assignment.aggregate.clusters.sizes[cluster])
    error = InputError(
        f"{format_option('split')}: cannot divide segment {number}, of {size:,} customers, into "
        f"two distinct groups of at least {rule.min_size:,}. "
        f"Choose another segment, or lower {format_option('min_size')}."
    )
    members, id_hashes = _sample_members(problem, model, cluster, size)
    if count_distinct_points(members.points, 2) < 2:
        raise error
    previous_labels, used_numbers = np.zeros(len(members), np.int64), model.segment_numbers
    new_number = 1 + max(used_numbers.max(), previous.model.max_segment_number if previous else 0)
    if previous and previous_halves:
        previous_labels = _find_previous_halves(previous, previous_halves, id_hashes)
        previous_number = previous.model.segment_numbers[previous_halves[1]]
        new_number = new_number if previous_number in used_numbers else previous_number
    halves = absorb_small_clusters(
        members,
        fit_centers(members, 2, previous_labels),
        rule.min_size,
        compute_previous_centers(members, previous_labels),
    )
    if halves is None:
        raise error
    model = model.add_split(cluster, _order_halves(members, halves, previous_labels), new_number)

    def score_block(block: Block) -> tuple[SegmentPrediction, ClusteringStatistics[None]]:
        prediction = model.predict(block)
        lloyd_statistics = model.compute_lloyd_statistics(block, prediction)
        return prediction, ClusteringStatistics(lloyd_statistics, None)

    assignment = run_assignment_pass(problem.customers, model, score_block)
    if assignment.aggregate.clusters.sizes[[cluster, -1]].min() < rule.min_size:
        raise error
    return model, assignment


def _sample_members(
    problem: ClusteringProblem, model: SegmentModel[Any], cluster: int, size: int
) -> tuple[WeightedPoints, np.ndarray]:
    """Return a uniform sample of the `size` rows of `cluster`, and its id hashes."""
    sample = problem.customers.sample
    is_member = model.predict(sample).clusters == cluster
    points, id_hashes = problem.sample.points[:, is_member], sample.id_hashes[is_member]

    def select_members(block: Block) -> tuple[SegmentPrediction, TopKRows]:
        prediction = model.predict(block)
        scores = (prediction.clusters == cluster).astype(float)
        row_count = min(size, _MIN_MEMBER_ROWS)
        return prediction, TopKRows.from_scores(
            row_count, scores, block.id_hashes, prediction.points
        )

    if len(id_hashes) < min(size, _MIN_MEMBER_ROWS):
        rows = run_assignment_pass(problem.customers, model, select_members).aggregate.job
        points, id_hashes = rows.points, rows.id_hashes
    return WeightedPoints.from_points(points, size / len(id_hashes)), id_hashes


def _find_previous_halves(
    previous: PreviousRun, halves: tuple[int, int], id_hashes: np.ndarray
) -> np.ndarray:
    """Return 1 or 2 for the customers in either of the previous clusters `halves`, else 0."""
    assert isinstance(previous.model, SegmentModel)
    clusters = previous.find_clusters(id_hashes)
    for new_cluster, split in reversed(previous.model.split_by_new_cluster.items()):
        if new_cluster > halves[1]:  # undo the later splits
            clusters[clusters == new_cluster] = split.cluster
    return np.select([clusters == halves[0], clusters == halves[1]], [1, 2])


def _order_halves(
    members: WeightedPoints, halves: np.ndarray, previous_labels: np.ndarray
) -> np.ndarray:
    """Return `halves` in the order of `previous_labels`, or else with the larger first."""
    labels = find_nearest_centers(members.points, halves).labels + 1
    agreement = np.where(labels == previous_labels, 1, -1)[previous_labels > 0].sum()
    first_size, second_size = compute_cluster_sizes(members, halves)
    return halves if (agreement or first_size - second_size) >= 0 else halves[::-1]
