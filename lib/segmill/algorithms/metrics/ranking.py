"""Ranking metrics of a churn model, from a histogram that merges across blocks of rows."""

from dataclasses import dataclass

import numpy as np

LOG_ODDS_BIN_COUNT = 8192
"""Rows in one bin count as ties, so the bins must be narrow enough not to bias the AUC."""

_DECILE_COUNT = 10


@dataclass(frozen=True)
class DecileMetrics:
    """One tenth of the test rows. Decile 1 has the highest predicted risk."""

    decile: int
    predicted: float  # mean predicted probability
    observed: float  # churn rate
    lift: float  # `observed` over the overall churn rate
    gain: float  # fraction of all churners in deciles 1 to `decile`


@dataclass(frozen=True)
class RankingMetrics:
    """Discrimination and calibration on the test rows."""

    auc: float
    auc_error: float  # standard error of the AUC under the null hypothesis of a random ranking
    pr_auc: float  # average precision
    test_rows: int
    test_churn_rate: float
    test_mean_probability: float
    deciles: list[DecileMetrics]


def compute_log_odds_histogram(
    log_odds: np.ndarray, y_true: np.ndarray, log_odds_range: tuple[float, float]
) -> np.ndarray:
    """Count negatives and positives by bin of log-odds: shape `(LOG_ODDS_BIN_COUNT, 2)`.

    `log_odds` and the boolean `y_true` have shape `(row_count,)`. Values outside
    `log_odds_range` are counted in the first or last bin.
    """
    lower, upper = log_odds_range
    bin_indices = (
        ((log_odds - lower) / (upper - lower) * LOG_ODDS_BIN_COUNT)
        .clip(0, LOG_ODDS_BIN_COUNT - 1)
        .astype(np.int64)
    )
    counts = np.bincount(2 * bin_indices + y_true, minlength=2 * LOG_ODDS_BIN_COUNT)
    return counts.reshape(LOG_ODDS_BIN_COUNT, 2)


def compute_ranking_metrics(
    histogram: np.ndarray, log_odds_range: tuple[float, float]
) -> RankingMetrics:
    """Return the metrics of a `histogram` `(LOG_ODDS_BIN_COUNT, 2)` built on `log_odds_range`."""
    lower, upper = log_odds_range
    centers = lower + (np.arange(LOG_ODDS_BIN_COUNT) + 0.5) / LOG_ODDS_BIN_COUNT * (upper - lower)
    occupied_bins = np.flatnonzero(histogram.any(axis=1))[::-1]  # highest risk first
    return compute_group_metrics(
        1 / (1 + np.exp(-centers[occupied_bins])), histogram[occupied_bins]
    )


def compute_auc(class_counts: np.ndarray) -> float:
    """Return the AUC of groups of tied rows, given in descending order of score.

    `class_counts`, shape `(group_count, 2)`, has each group's negatives and positives.
    """
    negatives, positives = class_counts.T.astype(float)
    concordant_pairs = (negatives * (np.cumsum(positives) - positives / 2)).sum()
    return concordant_pairs / (positives.sum() * negatives.sum())


def compute_group_metrics(probabilities: np.ndarray, class_counts: np.ndarray) -> RankingMetrics:
    """Rate descending `probabilities` `(group_count,)`. `class_counts` is as in `compute_auc`."""
    negatives, positives = class_counts.T.astype(float)
    cumulative_rows, cumulative_positives = np.cumsum(negatives + positives), np.cumsum(positives)
    row_count, positive_count = cumulative_rows[-1], cumulative_positives[-1]
    negative_count = negatives.sum()

    # Cumulative observed and predicted positives at each decile boundary.
    boundaries = np.linspace(0, row_count, _DECILE_COUNT + 1)
    observed, predicted = (
        np.interp(boundaries, np.append(0, cumulative_rows), np.append(0, cumulative))
        for cumulative in (cumulative_positives, np.cumsum(probabilities * (negatives + positives)))
    )
    return RankingMetrics(
        auc=compute_auc(class_counts),
        auc_error=np.sqrt((row_count + 1) / (12 * positive_count * negative_count)),
        pr_auc=(positives * cumulative_positives / cumulative_rows).sum() / positive_count,
        test_rows=int(row_count),
        test_churn_rate=positive_count / row_count,
        test_mean_probability=predicted[-1] / row_count,
        deciles=[
            DecileMetrics(
                decile=i + 1,
                predicted=(predicted[i + 1] - predicted[i]) / (row_count / _DECILE_COUNT),
                observed=(observed[i + 1] - observed[i]) / (row_count / _DECILE_COUNT),
                lift=(observed[i + 1] - observed[i]) / (positive_count / _DECILE_COUNT),
                gain=observed[i + 1] / positive_count,
            )
            for i in range(_DECILE_COUNT)
        ],
    )
