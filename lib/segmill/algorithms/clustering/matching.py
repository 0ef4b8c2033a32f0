"""One-to-one matching of the clusters of two labelings."""

import numpy as np

from segmill.algorithms.metrics.agreement import build_contingency_table

_MIN_JACCARD = 0.2  # clusters that overlap less are treated as different segments


def match_clusters(
    labels: np.ndarray,
    previous_labels: np.ndarray,
    k: int,
    previous_k: int,
    min_jaccard: float = _MIN_JACCARD,
) -> dict[int, int]:
    """Map `labels` to `previous_labels` (both (row_count,)) so that the most rows agree.

    Pairs whose Jaccard index is below `min_jaccard` are omitted.
    """
    from scipy.optimize import linear_sum_assignment

    intersections = build_contingency_table(labels, previous_labels, (k, previous_k))
    unions = intersections.sum(axis=1, keepdims=True) + intersections.sum(axis=0) - intersections
    pairs = zip(*linear_sum_assignment(intersections, maximize=True), strict=True)
    return {int(i): int(j) for i, j in pairs if intersections[i, j] >= min_jaccard * unions[i, j]}
