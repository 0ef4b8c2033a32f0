"""Compares an input with an earlier run's: drift, and changes too large to publish."""

from collections.abc import Sequence
from datetime import date
from typing import get_type_hints

import numpy as np
import pyarrow as pa

from segmill.algorithms.metrics.drift import DRIFT_THRESHOLD, ReferenceDistribution
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block
from segmill.jobs.common.model import Model
from segmill.messages.formatting import format_number
from segmill.storage.format_v1.tables import DriftRow

MIN_COUNT_RATIO = 0.7  # to the previous run's count; a partial export usually falls below it
MAX_COUNT_RATIO = 3.0
_MAX_SCALE_RATIO = 8.0  # seasons change a median by less, and a change of unit by 10 or more
_MAX_MISSING_RATE_INCREASE = 0.4
_MAX_EMPTY_COLUMN_INCREASE = 0.05
_MAX_REPORTED_VIOLATIONS = 5

_ARROW_TYPES = {str: pa.string(), float: pa.float64(), bool: pa.bool_()}
DRIFT_SCHEMA = pa.schema({name: _ARROW_TYPES[t] for name, t in get_type_hints(DriftRow).items()})


def compute_drift(model: Model, sample: Block) -> list[DriftRow]:
    """Compare each feature of `sample` with the data that `model` was fitted on, if possible."""
    if not model.has_comparable_reference:
        return []
    reference = model.reference
    assert reference is not None
    current = ReferenceDistribution.from_values(
        sample.features, model.schema.category_counts > 0, reference
    )
    stability_indices = reference.compute_stability_index(current)
    return [
        {
            "column": column.name,
            "kind": column.kind,
            "stability_index": float(stability_indices[i]),
            # Dates advance by nature.
            "drifted": bool(stability_indices[i] > DRIFT_THRESHOLD and column.kind != "date"),
            "median_before": float(reference.medians[i]),
            "median_now": float(current.medians[i]),
            "size_ratio": (
                float(current.median_magnitudes[i] / reference.median_magnitudes[i])
                if column.kind == "number"
                else np.nan
            ),
            "missing_before": float(reference.missing_rates[i]),
            "missing_now": float(current.missing_rates[i]) if len(sample) else 1.0,
        }
        for i, column in enumerate(model.schema.features)
    ]


def find_column_violations(drift: Sequence[DriftRow]) -> list[str]:
    """Describe each feature that has gone missing or changed its unit."""
    return [
        violation
        for row in drift
        for violation in find_missing_violations(
            row["column"], row["missing_before"], row["missing_now"]
        )
        or find_scale_violations(f"'{row['column']}'", row["size_ratio"])
    ]


def find_missing_violations(column_name: str, previous_rate: float, rate: float) -> list[str]:
    """Describe a large rise in a column's missing `rate`, or a column that has become empty."""
    has_become_empty = rate == 1 and previous_rate + _MAX_EMPTY_COLUMN_INCREASE < 1
    if rate - previous_rate > _MAX_MISSING_RATE_INCREASE or has_become_empty:
        return [f"'{column_name}' is missing in {rate:.0%} of rows, previously {previous_rate:.0%}"]
    return []


def find_scale_violations(subject: str, ratio: float) -> list[str]:
    """Describe a `ratio` of new to previous magnitude that suggests a change of unit."""
    if ratio > _MAX_SCALE_RATIO or ratio < 1 / _MAX_SCALE_RATIO:
        return [
            f"{subject} is {format_number(ratio)} times its previous magnitude, expected "
            f"1/{_MAX_SCALE_RATIO:g} to {_MAX_SCALE_RATIO:g} (a change of unit?)"
        ]
    return []


def check_input_changes(violations: Sequence[str], reference_date: date) -> None:
    """Raise `InputError` for any `violations` against the run of `reference_date`."""
    if violations:
        raise InputError(
            f"Input validation failed against the run as of {reference_date}: "
            f"{'; '.join(violations[:_MAX_REPORTED_VIOLATIONS])}. No tables were written. "
            f"Fix the input, or pass {format_option('accept_changes', True)}."
        )
