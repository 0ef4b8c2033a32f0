"""Cost-complexity pruning, and tree selection by the one-standard-error rule."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segmill.algorithms.trees.binning import MAX_BIN
from segmill.algorithms.trees.cart import Tree, grow_tree

_FOLD_COUNT = 3  # one fold selects the tree, and the others grow it
# A leaf needs 10 rows and 1/300 of all rows, so that its rate is not noise.
_MIN_LEAF_ROWS = 10
_MIN_LEAF_DIVISOR = 300


class PruningStep(NamedTuple):
    """A subtree, and the cost per leaf (`alpha`) from which it is optimal."""

    alpha: float
    tree: Tree


def compute_pruning_path(tree: Tree) -> list[PruningStep]:
    """Return the weakest-link sequence of subtrees, from `tree` itself down to its root."""
    weights = tree.weights
    impurities = (weights - tree.label_sums**2 / np.where(weights > 0, weights, 1)) / (
        2 * weights[0]
    )
    path = [PruningStep(0.0, tree)]
    while tree.has_split(0):
        alphas = {}
        for node in filter(tree.has_split, range(len(tree.thresholds))):
            leaves = tree.list_leaves(node)
            alphas[node] = (impurities[node] - impurities[leaves].sum()) / (len(leaves) - 1)
        weakest_node = min(alphas, key=alphas.__getitem__)
        tree = _collapse_subtree(tree, weakest_node)
        path.append(PruningStep(float(alphas[weakest_node]), tree))
    return path


def fit_pruned_tree(
    binned: np.ndarray, target: np.ndarray, fold_hashes: np.ndarray, depth: int
) -> Tree:
    """Grow a tree of at most `depth` on two thirds of the rows, and prune it on the rest.

    Return the smallest subtree whose validation error is within `sqrt(B (1 - B) / S)` of the
    minimum `B`, where `S` is the validation row count. Both classes have equal total weight.
    `binned` has shape `(row_count, feature_count)`; the boolean `target` and the integer
    `fold_hashes` have shape `(row_count,)`.
    """
    labels = np.where(target, 1.0, -1.0)
    weights = np.where(target, 1 / target.mean(), 1 / (1 - target.mean()))
    is_validation = fold_hashes % _FOLD_COUNT == 0
    min_leaf_rows = max(_MIN_LEAF_ROWS, len(target) // _MIN_LEAF_DIVISOR)
    full_tree = grow_tree(
        binned, labels, weights, depth, min_leaf_rows, row_indices=np.flatnonzero(~is_validation)
    )
    subtrees = [step.tree for step in compute_pruning_path(full_tree)]
    validation_bins, y_true = np.asfortranarray(binned[is_validation]), target[is_validation]
    validation_weights = weights[is_validation]

    def compute_error(tree: Tree) -> float:
        y_predicted = tree.label_sums[tree.find_leaves(validation_bins)] > 0
        return np.average(y_predicted != y_true, weights=validation_weights)

    errors = np.array([compute_error(tree) for tree in subtrees])
    max_error = errors.min() + np.sqrt(errors.min() * (1 - errors.min()) / len(y_true))
    return subtrees[np.flatnonzero(errors <= max_error)[-1]]


def _collapse_subtree(tree: Tree, node: int) -> Tree:
    thresholds, level_width = tree.thresholds.copy(), 1
    while node < len(thresholds):
        thresholds[node : node + level_width] = MAX_BIN
        node, level_width = 2 * node + 1, 2 * level_width
    return replace(tree, thresholds=thresholds)
