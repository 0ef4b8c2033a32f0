"""The difference between the outcome rates of a treatment arm and a control arm."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

_Z_CONFIDENCE = float(ndtri(0.975))  # a two-sided 95% interval
_Z_POWER = float(ndtri(0.8))


class Effect(NamedTuple):
    """The treatment rate less the control rate, and its 95% interval."""

    estimate: float
    low: float
    high: float


def estimate_effect(counts: np.ndarray) -> Effect:
    """Return the effect with Newcombe's score interval, which holds for small arms and rare events.

    `counts` has shape `(stratum_count, 2, 2)`: by arm (control, treatment), then by outcome (0, 1).
    Arms are balanced within strata, so differences between strata do not widen the interval.
    """
    sizes = counts.sum(axis=(0, 2))
    rates = counts[:, :, 1].sum(axis=0) / sizes
    effective_sizes = sizes / _compute_design_effect(counts)
    # Each arm's Wilson interval.
    shrinkage = _Z_CONFIDENCE**2 / effective_sizes
    centers = (rates + shrinkage / 2) / (1 + shrinkage)
    half_widths = np.sqrt(shrinkage * rates * (1 - rates) + shrinkage**2 / 4) / (1 + shrinkage)
    below, above = rates - (centers - half_widths), centers + half_widths - rates
    estimate = float(rates[1] - rates[0])
    return Effect(
        estimate,
        estimate - float(np.hypot(below[1], above[0])),
        estimate + float(np.hypot(above[1], below[0])),
    )


def compute_detectable_effect(rate: float, treatment_count: int, control_count: int) -> float:
    """Return the difference from `rate` that arms of these sizes detect four times in five."""
    variance = rate * (1 - rate) * (1 / treatment_count + 1 / control_count)
    return (_Z_CONFIDENCE + _Z_POWER) * variance**0.5


def _compute_design_effect(counts: np.ndarray) -> float:
    """Return the outcome's variance within strata, over its variance within arms alone."""

    def estimate_variance(groups: np.ndarray) -> float:
        groups = groups[groups.sum(axis=1) > 1].astype(float)
        sizes = groups.sum(axis=1)
        return float((groups.prod(axis=1) / sizes).sum() / max((sizes - 1).sum(), 1))

    within, total = estimate_variance(counts.reshape(-1, 2)), estimate_variance(counts.sum(axis=0))
    return within / total if 0 < within < total else 1.0
