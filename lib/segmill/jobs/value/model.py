"""The fitted `value` model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from segmill.algorithms.clustering.intervals import compute_midpoints, find_intervals
from segmill.algorithms.numeric.distances import find_nearest_centers, project_points
from segmill.algorithms.preprocessing.indicator_scaler import IndicatorScaler
from segmill.inputs.blocks import Block
from segmill.jobs.common.model import Model, OutputColumns, Prediction

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class ValuePrediction(Prediction):
    scores: np.ndarray  # (row_count,), from 0 to 100
    dimension_scores: np.ndarray  # (dimension_count, row_count)

    def to_columns(self) -> dict[str, np.ndarray]:
        columns = super().to_columns() | {"score": self.scores}
        if len(self.dimension_scores):
            columns["dimension_scores"] = self.dimension_scores.T
        return columns


@dataclass(frozen=True, kw_only=True, repr=False)
class ValueModel(Model):
    """Scales indicators, sums them by weight, and assigns a tier by bounds or by nearest center.

    Attributes:
        weights: Shape `(indicator_count,)`, summing to 1.
        dimension_weights: The same for each named dimension.
        axes: Shape `(axis_count, indicator_count)`; projects to the space that tiers are fitted in.
        centers: Shape `(k, axis_count)`; empty if the model has `tier_bounds`.
        tier_bounds: The lowest score of each tier but the last, descending: shape `(k - 1,)`.
    """

    job = "value"

    scaler: IndicatorScaler
    weights: np.ndarray
    dimension_weights: dict[str, np.ndarray]
    axes: np.ndarray
    centers: np.ndarray
    tier_bounds: np.ndarray | None = None

    @property
    def score_bounds(self) -> np.ndarray | None:
        """As `tier_bounds`, also for centers on the score. None if tiers are not intervals."""
        if self.tier_bounds is None and np.array_equal(self.axes, self.weights[None]):
            return compute_midpoints(np.sort(self.centers[:, 0])[::-1])
        return self.tier_bounds

    def transform(self, features: np.ndarray) -> np.ndarray:
        """Map `(indicator_count, row_count)` to points of shape `(axis_count, row_count)`."""
        return project_points(self.scaler.transform(features), self.axes)

    def predict(self, block: Block) -> ValuePrediction:
        scaled = self.scaler.transform(block.features)
        scores = project_points(scaled, np.array([self.weights, *self.dimension_weights.values()]))
        if self.tier_bounds is None:
            labels = find_nearest_centers(project_points(scaled, self.axes), self.centers).labels
        else:
            labels = find_intervals(scores[0], self.tier_bounds)
        return ValuePrediction(labels + 1, scores[0], scores[1:])

    def flag_imputed_rows(self, block: Block) -> np.ndarray:
        """Flag the rows whose missing indicators have more than half of the weight."""
        missing_weights = np.zeros(len(block))
        for weight, values in zip(self.weights, block.features, strict=True):
            missing_weights[np.isnan(values)] += weight
        return missing_weights > 0.5

    def flatten_output_columns(self, columns: OutputColumns) -> OutputColumns:
        flat_columns = dict(columns)
        scores = flat_columns.pop("dimension_scores", np.empty((0, 0))).T
        names = (f"dimension_score_{name}" for name in self.dimension_weights)
        return super().flatten_output_columns(flat_columns | dict(zip(names, scores, strict=True)))

    def format_output_columns(self, frame: "DataFrame") -> "DataFrame":
        from pyspark.sql import functions as F

        if self.dimension_weights:
            names = F.lit(list(self.dimension_weights))
            frame = frame.withColumn(
                "dimension_scores", F.map_from_arrays(names, F.col("dimension_scores"))
            )
        return super().format_output_columns(frame)
