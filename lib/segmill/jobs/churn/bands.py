"""Computes the thresholds between the risk bands."""

from dataclasses import dataclass, replace

import numpy as np

from segmill.inputs.blocks import Block
from segmill.jobs.churn.model import ChurnModel, to_probabilities

_BAND_SHARES = np.array([0.05, 0.2, 0.5])  # cumulative, from the highest risk down
_BAND_ROWS = 40_000
_HELD_OUT_SHARE = 0.4  # below half, which favors the shares of the run's own bands
_MIN_GAP = 1e-12  # closer probabilities are tied


@dataclass(frozen=True)
class HeldOutScores:
    """Probabilities from trees that had not seen the row. All arrays are `(row_count,)`."""

    probabilities: np.ndarray
    y_true: np.ndarray
    weights: np.ndarray  # undo the sampling of the classes


def fit_risk_bands(model: ChurnModel, sample: Block, held_out: HeldOutScores | None) -> ChurnModel:
    """Return `model` with its bands. `held_out` is None if `sample` was not trained on.

    Each threshold lies between two probabilities of the run, so that none of its bands is empty.
    """
    labels = sample.values[sample.feature_count, :_BAND_ROWS]
    probabilities = to_probabilities(model.predict_log_odds(sample.features[:, :_BAND_ROWS]))
    scores = np.sort(probabilities[labels != 1])[::-1]
    counts, unlabeled_thresholds = 1 + (_BAND_SHARES * (len(scores) - 1)).astype(int), None
    if held_out and 2 * np.count_nonzero(labels == 0) > len(scores):
        bounds = _compute_pooled_bounds(scores, held_out, ~held_out.y_true)
        counts = np.searchsorted(-scores, -bounds, "right").clip(1)
        # Customers without a label still include those who will leave.
        unlabeled_thresholds = _compute_pooled_bounds(probabilities, held_out, slice(None))
    thresholds = _find_midpoints(scores, counts)
    if len(thresholds) < len(_BAND_SHARES):
        unlabeled_thresholds = None
    return replace(
        model,
        band_thresholds=thresholds,
        unlabeled_thresholds=unlabeled_thresholds,
        segment_numbers=np.arange(len(thresholds) + 2),
    )


def _compute_pooled_bounds(
    scores: np.ndarray, held_out: HeldOutScores, rows: np.ndarray | slice
) -> np.ndarray:
    """Return the bands' quantiles of the run's `scores` and the `rows` of `held_out` together.

    Trained rows have more extreme scores than new ones. Held-out rows have less extreme ones,
    since their trees saw fewer rows.
    """
    held_out_weights = held_out.weights[rows] * _HELD_OUT_SHARE / held_out.weights[rows].sum()
    weights = np.append(np.full(len(scores), (1 - _HELD_OUT_SHARE) / len(scores)), held_out_weights)
    values = np.append(scores, held_out.probabilities[rows])
    return np.quantile(values, 1 - _BAND_SHARES, weights=weights, method="inverted_cdf")


def _find_midpoints(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the distinct thresholds just below the first `counts` of descending `scores`."""
    midpoints = [
        (minimum + lower[0]) / 2
        for minimum in (scores[counts - 1] if len(scores) else ())
        if len(lower := scores[scores < minimum - _MIN_GAP])
    ]
    return np.unique(midpoints)[::-1].astype(float)
