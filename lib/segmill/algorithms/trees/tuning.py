"""Selects the boosting depth and round count on validation rows, and calibrates the score."""

import os
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import batched, islice
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from segmill.algorithms.trees.boosting import (
    BoostingParams,
    BoostingRound,
    TreeEnsemble,
    generate_boosting_rounds,
)

_DEPTHS = (6, 4, 2, 1)  # slowest first, to balance the thread pool
_LEARNING_RATE_MULTIPLIERS = {1: 3.0, 2: 1.5}  # by depth: shallow trees fit less per round
_DISCRETE_LEARNING_RATE_MULTIPLIER = 4
_MIN_LEAF_ROWS = 5
_MIN_RANDOM_ROOT_DEPTH = 4  # a shallower tree cannot spare a level

_MAX_SMALL_TABLE_ROWS = 30_000  # up to this size, validation uses every fold
_MAX_SEARCH_ROWS = 3 * _MAX_SMALL_TABLE_ROWS  # bounds the cost of the depth search
_FOLD_COUNT = 4
_ROUNDS_PER_EVALUATION = 5
_MIN_RELATIVE_IMPROVEMENT = 1e-4

# The final fit on a large table, which stops early on one held-out row in eight.
_HOLDOUT_MODULUS = 8
_MAX_FINAL_ROUNDS = 300
_FINAL_EARLY_STOPPING_ROUNDS = 15
_TREE_PENALTY = 2e-5  # relative loss per tree, because each tree adds to the scoring time

_SLOPE_BOUNDS = (0.05, 10)  # a positive slope preserves the ranking


@dataclass(frozen=True)
class _SearchConfig:
    """The settings of the depth search that depend on the table's size."""

    validation_fold_count: int
    learning_rate: float
    row_fraction: float
    feature_fraction: float
    ridge: float
    max_rounds: int
    early_stopping_rounds: int
    depth_penalty: float  # relative loss per level, because scoring time grows with depth


_SMALL_TABLE_CONFIG = _SearchConfig(
    validation_fold_count=_FOLD_COUNT,
    learning_rate=0.03,
    row_fraction=0.8,
    feature_fraction=0.8,
    ridge=60.0,
    max_rounds=600,
    early_stopping_rounds=40,
    depth_penalty=0.0,
)
_LARGE_TABLE_CONFIG = _SearchConfig(
    validation_fold_count=1,
    learning_rate=0.15,
    row_fraction=1.0,
    feature_fraction=1.0,
    ridge=20.0,
    max_rounds=150,
    early_stopping_rounds=15,
    depth_penalty=0.001,
)


class PlattScaling(NamedTuple):
    """A calibration: `log_odds = slope * score + intercept`."""

    slope: float
    intercept: float


@dataclass(frozen=True)
class TuningResult:
    """The selected hyperparameters and round count, and the calibration of their scores."""

    params: BoostingParams
    round_count: int
    calibration: PlattScaling


class TunedEnsemble(NamedTuple):
    """A tuning result, an ensemble trained with it, and the validation rows' scores and targets."""

    tuning: TuningResult
    ensemble: TreeEnsemble
    held_out_scores: np.ndarray
    held_out_targets: np.ndarray


@dataclass(frozen=True)
class _Trial:
    """The best round count for `params`, with the held-out scores and targets at that round."""

    params: BoostingParams
    round_count: int
    loss: float
    scores: np.ndarray
    y_true: np.ndarray


def tune_boosting(
    binned: np.ndarray, target: np.ndarray, fold_hashes: np.ndarray, variant: str
) -> TunedEnsemble:
    """Select the depth and round count by held-out log loss, and train an ensemble with them.

    Args:
        binned: uint8, shape `(row_count, feature_count)`.
        target: Boolean, shape `(row_count,)`.
        fold_hashes: Random integers that assign rows to folds, shape `(row_count,)`.
        variant: "gentle" or "discrete".
    """
    is_small_table = len(target) <= _MAX_SMALL_TABLE_ROWS
    config = _SMALL_TABLE_CONFIG if is_small_table else _LARGE_TABLE_CONFIG
    head = slice(0, _MAX_SEARCH_ROWS)
    head_bins = np.asfortranarray(binned[head])
    best = _search_depths(head_bins, target[head], fold_hashes[head], variant, config)
    if not is_small_table:
        with ThreadPoolExecutor(2) as pool:
            return _fit_with_early_stopping(binned, target, fold_hashes, best.params, pool)
    calibration = fit_platt_scaling(best.scores, best.y_true)
    tuning = TuningResult(best.params, best.round_count, calibration)
    return TunedEnsemble(tuning, refit_ensemble(binned, target, tuning), best.scores, best.y_true)


def refit_ensemble(binned: np.ndarray, target: np.ndarray, tuning: TuningResult) -> TreeEnsemble:
    """Train on all rows of `binned` `(row_count, feature_count)` with the settings of `tuning`."""
    rounds = generate_boosting_rounds(binned, target, np.arange(len(target)), tuning.params)
    return TreeEnsemble.from_rounds(islice(rounds, tuning.round_count))


