"""Agreement between two labelings of the same rows."""

import numpy as np


def build_contingency_table(
    first_labels: np.ndarray, second_labels: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Count the rows with each pair of labels. Both arrays are (row_count,) and non-negative."""
    cell_indices = first_labels * shape[1] + second_labels
    return np.bincount(cell_indices, minlength=shape[0] * shape[1]).reshape(shape)


def compute_adjusted_rand_index(first_labels: np.ndarray, second_labels: np.ndarray) -> float:
    """Return the adjusted Rand index of two non-negative label arrays (row_count,).

    Equal to scikit-learn's, whose import takes a second.
    """
    shape = first_labels.max() + 1, second_labels.max() + 1
    table = build_contingency_table(first_labels, second_labels, shape).astype(float)
    joint_pairs, first_pairs, second_pairs, all_pairs = (
        (counts * (counts - 1)).sum()
        for counts in (table, table.sum(axis=1), table.sum(axis=0), table.sum(keepdims=True))
    )
    expected_pairs = first_pairs * second_pairs / all_pairs
    max_excess = (first_pairs + second_pairs) / 2 - expected_pairs
    return float((joint_pairs - expected_pairs) / max_excess) if max_excess else 1.0
