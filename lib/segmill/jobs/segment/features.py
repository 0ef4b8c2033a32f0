"""Selects the features, and fits the transform to the space that customers are clustered in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from segmill.algorithms.aggregates import PartialAggregate
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_gram, compute_exact_sums
from segmill.algorithms.numeric.moments import Moments, ValueRange
from segmill.algorithms.preprocessing.column_weights import (
    apply_column_weights,
    fit_column_weights,
    limit_rare_distances,
)
from segmill.algorithms.preprocessing.factor_selection import select_representative_columns
from segmill.algorithms.preprocessing.feature_transform import (
    FeatureTransform,
    fit_scaling,
    initialize_transform,
)
from segmill.algorithms.preprocessing.pca import PrincipalComponents
from segmill.algorithms.preprocessing.redundancy import ColumnWeights
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.customers import CustomerDataset, build_customer_dataset
from segmill.inputs.feature_selection import (
    MAX_ONE_HOT_CATEGORIES,
    FeatureSelection,
    select_features,
)
from segmill.inputs.tables import SampledTable
from segmill.jobs.common.output import RunFragment
from segmill.jobs.common.selection_summary import summarize_feature_selection
from segmill.jobs.common.weights import resolve_weights
from segmill.options.jobs.segment import CompareOptions
from segmill.progress import log_progress
from segmill.storage.format_v1.common import NoteKey

_MAX_ENCODED_FEATURES = 3000
_MIN_FACTOR_ANALYSIS_COLUMNS = 3
_FACTOR_ANALYSIS_ROWS = 20_000
_ORIGIN_ROWS = 1000
_MAX_NOTED_WEIGHT = 0.7  # a column that counts for more is only partly repeated
_MAX_STD_ERROR = 0.025  # exceeded by a flag that under 400 sampled rows have, or by a far outlier


@dataclass(frozen=True)
class _ScaleStatistics(PartialAggregate):
    moments: Moments
    value_range: ValueRange


@dataclass(frozen=True)
class _CovarianceStatistics(PartialAggregate):
    gram: ExactSums
    sums: ExactSums
    row_count: int


def select_clustering_features(
    table: SampledTable, options: CompareOptions
) -> tuple[FeatureSelection, RunFragment]:
    """Return the features and the reasons. With `select`, one number represents each factor."""
    selection = select_features(table, options, MAX_ONE_HOT_CATEGORIES)
    _resolve_weights(table, options, selection.features)
    if not options.select:
        return selection, summarize_feature_selection(selection)
    numeric_columns = [column for column in selection.features if column.kind != "category"]
    if len(numeric_columns) < _MIN_FACTOR_ANALYSIS_COLUMNS:
        raise InputError(
            f"{format_option('select', True)} needs at least {_MIN_FACTOR_ANALYSIS_COLUMNS} "
            f"numeric features, but there are {len(numeric_columns)}. Leave it out."
        )
    customers = build_customer_dataset(table, numeric_columns)
    sample = customers.sample.features[:, :_FACTOR_ANALYSIS_ROWS]
    indices, loadings = select_representative_columns(
        _initialize_checked_transform(customers, options.scale).impute_and_log(sample)
    )
    names = [column.name for column in numeric_columns]
    dropped_names = [name for index, name in enumerate(names) if index not in indices]
    selection = replace(
        selection,
        features=tuple(column for column in selection.features if column.name not in dropped_names),
        left_out=(
            *selection.left_out,
            *((name, "represented by another column") for name in dropped_names),
        ),
    )
    loadings_by_factor = {
        names[index]: dict(zip(names, factor, strict=True))
        for index, factor in zip(indices, loadings, strict=True)
    }
    loading_fragment = RunFragment(summary={"loadings": loadings_by_factor})
    return selection, summarize_feature_selection(selection) + loading_fragment


def fit_feature_transform(
    customers: CustomerDataset, options: CompareOptions
) -> tuple[FeatureTransform, RunFragment]:
    """Fit `scale`, `weights` and `pca`, and report the weights.

    Ranges and covariances come from all rows.
    """
    transform = _initialize_checked_transform(customers, options.scale)
    if options.scale == "none" and not options.pca:
        return _weight_columns(customers, transform, options)
    needs_range = options.scale == "minmax" or bool(options.pca)
    statistics = _compute_scale_statistics(customers, transform, needs_range)
    sample = customers.sample.features
    if options.scale != "none":
        transform = fit_scaling(
            transform, options.scale, sample, statistics.moments, statistics.value_range
        )
    if options.scale == "auto":
        transform = limit_rare_distances(transform, sample, statistics.value_range)
    transform, fragment = _weight_columns(customers, transform, options)
    if not options.pca:
        return transform, fragment
    log_progress("Finding principal components")
    components = _fit_components(customers, transform, statistics.value_range, options.pca)
    return replace(transform, components=components), fragment


def _weight_columns(
    customers: CustomerDataset, transform: FeatureTransform, options: CompareOptions
) -> tuple[FeatureTransform, RunFragment]:
    """Apply `options.weights` and, with scale "auto", fitted weights to the other columns."""
    features = customers.schema.features
    names = [column.name for column in features]
    if options.scale == "auto":
        fitted = fit_column_weights(transform, customers.sample.features)
    else:
        fitted = ColumnWeights(np.ones(len(names)), np.zeros(len(names), bool))
    user_weights = _resolve_weights(customers.table, options, features)
    weights = dict(zip(names, fitted.weights.tolist(), strict=True)) | user_weights
    lowered_names: dict[NoteKey, list[str]] = {"repeated columns": [], "unrelated columns": []}
    for name, is_unrelated in zip(names, fitted.is_unrelated, strict=True):
        if weights[name] < _MAX_NOTED_WEIGHT and name not in user_weights:
            lowered_names["unrelated columns" if is_unrelated else "repeated columns"].append(name)
    fragment = RunFragment(
        summary={"weights": weights},
        notes=[{"note": key, "columns": group} for key, group in lowered_names.items() if group],
    )
    return apply_column_weights(transform, np.array(list(weights.values()))), fragment


def _resolve_weights(
    table: SampledTable, options: CompareOptions, features: Sequence[ColumnSpec]
) -> dict[str, float]:
    """Return `options.weights` by the table's column names, each of which is among `features`."""
    remedy = (
        f"leave out {format_option('select', True)}"
        if options.select
        else f"make it a feature with {format_option('features')}"
    )
    names = [column.name for column in features]
    return resolve_weights(table, options.weights, names, "a feature of this run", remedy)


