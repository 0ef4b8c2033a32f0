"""Converts the path to a tree's leaf into conditions on input columns, as SQL and as text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from segmill.algorithms.trees.binning import Binner, to_category_indices
from segmill.algorithms.trees.cart import Tree
from segmill.inputs.columns import OTHER_CATEGORY, ColumnSpec, parse_booleans
from segmill.inputs.tables import SampledTable
from segmill.messages.catalog import MessageCatalog
from segmill.messages.formatting import format_date, truncate_text
from segmill.profiling.column_sql import ColumnSql, build_table_column_sql
from segmill.profiling.units import detect_unit

_MAX_LISTED_CATEGORIES = 6  # in the text of a condition; its SQL lists all
_BOUND_DIGITS = range(2, 7)  # the significant digits that a bound may be rounded to
_MAX_MOVED_FRACTION = 0.005  # of the rows on the smaller side of a bound, by rounding it


@dataclass(frozen=True)
class Condition(ABC):
    """A predicate on `column`, which is row `column_index` of the values that it tests."""

    column: ColumnSpec
    column_index: int
    matches_missing: bool

    def evaluate(self, values: np.ndarray) -> np.ndarray:
        """Return the mask of matching rows of `values`, shape `(column_count, row_count)`."""
        cells = values[self.column_index]
        return np.where(np.isnan(cells), self.matches_missing, self._test_values(cells))

    def format_sql(self, column_sql: ColumnSql) -> str:
        """Return the condition as a Spark SQL expression."""
        expression, tests = column_sql.expression, self._format_sql_tests(column_sql)
        if tests is None:
            return f"{expression} IS NULL"
        predicate = " AND ".join(f"{expression} {test}" for test in tests or ["IS NOT NULL"])
        return f"({predicate} OR {expression} IS NULL)" if self.matches_missing else predicate

    def format_text(self, messages: MessageCatalog) -> str:
        """Return the condition as a phrase in the language of `messages`."""
        if tests := self._format_text_tests(messages):
            test = messages.format("and").join(tests)
            test += messages.format("or blank") * self.matches_missing
        else:
            test = messages.format("is blank" if self.matches_missing else "is not blank")
        column = messages.format_column(self.column.name)
        return messages.format("condition", column=column, test=test)

    @abstractmethod
    def _test_values(self, cells: np.ndarray) -> np.ndarray:
        """Return whether each of `cells` matches. The result for NaN is ignored."""

    @abstractmethod
    def _format_sql_tests(self, column_sql: ColumnSql) -> list[str] | None:
        """Return the operator and operand of each test of a non-null value; None if none passes."""

    @abstractmethod
    def _format_text_tests(self, messages: MessageCatalog) -> list[str]:
        """Return the tests as phrases; none if only whether the value is missing matters."""


@dataclass(frozen=True)
class RangeCondition(Condition):
    """`lower < value <= upper`, for a number or a whole day. An infinite bound is omitted."""

    lower: float
    upper: float
    unit: str | None = None  # from `detect_unit`

    @property
    def number_bounds(self) -> list[float]:
        """The finite bounds, unless they are dates."""
        return [bound for _, bound in self.finite_bounds if self.column.kind == "number"]

    @property
    def finite_bounds(self) -> list[tuple[str, float]]:
        """Each finite bound with its operator; none if no value is in the range."""
        bounds = ((">", self.lower), ("<=", self.upper)) if self.lower < self.upper else ()
        return [(operator, bound) for operator, bound in bounds if np.isfinite(bound)]

    def _test_values(self, cells: np.ndarray) -> np.ndarray:
        cells = np.floor(cells) if self.column.kind == "date" else cells
        return (cells > self.lower) & (cells <= self.upper)

    def _format_sql_tests(self, column_sql: ColumnSql) -> list[str] | None:
        if self.lower >= self.upper:
            return None
        if self.column.kind == "date":
            return [f"{op} DATE '{format_date(bound)}'" for op, bound in self.finite_bounds]
        # Always a float literal: Spark casts a string that is compared with an integer to integer.
        return [f"{op} {float(bound)!r}" for op, bound in self.finite_bounds]

    def _format_text_tests(self, messages: MessageCatalog) -> list[str]:
        if self.unit == "flag" and self.finite_bounds:
            answer = messages.format_category("yes" if self.upper >= 1 else "no")
            return [messages.format("is", levels=answer)]
        return [
            messages.format(f"{self.column.kind} {operator}", edge=self._format_bound(bound))
            for operator, bound in self.finite_bounds
        ]

    def _format_bound(self, bound: float) -> str:
        if self.column.kind == "date":
            return format_date(bound)
        return f"{100 * bound:.10g}%" if self.unit == "share" else f"{bound:,.15g}"


@dataclass(frozen=True)
class CategoryCondition(Condition):
    """The category's index is in `codes` or, if `is_negated`, is not in them."""

    codes: tuple[int, ...]
    is_negated: bool

    def _test_values(self, cells: np.ndarray) -> np.ndarray:
        return np.isin(cells, self.codes) != self.is_negated

    def _format_sql_tests(self, column_sql: ColumnSql) -> list[str] | None:
        literals = [key for code in self.codes for key in column_sql.category_literals[code]]
        if self.matches_missing != self.is_negated:
            literals += column_sql.missing_literals
        if not literals:
            return [] if self.is_negated else None
        return [f"{'NOT IN' if self.is_negated else 'IN'} ({', '.join(literals)})"]

    def _format_text_tests(self, messages: MessageCatalog) -> list[str]:
        if not self.codes:
            return []
        labels = self._format_categories(messages)
        text = messages.format("neither" if self.is_negated else "either").join(
            labels[code] for code in self.codes[:_MAX_LISTED_CATEGORIES]
        )
        if (omitted_count := len(self.codes) - _MAX_LISTED_CATEGORIES) > 0:
            text += messages.format("and more", count=omitted_count)
        key = "is" if not self.is_negated else "is neither" if self.codes[1:] else "is not"
        return [messages.format(key, levels=text)]

    def _format_categories(self, messages: MessageCatalog) -> list[str]:
        answers = parse_booleans(pa.array(self.column.categories, pa.string())).tolist()
        if sorted(answers) == [0, 1]:
            return [messages.format_category("yes" if answer else "no") for answer in answers]
        return list(map(truncate_text, self.column.categories))


