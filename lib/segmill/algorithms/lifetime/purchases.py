"""BG/NBD (Fader, Hardie and Lee, 2005): purchases at random times, until the customer leaves."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import digamma, expit, gammaln

from segmill.algorithms.lifetime.dropout import (
    compute_survival_terms,
    find_distinct_pairs,
    integrate_purchases,
)
from segmill.algorithms.lifetime.histories import Histories

_DAYS_PER_WEEK = 7


@dataclass(frozen=True)
class RandomPurchases:
    """The weekly purchase rate is Gamma(r, alpha), and the dropout probability Beta(a, b)."""

    fitted_names: ClassVar = ("r", "alpha", "a", "b")

    r: float
    alpha: float
    a: float
    b: float

    @classmethod
    def from_histories(cls, histories: Histories) -> "RandomPurchases":
        """Return initial values for a fit."""
        weeks_per_purchase = histories.tenure_days.sum() / histories.repeat_count.sum()
        return cls(1.0, float(weeks_per_purchase / _DAYS_PER_WEEK), 1.0, 5.0)

    def compute_likelihood_terms(self, histories: Histories) -> np.ndarray:
        """Return the log-likelihoods and their gradient in log-parameters, shape `(5, count)`."""
        r, alpha, a, b, x = self.r, self.alpha, self.a, self.b, histories.repeat_count
        end, last = self._shift_times(histories)
        log_ratio, log_scale = np.log(end / last), np.log(alpha / end)
        log_odds = self._compute_dropout_log_odds(x, log_ratio)
        p_dropout = expit(log_odds)
        survival, by_a, by_b = compute_survival_terms(a, b, x)
        shapes = r + np.arange(x.max(initial=0) + 1)
        rate_terms = (gammaln(shapes) - gammaln(r))[x] + r * log_scale - x * np.log(end)
        return np.array(
            [
                rate_terms + survival + np.logaddexp(0, log_odds),
                r * ((digamma(shapes) - digamma(r))[x] + log_scale + p_dropout * log_ratio),
                r - alpha * (r + x) * ((1 - p_dropout) / end + p_dropout / last),
                a * by_a + p_dropout,
                b * (by_b - p_dropout / (b + np.maximum(x - 1, 0))),
            ]
        )

    def predict_alive(self, histories: Histories) -> np.ndarray:
        """Return the probability of being active, shape `(count,)`. It is 1 after one purchase."""
        end, last = self._shift_times(histories)
        return expit(-self._compute_dropout_log_odds(histories.repeat_count, np.log(end / last)))

    def predict_purchases(
        self, histories: Histories, horizon_days: int, discount_rate: float
    ) -> np.ndarray:
        """Return the expected purchases if active, then discounted ones, shape `(2, count)`."""
        rows, indices = find_distinct_pairs(histories.repeat_count, histories.tenure_days)
        x = histories.repeat_count[rows]
        end_days = self.alpha * _DAYS_PER_WEEK + histories.tenure_days[rows, None]

        def compute_log_survival(dropout: np.ndarray, days: float) -> np.ndarray:
            return -(self.r + x[:, None]) * np.log1p(dropout * (days / end_days))

        return integrate_purchases(
            self.a, self.b + x, compute_log_survival, horizon_days, discount_rate
        )[:, indices]

    def _shift_times(self, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        """Return alpha + T and alpha + t_x, in weeks."""
        return (
            self.alpha + histories.tenure_days / _DAYS_PER_WEEK,
            self.alpha + histories.purchase_span_days / _DAYS_PER_WEEK,
        )

    def _compute_dropout_log_odds(self, x: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
        prior_log_odds = np.r_[-np.inf, np.log(self.a / (self.b + np.arange(x.max(initial=0))))]
        return prior_log_odds[x] + (self.r + x) * log_ratio
