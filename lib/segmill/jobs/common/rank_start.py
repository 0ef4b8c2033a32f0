"""K-means as published for customer value: the rank start, then Lloyd's algorithm on all rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.clustering.incremental_lloyd import ClusterSums, build_assignment
from segmill.algorithms.clustering.kmeans import LloydStatistics, build_too_few_points_error
from segmill.algorithms.clustering.rank_selection import (
    Bracket,
    RankedRows,
    select_unambiguous_points,
)
from segmill.algorithms.clustering.working_set import Anchors, WorkingSet, predict_trajectory
from segmill.algorithms.numeric.distances import find_nearest_centers
from segmill.algorithms.numeric.moments import ValueRange
from segmill.errors import SegmillError
from segmill.inputs.blocks import Block
from segmill.inputs.customers import CustomerDataset
from segmill.progress import log_progress
from segmill.spark.dataset import BlockDataset

_MAX_STEPS = 10_000
_ZERO_DISTANCE_RATIO = 1e-20  # of a squared distance to the largest squared coordinate
_BUDGET_RATIO = 2  # of the values that the driver collects to `limits.sample_values`
_ROW_OVERHEAD_VALUES = 2  # a label and a bound, or a distance and an id


class PointBlock(NamedTuple):
    """A block, and its rows as points of shape `(feature_count, row_count)`."""

    block: Block
    points: np.ndarray


@dataclass(frozen=True)
class RankProblem:
    """All rows, about `row_count`, and a sample. The driver collects about `max_rows` at most."""

    dataset: BlockDataset[PointBlock]
    sample: PointBlock
    row_count: int
    max_rows: int

    @classmethod
    def from_customers(
        cls, customers: CustomerDataset, compute_points: Callable[[np.ndarray], np.ndarray]
    ) -> "RankProblem":
        """Apply `compute_points` to the features of `customers`."""
        sample = PointBlock(customers.sample, compute_points(customers.sample.features))
        max_values = _BUDGET_RATIO * customers.table.options.limits.sample_values
        return cls(
            map_to_points(customers.feature_blocks, compute_points),
            sample,
            customers.table.row_count,
            max_values // (len(sample.points) + _ROW_OVERHEAD_VALUES),
        )


@dataclass(frozen=True)
class _PointStatistics(PartialAggregate):
    value_range: ValueRange
    row_count: int
    chunks: list[np.ndarray]  # all points if they fit on the driver; otherwise empty


def map_to_points(
    blocks: BlockDataset[Block], compute_points: Callable[[np.ndarray], np.ndarray]
) -> BlockDataset[PointBlock]:
    """Pair each block with `compute_points` of its features."""
    return blocks.map(lambda block: PointBlock(block, compute_points(block.features)))


def fit_rank_kmeans(problem: RankProblem, k: int) -> np.ndarray:
    """Return the centers, shape `(k, feature_count)`, at which Lloyd's algorithm converges."""
    centers, compute_sums = _initialize_lloyd(problem, k)
    for _ in range(_MAX_STEPS):
        previous_centers, sums = centers, compute_sums(centers)
        if sums.sizes.all():
            centers = sums.point_sums.value / sums.sizes[:, None]
        else:
            centers = _reseed_empty_clusters(problem.dataset, centers)
        if np.array_equal(previous_centers, centers):
            return centers
    raise SegmillError(
        f"The rank start did not converge in {_MAX_STEPS:,} steps. Use the default method."
    )


def run_lloyd_pass(dataset: BlockDataset[PointBlock], centers: np.ndarray) -> LloydStatistics:
    """Assign every row to the nearest of `centers`, shape `(k, feature_count)`."""

    def assign_block(item: PointBlock) -> LloydStatistics:
        labels, squared_distances = find_nearest_centers(item.points, centers)
        return LloydStatistics.from_assignments(
            item.points, item.block.id_hashes, labels, squared_distances, len(centers)
        )

    return dataset.aggregate(assign_block)