class PooledColumns(NamedTuple):
    """Columns without their rare categories, and the values recoded to match."""

    columns: tuple[ColumnSpec, ...]
    values: np.ndarray  # (column_count, row_count)


@dataclass(frozen=True)
class _Interval:
    """The intersection of the splits on one column: `lower < value <= upper`."""

    lower: float = -np.inf
    upper: float = np.inf
    matches_missing: bool | None = None  # None if the training rows had no missing value


def build_leaf_conditions(
    tree: Tree, leaf: int, binner: Binner, columns: Sequence[ColumnSpec], values: np.ndarray
) -> list[Condition]:
    """Return one condition for each column that `tree` splits on between its root and `leaf`.

    `binner` is the one that binned `values`, shape `(column_count, row_count)`, for the tree.
    """
    intervals: dict[int, _Interval] = {}
    for node, goes_right in _find_path(leaf):
        feature, threshold = tree.features[node], tree.thresholds[node]
        column_index, edge = int(binner.source_columns[feature]), binner.edges[feature, threshold]
        interval = intervals.get(column_index, _Interval())
        if goes_right:
            interval = replace(interval, lower=max(interval.lower, edge))
        else:
            interval = replace(interval, upper=min(interval.upper, edge))
        # Only a column with missing values is binned into two features.
        if (binner.source_columns == column_index).sum() > 1:
            passes_split = (binner.missing_bins[feature] > threshold) == goes_right
            matches_missing = bool(passes_split and interval.matches_missing is not False)
            interval = replace(interval, matches_missing=matches_missing)
        intervals[column_index] = interval
    return [
        _build_range_condition(columns[index], index, values[index], interval)
        if (encoding := binner.category_encodings.get(index)) is None
        else _build_category_condition(columns[index], index, values[index], interval, encoding)
        for index, interval in intervals.items()
    ]


def round_bound(bound: float, is_acceptable: Callable[[float, int], bool]) -> float:
    """Return the shortest rounding for which `is_acceptable(rounded, digits)`, or else `bound`."""
    roundings = ((float(f"{bound:.{digits}g}"), digits) for digits in _BOUND_DIGITS)
    return next((rounded for rounded, digits in roundings if is_acceptable(rounded, digits)), bound)


def replace_bound(
    conditions: Sequence[Condition], column_index: int, old_bound: float, new_bound: float
) -> list[Condition]:
    """Return `conditions` with one bound of one column moved."""
    return [
        replace(
            c,
            lower=new_bound if c.lower == old_bound else c.lower,
            upper=new_bound if c.upper == old_bound else c.upper,
        )
        if isinstance(c, RangeCondition) and c.column_index == column_index
        else c
        for c in conditions
    ]


