"""Fits the scale and the weights of the indicators."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_gram
from segmill.algorithms.numeric.moments import ValueRange
from segmill.algorithms.preprocessing.entropy_weights import EntropyWeighting, compute_rank_weights
from segmill.algorithms.preprocessing.indicator_scaler import (
    MAX_SCORE,
    IndicatorScaler,
    fit_minmax_scaler,
    fit_robust_scaler,
)
from segmill.errors import InputError
from segmill.inputs.blocks import Block
from segmill.inputs.customers import CustomerDataset
from segmill.jobs.value.indicators import Indicators
from segmill.options.jobs.value import ValueOptions
from segmill.progress import log_progress


@dataclass(frozen=True)
class Weighting:
    """The scaler, its `weights` and the published formula's, each `(indicator_count,)`."""

    scaler: IndicatorScaler
    weights: np.ndarray
    textbook_weights: np.ndarray
    gram: np.ndarray | None  # of the scaled indicators, if the tiers need it


@dataclass(frozen=True)
class _EntropyStatistics(PartialAggregate):
    row_count: int
    sums: ExactSums
    gram: ExactSums | None


def fit_weighting(
    customers: CustomerDataset, indicators: Indicators, options: ValueOptions
) -> Weighting:
    """Fit the published formula to all rows, or the robust scale and rank weights to the sample."""
    log_progress("Weighting the indicators")
    fit = _fit_textbook_weighting if options.textbook else _fit_rank_weighting
    return fit(customers, indicators, options.tiers == "pca")


def _fit_rank_weighting(
    customers: CustomerDataset, indicators: Indicators, needs_gram: bool
) -> Weighting:
    sample = customers.sample.features
    value_range = ValueRange.from_values(sample)
    if not (is_varying := value_range.maximum > value_range.minimum).all():
        # Such an indicator may vary outside the sample. Two rows then stand for its extremes.
        full_range = _compute_full_range(customers, indicators)
        sample = np.pad(sample, ((0, 0), (0, max(0, 2 - sample.shape[1]))), "edge")
        sample[~is_varying, :2] = np.c_[full_range.minimum, full_range.maximum][~is_varying]
        value_range = ValueRange.from_values(sample)
    scaler = fit_robust_scaler(sample, indicators.higher_is_better)
    minmax_scaler = fit_minmax_scaler(sample, indicators.higher_is_better, value_range)
    entropy = EntropyWeighting.from_sample(minmax_scaler, sample)
    textbook_sums = entropy.compute_sums(minmax_scaler.transform(sample))
    return Weighting(
        scaler,
        indicators.allocate_weights(compute_rank_weights(sample, scaler)),
        entropy.compute_weights(textbook_sums, sample.shape[1]),
        _compute_gram(scaler.transform(sample)).value if needs_gram else None,
    )


def _fit_textbook_weighting(
    customers: CustomerDataset, indicators: Indicators, needs_gram: bool
) -> Weighting:
    sample, value_range = customers.sample.features, _compute_full_range(customers, indicators)
    scaler = fit_minmax_scaler(sample, indicators.higher_is_better, value_range)
    entropy = EntropyWeighting.from_sample(scaler, sample)

    def summarize_block(block: Block) -> _EntropyStatistics:
        scaled = scaler.transform(block.features)
        gram = _compute_gram(scaled) if needs_gram else None
        return _EntropyStatistics(len(block), entropy.compute_sums(scaled), gram)

    statistics = customers.feature_blocks.aggregate(summarize_block)
    weights = entropy.compute_weights(statistics.sums, statistics.row_count)
    gram = None if statistics.gram is None else statistics.gram.value
    return Weighting(scaler, indicators.allocate_weights(weights), weights, gram)


def _compute_gram(scaled: np.ndarray) -> ExactSums:
    return compute_exact_gram(scaled, np.full(len(scaled), MAX_SCORE))


def _compute_full_range(customers: CustomerDataset, indicators: Indicators) -> ValueRange:
    """Return the range of all rows. No indicator may be empty, and one must vary."""
    value_range = customers.feature_blocks.aggregate(lambda b: ValueRange.from_values(b.features))
    for column, minimum in zip(indicators.columns, value_range.minimum, strict=True):
        if np.isinf(minimum):
            raise InputError(f"Indicator '{column.name}' is empty. Fill it, or leave it out.")
    if not (value_range.maximum > value_range.minimum).any():
        raise InputError(
            "Entropy weights are undefined, because every indicator is constant. "
            "Give at least two customers, and an indicator that varies."
        )
    return value_range
