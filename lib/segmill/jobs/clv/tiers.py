"""Computes the bounds between the tiers from the values of all customers."""

from collections.abc import Sequence

import numpy as np

from segmill.algorithms.lifetime.forecast import (
    NEGLIGIBLE_VALUE_RATIO,
    Forecaster,
    compute_tier_bounds,
    count_distinct_values,
)
from segmill.algorithms.preprocessing.indicator_scaler import MAX_SCORE
from segmill.inputs.blocks import Block
from segmill.jobs.clv.ledger import CustomerHistories, get_histories
from segmill.jobs.value.tier_rule import count_score_bins, list_used_bins

# Values are binned as scores: the logarithm of their ratio to the greatest negligible value.
_SCORE_PER_DECADE = MAX_SCORE / 10  # the last bin starts at a million times the mean
_BIN_COUNT = 200_000  # each spans 0.01% of its value


def fit_tier_bounds(
    forecaster: Forecaster, customers: CustomerHistories, shares: Sequence[float]
) -> np.ndarray:
    """Return the descending bounds. Beyond the sample, this takes a pass for a histogram."""
    sample_values = forecaster.predict(get_histories(customers.sample)).clv
    min_value = NEGLIGIBLE_VALUE_RATIO * sample_values.mean()
    if len(sample_values) == customers.customer_count or not min_value:
        return compute_tier_bounds(*count_distinct_values(sample_values), shares)

    def count_bins(block: Block) -> np.ndarray:
        ratios = forecaster.predict(get_histories(block)).clv / min_value
        return count_score_bins(_SCORE_PER_DECADE * np.log10(ratios.clip(1)), _BIN_COUNT)

    score_bounds = compute_tier_bounds(
        *list_used_bins(customers.blocks.aggregate(count_bins)), shares
    )
    return min_value * 10 ** (score_bounds / _SCORE_PER_DECADE)