def round_bounds(conditions: list[Condition], values: np.ndarray) -> list[Condition]:
    """Return `conditions` with the shortest bounds that divide `values` nearly as before."""
    for condition in [c for c in conditions if isinstance(c, RangeCondition)]:
        for bound in condition.number_bounds:
            cells = values[condition.column_index]
            rounded = round_bound(bound, partial(_moves_few_rows, cells, bound))
            conditions = replace_bound(conditions, condition.column_index, bound, rounded)
    return conditions


def evaluate_conjunction(conditions: Sequence[Condition], values: np.ndarray) -> np.ndarray:
    """Return the mask of the rows of `values` that meet all of `conditions`."""
    is_match = np.ones(values.shape[1], bool)
    for condition in conditions:
        is_match &= condition.evaluate(values)
    return is_match


def build_columns_sql(
    conjunctions: Sequence[Sequence[Condition]], table: SampledTable | None
) -> dict[str, ColumnSql]:
    """Return the SQL that reads each column of `table` that `conjunctions` test, by name."""
    columns = {c.column.name: c.column for conditions in conjunctions for c in conditions}
    return {name: build_table_column_sql(column, table) for name, column in columns.items()}


def format_conjunction_sql(
    conditions: Sequence[Condition], columns_sql: Mapping[str, ColumnSql]
) -> str:
    """Return the SQL that requires all of `conditions`, or "" if there are none."""
    return " AND ".join(c.format_sql(columns_sql[c.column.name]) for c in conditions)


def format_conjunction_text(conditions: Sequence[Condition], messages: MessageCatalog) -> str:
    """Return the phrase that requires all of `conditions`, or "" if there are none."""
    return messages.format("and").join(condition.format_text(messages) for condition in conditions)


def pool_rare_categories(
    columns: Sequence[ColumnSpec], values: np.ndarray, min_count: int
) -> PooledColumns:
    """Recode categories with fewer than `min_count` rows as other, so that no rule names them.

    `values` has shape `(column_count, row_count)`, and is copied.
    """
    pooled_values, pooled_columns = values.copy(), []
    for column, codes in zip(columns, pooled_values, strict=True):
        if column.categories:
            known_codes = codes[codes >= 0].astype(np.int64)
            counts = np.bincount(known_codes, minlength=len(column.categories))
            # Categories are ordered by descending frequency, so the rare ones are a suffix.
            frequent_count = int(np.argmax(np.append(counts, 0) < min_count))
            codes[codes >= frequent_count] = OTHER_CATEGORY
            if not frequent_count:
                codes[:] = OTHER_CATEGORY
            column = column.limit_categories(frequent_count)
        pooled_columns.append(column)
    return PooledColumns(tuple(pooled_columns), pooled_values)


def _find_path(node: int) -> list[tuple[int, bool]]:
    """Return each ancestor of `node`, root first, and whether the path takes its right child."""
    path = []
    while node:
        parent = (node - 1) // 2
        path.append((parent, node % 2 == 0))
        node = parent
    return path[::-1]


def _moves_few_rows(cells: np.ndarray, bound: float, rounded: float, digits: int) -> bool:
    below_count = np.count_nonzero(cells <= bound)
    tolerance = _MAX_MOVED_FRACTION * min(below_count, np.count_nonzero(cells > bound))
    return bool(abs(np.count_nonzero(cells <= rounded) - below_count) <= tolerance)


def _build_range_condition(
    column: ColumnSpec, index: int, cells: np.ndarray, interval: _Interval
) -> RangeCondition:
    present = cells[~np.isnan(cells)]
    has_unit = column.kind == "number" and len(present)
    unit = detect_unit(column.name, present, present.mean(), present.std()) if has_unit else None
    matches_missing = bool(interval.matches_missing)
    return RangeCondition(column, index, matches_missing, interval.lower, interval.upper, unit)


def _build_category_condition(
    column: ColumnSpec, index: int, codes: np.ndarray, interval: _Interval, encoding: np.ndarray
) -> CategoryCondition:
    """`interval` applies to `encoding`, shape `(category_count + 2,)`."""
    in_interval = (encoding > interval.lower) & (encoding <= interval.upper)
    *category_matches, is_negated, matches_missing = in_interval.tolist()
    counts = np.bincount(to_category_indices(codes, len(encoding)), minlength=len(encoding))
    # Other categories cannot be listed, so if they match, list the categories that do not.
    # If there are none, list those that match, unless that is much longer.
    if not counts[-2]:
        match_count = sum(category_matches)
        is_negated = match_count > max(2, len(category_matches) - match_count)
    listed = tuple(code for code, is_match in enumerate(category_matches) if is_match != is_negated)
    return CategoryCondition(
        column, index, bool(matches_missing and counts[-1]), listed, is_negated
    )
