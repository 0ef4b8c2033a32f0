"""AdaBoost over CART."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile
from segmill.algorithms.trees.cart import MIN_NODE_WEIGHT, Tree, grow_tree, join_trees
from segmill.algorithms.trees.contributions import sum_contributions

_MIN_ERROR = 1e-6  # keeps the score of a tree with no training error finite
# A split by chance gains up to about this much, at a mean row weight of 1.
_NOISE_GAIN = 15.0
_ROOT_SAMPLE_ROWS = 1000
_ROOT_QUANTILE_RANGE = (0.1, 0.9)
_MIN_ROOT_SHARE = 0.05
_FIRST_BATCH_ROWS = 30_000
_ROUNDS_PER_BATCH_DOUBLING = 12


@dataclass(frozen=True)
class BoostingParams:
    """AdaBoost hyperparameters. Rows and features are subsampled again in each round.

    Attributes:
        grow_batches: Train each round on the next batch of rows, and enlarge the batch as the
            remaining signal weakens. The rows must be in random order.
        random_roots: Split each root at random, preferring features that have gained before.
            Greedy roots miss an interaction whose features have no effect on their own.
        logistic_weights: Weight each row by the predicted probability of the other class, instead
            of by its odds, so that a noisy label cannot dominate.
    """

    variant: str  # "gentle" or "discrete"
    depth: int
    learning_rate: float
    row_fraction: float = 1.0
    feature_fraction: float = 1.0
    min_leaf_rows: int = 1
    ridge: float = 0.0
    grow_batches: bool = False
    random_roots: bool = False
    logistic_weights: bool = False


class BoostingRound(NamedTuple):
    """One tree, with each node's score `(node_count,)` and each row's node `(row_count,)`."""

    tree: Tree
    node_scores: np.ndarray
    bottom_nodes: np.ndarray

    def score_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return the tree's score for each of `rows`."""
        return self.node_scores.take(self.bottom_nodes[rows])

    def drop_bottom_nodes(self) -> "BoostingRound":
        """Return the round with empty `bottom_nodes`, so that keeping it costs nothing per row."""
        return self._replace(bottom_nodes=np.empty(0, np.uint8))


@dataclass(frozen=True)
class TreeEnsemble:
    """Boosted trees of equal depth, each in the array layout of `Tree`.

    Attributes:
        features: Shape `(tree_count, internal_node_count)`.
        thresholds: Shape `(tree_count, internal_node_count)`.
        node_values: Mean score of each node's training rows, shape `(tree_count, node_count)`.
    """

    features: np.ndarray
    thresholds: np.ndarray
    node_values: np.ndarray

    @classmethod
    def from_rounds(cls, rounds: Iterable[BoostingRound]) -> "TreeEnsemble":
        """Stack the trees of `rounds`. Their `bottom_nodes` are neither used nor retained."""
        features, thresholds, node_values = [], [], []
        for tree, node_scores, _ in rounds:
            features.append(tree.features)
            thresholds.append(tree.thresholds)
            node_values.append(_compute_node_means(tree, node_scores))
        return cls(np.array(features), np.array(thresholds), np.array(node_values))

    @property
    def base_score(self) -> float:
        """The mean score of the training rows."""
        return float(self.node_values[:, 0].sum())

    def compute_contributions(
        self, binned: np.ndarray, source_columns: np.ndarray, column_count: int
    ) -> np.ndarray:
        """Return each column's contribution to the score, shape `(row_count, column_count)`.

        Each split on a row's path attributes its change in mean score to its column, so a row's
        contributions plus `base_score` equal its score. `binned` has shape
        `(row_count, feature_count)`, and `source_columns` holds each feature's column index.
        """
        return sum_contributions(
            binned, self.features, self.thresholds, self.node_values, source_columns, column_count
        )


def generate_boosting_rounds(
    binned: np.ndarray,
    target: np.ndarray,
    training_rows: np.ndarray,
    params: BoostingParams,
    seed: int = 0,
    executor: Executor | None = None,
) -> Iterator[BoostingRound]:
    """Train on the row indices `training_rows`, and yield each round with the nodes of all rows.

    Discrete: a leaf scores `learning_rate * ln((1 - error) / error) / 2` toward its heavier
    class, and the rounds end when `error` is 0 or at least 0.5. Gentle: a leaf scores
    `learning_rate` times its weighted mean label, and the rounds never end. In both, the classes
    start with equal total weight, and each round multiplies weights by `exp(-label * score)`.

    `binned` has shape `(row_count, feature_count)`, and the boolean `target` `(row_count,)`.
    `executor` grows the two sides of a random root concurrently, with the same result.
    """
    rng, binned = np.random.default_rng(seed), np.asfortranarray(binned)
    labels, positive_rate = np.where(target, 1.0, -1.0), target[training_rows].mean()
    weights = np.zeros(len(target))
    weights[training_rows] = np.where(
        target[training_rows], 0.5 / positive_rate, 0.5 / (1 - positive_rate)
    )
    error_odds = np.where(target, 1 / positive_rate - 1, positive_rate / (1 - positive_rate))
    class_indices = target.astype(np.uint8)
    sampled_feature_count = max(1, round(params.feature_fraction * binned.shape[1]))
    feature_gains = np.full(binned.shape[1], _NOISE_GAIN)
    for rows in _generate_batches(training_rows.astype(np.uint32), params.grow_batches):
        if params.row_fraction < 1:
            rows = rows.compress(rng.random(len(rows)) < params.row_fraction)
        sampled_features = np.sort(rng.permutation(binned.shape[1])[:sampled_feature_count])
        grow = partial(
            grow_tree,
            binned,
            labels,
            weights,
            min_leaf_rows=params.min_leaf_rows,
            ridge=params.ridge,
            feature_indices=sampled_features,
        )
        root = params.random_roots and _draw_root_split(binned, rows, feature_gains, rng)
        if root:
            tree = _grow_below_root(root, partial(grow, params.depth - 1), binned, rows, executor)
        else:
            tree = grow(params.depth, row_indices=rows)
        if params.random_roots:
            gains = tree.compute_split_gains(params.ridge) - _NOISE_GAIN
            np.add.at(feature_gains, tree.features, gains.clip(0))
        bottom_nodes, error = tree.find_bottom_nodes(binned), None
        node_scores = tree.label_sums / (tree.weights + params.ridge + MIN_NODE_WEIGHT)
        if params.variant == "discrete":
            node_scores = np.where(node_scores > 0, 1.0, -1.0)
            error = weights[node_scores[bottom_nodes] != labels].sum() / weights.sum()
            node_scores *= max(np.log((1 - min(error, 0.5)) / max(error, _MIN_ERROR)) / 2, 0)
        node_scores = node_scores * params.learning_rate
        yield BoostingRound(tree, node_scores, bottom_nodes)
        if error is not None and not 0 < error < 0.5:
            return
        multipliers = np.exp(np.stack([node_scores, -node_scores]))
        if params.logistic_weights:
            _update_logistic_weights(
                weights, error_odds, multipliers**2, class_indices, bottom_nodes, training_rows
            )
        else:
            _update_weights(weights, multipliers, class_indices, bottom_nodes, len(training_rows))


