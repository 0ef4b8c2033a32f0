"""The model's baseline: a ranking by one column."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.metrics.ranking import compute_auc, compute_log_odds_histogram
from segmill.algorithms.trees.binning import MAX_BIN, BinnedTrainingData, Binner

BASELINE_RANGE = (-1.0, 1.0)
"""Covers the scores in `Baseline.compute_histogram`, which are not probabilities."""

_SELECTION_ROWS = 30_000


@dataclass(frozen=True)
class Baseline:
    """Ranks by the bins of one column: the highest first if `sign` is 1, or the lowest if -1."""

    column_index: int
    binner: Binner  # of that column alone
    sign: int = 1

    def compute_histogram(self, values: np.ndarray, y_true: np.ndarray) -> np.ndarray:
        """Count `y_true` by score, given the column's `values`. Both have shape `(row_count,)`."""
        scores = self.binner.transform(values[None])[:, 0] * (self.sign / MAX_BIN)
        return compute_log_odds_histogram(scores, y_true, BASELINE_RANGE)


def fit_baseline(
    data: BinnedTrainingData, y_true: np.ndarray, column_index: int | None = None
) -> Baseline:
    """Rank by `column_index`, descending; by default, by the column and order with the best AUC."""
    binner, sign = data.binner, 1
    if column_index is None:
        y_true = y_true[:_SELECTION_ROWS]
        margins = [_compute_bin_auc(bins, y_true) - 0.5 for bins in data.binned[: len(y_true)].T]
        feature = int(np.abs(margins).argmax())
        column_index, sign = int(binner.source_columns[feature]), 1 if margins[feature] > 0 else -1
    else:
        feature = int((binner.source_columns == column_index).argmax())
    encoding = binner.category_encodings.get(column_index)
    column_binner = Binner(
        source_columns=np.zeros(1, int),
        edges=binner.edges[[feature]],
        missing_bins=binner.missing_bins[[feature]],
        category_encodings={} if encoding is None else {0: encoding},
    )
    return Baseline(column_index, column_binner, sign)


def _compute_bin_auc(bins: np.ndarray, y_true: np.ndarray) -> float:
    counts = np.bincount(2 * bins.astype(int) + y_true, minlength=2 * (MAX_BIN + 1))
    return compute_auc(counts.reshape(-1, 2)[::-1])
