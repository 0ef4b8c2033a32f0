"""Each column's contribution to the score of a tree ensemble."""

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile
from segmill.algorithms.trees.cart import route_rows, to_feature_major
from segmill.algorithms.trees.simd import LANE_COUNT, add_slices

_TILE_ROWS = 2048
_SPARSE_TILE_ROWS = 256  # its scattered updates must stay in the L1 cache
_GROUP_SIZE = 8  # trees that `_sum_dense` adds in registers
# Adding this many columns as vectors costs as much as one scattered update for a tree level.
_DENSE_COLUMNS_PER_LEVEL = 10


def sum_contributions(
    binned: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    node_values: np.ndarray,
    source_columns: np.ndarray,
    column_count: int,
) -> np.ndarray:
    """Return each column's contribution to each row's score, shape `(row_count, column_count)`.

    `features`, `thresholds` and `node_values` are those of a `TreeEnsemble`. `binned` has shape
    `(row_count, feature_count)`, and `source_columns` holds each feature's column index.
    """
    depth = features.shape[1].bit_length()
    # The nodes below the root on the path to each bottom node, shape (depth, bottom_count).
    bottom_nodes = np.arange(features.shape[1], node_values.shape[1])
    path_nodes = ((bottom_nodes + 1) >> np.arange(depth)[::-1, None]) - 1
    parents = (path_nodes - 1) // 2
    path_columns = source_columns[features].take(parents, axis=1)
    path_deltas = node_values.take(path_nodes, axis=1) - node_values.take(parents, axis=1)
    is_narrow = column_count <= _DENSE_COLUMNS_PER_LEVEL * depth
    return (_sum_dense if is_narrow else _sum_sparse)(
        to_feature_major(binned), features, thresholds, path_columns, path_deltas, column_count
    )


@jit_compile
def find_three_largest(contributions: np.ndarray) -> np.ndarray:
    """Return the columns of each row's largest `contributions` `(row_count, column_count)`.

    The result has shape `(3, row_count)`, largest first. Ties go to the lowest column, and ranks
    beyond `column_count` are 0.
    """
    columns = np.empty((3, len(contributions)), np.int32)
    for row in range(len(contributions)):
        first = second = third = -np.inf
        first_column = second_column = third_column = 0
        for column in range(contributions.shape[1]):
            # Branchless insertion, since these comparisons are unpredictable.
            value = contributions[row, column]
            third_column += (column - third_column) * (value > third)
            third_column += (second_column - third_column) * (value > second)
            second_column += (column - second_column) * (value > second)
            second_column += (first_column - second_column) * (value > first)
            first_column += (column - first_column) * (value > first)
            third = max(third, min(value, second))
            second = max(second, min(value, first))
            first = max(first, value)
        columns[0, row], columns[1, row], columns[2, row] = (
            first_column,
            second_column,
            third_column,
        )
    return columns


@jit_compile
def _sum_dense(
    feature_bins: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    path_columns: np.ndarray,
    path_deltas: np.ndarray,
    column_count: int,
) -> np.ndarray:
    """Tabulate each bottom node's contributions to all columns, and add them as vectors.

    `path_columns` and `path_deltas` have shape `(tree_count, depth, bottom_count)`.
    """
    tree_count, depth, bottom_count = path_deltas.shape
    row_count, width = feature_bins.shape[1], -(-column_count // LANE_COUNT) * LANE_COUNT
    # The table's first row is zero, and pads the last group of trees.
    table = np.zeros((1 + tree_count * bottom_count) * width)
    for tree, level, node in np.ndindex(tree_count, depth, bottom_count):
        table_start = (1 + tree * bottom_count + node) * width
        table[table_start + path_columns[tree, level, node]] += path_deltas[tree, level, node]

    totals = np.zeros(row_count * width)
    # The padding puts the rows of `starts` in different cache sets.
    starts = np.empty((_GROUP_SIZE, _TILE_ROWS + 16), np.uint32)
    for first_row in range(0, row_count, _TILE_ROWS):
        nodes = np.empty(min(_TILE_ROWS, row_count - first_row), np.uint8)
        for first_tree in range(0, tree_count, _GROUP_SIZE):
            for tree in range(first_tree, first_tree + _GROUP_SIZE):
                tree_starts = starts[tree - first_tree]
                if tree >= tree_count:
                    tree_starts[:] = 0
                    continue
                route_rows(feature_bins, first_row, features[tree], thresholds[tree], nodes)
                table_row = 1 + tree * bottom_count - (bottom_count - 1)
                for i in range(len(nodes)):
                    tree_starts[i] = (table_row + nodes[i]) * width
            for i in range(len(nodes)):
                a, b, c, d = starts[0, i], starts[1, i], starts[2, i], starts[3, i]
                e, f, g, h = starts[4, i], starts[5, i], starts[6, i], starts[7, i]
                for j in range(0, width, LANE_COUNT):
                    table_starts = (a + j, b + j, c + j, d + j, e + j, f + j, g + j, h + j)
                    add_slices(totals, (first_row + i) * width + j, table, table_starts)
    return np.ascontiguousarray(totals.reshape(row_count, width)[:, :column_count])


@jit_compile
def _sum_sparse(
    feature_bins: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    path_columns: np.ndarray,
    path_deltas: np.ndarray,
    column_count: int,
) -> np.ndarray:
    """Like `_sum_dense`, but update only the columns on each row's path."""
    tree_count, depth, bottom_count = path_deltas.shape
    totals = np.zeros((feature_bins.shape[1], column_count))
    for first_row in range(0, len(totals), _SPARSE_TILE_ROWS):
        tile_totals = totals[first_row : first_row + _SPARSE_TILE_ROWS]
        nodes = np.empty(len(tile_totals), np.uint8)
        for tree in range(tree_count):
            route_rows(feature_bins, first_row, features[tree], thresholds[tree], nodes)
            for level in range(depth):
                columns, deltas = path_columns[tree, level], path_deltas[tree, level]
                for i in range(len(nodes)):
                    node = np.uint64(nodes[i] - (bottom_count - 1))
                    tile_totals[i, np.uint64(columns[node])] += deltas[node]
    return totals
