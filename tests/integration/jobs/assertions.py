"""Assertions that apply to the result of any job."""

import numpy as np
import pandas as pd
import pytest
from helpers import collect_labels
from pydantic import TypeAdapter, ValidationError
from segmill.storage.format_v1 import TABLE_COLUMNS, Details, Summary
from segmill.storage.format_v1.tables import RUN_COLUMNS, SegmentRow

NO_SEGMENT = -1


def find_format_violations(declared_type, value):
    """Return the path of each undeclared, absent or mistyped key in `value`, at any depth."""
    try:
        TypeAdapter(declared_type).validate_python(value, strict=True, extra="forbid")
    except ValidationError as error:
        return [
            (violation["loc"], violation["type"])
            for violation in error.errors()
            if not (violation["type"] == "float_type" and violation["input"] is None)  # was NaN
        ]
    return []


def assert_declared_format(result, user_columns=()):
    """Assert that `result` has only the keys and columns of format 1, and `user_columns`."""
    record = result.run.record
    assert record.summary["customers"] > 0 and record.details and result.tables
    assert find_format_violations(Summary, record.summary) == []
    assert find_format_violations(Details, record.details) == []
    assert bool(result.run.segments) == ("segments" in record.tables)
    assert find_format_violations(list[SegmentRow], result.run.segments) == []
    for name, frame in result.tables.items():
        declared_columns = {*TABLE_COLUMNS[name], *RUN_COLUMNS, *user_columns}
        assert {*RUN_COLUMNS} < set(frame.columns) <= declared_columns, name


def assert_migration_matches_assignments(previous, current):
    """Assert that the migration is the pandas cross-tabulation of both runs' assignments."""
    labels = pd.concat({"old": collect_labels(previous), "new": collect_labels(current)}, axis=1)
    rows = current.tables["migration"].fillna(NO_SEGMENT).collect()
    counts = {(row.from_segment, row.to_segment): row.customers for row in rows}
    assert counts == labels.fillna(NO_SEGMENT).value_counts().to_dict()

    in_both = labels.dropna()
    expected = {
        "stayed": (in_both.old == in_both.new).sum(),
        "moved": (in_both.old != in_both.new).sum(),
        "joined": labels.old.isna().sum(),
        "left": labels.new.isna().sum(),
    }
    assert min(expected.values()) > 0, "the test's input must have every kind of migration"
    assert current.summary["migration"] == expected
    assert current.summary["previous_as_of"] == previous.summary["as_of"]


def assert_drift_matches_tables(result, previous_table, current_table):
    """Assert that each numeric feature's drift is what pandas computes from the two tables."""
    drift = result.tables["drift"].toPandas().set_index("column")
    assert sorted(drift.index) == sorted(result.summary["features"])
    assert drift.index[drift.drifted].tolist() == result.summary["drifted"]
    numeric_drift = drift[drift.kind == "number"]
    assert len(numeric_drift) > 0
    for name, row in numeric_drift.iterrows():
        before, now = previous_table[name], current_table[name]
        magnitude_before, magnitude_now = (v[v != 0].abs().median() for v in (before, now))
        expected = {
            "median_before": before.median(),
            "median_now": now.median(),
            "size_ratio": magnitude_now / magnitude_before,
            "missing_before": before.isna().mean(),
            "missing_now": now.isna().mean(),
            "stability_index": compute_stability_index(before, now),
        }
        assert row[list(expected)].to_dict() == pytest.approx(expected), name
        assert row.drifted == (expected["stability_index"] > 0.25), name


def compute_stability_index(before, now):
    """Return the population stability index on the deciles of `before`, less sampling noise."""
    edges, min_share = before.quantile(np.arange(1, 10) / 10), 0.5 / min(len(before), len(now))

    def compute_bin_shares(values):
        bins = np.where(values.isna(), 10, np.digitize(values, edges, right=True))
        return np.maximum(np.bincount(bins, minlength=11) / len(values), min_share)

    expected, actual = compute_bin_shares(before), compute_bin_shares(now)
    index = ((actual - expected) * np.log(actual / expected)).sum()
    return max(index - 10 / len(before) - 10 / len(now), 0)
