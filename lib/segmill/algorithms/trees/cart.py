"""Binary decision trees grown from histograms of binned features.

For labels of -1 and 1, weighted least squares and weighted Gini impurity select the same split,
so one implementation serves both CART and boosting.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile
from segmill.algorithms.trees.binning import MAX_BIN
from segmill.algorithms.trees.simd import LANE_COUNT, add_values

MIN_NODE_WEIGHT = 1e-300
"""Added to a node's weight to avoid 0 / 0 in empty nodes."""

# Indices along the last axis of histograms and node totals.
_WEIGHT, _LABEL_SUM, _ROW_COUNT = 0, 1, 2
# A split must gain this much per unit of weight, so that rounding error never causes one.
_MIN_RELATIVE_GAIN = 1e-12
_TILE_ROWS = 4096
_MAX_DEPTH = 7  # node indices fit in a uint8


@dataclass(frozen=True)
class Tree:
    """A complete binary tree in arrays: node `i` has the children `2i + 1` and `2i + 2`.

    A row goes right if its bin is greater than the node's threshold. A leaf has the threshold
    `MAX_BIN`, so its rows follow left children down to the bottom level.

    Attributes:
        features: Split feature of each internal node, shape `(2**depth - 1,)`.
        thresholds: Split bin of each internal node, shape `(2**depth - 1,)`.
        totals: Shape `(node_count, 3)`, with `node_count = 2**(depth + 1) - 1`. Read it through
            `weights`, `label_sums` and `row_counts`.
    """

    features: np.ndarray
    thresholds: np.ndarray
    totals: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """Total weight of each node's training rows, shape `(node_count,)`."""
        return self.totals[:, _WEIGHT]

    @property
    def label_sums(self) -> np.ndarray:
        """Sum of weight times label over each node's training rows, shape `(node_count,)`."""
        return self.totals[:, _LABEL_SUM]

    @property
    def row_counts(self) -> np.ndarray:
        """Number of training rows in each node, as floats of shape `(node_count,)`."""
        return self.totals[:, _ROW_COUNT]

    def compute_split_gains(self, ridge: float) -> np.ndarray:
        """Return each internal node's reduction in squared error, shape `(2**depth - 1,)`."""
        scores = self.label_sums**2 / (self.weights + ridge + MIN_NODE_WEIGHT)
        return scores[1::2] + scores[2::2] - scores[: len(self.features)]

    def has_split(self, node: int) -> bool:
        """Return whether `node` splits its rows, as opposed to being a leaf."""
        return node < len(self.thresholds) and self.thresholds[node] < MAX_BIN

    def list_leaves(self, node: int = 0) -> list[int]:
        """Return the leaves of the subtree rooted at `node`, from left to right."""
        if not self.has_split(node):
            return [node]
        return self.list_leaves(2 * node + 1) + self.list_leaves(2 * node + 2)

    def find_bottom_nodes(self, binned: np.ndarray) -> np.ndarray:
        """Return the uint8 bottom node of each row of `binned` `(row_count, feature_count)`."""
        return _find_bottom_nodes(to_feature_major(binned), self.features, self.thresholds)

    def find_leaves(self, binned: np.ndarray) -> np.ndarray:
        """Return the leaf of each row of `binned` `(row_count, feature_count)`."""
        leaf_by_node = np.zeros(len(self.totals), np.int64)
        for leaf in self.list_leaves():
            node = leaf
            while node < len(leaf_by_node):
                leaf_by_node[node], node = leaf, 2 * node + 1
        return leaf_by_node[self.find_bottom_nodes(binned)]


def grow_tree(
    binned: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    depth: int,
    min_leaf_rows: int = 1,
    ridge: float = 0.0,
    row_indices: np.ndarray | None = None,
    feature_indices: np.ndarray | None = None,
) -> Tree:
    """Grow a tree of at most `depth` levels of splits by weighted least squares.

    Args:
        binned: uint8, shape `(row_count, feature_count)`.
        labels: -1.0 or 1.0, shape `(row_count,)`.
        weights: Non-negative, shape `(row_count,)`.
        min_leaf_rows: Minimum number of training rows on each side of a split.
        ridge: L2 penalty, added to each node's weight when scoring splits.
        row_indices: The training rows; all by default.
        feature_indices: The candidate split features; all by default.
    """
    if depth > _MAX_DEPTH:
        raise ValueError(f"depth is {depth}, expected at most {_MAX_DEPTH}.")
    if row_indices is None:
        row_indices = np.arange(len(binned))
    if feature_indices is None:
        feature_indices = np.arange(binned.shape[1])
    features, thresholds, totals = _grow_nodes(
        to_feature_major(binned),
        labels,
        weights,
        row_indices.astype(np.uint32),
        feature_indices,
        depth,
        min_leaf_rows,
        float(ridge),
    )
    return Tree(features, thresholds, totals)


