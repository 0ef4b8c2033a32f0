"""What every clustering method starts from, and what it returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from segmill.algorithms.clustering.k_selection import select_k
from segmill.algorithms.clustering.kmeans import (
    WeightedPoints,
    build_too_few_points_error,
    count_distinct_points,
)
from segmill.algorithms.clustering.multipass import FirstPass
from segmill.algorithms.preprocessing.feature_transform import FeatureTransform
from segmill.inputs.blocks import Block
from segmill.inputs.customers import CustomerDataset
from segmill.jobs.common.output import RunFragment
from segmill.jobs.common.rank_start import PointBlock, map_to_points
from segmill.jobs.common.selection_summary import summarize_k_selection
from segmill.jobs.segment.model import SegmentModel
from segmill.options.jobs.segment import SegmentOptions
from segmill.progress import log_progress
from segmill.spark.dataset import BlockDataset


class ResolvedK(NamedTuple):
    """`fragment` holds the evidence for `k`, if it was selected rather than given."""

    k: int
    fragment: RunFragment


@dataclass(frozen=True)
class ClusteringProblem:
    """The customers as points, and the options to cluster them by.

    Attributes:
        blocks: All rows, with at least the features.
        k: None to select it.
        previous_clusters: Each sampled customer's cluster in the previous run.
        first_pass: A stored first pass to reuse.
        transform_fragment: The column weights, unless `feature_transform` is a stored one.
    """

    customers: CustomerDataset
    blocks: BlockDataset[Block]
    options: SegmentOptions
    feature_transform: FeatureTransform
    sample: WeightedPoints
    k: int | None
    previous_clusters: np.ndarray | None = None
    first_pass: FirstPass | None = None
    transform_fragment: RunFragment = field(default_factory=RunFragment)

    @property
    def point_blocks(self) -> BlockDataset[PointBlock]:
        return map_to_points(self.blocks, self.feature_transform.transform)

    def resolve_k(
        self, sample: WeightedPoints, prototypes: WeightedPoints | None = None
    ) -> ResolvedK:
        """Check the given k against `sample`, or select one, starting from any `prototypes`."""
        if self.k is None:
            log_progress("Choosing the number of segments")
            min_k, max_k = self.options.k_range
            selection = select_k(sample, min_k, max_k, prototypes)
            return ResolvedK(selection.k, summarize_k_selection(selection))
        if self.customers.table.fits_in_sample:
            distinct_count = count_distinct_points(sample.points, self.k)
            if distinct_count < self.k:
                raise build_too_few_points_error(self.k, distinct_count)
        return ResolvedK(self.k, RunFragment())

    def build_model[MethodModel: SegmentModel[Any]](
        self, model_type: type[MethodModel], centers: np.ndarray, **method_fields: Any
    ) -> MethodModel:
        """Return a model with `centers`, shape `(k, feature_count)`, numbered in order."""
        return model_type(
            id_name=self.customers.table.id_name,
            schema=self.customers.schema.drop_profile_columns(),
            segment_numbers=np.arange(len(centers) + 1),
            feature_transform=self.feature_transform,
            centers=centers,
            **method_fields,
        )


@dataclass(frozen=True)
class SampleFit:
    """A model fitted on the sample, and the summary of that fit."""

    model: SegmentModel[Any]
    fragment: RunFragment = field(default_factory=RunFragment)

    def summarize_fit(self, segment_numbers: np.ndarray) -> RunFragment:
        """Return the fit's summary, given the final `segment_numbers`, shape `(k + 1,)`."""
        return self.fragment
