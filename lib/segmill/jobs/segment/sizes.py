"""`min_size`: gives a model segments of a minimum size, by setting aside or absorbing groups."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segmill.algorithms.clustering.kmeans import WeightedPoints
from segmill.algorithms.clustering.min_size import (
    OutlierRegion,
    absorb_small_clusters,
    enclose_distant_groups,
    set_aside_small_groups,
)
from segmill.algorithms.clustering.refinement import compute_previous_centers
from segmill.errors import InputError, format_option
from segmill.jobs.common.assignment import AssignmentPass
from segmill.jobs.common.output import RunFragment
from segmill.jobs.common.previous_run import PreviousRun
from segmill.jobs.segment.model import SegmentModel
from segmill.jobs.segment.problem import ClusteringProblem
from segmill.profiling.profiles import MIN_GROUP_SIZE, get_min_group_size


@dataclass(frozen=True)
class SizeRule:
    """The minimum segment size. It `is_required` if the user gave it; the default may be missed."""

    min_size: int
    is_required: bool
    problem: ClusteringProblem

    @classmethod
    def from_problem(cls, problem: ClusteringProblem) -> "SizeRule":
        requested_size = problem.options.min_size
        default_size = get_min_group_size(problem.customers.table.row_count)
        return cls(requested_size or default_size, requested_size is not None, problem)

    def can_adjust(self, model: SegmentModel[Any]) -> bool:
        """Return whether the centers may move: the rank start and density merging fix theirs."""
        return self.min_size > 1 and model.is_refinable and self.problem.options.init != "rank"

    def find_returning_outliers(self, previous: PreviousRun | None) -> tuple[OutlierRegion, ...]:
        """Return regions around the previous run's small groups that are still small and distant.

        A fit that starts from the previous clusters would otherwise absorb them in some months.
        """
        problem, options, clusters = (
            self.problem,
            self.problem.options,
            self.problem.previous_clusters,
        )
        if previous is None or clusters is None or not isinstance(previous.model, SegmentModel):
            return ()
        regions, sample = previous.model.outlier_regions, problem.sample
        is_applicable = problem.customers.table.fits_in_sample and options.init != "rank"
        if not regions or not is_applicable or options.method == "multipass":
            return ()
        if (centers := compute_previous_centers(sample, clusters)) is None:
            return ()
        previous_points = previous.model.feature_transform.transform(previous.sample.features)
        id_hashes = problem.customers.sample.id_hashes
        groups = [
            np.isin(id_hashes, previous.sample.id_hashes[region.flag_points(previous_points)])
            for region in regions
        ]
        group_centers = [sample.points[:, rows].mean(axis=1) for rows in groups if rows.any()]
        centers = np.vstack([centers, *group_centers])
        return enclose_distant_groups(sample, centers, self.min_size, sample.weights.sum())

    def set_aside_groups(
        self, model: SegmentModel[Any], inliers: WeightedPoints
    ) -> SegmentModel[Any]:
        """Return `model` without its small, distant clusters. It assigns all of `inliers`."""
        set_aside_count = max(0, self.problem.customers.table.row_count - inliers.weights.sum())
        centers, regions = set_aside_small_groups(
            inliers, model.centers, self.min_size, round(set_aside_count)
        )
        return replace(model, centers=centers, outlier_regions=model.outlier_regions + regions)

    def absorb_groups(self, model: SegmentModel[Any], inliers: WeightedPoints) -> np.ndarray | None:
        """Return centers that give no small cluster; None if `model` has none, or must keep it."""
        # In a tiny table, a single customer can be a fair part of the population.
        if not self.is_required and self.min_size < MIN_GROUP_SIZE:
            return None
        problem = self.problem
        previous_centers = compute_previous_centers(problem.sample, problem.previous_clusters)
        centers = absorb_small_clusters(inliers, model.centers, self.min_size, previous_centers)
        return None if centers is model.centers else centers

    def check_capacity(self, k: int) -> None:
        """Raise `InputError` if the table has too few rows for `k` segments of a required size."""
        row_count = self.problem.customers.table.row_count
        if self.is_required and k * self.min_size > row_count:
            raise InputError(
                f"{k} segments with {format_option('min_size', self.min_size)} need "
                f"{k * self.min_size:,} customers, but the input has {row_count:,}. "
                f"Lower {format_option('min_size')} or {format_option('k')}."
            )

    def check_sizes(self, model: SegmentModel[Any], sizes: np.ndarray) -> None:
        """Raise `InputError` if any of the clusters' `sizes` (k,) is below a required size."""
        if not self.is_required or sizes.min() >= self.min_size:
            return
        cause = "No such division was found"
        if not self.can_adjust(model):
            option = ("merge", "density") if not model.is_refinable else ("init", "rank")
            cause = f"{format_option(*option)} does not resize segments"
        raise InputError(
            f"Cannot make {model.k} segments with {format_option('min_size', self.min_size)}. "
            f"{cause}: the smallest has {sizes.min():,} customers. "
            f"Lower {format_option('min_size')} or {format_option('k')}."
        )


def summarize_outliers(model: SegmentModel[Any], assignment: AssignmentPass[Any]) -> RunFragment:
    """Return the number of customers that a model with small groups sets aside, and a note."""
    count, k = int(assignment.aggregate.clusters.sizes[0]), len(set(model.segment_numbers[1:]))
    if not model.outlier_regions or not count:
        return RunFragment()
    return RunFragment(
        summary={"set_aside": count}, notes=[{"note": "small groups", "count": count, "k": k}]
    )
