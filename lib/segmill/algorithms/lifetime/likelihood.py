"""Maximum likelihood over positive parameters: on a sample, then by Newton steps on all rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

_MAX_LOG_RATIO = 12.0  # to the initial value; beyond it a distribution is in effect a constant
_DIFFERENCE_STEP = 1e-4
_MIN_CURVATURE = 1.0  # a flatter direction has a standard error of over 1 in log space
_MAX_LOG_STEP = 1.0
_MAX_FINAL_GAIN = 1.0  # in log-likelihood; a step that gains less is within the standard error
_MAX_FINAL_GAIN_PER_ROW = 1e-6  # so a small input gets three significant digits too
_MAX_PASSES = 20

type Objective = Callable[[np.ndarray], np.ndarray]
"""Maps parameters `(count,)` to the log-likelihood and log-parameter gradient `(1 + count,)`."""


@dataclass(frozen=True)
class Refinement:
    parameters: np.ndarray
    pass_count: int
    has_converged: bool


def maximize_likelihood(objective: Objective, initial: np.ndarray, row_count: int) -> np.ndarray:
    """Return the parameters that maximize `objective`, a sum over `row_count` rows."""

    def compute_loss(log_ratios: np.ndarray) -> tuple[float, np.ndarray]:
        losses = -objective(initial * np.exp(log_ratios)) / row_count
        return losses[0], losses[1:]

    result = minimize(
        compute_loss,
        np.zeros(len(initial)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)] * len(initial),
        options={"ftol": 1e-13, "gtol": 1e-7, "maxiter": 500},
    )
    return initial * np.exp(result.x)


def refine_parameters(
    objective: Objective, estimate: Objective, start: np.ndarray, row_count: int
) -> Refinement:
    """Maximize `objective`, which costs a pass, with the Hessian of its cheap `estimate`."""
    max_final_gain = min(_MAX_FINAL_GAIN, _MAX_FINAL_GAIN_PER_ROW * row_count)
    parameters, totals, step = start, objective(start), None
    for pass_count in range(1, _MAX_PASSES):
        if step is None:
            step = _solve_newton_step(estimate, parameters, totals[1:])
            step /= max(1, np.abs(step).max() / _MAX_LOG_STEP)
        candidate = parameters * np.exp(step)
        if step @ totals[1:] / 2 < max_final_gain:
            return Refinement(candidate, pass_count, has_converged=True)
        candidate_totals = objective(candidate)
        if candidate_totals[0] > totals[0]:
            parameters, totals, step = candidate, candidate_totals, None
        else:
            step = step / 4
    return Refinement(parameters, _MAX_PASSES, has_converged=False)


def _solve_newton_step(
    objective: Objective, parameters: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    shifted = parameters * np.exp(_DIFFERENCE_STEP * np.eye(len(parameters)))
    differences = np.array([objective(row)[1:] for row in shifted]) - objective(parameters)[1:]
    curvatures, axes = np.linalg.eigh((differences + differences.T) / (2 * _DIFFERENCE_STEP))
    return axes @ (gradient @ axes / np.maximum(np.abs(curvatures), _MIN_CURVATURE))