def _initialize_checked_transform(customers: CustomerDataset, scale: str) -> FeatureTransform:
    schema = customers.schema
    if (feature_count := (schema.category_counts + 1).sum()) > _MAX_ENCODED_FEATURES:
        raise InputError(
            f"After one-hot encoding there are {feature_count:,} features; the limit is "
            f"{_MAX_ENCODED_FEATURES:,}. Choose fewer with {format_option('features')}."
        )
    sample = customers.sample.features
    return initialize_transform(sample, schema.category_counts, schema.is_number, scale)


def _compute_scale_statistics(
    customers: CustomerDataset, transform: FeatureTransform, needs_range: bool
) -> _ScaleStatistics:
    """Use the sample if it estimates every deviation well, which saves a pass over all rows."""
    origin = transform.impute_and_log(transform.fill_values[:, None])[:, 0]

    def summarize_values(values: np.ndarray) -> _ScaleStatistics:
        return _ScaleStatistics(Moments.from_values(values, origin), ValueRange.from_values(values))

    if not needs_range and not customers.table.fits_in_sample:
        sample = transform.impute_and_log(customers.sample.features)
        numeric_columns = (sample[index] for index in np.flatnonzero(transform.one_hot_widths == 0))
        if all(_estimate_std_error(column) < _MAX_STD_ERROR for column in numeric_columns):
            return summarize_values(sample)
    log_progress("Scaling the features")
    return customers.feature_blocks.aggregate(
        lambda block: summarize_values(transform.impute_and_log(block.features))
    )


def _estimate_std_error(values: np.ndarray) -> float:
    """Return the relative standard error of the standard deviation of `values`."""
    squares = np.square(values - values.mean())
    variance = squares.mean()
    return float(squares.std() / (2 * variance * len(values) ** 0.5)) if variance else np.inf


def _fit_components(
    customers: CustomerDataset,
    transform: FeatureTransform,
    value_range: ValueRange,
    count_or_ratio: float,
) -> PrincipalComponents:
    origin = transform.transform(customers.sample.features[:, :_ORIGIN_ROWS]).mean(axis=1)
    widths = np.where(transform.one_hot_widths, 1, value_range.maximum - value_range.minimum)
    bounds = np.maximum((widths * transform.weights)[transform.source_columns], 1e-30)

    def compute_products(block: Block) -> _CovarianceStatistics:
        points = transform.transform(block.features) - origin[:, None]
        return _CovarianceStatistics(
            compute_exact_gram(points, bounds), compute_exact_sums(points), len(block)
        )

    statistics = customers.feature_blocks.aggregate(compute_products)
    shift = statistics.sums.value / statistics.row_count
    covariance = statistics.gram.value / statistics.row_count - np.outer(shift, shift)
    return PrincipalComponents.from_covariance(origin + shift, covariance, count_or_ratio)
