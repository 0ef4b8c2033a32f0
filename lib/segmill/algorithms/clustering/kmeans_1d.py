"""Optimal one-dimensional k-means, by dynamic programming."""

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile


def compute_optimal_centers(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """Partition ascending `values` into the `k` intervals of minimum SSE.

    `values` and `weights` are (point_count,). Return the weighted means (k, 1), descending.
    """
    centered = values - np.average(values, weights=weights)
    prefix_weights, prefix_sums = (
        np.concatenate([[0.0], np.cumsum(terms)]) for terms in (weights, weights * centered)
    )
    # The total sum of squares is fixed, so minimizing SSE maximizes the total of sum**2 / weight.
    objectives = np.concatenate([[-np.inf], prefix_sums[1:] ** 2 / prefix_weights[1:]])
    backpointers = []
    for interval_count in range(2, k + 1):
        objectives, starts = _add_interval(objectives, prefix_weights, prefix_sums, interval_count)
        backpointers.append(starts)
    boundaries = [len(values)]
    for starts in reversed(backpointers):
        boundaries.append(starts[boundaries[-1]])
    offsets = [0, *boundaries[:0:-1]]
    means = np.add.reduceat(weights * values, offsets) / np.add.reduceat(weights, offsets)
    return means[::-1, None]


@jit_compile
def _add_interval(
    previous_objectives: np.ndarray,
    prefix_weights: np.ndarray,
    prefix_sums: np.ndarray,
    interval_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each prefix's best objective with `interval_count` intervals, and its last start."""
    # The optimal start of the last interval is monotone in its end, so divide and conquer applies.
    point_count = len(previous_objectives) - 1
    objectives, starts = np.full(point_count + 1, -np.inf), np.zeros(point_count + 1, np.int64)
    stack = [(interval_count, point_count, interval_count - 1, point_count - 1)]
    while stack:
        min_end, max_end, min_start, max_start = stack.pop()
        end = (min_end + max_end) // 2
        for start in range(min_start, min(max_start, end - 1) + 1):
            interval_sum = prefix_sums[end] - prefix_sums[start]
            interval_weight = prefix_weights[end] - prefix_weights[start]
            objective = previous_objectives[start] + interval_sum**2 / interval_weight
            if objective > objectives[end]:
                objectives[end], starts[end] = objective, start
        if min_end < end:
            stack.append((min_end, end - 1, min_start, starts[end]))
        if end < max_end:
            stack.append((end + 1, max_end, starts[end], max_start))
    return objectives, starts
