"""Refuses a feature that reveals the label, and a label that reveals the future."""

from collections.abc import Collection, Sequence

import numpy as np

from segmill.algorithms.trees.binning import BinnedTrainingData
from segmill.algorithms.trees.cart import grow_tree
from segmill.errors import InputError, format_option
from segmill.inputs.sources import Source
from segmill.jobs.indicators.aggregation import LABEL_COLUMN
from segmill.storage.format_v1.tables import FUTURE_LABEL_KEY

_INDICATOR_NAMES = {"recency_days", "tenure_days", "frequency", "regularity"}
_MAX_ROWS = 30_000
_TREE_DEPTH = 2
_MIN_LEAF_ROWS = 5
# No column known before customers leave comes near either threshold.
_MAX_BALANCED_ACCURACY = 0.97
_MAX_PURE_RECALL = 0.5
_PURE_LEAF_RATIO = 0.01  # of retained to churned rows


def check_label_is_past(source: Source, label_name: str) -> None:
    """Raise `InputError` for the label of `indicators`: its zeros are customers who came back.

    An export loses the column's metadata, so the names of the columns count too.
    """
    name = source.resolve_name(label_name)
    is_exported = name == LABEL_COLUMN and set(source.column_names) >= _INDICATOR_NAMES
    if is_exported or FUTURE_LABEL_KEY in source.frame.schema[name].metadata:
        raise InputError(
            f"Label '{name}' comes from `indicators`, and describes the days after its date, so "
            "the list would hold only customers known to have stayed. Run churn on the ledger "
            f"itself, with {format_option('time')}, {format_option('amount')} and "
            f"{format_option('churn_days')}. If the column is your own, and marks those who "
            "have left already, rename it."
        )


def check_target_leakage(
    data: BinnedTrainingData,
    y_true: np.ndarray,
    names: Sequence[str],
    allowed_names: Collection[str],
) -> None:
    """Raise `InputError` for a feature that alone predicts `y_true`, or isolates half the churners.

    `names` are the features' names; those in `allowed_names` are not checked.
    """
    binned, y_true = np.asfortranarray(data.binned[:_MAX_ROWS]), y_true[:_MAX_ROWS]
    labels = np.where(y_true, 1.0, -1.0)
    weights = np.where(y_true, 1 / y_true.mean(), 1 / (1 - y_true.mean()))
    for column_index, name in enumerate(names):
        if name in allowed_names:
            continue
        features = np.flatnonzero(data.binner.source_columns == column_index)
        tree = grow_tree(
            binned, labels, weights, _TREE_DEPTH, _MIN_LEAF_ROWS, feature_indices=features
        )
        leaves = tree.find_leaves(binned)
        churned, retained = (
            np.bincount(leaves[mask], minlength=len(tree.totals)) for mask in (y_true, ~y_true)
        )
        churned_shares, retained_shares = churned / churned.sum(), retained / retained.sum()
        balanced_accuracy = np.maximum(churned_shares, retained_shares).sum() / 2
        pure_recall = churned[retained <= _PURE_LEAF_RATIO * churned].sum() / churned.sum()
        if balanced_accuracy >= _MAX_BALANCED_ACCURACY or pure_recall >= _MAX_PURE_RECALL:
            recall = max(pure_recall, churned_shares[churned_shares > retained_shares].sum())
            raise InputError(
                f"Column '{name}' leaks the label: alone, it identifies {recall:.0%} of the "
                "churned customers. If it is known only after they leave, pass "
                f"{format_option('exclude', name)}; if before, {format_option('keep', name)}."
            )