def fit_platt_scaling(scores: np.ndarray, y_true: np.ndarray) -> PlattScaling:
    """Fit the log-odds of the boolean `y_true` to held-out `scores`, both `(row_count,)`."""
    from scipy.optimize import minimize

    # Platt's smoothed targets keep the slope finite when the scores separate the classes.
    soft_targets = np.where(
        y_true, (y_true.sum() + 1) / (y_true.sum() + 2), 1 / ((~y_true).sum() + 2)
    )

    def compute_loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = coefficients[0] * scores + coefficients[1]
        residuals = expit(log_odds) - soft_targets
        loss = (np.logaddexp(0, log_odds) - soft_targets * log_odds).mean()
        return loss, np.array([(residuals * scores).mean(), residuals.mean()])

    slope, intercept = minimize(
        compute_loss_and_gradient,
        [1.0, np.log(soft_targets.mean() / (1 - soft_targets.mean()))],
        jac=True,
        bounds=[_SLOPE_BOUNDS, (None, None)],
        options={"gtol": 1e-9},
    ).x
    return PlattScaling(float(slope), float(intercept))


def _search_depths(
    binned: np.ndarray,
    target: np.ndarray,
    fold_hashes: np.ndarray,
    variant: str,
    config: _SearchConfig,
) -> _Trial:
    def evaluate_depth(depth: int) -> _Trial:
        params = _build_params(variant, depth, config)
        return _run_trial(binned, target, fold_hashes, params, config)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return min(
            pool.map(evaluate_depth, _DEPTHS),
            key=lambda trial: trial.loss * (1 + config.depth_penalty * trial.params.depth),
        )


def _build_params(variant: str, depth: int, config: _SearchConfig) -> BoostingParams:
    learning_rate = config.learning_rate * _LEARNING_RATE_MULTIPLIERS.get(depth, 1.0)
    is_large_table = config is _LARGE_TABLE_CONFIG
    params = BoostingParams(
        variant,
        depth,
        learning_rate,
        config.row_fraction,
        config.feature_fraction,
        _MIN_LEAF_ROWS,
        config.ridge,
        grow_batches=is_large_table,
    )
    if variant == "gentle":
        has_random_roots = is_large_table and depth >= _MIN_RANDOM_ROOT_DEPTH
        return replace(params, random_roots=has_random_roots, logistic_weights=not is_large_table)
    discrete_rate = min(1.0, _DISCRETE_LEARNING_RATE_MULTIPLIER * learning_rate)
    return replace(params, learning_rate=discrete_rate, ridge=0.0)


def _run_trial(
    binned: np.ndarray,
    target: np.ndarray,
    fold_hashes: np.ndarray,
    params: BoostingParams,
    config: _SearchConfig,
) -> _Trial:
    """Boost the folds in lockstep until their pooled validation loss stops falling."""
    masks = [fold_hashes % _FOLD_COUNT == fold for fold in range(config.validation_fold_count)]
    boosters = [
        generate_boosting_rounds(binned, target, np.flatnonzero(~mask), params, seed=fold)
        for fold, mask in enumerate(masks)
    ]
    y_true = np.concatenate([target[mask] for mask in masks])
    fold_rows = list(map(np.flatnonzero, masks))
    fold_scores = [np.zeros(len(rows)) for rows in fold_rows]
    best = _Trial(params, 0, np.inf, y_true, y_true)
    for round_count in range(_ROUNDS_PER_EVALUATION, config.max_rounds + 1, _ROUNDS_PER_EVALUATION):
        for booster, rows, scores in zip(boosters, fold_rows, fold_scores, strict=True):
            new_rounds = islice(booster, _ROUNDS_PER_EVALUATION)
            scores += sum((new_round.score_rows(rows) for new_round in new_rounds), 0.0)
        pooled_scores = np.concatenate(fold_scores)
        loss = _compute_log_loss(pooled_scores, y_true)
        if loss < best.loss * (1 - _MIN_RELATIVE_IMPROVEMENT):
            best = _Trial(params, round_count, loss, pooled_scores, y_true)
        if round_count - best.round_count >= config.early_stopping_rounds:
            break
    return best


def _fit_with_early_stopping(
    binned: np.ndarray,
    target: np.ndarray,
    fold_hashes: np.ndarray,
    params: BoostingParams,
    pool: Executor,
) -> TunedEnsemble:
    is_validation = fold_hashes % _HOLDOUT_MODULUS == 0
    y_true = target[is_validation]
    scores = np.zeros(len(y_true))
    rounds: list[BoostingRound] = []
    best = _Trial(params, 0, np.inf, scores, y_true)
    training_rows, validation_rows = np.flatnonzero(~is_validation), np.flatnonzero(is_validation)
    booster = generate_boosting_rounds(binned, target, training_rows, params, executor=pool)
    for new_rounds in batched(islice(booster, _MAX_FINAL_ROUNDS), _ROUNDS_PER_EVALUATION):
        rounds += (new_round.drop_bottom_nodes() for new_round in new_rounds)
        scores = scores + sum(new_round.score_rows(validation_rows) for new_round in new_rounds)
        loss = _compute_log_loss(scores, y_true) * (1 + _TREE_PENALTY * len(rounds))
        if loss < best.loss:
            best = _Trial(params, len(rounds), loss, scores, y_true)
        if len(rounds) - best.round_count >= _FINAL_EARLY_STOPPING_ROUNDS:
            break
    tuning = TuningResult(params, best.round_count, fit_platt_scaling(best.scores, y_true))
    ensemble = TreeEnsemble.from_rounds(rounds[: best.round_count])
    return TunedEnsemble(tuning, ensemble, best.scores, y_true)


def _compute_log_loss(scores: np.ndarray, y_true: np.ndarray) -> float:
    # An AdaBoost score estimates half the log-odds under equal class weights.
    log_odds = 2 * scores + np.log(y_true.mean() / (1 - y_true.mean()))
    margins = log_odds * (1.0 - 2.0 * y_true)
    # Equal to logaddexp(0, margins), at a third of its cost.
    return float((margins.clip(0) + np.log(1 + np.exp(-np.abs(margins)))).mean())
