"""Removes the points of a `segment` model that are one set-aside customer's scaled features.

A model stores no ids. But `assignments.distance` is the distance from the customer's point to a
stored center, so the customer's point is the one at that distance.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from segmill.algorithms.clustering.multipass import FirstPass
from segmill.jobs.segment.methods.density import DensityModel
from segmill.jobs.segment.methods.first_pass import FirstPassModel
from segmill.jobs.segment.model import SegmentModel

type Point = tuple[float, ...]

_RELATIVE_TOLERANCE = 1e-6  # covers float32 inputs, and another CPU's rounding


def find_customer_points(
    model: SegmentModel[Any], distances: Collection[float] | None
) -> set[Point]:
    """Return the points in `model` of set-aside customers at `distances`; of all, for None."""
    candidates = [(region.center, 0.0) for region in model.outlier_regions]
    if isinstance(model, FirstPassModel):
        first_pass = model.first_pass
        # Such a center is not always on its customer, but `radii` has the difference.
        is_single = first_pass.is_outlier & (first_pass.sizes.round() == 1)
        candidates += zip(first_pass.centers[is_single], first_pass.radii[is_single], strict=True)

    def is_at_distance(point: np.ndarray, radius: float) -> bool:
        center_distances = np.linalg.norm(model.method_centers - point, axis=1)
        if not isinstance(model, DensityModel):  # which may measure from any center
            center_distances = center_distances.min(keepdims=True)
        return distances is None or any(
            np.isclose(center_distances, distance, _RELATIVE_TOLERANCE, radius).any()
            for distance in distances
        )

    return {tuple(point) for point, radius in candidates if is_at_distance(point, radius)}


def remove_points(model: SegmentModel[Any], points: set[Point]) -> SegmentModel[Any]:
    """Return `model` without the outlier regions and first-pass clusters centered on `points`.

    Returns `model` itself if it has none.
    """
    regions = tuple(item for item in model.outlier_regions if tuple(item.center) not in points)
    if len(regions) < len(model.outlier_regions):
        model = replace(model, outlier_regions=regions)
    if not isinstance(model, FirstPassModel):
        return model
    old = model.first_pass
    is_kept = ~old.is_outlier | [tuple(center) not in points for center in old.centers]
    if is_kept.all():
        return model
    arrays = (old.centers, old.sizes, old.radii, old.is_outlier)
    centers, sizes, radii, is_outlier = (array[is_kept] for array in arrays)
    first_pass = FirstPass(centers, sizes, radii, is_outlier, old.outlier_distance)
    if isinstance(model, DensityModel):
        cuts = {k: groups[is_kept] for k, groups in model.cuts.items()}
        model = replace(model, cluster_groups=model.cluster_groups[is_kept], cuts=cuts)
    return replace(model, first_pass=first_pass)
