"""The `search` initialization: greedy k-means++, then split-and-merge moves while SSE decreases.

A move adds centers to the clusters with the most error, runs Lloyd's algorithm, and removes as
many of the least useful centers. This relocates a center across the data, which Lloyd's algorithm
cannot. The generator is seeded and the sample is in id hash order, so the search is deterministic.
"""

from typing import NamedTuple

import numpy as np

from segmill.algorithms.clustering.kmeans import KMeansFit, WeightedPoints, run_lloyd
from segmill.algorithms.numeric.distances import (
    compute_center_distances,
    compute_squared_distances,
    find_nearest_centers,
    find_two_nearest_centers,
)

# Lloyd tolerances within a move. The result of a move is compared, so it needs the tighter one.
_SPLIT_TOLERANCE = 1e-3
_MERGE_TOLERANCE = _SPLIT_TOLERANCE / 10

# Relative SSE reductions at which a move is accepted, and at which its size is tried again.
_MIN_ACCEPTED_GAIN = 1e-4
_MIN_RETRY_GAIN = 5 * _MIN_ACCEPTED_GAIN

_MAX_MOVE_SIZE = 5  # centers relocated by one move
_SPLIT_SEED_COUNT = 4  # candidate seeds for the second half of a split cluster
_SPLIT_ITERATIONS = 3  # enough to rank the candidate splits

# Below this budget of points x features x centers, a restart has negligible cost.
_RESTART_BUDGET = 30_000_000 // 16
_MAX_RESTARTS = 4

_MIN_CORESET_SIZE = 6000
_CORESET_POINTS_PER_CENTER = 150
_MIN_CORESET_REDUCTION = 1.5  # a smaller reduction does not justify the sampling error

# On larger samples, the last iterations cost more than the SSE they remove is worth.
_MAX_EXACT_CONVERGENCE_POINTS = 20_000
_LARGE_SAMPLE_TOLERANCE = 1e-4
_MAX_FINAL_ITERATIONS = 300


class _Split(NamedTuple):
    sse_reduction: float
    cluster: int
    centers: np.ndarray  # (2, feature_count)


