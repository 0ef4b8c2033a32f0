"""Combines a model of purchases and a model of amounts into values, and cuts them into tiers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segmill.algorithms.clustering.intervals import compute_share_bounds
from segmill.algorithms.lifetime.amounts import GammaAmounts
from segmill.algorithms.lifetime.billing import RegularBilling
from segmill.algorithms.lifetime.histories import Histories
from segmill.algorithms.lifetime.purchases import RandomPurchases

NEGLIGIBLE_VALUE_RATIO = 1e-4
"""Values below this multiple of the mean count as equal, so that no bound separates them."""


class Forecast(NamedTuple):
    """Each array has shape `(customer_count,)`."""

    clv: np.ndarray
    expected_purchases: np.ndarray
    expected_amount: np.ndarray
    probability_alive: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Forecaster:
    """Has `purchases` or `billing`. Without `amounts`, each customer keeps their own mean."""

    purchases: RandomPurchases | None
    billing: RegularBilling | None
    amounts: GammaAmounts | None
    horizon_days: int
    discount_rate: float
    margin: float

    def predict(self, histories: Histories) -> Forecast:
        """Return each customer's forecast for the `horizon_days` after the end of `histories`."""
        process = self.purchases or self.billing
        assert process is not None
        alive = process.predict_alive(histories)
        purchases = process.predict_purchases(histories, self.horizon_days, self.discount_rate)
        amount = (
            self.amounts.predict_amount(histories) if self.amounts else histories.purchase_amount
        )
        value = alive * purchases[1] * amount * self.margin
        return Forecast(value, alive * purchases[0], amount, alive)


def count_distinct_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `values` `(count,)`, ascending, with counts. Negligible ones are 0."""
    is_negligible = values < NEGLIGIBLE_VALUE_RATIO * values.mean()
    return np.unique(np.where(is_negligible, 0, values), return_counts=True)


def compute_tier_bounds(
    values: np.ndarray, counts: np.ndarray, shares: Sequence[float]
) -> np.ndarray:
    """Return the descending bounds that divide `counts` nearest to the relative `shares`.

    `values` are distinct and ascending, and `counts` has the same shape. Equal values stay in one
    tier, so there may be fewer tiers than shares.
    """
    if len(values) < 2:
        return np.empty(0)
    # Each bound is computed alone, so that two may coincide instead of enclosing a tiny tier.
    bounds = [
        compute_share_bounds(values, counts, np.array([share, sum(shares) - share]))
        for share in np.cumsum(shares)[:-1]
    ]
    return np.unique(bounds)[::-1]
