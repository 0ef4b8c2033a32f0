"""Compares a finished run with the run before it, or with the run that it would replace."""

from segmill.jobs.common.input_checks import (
    MAX_COUNT_RATIO,
    MIN_COUNT_RATIO,
    find_missing_violations,
    find_scale_violations,
)
from segmill.jobs.common.model import Model
from segmill.jobs.common.run import Run
from segmill.storage.format_v1 import Summary

_MAX_REJECT_RATE_INCREASE = 0.15


def find_run_violations(earlier: Run, run: Run) -> list[str]:
    """Describe how `run` differs from `earlier`, an earlier date's run or the one it replaces.

    A replacement may have more customers, since it may be correcting a partial input.
    """
    before, now = earlier.record.summary, run.record.summary
    is_replacement = earlier.record.as_of == run.record.as_of
    violations = find_customer_count_violations(before, now, may_grow=is_replacement)
    violations += find_quality_violations(before, now)
    if is_replacement:  # an earlier date's features are checked before the fit
        violations += _find_feature_violations(earlier.model, run.model)
    return violations


def find_count_violations(
    subject: str, previous_count: int, count: int, may_grow: bool = False
) -> list[str]:
    """Describe a `count` far below `previous_count` or, unless `may_grow`, far above it."""
    min_count, max_count = MIN_COUNT_RATIO * previous_count, MAX_COUNT_RATIO * previous_count
    if min_count <= count and (may_grow or count <= max_count):
        return []
    expected = f"at least {min_count:,.0f}" if may_grow else f"{min_count:,.0f} to {max_count:,.0f}"
    return [f"the {subject} is {count:,}, expected {expected} (previously {previous_count:,})"]


def find_customer_count_violations(
    previous: Summary, current: Summary, may_grow: bool = False
) -> list[str]:
    """Describe a change in the number of customers, assigned or rejected."""
    previous_count, count = (s["customers"] + s["rejected"] for s in (previous, current))
    return find_count_violations("customer count", previous_count, count, may_grow)


def find_rate_violations(description: str, previous_rate: float, rate: float) -> list[str]:
    """Describe a rise in the share of rows that meet `description`, such as "are rejected"."""
    if rate - previous_rate > _MAX_REJECT_RATE_INCREASE:
        return [f"{rate:.0%} of rows {description}, previously {previous_rate:.0%}"]
    return []


def find_id_type_violations(previous: Summary, current: Summary) -> list[str]:
    """Describe a change of id type, if both runs recorded theirs."""
    if previous.get("id_type", current["id_type"]) == current["id_type"]:
        return []
    return [f"the id type is {current['id_type']}, previously {previous['id_type']}"]


def find_quality_violations(previous: Summary, current: Summary) -> list[str]:
    """Describe a rise in the reject rate, and a change of id type."""
    previous_rate, rate = (
        s["rejected"] / (s["customers"] + s["rejected"]) for s in (previous, current)
    )
    violations = find_rate_violations("are rejected", previous_rate, rate)
    return violations + find_id_type_violations(previous, current)


def _find_feature_violations(previous: Model, current: Model) -> list[str]:
    """Describe each feature of both models that has gone missing or changed its unit."""
    before, now = previous.reference, current.reference
    assert before is not None and now is not None
    previous_indices = {column.name: i for i, column in enumerate(previous.schema.features)}
    violations = []
    for index, column in enumerate(current.schema.features):
        if (previous_index := previous_indices.get(column.name)) is None:
            continue
        violations += find_missing_violations(
            column.name, before.missing_rates[previous_index], now.missing_rates[index]
        )
        if column.kind == previous.schema.features[previous_index].kind == "number":
            ratio = now.median_magnitudes[index] / before.median_magnitudes[previous_index]
            violations += find_scale_violations(f"'{column.name}'", ratio)
    return violations
