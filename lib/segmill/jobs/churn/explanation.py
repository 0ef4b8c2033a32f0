"""Why customers leave, overall: the ranked drivers, and one pruned tree as rules."""

from collections.abc import Sequence

import numpy as np

from segmill.algorithms.trees.binning import fit_binner, to_category_indices
from segmill.algorithms.trees.pruning import fit_pruned_tree
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.tables import SampledTable
from segmill.jobs.churn.examples import LabeledExamples
from segmill.jobs.churn.model import ChurnModel, to_probabilities
from segmill.messages.catalog import MessageCatalog
from segmill.options.jobs.churn import ChurnOptions
from segmill.profiling.conditions import (
    build_columns_sql,
    build_leaf_conditions,
    evaluate_conjunction,
    format_conjunction_sql,
    format_conjunction_text,
    pool_rare_categories,
    round_bounds,
)
from segmill.profiling.profiles import MIN_GROUP_SIZE, MISSING_LABEL, OTHER_LABEL
from segmill.storage.format_v1.churn import Driver, EffectCurve, TreeLeaf

_DRIVER_ROWS = 20_000
_CURVE_COUNT = 6
_CURVE_ROWS = 1000
_CURVE_QUANTILES = np.linspace(0.05, 0.95, 13)  # the extremes would be single customers' values
_MAX_CURVE_CATEGORIES = 8
_MIN_TREND_CORRELATION = 0.3  # between a feature's rank and its contribution
_TREE_DEPTH = 4
_TREE_ROWS = 100_000
_LANGUAGES = ("en", "zh")  # a stored run's report can be rendered in either


def rank_drivers(model: ChurnModel, features: np.ndarray) -> list[Driver]:
    """Rank `features`, shape `(feature_count, row_count)`, by mean absolute contribution."""
    features = features[:, :_DRIVER_ROWS]
    contributions = model.compute_contributions(features).T
    magnitudes = np.abs(contributions).mean(axis=1)
    drivers: list[Driver] = []
    for i in np.argsort(-magnitudes, kind="stable")[: np.count_nonzero(magnitudes)]:
        importance = magnitudes[i] / magnitudes.sum()
        driver = _describe_driver(
            model.schema.features[i], features[i], contributions[i], importance
        )
        if len(drivers) < _CURVE_COUNT and (curve := _compute_effect_curve(model, features, i)):
            driver["curve"] = curve
        drivers.append(driver)
    return drivers


def fit_tree_rules(
    columns: Sequence[ColumnSpec],
    examples: LabeledExamples,
    y_true: np.ndarray,
    options: ChurnOptions,
    table: SampledTable,
) -> list[TreeLeaf]:
    """Return the leaves of a pruned tree by descending churn rate, with sizes over all rows.

    `y_true` labels the rows of `examples`, and `options` give columns their display names.
    The SQL reads the cells of `table`.
    """
    rows = examples.block
    sampled_fractions = np.bincount(y_true, minlength=2) / examples.class_counts
    y_true, fold_hashes = y_true[:_TREE_ROWS], rows.fold_hashes[:_TREE_ROWS]
    weights = 1 / sampled_fractions[y_true.astype(int)] * len(rows) / len(y_true)
    columns, values = pool_rare_categories(columns, rows.features[:, :_TREE_ROWS], MIN_GROUP_SIZE)
    category_counts = np.array([len(column.categories) for column in columns])
    binner, binned = fit_binner(values, category_counts, y_true, fold_hashes)
    tree = fit_pruned_tree(binned, y_true, fold_hashes, _TREE_DEPTH)
    paths = [
        round_bounds(build_leaf_conditions(tree, leaf, binner, columns, values), values)
        for leaf in tree.list_leaves()
    ]
    columns_sql = build_columns_sql(paths, table)

    catalogs = {
        language: MessageCatalog.from_options(dict(options), language) for language in _LANGUAGES
    }
    leaves: list[TreeLeaf] = []
    for conditions in paths:
        is_member = evaluate_conjunction(conditions, values)
        if is_member.sum() >= MIN_GROUP_SIZE:
            leaves.append(
                {
                    "rule": format_conjunction_sql(conditions, columns_sql) or "true",
                    "words": {
                        language: format_conjunction_text(conditions, messages)
                        or messages.format("everyone")
                        for language, messages in catalogs.items()
                    },
                    "size": round(weights[is_member].sum()),
                    "rate": np.average(y_true[is_member], weights=weights[is_member]),
                }
            )
    return sorted(leaves, key=lambda leaf: -leaf["rate"])


def _describe_driver(
    column: ColumnSpec, values: np.ndarray, contributions: np.ndarray, importance: float
) -> Driver:
    driver: Driver = {"column": column.name, "importance": importance, "direction": "mixed"}
    if column.kind == "category":
        if (category := _find_riskiest_category(column, values, contributions)) is not None:
            driver["direction"], driver["level"] = "level", category
    elif abs(trend := _compute_trend(values, contributions)) >= _MIN_TREND_CORRELATION:
        driver["direction"] = f"{column.kind} {'up' if trend > 0 else 'down'}"
    return driver


def _compute_effect_curve(
    model: ChurnModel, features: np.ndarray, index: int
) -> EffectCurve | None:
    """Return the partial dependence on feature `index`; None if it has one common value."""
    column, present = model.schema.features[index], features[index][~np.isnan(features[index])]
    if len(present) < MIN_GROUP_SIZE:
        return None
    if column.kind == "category":
        codes, counts = np.unique(present[present >= 0], return_counts=True)
        grid = codes[counts >= MIN_GROUP_SIZE][:_MAX_CURVE_CATEGORIES]
        values = [column.categories[int(code)] for code in grid]
    else:
        grid = np.unique(np.quantile(present, _CURVE_QUANTILES, method="nearest"))
        values = grid.tolist()
    if len(grid) < 2:
        return None
    rows = features[:, :_CURVE_ROWS]
    variants = np.tile(rows, len(grid))
    variants[index] = grid.repeat(rows.shape[1])
    probabilities = to_probabilities(model.predict_log_odds(variants)).reshape(len(grid), -1)
    return {"values": list(values), "probabilities": probabilities.mean(axis=1).tolist()}


def _find_riskiest_category(
    column: ColumnSpec, codes: np.ndarray, contributions: np.ndarray
) -> str | None:
    names = [*column.categories, OTHER_LABEL, MISSING_LABEL]
    indices = to_category_indices(codes, len(names))
    counts = np.bincount(indices)
    means = np.bincount(indices, contributions) / counts.clip(1)
    is_common = counts >= MIN_GROUP_SIZE
    return names[np.where(is_common, means, -np.inf).argmax()] if is_common.any() else None


def _compute_trend(values: np.ndarray, contributions: np.ndarray) -> float:
    """Return the correlation of `contributions` with the ranks of `values`; 0 if undefined."""
    is_present = ~np.isnan(values)
    ranks = np.searchsorted(np.sort(values[is_present]), values[is_present])
    if not ranks.any() or not np.ptp(contributions[is_present]):
        return 0.0
    return float(np.corrcoef(ranks, contributions[is_present])[0, 1])
