"""Scores every customer, and tests the model on the held-out rows."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.metrics.ranking import (
    RankingMetrics,
    compute_log_odds_histogram,
    compute_ranking_metrics,
)
from segmill.algorithms.numeric.moments import Moments
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block
from segmill.inputs.customers import CustomerDataset
from segmill.jobs.churn.baseline import BASELINE_RANGE
from segmill.jobs.churn.examples import TrainTestSplit
from segmill.jobs.churn.model import ChurnModel, ChurnPrediction
from segmill.jobs.churn.training import TrainedModels
from segmill.jobs.common.assignment import AssignmentPass, run_assignment_pass


@dataclass(frozen=True)
class ChurnStatistics(PartialAggregate):
    risk_moments: Moments  # by band: the probability, then the value at risk
    test_histograms: np.ndarray | None  # of the model, then of the baseline


@dataclass(frozen=True)
class ChurnScores:
    assignment: AssignmentPass[ChurnStatistics]
    test_metrics: RankingMetrics
    baseline_metrics: RankingMetrics


def score_and_test(
    customers: CustomerDataset,
    history: CustomerDataset,
    model: ChurnModel,
    trained: TrainedModels,
    split: TrainTestSplit,
) -> ChurnScores:
    """Score `customers` with `model`, and the test rows of `history` with the validation model.

    One pass does both if the rows and the trees are the same.
    """
    validation_model, log_odds_range = trained.validation_model, trained.log_odds_range
    is_single_pass = customers is history and trained.final_model is validation_model

    def count_test_rows(block: Block, rows: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        y_true, baseline = split.get_labels(block)[rows], trained.baseline
        histogram = compute_log_odds_histogram(log_odds, y_true, log_odds_range)
        values = block.features[baseline.column_index, rows]
        return np.stack([histogram, baseline.compute_histogram(values, y_true)])

    def score_block(block: Block) -> tuple[ChurnPrediction, ChurnStatistics]:
        prediction, histograms = model.predict(block), None
        probabilities, value_at_risk = prediction.probabilities, prediction.value_at_risk
        risks = np.stack([probabilities, probabilities if value_at_risk is None else value_at_risk])
        if is_single_pass:
            rows = np.flatnonzero(split.flag_test_rows(block))
            log_odds = np.log(probabilities[rows]) - np.log1p(-probabilities[rows])
            histograms = count_test_rows(block, rows, log_odds)
        moments = Moments.from_values(risks, np.zeros(2), prediction.clusters, model.k + 1)
        return prediction, ChurnStatistics(moments, histograms)

    def test_block(block: Block) -> np.ndarray:
        rows = np.flatnonzero(split.flag_test_rows(block))
        return count_test_rows(
            block, rows, validation_model.predict_log_odds(block.features[:, rows])
        )

    assignment = run_assignment_pass(customers, model, score_block)
    histograms = assignment.aggregate.job.test_histograms
    if histograms is None:
        histograms = history.blocks.aggregate(test_block)
    if not histograms[0].any(axis=0).all():
        raise InputError(
            "The test rows have only one class. Give more rows, or "
            + (
                f"change {format_option('churn_days')}."
                if model.ledger_options
                else f"leave out {format_option('split_by')}."
            )
        )
    return ChurnScores(
        assignment,
        compute_ranking_metrics(histograms[0], log_odds_range),
        compute_ranking_metrics(histograms[1], BASELINE_RANGE),
    )