def join_trees(feature: int, threshold: int, left: Tree, right: Tree) -> Tree:
    """Return the tree whose root splits `feature` at `threshold`, over subtrees of equal depth."""

    def join_levels(root: Any, left_nodes: np.ndarray, right_nodes: np.ndarray) -> np.ndarray:
        levels = (slice(2**i - 1, 2 ** (i + 1) - 1) for i in range(len(left_nodes).bit_length()))
        halves = (nodes[level] for level in levels for nodes in (left_nodes, right_nodes))
        return np.concatenate([[root], *halves])

    return Tree(
        join_levels(feature, left.features, right.features),
        join_levels(threshold, left.thresholds, right.thresholds),
        join_levels(left.totals[0] + right.totals[0], left.totals, right.totals),
    )


def to_feature_major(binned: np.ndarray) -> np.ndarray:
    """Return `binned` as contiguous `(feature_count, row_count)`. Fortran order needs no copy."""
    return np.ascontiguousarray(binned.T)


@jit_compile
def route_rows(
    feature_bins: np.ndarray,
    first_row: int,
    features: np.ndarray,
    thresholds: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Fill the uint8 `nodes` with the bottom node of each row from `first_row` on.

    `feature_bins` has shape `(feature_count, row_count)`. Every split is tested on every row,
    because vectorized byte comparisons cost less than following each row's own path.
    """
    nodes[:] = 0
    for index in range(len(features)):
        bins = feature_bins[features[index], first_row : first_row + len(nodes)]
        parent, threshold = np.uint8(index), np.uint8(thresholds[index])
        left, right = np.uint8(2 * index + 1), np.uint8(2 * index + 2)
        for i in range(len(nodes)):
            node, child = nodes[i], right if bins[i] > threshold else left
            nodes[i] = child if node == parent else node


@jit_compile
def _grow_nodes(
    feature_bins: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    row_indices: np.ndarray,
    feature_indices: np.ndarray,
    depth: int,
    min_leaf_rows: int,
    ridge: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`feature_bins` has shape `(feature_count, row_count)`. `row_indices` is overwritten."""
    internal_count = 2**depth - 1
    features = np.zeros(internal_count, np.int64)
    thresholds = np.full(internal_count, MAX_BIN, np.int64)
    totals = np.zeros((2 * internal_count + 1, LANE_COUNT))
    row_ranges = np.zeros((2 * internal_count + 1, 2), np.int64)  # start and stop in row_order
    row_order, right_rows = row_indices, np.empty_like(row_indices)
    # Depth-first order needs one histogram per level: that of each node on the stack.
    histograms = np.empty((depth + 1, len(feature_indices), MAX_BIN + 1, LANE_COUNT))
    _fill_histogram(histograms[0], feature_bins, labels, weights, row_order, feature_indices)
    totals[0], row_ranges[0, 1] = histograms[0, 0].sum(axis=0), len(row_indices)
    stack = [0]
    while stack:
        node = stack.pop()
        stack_index, left, right = len(stack), 2 * node + 1, 2 * node + 2
        best_index, threshold = _find_best_split(
            histograms[stack_index], totals[node], min_leaf_rows, ridge
        )
        if best_index < 0:
            while left < len(totals):
                totals[left], left = totals[node], 2 * left + 1
            continue
        features[node], thresholds[node] = feature_indices[best_index], threshold
        totals[left] = histograms[stack_index, best_index, : threshold + 1].sum(axis=0)
        totals[right] = totals[node] - totals[left]
        if left >= internal_count:
            continue

        # Stable, branchless partition of the node's rows.
        start, stop = row_ranges[node]
        node_rows, bins = row_order[start:stop], feature_bins[features[node]]
        left_count, right_count = np.uint64(0), np.uint64(0)
        for row in node_rows:
            node_rows[left_count], right_rows[right_count] = row, row
            left_count += np.uint64(bins[row] <= threshold)
            right_count += np.uint64(bins[row] > threshold)
        for i in range(right_count):
            node_rows[left_count + np.uint64(i)] = right_rows[i]
        middle = start + np.int64(left_count)
        row_ranges[left, 0], row_ranges[left, 1] = start, middle
        row_ranges[right, 0], row_ranges[right, 1] = middle, stop

        # Scan only the smaller child. The larger child's histogram is the parent's minus it.
        smaller, larger = (left, right) if left_count < right_count else (right, left)
        smaller_rows = row_order[row_ranges[smaller, 0] : row_ranges[smaller, 1]]
        _fill_histogram(
            histograms[stack_index + 1],
            feature_bins,
            labels,
            weights,
            smaller_rows,
            feature_indices,
        )
        parent_histogram = histograms[stack_index].reshape(-1)
        child_histogram = histograms[stack_index + 1].reshape(-1)
        for i in range(len(parent_histogram)):
            parent_histogram[i] -= child_histogram[i]
        stack.append(larger)
        stack.append(smaller)
    return features, thresholds, totals[:, : _ROW_COUNT + 1].copy()


@jit_compile
def _fill_histogram(
    histogram: np.ndarray,
    feature_bins: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    row_indices: np.ndarray,
    feature_indices: np.ndarray,
) -> None:
    """Overwrite `histogram` `(len(feature_indices), MAX_BIN + 1, LANE_COUNT)` with bin totals."""
    histogram.reshape(-1)[:] = 0.0
    # Gathered once, since each group of features reads them again.
    signed_weights = np.empty(len(row_indices))
    for i, row in enumerate(row_indices):
        signed_weights[i] = weights[row] * labels[row]
    # Four features at a time: their histograms fit the L1 cache, and their updates overlap.
    grouped_count = len(feature_indices) // 4 * 4
    for index in range(0, grouped_count, 4):
        totals, stride = histogram[index : index + 4].reshape(-1), histogram[0].size
        first, second = (
            feature_bins[feature_indices[index]],
            feature_bins[feature_indices[index + 1]],
        )
        third = feature_bins[feature_indices[index + 2]]
        fourth = feature_bins[feature_indices[index + 3]]
        for i in range(len(row_indices)):
            row, values = row_indices[i], (abs(signed_weights[i]), signed_weights[i], 1.0, 0.0)
            add_values(totals, LANE_COUNT * first[row], values)
            add_values(totals, LANE_COUNT * second[row] + stride, values)
            add_values(totals, LANE_COUNT * third[row] + 2 * stride, values)
            add_values(totals, LANE_COUNT * fourth[row] + 3 * stride, values)
    for index in range(grouped_count, len(feature_indices)):
        totals, bins = histogram[index].reshape(-1), feature_bins[feature_indices[index]]
        for i in range(len(row_indices)):
            row, values = row_indices[i], (abs(signed_weights[i]), signed_weights[i], 1.0, 0.0)
            add_values(totals, LANE_COUNT * bins[row], values)


@jit_compile
def _find_best_split(
    histogram: np.ndarray, node_totals: np.ndarray, min_leaf_rows: int, ridge: float
) -> tuple[int, int]:
    """Return the index into `histogram` and the threshold; the index is -1 if no split gains."""
    best_index, best_threshold = -1, MAX_BIN
    best_score = (
        node_totals[_LABEL_SUM] ** 2 / (node_totals[_WEIGHT] + ridge)
        + _MIN_RELATIVE_GAIN * node_totals[_WEIGHT]
    )
    for index in range(len(histogram)):
        left_weight, left_sum, left_count = 0.0, 0.0, 0.0
        for bin_index in range(MAX_BIN):
            if histogram[index, bin_index, _ROW_COUNT] == 0:
                continue
            left_weight += histogram[index, bin_index, _WEIGHT]
            left_sum += histogram[index, bin_index, _LABEL_SUM]
            left_count += histogram[index, bin_index, _ROW_COUNT]
            if node_totals[_ROW_COUNT] - left_count < min_leaf_rows:
                break
            right_weight = node_totals[_WEIGHT] - left_weight
            if left_count >= min_leaf_rows and left_weight > 0 and right_weight > 0:
                right_sum = node_totals[_LABEL_SUM] - left_sum
                score = left_sum**2 / (left_weight + ridge) + right_sum**2 / (right_weight + ridge)
                if score > best_score:
                    best_index, best_threshold, best_score = index, bin_index, score
    return best_index, best_threshold


@jit_compile
def _find_bottom_nodes(
    feature_bins: np.ndarray, features: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    nodes = np.empty(feature_bins.shape[1], np.uint8)
    for start in range(0, len(nodes), _TILE_ROWS):
        route_rows(feature_bins, start, features, thresholds, nodes[start : start + _TILE_ROWS])
    return nodes
