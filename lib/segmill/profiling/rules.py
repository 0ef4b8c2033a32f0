"""Approximates each segment by a short rule, from a one-versus-rest CART."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from segmill.algorithms.trees.binning import MAX_BIN, Binner, fit_bin_edges, to_category_indices
from segmill.algorithms.trees.cart import Tree, grow_tree
from segmill.algorithms.trees.pruning import compute_pruning_path
from segmill.inputs.blocks import FeatureSchema
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.tables import SampledTable
from segmill.messages.catalog import MessageCatalog
from segmill.profiling.column_sql import ColumnSql
from segmill.profiling.conditions import (
    CategoryCondition,
    Condition,
    RangeCondition,
    build_columns_sql,
    build_leaf_conditions,
    evaluate_conjunction,
    format_conjunction_sql,
    format_conjunction_text,
    pool_rare_categories,
    replace_bound,
    round_bound,
)
from segmill.storage.format_v1.tables import ProfileEntry, SegmentRule

_MAX_DEPTH = 3  # a clause with more conditions is hard to read
_MAX_RULE_FEATURES = 12  # per segment, by effect size; bounds the cost on a wide table
_TRAINING_ROWS = 12_000  # enough for a tree of this depth
_MAX_EXTRA_MEMBERS = 500  # from beyond the training rows, so that a small segment is represented
_LEAF_PENALTY = 0.015  # the gain in F1 that justifies one more leaf
_MAX_LEAF_CANDIDATES = 3  # single leaves, and partners of the best leaf
_MAX_F1_LOSS = 0.005  # from dropping conditions
# From rounding one bound to so many significant digits; a longer number is hard to read.
_MAX_F1_LOSS_BY_DIGITS = {2: 0.002, 3: 0.005, 4: 0.02, 5: 0.02, 6: 0.02}

type _Clauses = list[list[Condition]]  # a row matches if it meets every condition of some clause


@dataclass(frozen=True)
class _BinnedSample:
    """The columns that any rule may use. Numbers are binned once for all segments."""

    columns: tuple[ColumnSpec, ...]
    values: np.ndarray  # (column_count, row_count)
    binner: Binner
    # (row_count, binned_feature_count). The order of categories depends on the segment, so their
    # features are a scratch buffer that each segment fills before it reads them. This avoids a
    # copy of the matrix per segment.
    bins: np.ndarray


class _LeafSelection(NamedTuple):
    leaves: list[int]
    f1_score: float


def fit_segment_rules(
    schema: FeatureSchema,
    sample_values: np.ndarray,
    sample_segments: np.ndarray,
    profiles: Mapping[int, Sequence[ProfileEntry]],
    min_group_size: int,
    messages: MessageCatalog,
    table: SampledTable | None = None,
) -> dict[int, SegmentRule | None]:
    """Return a rule for each segment in `profiles`: None for segment 0, or if no split is found.

    `sample_values` has shape `(column_count, row_count)`, and `sample_segments`, shape
    `(row_count,)`, holds segment numbers. Precision and recall are measured on all these rows.
    A rule uses its segment's most distinguishing features. It names no category with
    fewer than `min_group_size` rows. Its SQL reads the cells of `table`, if the values have one.
    """
    column_names = {
        segment: set(_select_feature_names(profile)) for segment, profile in profiles.items()
    }
    sample = _bin_sample(schema, sample_values, set().union(*column_names.values()), min_group_size)
    clauses = {
        segment: _fit_clauses(sample, sample_segments == segment, names) if segment else []
        for segment, names in column_names.items()
    }
    columns_sql = build_columns_sql([c for rule in clauses.values() for c in rule], table)
    return {
        segment: _build_rule(rule, sample.values, sample_segments == segment, columns_sql, messages)
        for segment, rule in clauses.items()
    }


def _select_feature_names(profile: Sequence[ProfileEntry]) -> list[str]:
    return [entry["column"] for entry in profile if entry["used"]][:_MAX_RULE_FEATURES]


def _bin_sample(
    schema: FeatureSchema, sample_values: np.ndarray, column_names: set[str], min_group_size: int
) -> _BinnedSample:
    indices = [index for index, name in enumerate(schema.names) if name in column_names]
    columns, values = pool_rare_categories(
        [schema.columns[index] for index in indices], sample_values[indices], min_group_size
    )
    binner = fit_bin_edges(values[:, :_TRAINING_ROWS], {})
    return _BinnedSample(columns, values, binner, binner.transform(values))


def _fit_clauses(sample: _BinnedSample, is_member: np.ndarray, column_names: set[str]) -> _Clauses:
    column_indices = [i for i, column in enumerate(sample.columns) if column.name in column_names]
    if not 0 < is_member.sum() < len(is_member) or not column_indices:
        return []
    binner = _rebin_categories(sample, is_member, column_indices, output_bins=sample.bins)
    features = np.flatnonzero(np.isin(binner.source_columns, column_indices))
    tree = _prune_tree(_grow_segment_tree(sample.bins, is_member, features))
    if tree is None:
        return []
    clauses = [
        build_leaf_conditions(tree, leaf, binner, sample.columns, sample.values)
        for leaf in _select_leaves(tree).leaves
    ]
    return _simplify_clauses(clauses, sample.values, is_member)


def _simplify_clauses(clauses: _Clauses, values: np.ndarray, is_member: np.ndarray) -> _Clauses:
    """Drop the clauses and conditions that add nothing, and round the bounds that allow it."""
    evaluate = cache(lambda condition: condition.evaluate(values))

    def compute_f1(candidate: _Clauses) -> float:
        is_match = reduce(or_, (reduce(and_, map(evaluate, clause)) for clause in candidate))
        match_count, member_count = np.count_nonzero(is_match), np.count_nonzero(is_member)
        return float(2 * np.count_nonzero(is_match & is_member) / (match_count + member_count))

    min_f1 = compute_f1(clauses) - _MAX_F1_LOSS
    while (shorter := max(_list_shorter_clauses(clauses), key=compute_f1, default=None)) and (
        compute_f1(shorter) >= min_f1
    ):
        clauses = shorter

    def move_bound(index: int, bound: float, new_bound: float) -> _Clauses:
        return [replace_bound(clause, index, bound, new_bound) for clause in clauses]

    def is_acceptable(
        index: int, bound: float, f1_score: float, rounded: float, digits: int
    ) -> bool:
        min_f1 = f1_score - _MAX_F1_LOSS_BY_DIGITS[digits]
        return compute_f1(move_bound(index, bound, rounded)) >= min_f1

    ranges = [c for clause in clauses for c in clause if isinstance(c, RangeCondition)]
    for index, bound in dict.fromkeys((c.column_index, b) for c in ranges for b in c.number_bounds):
        rounded = round_bound(bound, partial(is_acceptable, index, bound, compute_f1(clauses)))
        clauses = move_bound(index, bound, rounded)
    return clauses


def _list_shorter_clauses(clauses: _Clauses) -> Iterator[_Clauses]:
    """Yield `clauses` without one clause, one condition, or a part of one condition."""
    for index, clause in enumerate(clauses):
        before, after = clauses[:index], clauses[index + 1 :]
        if before or after:
            yield before + after
        others = [condition for other in before + after for condition in other]
        for condition in reversed(clause):
            if clause[1:]:
                yield [*before, [c for c in clause if c != condition], *after]
            for shorter in _list_shorter_conditions(condition, others):
                yield [*before, [shorter if c == condition else c for c in clause], *after]


def _list_shorter_conditions(condition: Condition, others: list[Condition]) -> Iterator[Condition]:
    """Yield `condition` without one of two bounds, or without categories that `others` list."""
    if isinstance(condition, RangeCondition) and len(condition.finite_bounds) == 2:
        yield from (replace(condition, lower=-np.inf), replace(condition, upper=np.inf))
    if isinstance(condition, CategoryCondition):
        for other in others:
            if isinstance(other, CategoryCondition) and other.column == condition.column:
                codes = tuple(code for code in condition.codes if code not in other.codes)
                if 0 < len(codes) < len(condition.codes):
                    yield replace(condition, codes=codes)


def _build_rule(
    clauses: _Clauses,
    values: np.ndarray,
    is_member: np.ndarray,
    columns_sql: Mapping[str, ColumnSql],
    messages: MessageCatalog,
) -> SegmentRule | None:
    """Format `clauses`, stating once the conditions that all share, and measure them."""
    is_match = np.any([evaluate_conjunction(clause, values) for clause in clauses], axis=0)
    if not (true_positive_count := np.count_nonzero(is_match & is_member)):
        return None
    shared = [c for c in clauses[0] if all(c in clause for clause in clauses)]
    alternatives = [[c for c in clause if c not in shared] for clause in clauses]
    sql, text = (
        format_conjunction_sql(shared, columns_sql),
        format_conjunction_text(shared, messages),
    )
    if all(alternatives):
        any_sql = " OR ".join(f"({format_conjunction_sql(a, columns_sql)})" for a in alternatives)
        any_text = messages.format("or").join(
            format_conjunction_text(alternative, messages) for alternative in alternatives
        )
        sql = f"{sql} AND ({any_sql})" if shared else any_sql
        text = messages.format("and any", shared=text, options=any_text) if shared else any_text
    return {
        "rule": sql,
        "rule_text": text,
        "rule_precision": true_positive_count / is_match.sum(),
        "rule_recall": true_positive_count / is_member.sum(),
    }


def _rebin_categories(
    sample: _BinnedSample, is_member: np.ndarray, column_indices: list[int], output_bins: np.ndarray
) -> Binner:
    """Bin each category column in `column_indices` by the rank of its categories' member rates.

    Write the bins to those columns' features in `output_bins`, and return the matching binner.
    """
    category_bins, edges = {}, sample.binner.edges.copy()
    for column_index in column_indices:
        column = sample.columns[column_index]
        if column.kind != "category":
            continue
        width = len(column.categories) + 2
        indices = to_category_indices(sample.values[column_index], width)
        row_counts = np.bincount(indices, None, width).clip(1)
        ranks = np.argsort(np.argsort(np.bincount(indices, is_member, width) / row_counts))
        category_bins[column_index] = np.floor(ranks * min(1, MAX_BIN / width))
        for feature in np.flatnonzero(sample.binner.source_columns == column_index):
            edges[feature] = np.arange(MAX_BIN)
            output_bins[:, feature] = category_bins[column_index][indices]
    return replace(sample.binner, edges=edges, category_encodings=category_bins)


def _grow_segment_tree(bins: np.ndarray, is_member: np.ndarray, features: np.ndarray) -> Tree:
    row_indices = np.flatnonzero(is_member | (np.arange(len(is_member)) < _TRAINING_ROWS))
    row_indices = row_indices[: _TRAINING_ROWS + _MAX_EXTRA_MEMBERS]
    # Members are oversampled, so reweight both classes to their shares of the whole sample.
    share, training_share = is_member.mean(), is_member[row_indices].mean()
    weights = np.where(
        is_member, share / training_share, (1 - share) / max(1 - training_share, 1e-9)
    )
    labels = np.where(is_member, 1.0, -1.0)
    return grow_tree(
        bins, labels, weights, _MAX_DEPTH, row_indices=row_indices, feature_indices=features
    )


def _prune_tree(tree: Tree) -> Tree | None:
    """Return the subtree with the best penalized F1, or None if `tree` has no split."""
    return max(
        (subtree for _, subtree in compute_pruning_path(tree) if subtree.has_split(0)),
        key=lambda subtree: (
            _select_leaves(subtree).f1_score - _LEAF_PENALTY * len(subtree.list_leaves())
        ),
        default=None,
    )


def _select_leaves(tree: Tree) -> _LeafSelection:
    """Return the one or two leaves of `tree` whose union has the best penalized F1."""
    weights = tree.weights
    member_weights = (weights + tree.label_sums) / 2
    leaves = sorted(tree.list_leaves(), key=lambda leaf: -member_weights[leaf])
    candidates = [[leaf] for leaf in leaves[:_MAX_LEAF_CANDIDATES]]
    candidates += [[leaves[0], leaf] for leaf in leaves[1 : 1 + _MAX_LEAF_CANDIDATES]]
    selections = [
        _LeafSelection(
            candidate,
            2 * member_weights[candidate].sum() / (weights[candidate].sum() + member_weights[0]),
        )
        for candidate in candidates
    ]
    scores = [f1_score - _LEAF_PENALTY * len(candidate) for candidate, f1_score in selections]
    return selections[int(np.argmax(scores))]
