"""What both purchase models share: a beta-distributed probability of leaving after a purchase."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.special import betaln, digamma

DAYS_PER_YEAR = 365
_DROPOUT_NODE_COUNT = 32
_TIME_NODE_COUNT = 8
_MIN_PROBABILITY = 1e-15


def compute_survival_terms(a: float, b: float, repeat_counts: np.ndarray) -> np.ndarray:
    """Return the log-probability of staying `repeat_counts` times, and its derivatives in a and b.

    The shape is `(3, customer_count)`.
    """
    x = np.arange(repeat_counts.max(initial=0) + 1)
    by_a = digamma(a + b) - digamma(a + b + x)
    table = [betaln(a, b + x) - betaln(a, b), by_a, by_a + digamma(b + x) - digamma(b)]
    return np.array(table).take(repeat_counts, axis=1)


def integrate_purchases(
    a: float,
    b_values: np.ndarray,
    compute_log_survival: Callable[[np.ndarray, float], np.ndarray],
    horizon_days: int,
    discount_rate: float,
) -> np.ndarray:
    """Return active customers' expected purchases, then discounted ones, in shape `(2, count)`.

    A customer's dropout probability p is Beta(`a`, its item of `b_values`). Given p, the expected
    purchases are the probability of having left, divided by p. `compute_log_survival(p, days)`
    returns the log-probability of not having left, for p of shape `(count, node_count)`.
    Quadrature replaces the closed form, whose hypergeometric term overflows for frequent buyers.
    """
    distinct_values, indices = np.unique(b_values, return_inverse=True)
    rules = np.array([_build_beta_quadrature(a, b) for b in distinct_values.tolist()])
    rules = rules.reshape(-1, 2, _DROPOUT_NODE_COUNT)
    nodes, weights = rules[indices, 0], (rules[:, 1] / rules[:, 0])[indices]

    def count_purchases(days: float) -> np.ndarray:
        return (-np.expm1(compute_log_survival(nodes, days)) * weights).sum(axis=1)

    purchases, decay = count_purchases(horizon_days), np.log1p(discount_rate) / DAYS_PER_YEAR
    discounted = purchases * np.exp(-decay * horizon_days)
    if discount_rate:  # integration by parts
        for node, weight in zip(*np.polynomial.legendre.leggauss(_TIME_NODE_COUNT), strict=True):
            days = horizon_days * (node + 1) / 2
            factor = weight * horizon_days / 2 * decay * np.exp(-decay * days)
            discounted += factor * count_purchases(days)
    return np.array([purchases, discounted])


def find_distinct_pairs(counts: np.ndarray, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each distinct pair of whole numbers, and each row's pair index."""
    keys = (counts << 32) + days.astype(np.int64)
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


@lru_cache(maxsize=8192)
def _build_beta_quadrature(a: float, b: float) -> np.ndarray:
    """Return Gauss nodes and weights for Beta(a, b). `roots_jacobi` overflows at large b."""
    k = np.arange(_DROPOUT_NODE_COUNT)
    canonical_moments = np.column_stack([(a + k) / (a + b + 2 * k), (k + 1) / (a + b + 2 * k + 1)])
    moments = canonical_moments.ravel()
    zeta = np.r_[0, moments * np.r_[1, 1 - moments[:-1]]]
    nodes, vectors = eigh_tridiagonal(
        zeta[:-1:2] + zeta[1::2], np.sqrt(zeta[1::2] * zeta[2::2])[:-1]
    )
    return np.array([nodes.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY), vectors[0] ** 2])
