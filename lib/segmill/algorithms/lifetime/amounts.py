"""The gamma-gamma model of purchase amounts (Fader, Hardie and Lee, 2005)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import digamma, gammaln

from segmill.algorithms.lifetime.histories import Histories


@dataclass(frozen=True)
class GammaAmounts:
    """A customer's amounts are Gamma(p, nu), and nu is Gamma(q, gamma) across customers."""

    fitted_names: ClassVar = ("p", "q", "gamma")

    p: float
    q: float
    gamma: float

    @classmethod
    def from_histories(cls, histories: Histories) -> "GammaAmounts":
        """Return initial values for a fit."""
        return cls(3.0, 3.0, float(np.median(select_repeat_spenders(histories).purchase_amount)))

    @property
    def mean_amount(self) -> float:
        """The mean over customers, which is infinite unless q is over 1."""
        return self.p * self.gamma / (self.q - 1) if self.q > 1 else np.inf

    def compute_likelihood_terms(self, histories: Histories) -> np.ndarray:
        """Return repeat spenders' log-likelihoods and log-parameter gradient, `(4, count)`."""
        spenders, p, q, gamma = select_repeat_spenders(histories), self.p, self.q, self.gamma
        x, amounts = spenders.repeat_count, spenders.purchase_amount
        shapes, indices = p * np.arange(1, x.max(initial=0) + 1), x - 1
        ratios = amounts * x / gamma
        customer_logs, prior_logs = -np.log1p(1 / ratios), -np.log1p(ratios)
        constants = (gammaln(shapes + q) - gammaln(shapes) - gammaln(q))[indices]
        return np.array(
            [
                constants + p * x * customer_logs + q * prior_logs - np.log(amounts),
                p * x * ((digamma(shapes + q) - digamma(shapes))[indices] + customer_logs),
                q * ((digamma(shapes + q) - digamma(q))[indices] + prior_logs),
                q - (p * x + q) / (1 + ratios),
            ]
        )

    def predict_amount(self, histories: Histories) -> np.ndarray:
        """Return the expected amount of a purchase, shape `(count,)`. It requires q over 1."""
        x = histories.repeat_count
        return self.p * (self.gamma + x * histories.purchase_amount) / (self.p * x + self.q - 1)


def select_repeat_spenders(histories: Histories) -> Histories:
    """Return the customers whose repeat purchases have a positive mean, which the fit needs."""
    return histories.select((histories.purchase_count > 1) & (histories.purchase_amount > 0))
