"""Divides customers into tiers: on the score, or by the rank start."""

from dataclasses import dataclass, replace

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.clustering.kmeans import build_too_few_points_error, count_distinct_points
from segmill.algorithms.clustering.refinement import REFINEMENT_TOLERANCE
from segmill.algorithms.numeric.arrays import rank_descending
from segmill.algorithms.numeric.moments import Moments
from segmill.algorithms.preprocessing.indicator_scaler import MAX_SCORE
from segmill.algorithms.preprocessing.pca import compute_principal_axes
from segmill.inputs.blocks import Block
from segmill.inputs.customers import CustomerDataset
from segmill.jobs.common.assignment import AssignmentPass, run_assignment_pass
from segmill.jobs.common.rank_start import RankProblem, fit_rank_kmeans
from segmill.jobs.value.model import ValueModel, ValuePrediction
from segmill.jobs.value.tier_rule import TierRule, count_score_bins, list_used_bins

_SCORE_BIN_COUNT = 20_000
_BINNING_ERROR = (MAX_SCORE / _SCORE_BIN_COUNT / 2) ** 2
_SHARE_TOLERANCE = 1e-4  # a smaller gain in a tier's share is not worth another pass


@dataclass(frozen=True)
class ValueStatistics(PartialAggregate):
    score_moments: Moments  # by cluster: the score, then each dimension's
    score_histogram: np.ndarray  # (_SCORE_BIN_COUNT,)


@dataclass(frozen=True)
class Tiers:
    """A model with tiers, and its pass over all customers."""

    model: ValueModel
    assignment: AssignmentPass[ValueStatistics]


def fit_score_tiers(customers: CustomerDataset, model: ValueModel, rule: TierRule) -> Tiers:
    """Fit bounds to the sample's scores; then to the histogram of all scores, if that is better."""
    if len(rule.fixed_bounds):
        return _assign_tiers(customers, replace(model, tier_bounds=rule.fixed_bounds))
    k, fits_in_sample = model.k, customers.table.fits_in_sample
    scores, counts = np.unique(model.transform(customers.sample.features), return_counts=True)
    if len(scores) < k and fits_in_sample:
        raise build_too_few_points_error(k, len(scores))
    bounds = rule.compute_bounds(scores, counts)
    tiers = _assign_tiers(customers, replace(model, tier_bounds=bounds))

    scores, counts = list_used_bins(tiers.assignment.aggregate.job.score_histogram)
    if not fits_in_sample and len(scores) >= k:
        candidate = rule.compute_bounds(scores, counts)
        if len(bounds) < k - 1 or _improves_bounds(rule, scores, counts, candidate, bounds):
            tiers = _assign_tiers(customers, replace(model, tier_bounds=candidate))
    sizes = tiers.assignment.aggregate.clusters.sizes
    if not sizes[1:].all():
        raise build_too_few_points_error(k, int(np.count_nonzero(sizes)))
    return tiers


def fit_rank_tiers(customers: CustomerDataset, model: ValueModel, gram: np.ndarray | None) -> Tiers:
    """Run the rank start on the weighted indicators, or on their first uncentered component.

    The component is used if `gram`, that of the scaled indicators, is given:
    (indicator_count, indicator_count).
    """
    axes = np.diag(model.weights)
    if gram is not None:
        weighted_gram = gram * np.outer(model.weights, model.weights)
        axes = compute_principal_axes(weighted_gram).axes[:1] * model.weights
    model = replace(model, axes=axes)
    if customers.table.fits_in_sample:
        distinct_count = count_distinct_points(model.transform(customers.sample.features), model.k)
        if distinct_count < model.k:
            raise build_too_few_points_error(model.k, distinct_count)
    centers = fit_rank_kmeans(RankProblem.from_customers(customers, model.transform), model.k)
    tiers = _assign_tiers(customers, replace(model, centers=centers))
    numbers = rank_descending(tiers.assignment.aggregate.job.score_moments.mean[1:, 0])
    return replace(tiers, model=replace(tiers.model, segment_numbers=numbers))


def _improves_bounds(
    rule: TierRule,
    scores: np.ndarray,
    counts: np.ndarray,
    candidate: np.ndarray,
    bounds: np.ndarray,
) -> bool:
    """Return whether `candidate` is enough of a gain on `bounds`, given `list_used_bins`."""
    candidate_error, error = (rule.compute_error(scores, counts, b) for b in (candidate, bounds))
    if len(rule.shares):
        return candidate_error + _SHARE_TOLERANCE < error
    return candidate_error + _BINNING_ERROR < error * (1 - REFINEMENT_TOLERANCE)


def _assign_tiers(customers: CustomerDataset, model: ValueModel) -> Tiers:
    def score_block(block: Block) -> tuple[ValuePrediction, ValueStatistics]:
        prediction = model.predict(block)
        scores = np.vstack([prediction.scores, *prediction.dimension_scores])
        return prediction, ValueStatistics(
            Moments.from_values(scores, np.zeros(len(scores)), prediction.clusters, model.k + 1),
            count_score_bins(prediction.scores, _SCORE_BIN_COUNT),
        )

    return Tiers(model, run_assignment_pass(customers, model, score_block))
