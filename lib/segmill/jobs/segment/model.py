"""The base class of the `segment` models."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.clustering.kmeans import (
    LloydStatistics,
    WeightedPoints,
    build_too_few_points_error,
)
from segmill.algorithms.clustering.min_size import OutlierRegion, flag_outliers
from segmill.algorithms.clustering.refinement import propose_centers
from segmill.algorithms.numeric.distances import find_nearest_centers
from segmill.algorithms.preprocessing.feature_transform import FeatureTransform
from segmill.inputs.blocks import Block
from segmill.jobs.common.model import Model, OutputColumns, Prediction

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

SET_ASIDE_REASON = "outlier: far from every segment, in a group too small to be one"


@dataclass(frozen=True)
class SegmentPrediction(Prediction):
    points: np.ndarray  # (feature_count, row_count)
    squared_distances: np.ndarray  # (row_count,), to each row's center

    def to_columns(self) -> dict[str, np.ndarray]:
        return super().to_columns() | {"distance": np.sqrt(self.squared_distances)}


@dataclass(frozen=True)
class ClusteringStatistics[MethodStatistics](PartialAggregate):
    """How well the centers fit, and whatever else the method measures."""

    lloyd: LloydStatistics
    method: MethodStatistics


@dataclass(frozen=True)
class ClusterSplit:
    """Divides `cluster` between itself and a new cluster, by the nearer of two centers."""

    cluster: int  # 1-based
    parent_center: np.ndarray  # (feature_count,): the cluster's center before the split
    centers: np.ndarray  # (2, feature_count): the second is the new cluster's


@dataclass(frozen=True, kw_only=True, repr=False)
class SegmentModel[MethodStatistics](Model):
    """Assigns each row to the nearest of `centers`, shape `(k, feature_count)`.

    A subclass for each clustering method adds its own outputs and statistics.

    Attributes:
        outlier_regions: Rows in these are set aside, as cluster 0.
        splits: Applied in order to the method's clusters. Each adds the next cluster index.
        unmerged_numbers: `segment_numbers` before `combine`; None if nothing was merged.
        member_numbers: The unmerged number of each name that `split` or `combine` was given.
    """

    job = "segment"
    is_refinable: ClassVar[bool] = True  # whether a pass over all rows may move the centers

    feature_transform: FeatureTransform
    centers: np.ndarray
    outlier_regions: tuple[OutlierRegion, ...] = ()
    splits: tuple[ClusterSplit, ...] = ()
    unmerged_numbers: np.ndarray | None = None
    member_numbers: dict[str, int] = field(default_factory=dict)

    @property
    def method_centers(self) -> np.ndarray:
        """The centers that the method fitted, before any split."""
        centers = self.centers.copy()
        for split in reversed(self.splits):
            centers[split.cluster - 1] = split.parent_center
        return centers[: len(centers) - len(self.splits)]

    @property
    def split_by_new_cluster(self) -> dict[int, ClusterSplit]:
        """`splits` in their order, by the cluster that each adds."""
        return dict(enumerate(self.splits, self.k - len(self.splits) + 1))

    @property
    def nameable_numbers(self) -> set[int]:
        """Also those merged away, which keep their names for when they are separated again."""
        numbers = self.segment_numbers if self.unmerged_numbers is None else self.unmerged_numbers
        return set(numbers.tolist())

    def remove_splits(self) -> Self:
        """Return the model with the method's own clusters."""
        centers = self.method_centers
        numbers = self.segment_numbers[: len(centers) + 1]
        return replace(self, centers=centers, segment_numbers=numbers, splits=())

    def add_split(self, cluster: int, halves: np.ndarray, number: int) -> Self:
        """Divide `cluster` by `halves` (2, feature_count). The second half is segment `number`."""
        split = ClusterSplit(cluster, self.centers[cluster - 1], halves)
        centers = np.vstack([self.centers, halves[1]])
        centers[cluster - 1] = halves[0]
        numbers = np.append(self.segment_numbers, number)
        return replace(self, centers=centers, segment_numbers=numbers, splits=(*self.splits, split))

    def predict(self, block: Block) -> SegmentPrediction:
        points = self.feature_transform.transform(block.features)
        labels, squared_distances = find_nearest_centers(points, self.method_centers)
        return self.apply_steering(SegmentPrediction(labels + 1, points, squared_distances))

    def apply_steering[Result: SegmentPrediction](self, prediction: Result) -> Result:
        """Return the method's `prediction` with outliers set aside and splits applied."""
        if not self.outlier_regions and not self.splits:
            return prediction
        points, squared_distances = prediction.points, prediction.squared_distances.copy()
        clusters = np.where(flag_outliers(points, self.outlier_regions), 0, prediction.clusters)
        for new_cluster, split in self.split_by_new_cluster.items():
            rows = np.flatnonzero(clusters == split.cluster)
            halves, squared_distances[rows] = find_nearest_centers(points[:, rows], split.centers)
            clusters[rows[halves == 1]] = new_cluster
        return replace(prediction, clusters=clusters, squared_distances=squared_distances)

    def flatten_output_columns(self, columns: OutputColumns) -> OutputColumns:
        reasons = np.where(columns["segment"] == 0, SET_ASIDE_REASON, "")
        return super().flatten_output_columns(columns | {"reason": reasons})

    def format_output_columns(self, frame: "DataFrame") -> "DataFrame":
        from pyspark.sql import functions as F

        reason = F.when(F.col("segment") == 0, SET_ASIDE_REASON)
        return super().format_output_columns(frame.withColumn("reason", reason))

    def get_prototypes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the centers whose nearest decides a row's segment, and their segment numbers."""
        return self.centers, self.segment_numbers[1:]

    def score_with_statistics(
        self, block: Block
    ) -> tuple[SegmentPrediction, ClusteringStatistics[MethodStatistics]]:
        """Return the prediction for `block`, and the statistics that refine and rate the fit."""
        prediction, method_statistics = self.predict_with_method_statistics(block)
        lloyd_statistics = self.compute_lloyd_statistics(block, prediction)
        return prediction, ClusteringStatistics(lloyd_statistics, method_statistics)

    def compute_lloyd_statistics(
        self, block: Block, prediction: SegmentPrediction
    ) -> LloydStatistics:
        """Return the sizes, sums and errors of the clusters in `prediction`."""
        return LloydStatistics.from_assignments(
            prediction.points,
            block.id_hashes,
            prediction.clusters - 1,
            prediction.squared_distances,
            self.k,
        )

    @abstractmethod
    def predict_with_method_statistics(
        self, block: Block
    ) -> tuple[SegmentPrediction, MethodStatistics]:
        """Return the prediction for `block`, and the method's own statistics of it."""

    def select_refinement_rows(self, sample: Block) -> np.ndarray | None:
        """Return a mask of the rows of `sample` that refinement uses; None for all."""
        return self.predict(sample).clusters > 0 if self.outlier_regions else None

    def propose_centers(
        self,
        sample: WeightedPoints,
        id_hashes: np.ndarray,
        statistics: ClusteringStatistics[MethodStatistics],
    ) -> np.ndarray | None:
        """Return better centers, given a pass's `statistics`; None if the gain is too small."""
        return propose_centers(sample, id_hashes, self.centers, statistics.lloyd)

    def check_clusters_nonempty(self, statistics: LloydStatistics) -> None:
        """Raise `InputError` if a cluster has no row."""
        if not statistics.sizes.all():
            raise build_too_few_points_error(self.k, int(np.count_nonzero(statistics.sizes)))
