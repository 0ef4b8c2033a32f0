"""Dimensionality reduction for the churn model: PCA, map coordinates or fuzzy memberships."""

from dataclasses import dataclass, replace

import numpy as np

from segmill.algorithms.clustering.fuzzy import compute_memberships, run_c_means, select_fuzziness
from segmill.algorithms.clustering.kmeans import WeightedPoints, count_distinct_points
from segmill.algorithms.clustering.local_search import search_centers
from segmill.algorithms.clustering.som import SelfOrganizingMap, choose_unit_count, train_map
from segmill.algorithms.numeric.distances import compute_squared_distances, find_nearest_centers
from segmill.algorithms.numeric.moments import Moments, ValueRange
from segmill.algorithms.preprocessing.feature_transform import (
    FeatureTransform,
    fit_scaling,
    initialize_transform,
)
from segmill.algorithms.preprocessing.pca import PrincipalComponents

_EXPLAINED_VARIANCE_RATIO = 0.9  # sets the output width of "pca"
_MAX_CENTER_COUNT = 12  # the output width of "fuzzy"
_BATCH_VALUES = 250_000  # one-hot features of all rows would exceed the driver's budget


@dataclass(frozen=True)
class FeatureReduction:
    """A fitted reduction. With neither `som` nor `centers`, `feature_transform` applies PCA."""

    feature_transform: FeatureTransform
    som: SelfOrganizingMap | None = None
    centers: np.ndarray | None = None  # (k, feature_count), of fuzzy c-means
    fuzziness: float = 2.0

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Map `values` (column_count, row_count) to (reduced_count, row_count)."""
        batch_rows = max(_BATCH_VALUES // len(self.feature_transform.source_columns), 1)
        first = self._transform_batch(values[:, :batch_rows])
        reduced = np.empty((len(first), values.shape[1]))
        reduced[:, :batch_rows] = first
        for start in range(batch_rows, values.shape[1], batch_rows):
            rows = slice(start, start + batch_rows)
            reduced[:, rows] = self._transform_batch(values[:, rows])
        return reduced

    def _transform_batch(self, values: np.ndarray) -> np.ndarray:
        points = self.feature_transform.transform(values)
        if self.som:
            best_units = find_nearest_centers(points, self.som.units).labels
            return self.som.grid[:, best_units].astype(float)
        if self.centers is not None:
            squared_distances = compute_squared_distances(points, self.centers)
            return compute_memberships(squared_distances, self.fuzziness)
        return points


def fit_reduction(
    method: str, values: np.ndarray, category_counts: np.ndarray, loggable_mask: np.ndarray
) -> FeatureReduction:
    """Fit `method` ("pca", "som" or "fuzzy") to `values` (column_count, row_count).

    `category_counts` and `loggable_mask` are as in `initialize_transform`.
    """
    transform = initialize_transform(values, category_counts, loggable_mask, "auto")
    unscaled = transform.impute_and_log(values)
    moments = Moments.from_values(unscaled, unscaled[:, 0])
    transform = fit_scaling(transform, "auto", values, moments, ValueRange.from_values(unscaled))
    sample = WeightedPoints.from_points(transform.transform(values))
    if method == "pca":
        components = PrincipalComponents.from_points(sample.points, _EXPLAINED_VARIANCE_RATIO)
        return FeatureReduction(replace(transform, components=components))
    if method == "som":
        return FeatureReduction(transform, som=train_map(sample, choose_unit_count(len(sample))))
    k = min(_MAX_CENTER_COUNT, count_distinct_points(sample.points, _MAX_CENTER_COUNT))
    initial_centers = search_centers(sample, k).centers
    fuzziness = select_fuzziness(sample, initial_centers)
    centers = run_c_means(sample, initial_centers, fuzziness)
    return FeatureReduction(transform, centers=centers, fuzziness=fuzziness)
