"""Finds the entries of a profile that are redundant with a stronger one."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from segmill.inputs.blocks import FeatureSchema
from segmill.profiling.profiles import MISSING_LABEL, OTHER_LABEL
from segmill.storage.format_v1.tables import ProfileEntry

_MIN_CORRELATION = 0.85  # the other column then adds under 30% of new variance
_SAMPLE_ROWS = 2000
_MAX_COMPARED_ENTRIES = 24  # weaker ones reach neither a name nor a card


def mark_redundant_entries(
    profiles: Mapping[int, Sequence[ProfileEntry]], schema: FeatureSchema, sample_values: np.ndarray
) -> dict[int, list[ProfileEntry]]:
    """Return `profiles`, where each entry that repeats an earlier one names it in `repeats`.

    Two entries are redundant if their columns' ranks, or membership in their categories,
    correlate over all customers. `sample_values` has shape `(column_count, row_count)`.
    """
    column_indices = {name: index for index, name in enumerate(schema.names)}

    @cache
    def encode_column(name: str, category: str | None) -> np.ndarray:
        column, values = schema.columns[column_indices[name]], sample_values[column_indices[name]]
        values = values[:_SAMPLE_ROWS]
        if column.kind != "category":
            ordered = np.sort(values[~np.isnan(values)])
            ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
            values = np.where(np.isnan(values), len(ordered), ranks)
        elif category in column.categories:
            values = values == column.categories.index(category)
        else:
            values = {MISSING_LABEL: np.isnan(values), OTHER_LABEL: values < 0, None: values < -1}[
                category
            ]
        deviations = values - values.mean()
        return deviations / (np.linalg.norm(deviations) or 1.0)

    def mark_profile(profile: Sequence[ProfileEntry]) -> list[ProfileEntry]:
        marked, vectors = [entry.copy() for entry in profile], dict[str, np.ndarray]()
        # A feature is never dropped in favor of a column that is only described.
        for entry in sorted(marked[:_MAX_COMPARED_ENTRIES], key=lambda entry: not entry["used"]):
            if entry["column"] in column_indices:
                vector = encode_column(entry["column"], entry.get("level"))
                matches = (
                    n for n, other in vectors.items() if abs(vector @ other) > _MIN_CORRELATION
                )
                if (name := next(matches, None)) is None:
                    vectors[entry["column"]] = vector
                else:
                    entry["repeats"] = name
        return marked

    return {segment: mark_profile(profile) for segment, profile in profiles.items()}