def search_centers(
    sample: WeightedPoints, k: int, initial_centers: np.ndarray | None = None
) -> KMeansFit:
    """Return the best `k` centers found for `sample`.

    `initial_centers` (any count, feature_count) replaces the k-means++ restarts.
    """
    rng = np.random.default_rng(0)
    coreset = build_coreset(sample, k, rng)
    restart_count = 1
    if initial_centers is None:
        restart_count = int(np.clip(_RESTART_BUDGET // (coreset.points.size * k), 1, _MAX_RESTARTS))
    fits = (
        _run_split_merge(coreset, adjust_center_count(coreset, initial_centers, k, rng), rng)
        for _ in range(restart_count)
    )
    return run_lloyd_to_convergence(sample, min(fits, key=lambda fit: fit.sse).centers)


def run_lloyd_to_convergence(sample: WeightedPoints, centers: np.ndarray) -> KMeansFit:
    """Iterate from `centers` (k, feature_count): to a fixed point, unless `sample` is large."""
    is_small = len(sample) <= _MAX_EXACT_CONVERGENCE_POINTS
    tolerance = 0.0 if is_small else _LARGE_SAMPLE_TOLERANCE
    return run_lloyd(sample, centers, tolerance, _MAX_FINAL_ITERATIONS)


def build_coreset(sample: WeightedPoints, k: int, rng: np.random.Generator) -> WeightedPoints:
    """Return an importance-sampled coreset of about `max(6000, 150 * k)` points.

    A point's inclusion probability grows with its weight and its squared distance to a k-means++
    initialization; output weights are divided by that probability. Return `sample` unchanged if it
    has at most 1.5 times that many points.
    """
    target_size = max(_MIN_CORESET_SIZE, _CORESET_POINTS_PER_CENTER * k)
    if len(sample) <= _MIN_CORESET_REDUCTION * target_size:
        return sample
    centers = adjust_center_count(sample[: target_size // 3], None, k, rng)
    errors = sample.weights * find_nearest_centers(sample.points, centers).squared_distances
    importance = sample.weights / sample.weights.sum() + errors / (errors.sum() or 1.0)  # sums to 2
    probabilities = np.minimum(1.0, importance * target_size / 2)
    is_included = rng.random(len(sample)) < probabilities
    weights = sample.weights[is_included] / probabilities[is_included]
    return WeightedPoints(sample[is_included].points, weights, sample.is_spherical)


def adjust_center_count(
    sample: WeightedPoints, centers: np.ndarray | None, k: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `k` centers: drop the least useful of `centers`, or add more by greedy k-means++.

    `centers` is (any count, feature_count), or None for a new initialization.
    """
    if centers is None:
        centers = sample.points[:, _draw_indices(sample.weights, 1, rng)].T
    while len(centers) > k:
        centers = _remove_least_useful(sample, centers, 1)
    selected = list(centers)
    squared_distances = find_nearest_centers(sample.points, centers).squared_distances
    while len(selected) < k:
        candidates = _draw_indices(sample.weights * squared_distances, 2 + int(np.log(k)), rng)
        candidate_errors = np.minimum(
            compute_squared_distances(sample.points, sample.points[:, candidates].T),
            squared_distances,
        )
        best_index = (candidate_errors * sample.weights).sum(axis=1).argmin()
        selected.append(sample.points[:, candidates[best_index]])
        squared_distances = candidate_errors[best_index]
    return np.array(selected)


def _run_split_merge(
    sample: WeightedPoints, centers: np.ndarray, rng: np.random.Generator
) -> KMeansFit:
    best_fit = run_lloyd(sample, centers, _MERGE_TOLERANCE)
    k = len(centers)
    # The move size decreases after each failure. Size 1 may fail twice.
    move_sizes = [*range(min(k // 2, _MAX_MOVE_SIZE), 1, -1), 1, 1]
    while move_sizes and best_fit.sse > 0:
        split_centers = _split_clusters(sample, best_fit.centers, move_sizes[0], rng)
        split_centers = run_lloyd(sample, split_centers, _SPLIT_TOLERANCE).centers
        merged_centers = _remove_least_useful(sample, split_centers, len(split_centers) - k)
        fit = run_lloyd(sample, merged_centers, _MERGE_TOLERANCE)
        if fit.sse > best_fit.sse * (1 - _MIN_RETRY_GAIN):
            move_sizes.pop(0)
        if fit.sse < best_fit.sse * (1 - _MIN_ACCEPTED_GAIN):
            best_fit = fit
    return best_fit


def _split_clusters(
    sample: WeightedPoints, centers: np.ndarray, split_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Add a center to each of the `split_count` clusters where it reduces SSE most."""
    labels, squared_distances = find_nearest_centers(sample.points, centers)
    cluster_sse = np.bincount(labels, sample.weights * squared_distances, len(centers))
    splits = []
    for cluster in np.argsort(-cluster_sse, kind="stable")[: 2 * split_count + 2]:
        if cluster_sse[cluster] > 0:
            is_member = labels == cluster
            fit = _bisect_cluster(
                sample[is_member], centers[cluster], squared_distances[is_member], rng
            )
            splits.append(_Split(cluster_sse[cluster] - fit.sse, cluster, fit.centers))
    split_centers = list(centers)
    for split in sorted(splits, key=lambda split: -split.sse_reduction)[:split_count]:
        split_centers[split.cluster] = split.centers[0]
        split_centers.append(split.centers[1])
    return np.array(split_centers)


def _bisect_cluster(
    members: WeightedPoints,
    center: np.ndarray,
    squared_distances: np.ndarray,
    rng: np.random.Generator,
) -> KMeansFit:
    """Fit two centers to `members`, from `center` and the best of a few k-means++ seeds."""
    seed_indices = _draw_indices(members.weights * squared_distances, _SPLIT_SEED_COUNT, rng)
    seeds = members.points[:, seed_indices].T
    reductions = np.maximum(squared_distances - compute_squared_distances(members.points, seeds), 0)
    best_seed = seeds[(reductions * members.weights).sum(axis=1).argmax()]
    return run_lloyd(members, np.stack([center, best_seed]), max_iterations=_SPLIT_ITERATIONS)


def _remove_least_useful(
    sample: WeightedPoints, centers: np.ndarray, removal_count: int
) -> np.ndarray:
    """Remove the `removal_count` centers whose removal increases SSE least."""
    nearest = find_two_nearest_centers(sample.points, centers)
    margins = nearest.second_squared_distances - nearest.squared_distances
    removal_costs = np.bincount(nearest.labels, sample.weights * margins, len(centers))
    nearest_neighbors = compute_center_distances(centers).argmin(axis=1)
    is_kept = np.ones(len(centers), bool)
    for _ in range(removal_count):
        removed = np.flatnonzero(is_kept)[removal_costs[is_kept].argmin()]
        is_kept[removed] = False
        # Two centers in one cluster both have a low removal cost, but only one is redundant.
        removal_costs[nearest_neighbors[removed]] = np.inf
    return centers[is_kept]


def _draw_indices(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` indices with replacement, with probability proportional to `weights`."""
    cumulative_weights = np.cumsum(weights)
    indices = np.searchsorted(cumulative_weights, rng.random(count) * cumulative_weights[-1])
    return indices.clip(max=len(weights) - 1)