def _initialize_lloyd(
    problem: RankProblem, k: int
) -> tuple[np.ndarray, Callable[[np.ndarray], ClusterSums]]:
    """Return the seeds, and a function that sums all rows by the nearest of given centers.

    The seeds are k rows, evenly spaced by distance to the row nearest the column-wise minimum.
    """
    fits_on_driver = problem.row_count <= problem.max_rows
    statistics = problem.dataset.aggregate(
        lambda item: _PointStatistics(
            ValueRange.from_values(item.points), len(item.block), [item.points] * fits_on_driver
        )
    )
    row_count = statistics.row_count
    points = np.hstack(statistics.chunks) if fits_on_driver else None

    def select_points(origin: np.ndarray, ranks: list[int]) -> np.ndarray:
        selected = None if points is None else select_unambiguous_points(points, origin, ranks)
        return _select_points(problem, row_count, origin, ranks) if selected is None else selected

    corner = select_points(statistics.value_range.minimum, [0])[0]
    seeds = select_points(corner, [i * max(row_count - 2, 0) // max(k - 1, 1) for i in range(k)])
    if points is None:
        return seeds, _DistributedAssignment(problem).update_sums
    return seeds, build_assignment([points], seeds).update_sums


def _select_points(
    problem: RankProblem, row_count: int, origin: np.ndarray, ranks: list[int]
) -> np.ndarray:
    """Return the points at the 0-based `ranks` by distance to `origin`, with ties by id."""
    sample = RankedRows.from_points(problem.sample.points, problem.sample.block.ids, origin)
    capacity = problem.max_rows // len(ranks)
    brackets = [Bracket.from_sample(rank, capacity, row_count, sample) for rank in set(ranks)]

    def collect_brackets(item: PointBlock) -> np.ndarray:
        rows = RankedRows.from_points(item.points, item.block.ids, origin)
        return np.array([bracket.collect_rows(rows, item.block.id_hashes) for bracket in brackets])

    point_by_rank: dict[int, np.ndarray | Bracket] = {}
    while brackets:
        results = [
            (bracket.rank, bracket.resolve(collected, row_count))
            for bracket, collected in zip(
                brackets, problem.dataset.aggregate(collect_brackets), strict=True
            )
        ]
        point_by_rank |= dict(results)
        brackets = [result for _, result in results if isinstance(result, Bracket)]
    return np.array([point_by_rank[rank] for rank in ranks])


class _DistributedAssignment:
    """Sums all rows by nearest center, making a pass only if the working set is insufficient."""

    def __init__(self, problem: RankProblem) -> None:
        self._problem, self._step_count = problem, 0
        self._working_set: WorkingSet | None = None

    def update_sums(self, centers: np.ndarray) -> ClusterSums:
        self._step_count += 1
        while not (self._working_set and (sums := self._working_set.compute_sums(centers))):
            log_progress(f"Lloyd's algorithm, from step {self._step_count}")
            self._replace_working_set(self._select_anchors(centers))
        return sums

    def _select_anchors(self, centers: np.ndarray) -> Anchors:
        sample, row_count = self._problem.sample.points, self._problem.row_count
        if self._working_set:
            sample_weight = row_count / sample.shape[1]
            trajectory = self._working_set.predict_trajectory(centers, sample, sample_weight)
        else:
            trajectory = predict_trajectory(centers, sample)
        return Anchors.from_trajectory(trajectory, sample, self._problem.max_rows / row_count)

    def _replace_working_set(self, anchors: Anchors) -> None:
        self._working_set = None  # frees its rows before the next ones arrive
        rows = self._problem.dataset.aggregate(lambda item: anchors.partition_rows(item.points))
        self._working_set = WorkingSet(anchors, rows)


def _reseed_empty_clusters(dataset: BlockDataset[PointBlock], centers: np.ndarray) -> np.ndarray:
    """Take a Lloyd step as a full pass, which finds the farthest rows for the empty clusters."""
    statistics = run_lloyd_pass(dataset, centers)
    if statistics.farthest_rows.scores[0] <= _ZERO_DISTANCE_RATIO * np.square(centers).max():
        raise build_too_few_points_error(len(centers), int(np.count_nonzero(statistics.sizes)))
    return statistics.compute_centers()
