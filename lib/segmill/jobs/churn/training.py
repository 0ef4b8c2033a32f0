"""Trains the boosted trees and their baseline."""

from dataclasses import dataclass, replace

import numpy as np

from segmill.algorithms.reduction import FeatureReduction, fit_reduction
from segmill.algorithms.trees.binning import BinnedTrainingData, fit_binner
from segmill.algorithms.trees.tuning import (
    TunedEnsemble,
    TuningResult,
    refit_ensemble,
    tune_boosting,
)
from segmill.inputs.blocks import Block, FeatureSchema
from segmill.inputs.customers import CustomerDataset
from segmill.jobs.churn.bands import HeldOutScores
from segmill.jobs.churn.baseline import Baseline, fit_baseline
from segmill.jobs.churn.columns import ChurnColumns
from segmill.jobs.churn.examples import LabeledExamples, TrainTestSplit
from segmill.jobs.churn.leakage import check_target_leakage
from segmill.jobs.churn.ledger import RECENCY_COLUMN
from segmill.jobs.churn.model import ChurnModel, to_probabilities
from segmill.options.jobs.churn import ChurnOptions
from segmill.progress import log_progress
from segmill.storage.format_v1.churn import STORED_LEDGER_OPTIONS

_REDUCTION_ROWS = 50_000
_REDUCED_BUDGET_RATIO = 2  # of the reduced values to `limits.training_values`
_RANGE_ROWS = 20_000


@dataclass(frozen=True)
class TrainedModels:
    """`validation_model` has not seen the test rows; `final_model` may have.

    `log_odds_range` covers the validation model's predictions, for the test's histogram.
    """

    validation_model: ChurnModel
    final_model: ChurnModel
    tuning: TuningResult
    held_out: HeldOutScores
    baseline: Baseline
    log_odds_range: tuple[float, float]
    row_count: int  # of the final model's training rows


def train_models(
    history: CustomerDataset,
    columns: ChurnColumns,
    examples: LabeledExamples,
    split: TrainTestSplit,
    options: ChurnOptions,
) -> TrainedModels:
    """Tune and calibrate on the training rows. Unless sampled, refit on all labeled rows."""
    table, schema = history.table, history.schema
    rows = examples.block
    if not examples.is_sampled:
        rows = rows[np.flatnonzero(split.flag_training_rows(rows))]
    log_progress(f"Training on {len(rows):,} rows")
    y_true = split.get_labels(rows)
    data = _bin_features(rows, y_true, schema, reduction=None)
    feature_names = [column.name for column in schema.features]
    check_target_leakage(data, y_true, feature_names, set(map(table.resolve_name, options.keep)))
    uses_recency = options.churn_days and RECENCY_COLUMN in feature_names
    baseline = fit_baseline(
        data, y_true, feature_names.index(RECENCY_COLUMN) if uses_recency else None
    )
    reduction, max_values, all_rows = None, options.limits.training_values, examples.block
    if options.reduce != "none":
        one_hot_width = int(schema.category_counts.sum()) + schema.feature_count
        sample = rows.features[:, : min(_REDUCTION_ROWS, max_values // one_hot_width)]
        reduction = fit_reduction(options.reduce, sample, schema.category_counts, schema.is_number)
        # Categories can give more components than there are columns. Any prefix is a fair sample.
        max_rows = _REDUCED_BUDGET_RATIO * max_values // len(reduction.transform(sample[:, :1]))
        rows, all_rows = rows.limit_rows(max_rows), all_rows.limit_rows(max_rows)
        y_true = split.get_labels(rows)
        data = _bin_features(rows, y_true, schema, reduction)
    # Sampling the classes unequally shifts every customer's log-odds by the same amount.
    sampling_correction = float(np.log(examples.sampling_rates[0] / examples.sampling_rates[1]))

    def tune_model(rows: Block, data: BinnedTrainingData) -> tuple[ChurnModel, TunedEnsemble]:
        targets = split.get_labels(rows)
        tuned = tune_boosting(data.binned, targets, rows.fold_hashes, options.boosting)
        model = ChurnModel(
            id_name=table.id_name,
            schema=replace(schema, columns=(*schema.features, *columns.non_features)),
            segment_numbers=np.arange(2),
            binner=data.binner,
            ensemble=tuned.ensemble,
            slope=tuned.tuning.calibration.slope,
            intercept=tuned.tuning.calibration.intercept + sampling_correction,
            band_thresholds=np.empty(0),
            reduction=reduction,
            value_column=columns.value_name,
            snapshot_column=options.snapshot and table.resolve_name(options.snapshot),
            ledger_options={name: getattr(options, name) for name in STORED_LEDGER_OPTIONS}
            if options.churn_days
            else {},
        )
        return model, tuned

    model, tuned = tune_model(rows, data)
    log_odds = model.predict_log_odds(rows.features[:, :_RANGE_ROWS])
    if examples.is_sampled:
        final_model = model
    elif split.date_index is None:
        final_model = _refit_model(model, all_rows, split, tuned.tuning)
    else:  # the later rows may have another churn rate, which needs another calibration
        rows = all_rows
        data = _bin_features(rows, split.get_labels(rows), schema, reduction)
        final_model, tuned = tune_model(rows, data)
    held_out = HeldOutScores(
        to_probabilities(final_model.slope * tuned.held_out_scores + final_model.intercept),
        tuned.held_out_targets,
        1 / examples.sampling_rates[tuned.held_out_targets.astype(int)],
    )
    log_odds_range = float(log_odds.min() - 1), float(log_odds.max() + 1)
    return TrainedModels(
        model, final_model, tuned.tuning, held_out, baseline, log_odds_range, len(all_rows)
    )


def _refit_model(
    model: ChurnModel, rows: Block, split: TrainTestSplit, tuning: TuningResult
) -> ChurnModel:
    y_true = split.get_labels(rows)
    data = _bin_features(rows, y_true, model.schema, model.reduction)
    return replace(model, binner=data.binner, ensemble=refit_ensemble(data.binned, y_true, tuning))


def _bin_features(
    rows: Block, y_true: np.ndarray, schema: FeatureSchema, reduction: FeatureReduction | None
) -> BinnedTrainingData:
    if reduction is None:
        return fit_binner(rows.features, schema.category_counts, y_true, rows.fold_hashes)
    values = reduction.transform(rows.features)
    return fit_binner(values, np.zeros(len(values), int), y_true, rows.fold_hashes)
