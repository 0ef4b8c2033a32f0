"""A beta-geometric model of regular billing: one bill each cycle, until the customer leaves."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from segmill.algorithms.lifetime.dropout import (
    compute_survival_terms,
    find_distinct_pairs,
    integrate_purchases,
)
from segmill.algorithms.lifetime.histories import LATE_GAP_RATIO, Histories

_MIN_CUSTOMER_GAPS = 3  # the mean of fewer gaps is distorted by a short first period


@dataclass(frozen=True)
class RegularBilling:
    """After each bill, a customer leaves with a probability that is Beta(a, b).

    Attributes:
        cycle_days: The median customer's mean gap between bills.
        skip_rate: The probability that an active customer's bill is missing.
    """

    fitted_names: ClassVar = ("a", "b")

    a: float
    b: float
    cycle_days: float
    skip_rate: float

    @classmethod
    def from_histories(cls, histories: Histories) -> "RegularBilling":
        """Measure the cycle and the skip rate, and return initial values of a and b."""
        repeaters = histories.select(histories.purchase_count > 1)
        cycle_days = np.median(repeaters.purchase_span_days / repeaters.repeat_count)
        # The Jeffreys prior keeps the rate above zero.
        skip_rate = (repeaters.late_gap_count.sum() + 0.5) / (repeaters.repeat_count.sum() + 1)
        return cls(1.0, 50.0, float(cycle_days), float(skip_rate))

    def compute_likelihood_terms(self, histories: Histories) -> np.ndarray:
        """Return the log-likelihoods and their gradient in log-parameters, shape `(3, count)`."""
        a, b, x = self.a, self.b, histories.repeat_count
        survival, by_a, by_b = compute_survival_terms(a, b, x)
        all_skipped = self._compute_skip_probability(histories)
        evidence, total = a + (b + x) * all_skipped, a + b + x
        return np.array(
            [
                survival + np.log(evidence / total),
                a * (by_a + 1 / evidence - 1 / total),
                b * (by_b + all_skipped / evidence - 1 / total),
            ]
        )

    def predict_alive(self, histories: Histories) -> np.ndarray:
        """Return the probability of another bill, shape `(count,)`."""
        evidence = (self.b + histories.repeat_count) * self._compute_skip_probability(histories)
        return evidence / (self.a + evidence)

    def predict_purchases(
        self, histories: Histories, horizon_days: int, discount_rate: float
    ) -> np.ndarray:
        """Return the expected bills if active, then discounted ones, shape `(2, count)`.

        A part of a cycle counts in proportion, so the day of the month does not affect a value.
        """
        rows, indices = find_distinct_pairs(histories.repeat_count, histories.purchase_span_days)
        cycle_days = self._compute_cycle_days(histories)[rows, None]

        def compute_log_survival(dropout: np.ndarray, days: float) -> np.ndarray:
            return np.log1p(-dropout) * (days / cycle_days)

        b_values = self.b + histories.purchase_count[rows]
        return integrate_purchases(
            self.a, b_values, compute_log_survival, horizon_days, discount_rate
        )[:, indices]

    def _compute_cycle_days(self, histories: Histories) -> np.ndarray:
        x = histories.repeat_count
        mean_gaps = histories.purchase_span_days / np.maximum(x, 1)
        return np.where(x >= _MIN_CUSTOMER_GAPS, mean_gaps, mean_gaps.clip(self.cycle_days))

    def _compute_skip_probability(self, histories: Histories) -> np.ndarray:
        """Return the probability that an active customer skips every bill that is now overdue."""
        cycles = histories.recency_days / self._compute_cycle_days(histories).clip(self.cycle_days)
        return self.skip_rate ** np.floor(cycles - LATE_GAP_RATIO + 1).clip(0)