def _generate_batches(rows: np.ndarray, grow_batches: bool) -> Iterator[np.ndarray]:
    """Yield each round's rows: all of them, after any growing batches taken in cyclic order."""
    start = 0
    for round_index in count() if grow_batches else ():
        size = int(_FIRST_BATCH_ROWS * 2 ** (round_index / _ROUNDS_PER_BATCH_DOUBLING))
        if size >= len(rows):
            break
        yield np.concatenate([rows[start : start + size], rows[: max(0, start + size - len(rows))]])
        start = (start + size) % len(rows)
    yield from repeat(rows)


def _draw_root_split(
    binned: np.ndarray, rows: np.ndarray, feature_gains: np.ndarray, rng: np.random.Generator
) -> tuple[int, int] | None:
    """Return a random feature and threshold, or None if they split off too few of `rows`."""
    preferences = np.sqrt(feature_gains)
    feature = int(rng.choice(len(preferences), p=preferences / preferences.sum()))
    bins = np.sort(binned[:, feature].take(rows[:_ROOT_SAMPLE_ROWS]))
    threshold = int(bins[int(rng.uniform(*_ROOT_QUANTILE_RANGE) * len(bins))])
    threshold -= threshold == int(bins[-1])
    right_share = (bins > threshold).mean()
    return (feature, threshold) if min(right_share, 1 - right_share) > _MIN_ROOT_SHARE else None


def _grow_below_root(
    root: tuple[int, int],
    grow_subtree: Callable[..., Tree],
    binned: np.ndarray,
    rows: np.ndarray,
    executor: Executor | None,
) -> Tree:
    """Split `rows` at the feature and threshold of `root`, and grow a subtree on each side."""
    feature, threshold = root

    def grow_side(is_right: bool) -> Tree:
        return grow_subtree(row_indices=_select_side(binned[:, feature], rows, threshold, is_right))

    subtrees = (executor.map if executor else map)(grow_side, (False, True))
    return join_trees(feature, threshold, *subtrees)


@jit_compile
def _select_side(bins: np.ndarray, rows: np.ndarray, threshold: int, is_right: bool) -> np.ndarray:
    selected_rows, selected_count = np.empty_like(rows), np.uint64(0)
    for row in rows:
        selected_rows[selected_count] = row
        selected_count += np.uint64((bins[row] > threshold) == is_right)
    return selected_rows[:selected_count]


def _compute_node_means(tree: Tree, node_scores: np.ndarray) -> np.ndarray:
    """Return `node_scores` with each internal node set to its children's row-weighted mean."""
    means, row_counts = node_scores.copy(), tree.row_counts
    for node in reversed(range(len(tree.features))):
        children = slice(2 * node + 1, 2 * node + 3)
        means[node] = (means[children] * row_counts[children]).sum() / max(row_counts[node], 1)
    return means


@jit_compile
def _update_weights(
    weights: np.ndarray,
    multipliers: np.ndarray,
    class_indices: np.ndarray,
    bottom_nodes: np.ndarray,
    total_weight: int,
) -> None:
    """Scale `weights` in place by `multipliers` `(2, node_count)`; normalize to `total_weight`."""
    weight_sum = 0.0
    for row in range(len(weights)):
        weights[row] *= multipliers[class_indices[row], bottom_nodes[row]]
        weight_sum += weights[row]
    scale = total_weight / weight_sum
    for row in range(len(weights)):
        weights[row] *= scale


@jit_compile
def _update_logistic_weights(
    weights: np.ndarray,
    error_odds: np.ndarray,
    multipliers: np.ndarray,
    class_indices: np.ndarray,
    bottom_nodes: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Scale the `error_odds` of `rows`, and set `weights` to their probabilities, with mean 1."""
    for row in rows:
        error_odds[row] *= multipliers[class_indices[row], bottom_nodes[row]]
        weights[row] = error_odds[row] / (1 + error_odds[row])
    weights *= len(rows) / weights.sum()
