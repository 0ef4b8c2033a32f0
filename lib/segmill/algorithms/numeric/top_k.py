"""A mergeable selection of the highest-scoring rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class TopKRows:
    """At most `capacity` rows, by descending score. Ties go to the lower id hash."""

    capacity: int
    scores: np.ndarray  # (row_count,)
    id_hashes: np.ndarray  # (row_count,)
    points: np.ndarray  # (feature_count, row_count)

    @classmethod
    def from_scores(
        cls, capacity: int, scores: np.ndarray, id_hashes: np.ndarray, points: np.ndarray
    ) -> "TopKRows":
        """Select the `capacity` rows with the highest `scores`. Shapes are those of the fields."""
        threshold = (
            np.partition(scores, -capacity)[-capacity] if len(scores) > capacity else -np.inf
        )
        candidates = np.flatnonzero(scores >= threshold)
        selected = candidates[np.lexsort((id_hashes[candidates], -scores[candidates]))[:capacity]]
        return cls(capacity, scores[selected], id_hashes[selected], points[:, selected])

    def __add__(self, other: "TopKRows") -> "TopKRows":
        return TopKRows.from_scores(
            self.capacity,
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.id_hashes, other.id_hashes]),
            np.hstack([self.points, other.points]),
        )
