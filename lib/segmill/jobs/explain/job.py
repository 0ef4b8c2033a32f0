"""Scores one customer with a run's model, and says what each feature contributes."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isclose
from typing import Any

import numpy as np
from pyspark.sql import functions as F

from segmill.errors import InputError, format_option
from segmill.inputs.columns import ColumnSpec
from segmill.inputs.sources import Input
from segmill.jobs.common.attribution import format_segment
from segmill.jobs.common.job import JobRegistry
from segmill.jobs.common.run import Run
from segmill.jobs.explain.lookup import compute_percentiles, find_customer, normalize_id
from segmill.messages.formatting import format_date
from segmill.options.jobs.assign import ScoringOptions
from segmill.options.parsing import parse_options
from segmill.profiling.profiles import OTHER_LABEL
from segmill.reporting.run_view import RunView
from segmill.storage.json_values import convert_to_json_value

# A model keeps its own copy of these, so that it does not depend on the address table.
_MODEL_OPTION_NAMES = ("addresses", "levels")
_STORED_TOLERANCE = 1e-4  # covers float32 columns, and another CPU's rounding


@dataclass(frozen=True)
class Explanation:
    """One customer's metrics and findings in `summary`, and a row per feature. Both are JSON."""

    summary: dict[str, Any]
    rows: list[dict[str, Any]]


def explain_customer(
    run: Run,
    registry: JobRegistry,
    customer_id: object,
    data: Input | None,
    overrides: Mapping[str, Any],
) -> Explanation:
    """Explain the customer's row of `data`, which defaults to the run's input."""
    model, customer_id = run.model, normalize_id(customer_id)
    data = _get_recorded_input(run) if data is None else data
    options = _inherit_options(run, overrides)
    model, scoring_input = model.plan_scoring(data, options).read()
    customer = find_customer(scoring_input, customer_id)
    view = RunView.from_record(run.record, run.segments)
    attribute_result = registry[model.job].attribute_function
    assert attribute_result is not None  # every job with a model has one
    attribution = attribute_result(model, customer, view)

    segment = int(model.segment_numbers[model.predict(customer).clusters[0]])
    name, is_imputed = format_segment(view, segment), bool(model.flag_imputed_rows(customer)[0])
    summary = {
        "customer_id": customer_id,
        "as_of": run.record.as_of.isoformat(),
        "segment": segment,
        "name": name,
        "mostly_imputed": is_imputed,
        **attribution.metrics,
    }
    findings = [view.messages.format("explain lead", **summary), *attribution.findings]
    findings += [view.messages.format("explain imputed")] * is_imputed
    findings += _compare_with_run(run, view, summary)

    features, values = model.schema.features, customer.features[:, 0]
    columns: dict[str, Any] = {
        "feature": [column.name for column in features],
        "value": list(map(_decode_value, features, values)),
        "imputed": np.isnan(values),
        "segment_typical": [_find_typical_value(view, segment, column) for column in features],
        "percentile": compute_percentiles(scoring_input, customer),
        **attribution.columns,
    }
    sort_keys = np.zeros(len(values)) if attribution.sort_keys is None else attribution.sort_keys
    rows = [
        {key: cells[index] for key, cells in columns.items()}
        for index in np.argsort(-sort_keys, kind="stable")
    ]
    return Explanation(
        convert_to_json_value(summary | {"findings": findings}), convert_to_json_value(rows)
    )


def _is_reopenable(location: str) -> bool:
    """A run records neither a DataFrame nor a database's credentials."""
    return location not in ("the input", "a DataFrame") and not location.startswith("jdbc:")


def _get_recorded_input(run: Run) -> str:
    if not _is_reopenable(run.record.input):
        raise InputError(
            "The run read a DataFrame or a database, which it cannot open again. Pass those rows: "
            "as --input to the command, or as the second argument in Python."
        )
    return run.record.input


def _inherit_options(run: Run, overrides: Mapping[str, Any]) -> ScoringOptions:
    """Return the reading options of `run`, except its defaults, with `overrides` applied."""
    defaults = ScoringOptions().model_dump()
    inherited = {
        name: value
        for name, value in run.record.options.items()
        if name in defaults and name not in _MODEL_OPTION_NAMES and value != defaults[name]
    }
    joins = [join for join in inherited.get("join", []) if _is_reopenable(join["input"])]
    inherited |= {
        "join": joins if run.model.scores_joined_columns else [],
        "as_of": run.record.as_of,
    }
    overrides = {name: value for name, value in overrides.items() if value is not None}
    if "as_of" in overrides:
        raise InputError(f"{format_option('as_of')} is the run's. Select the run by its date.")
    return parse_options(ScoringOptions, inherited | overrides)


def _compare_with_run(run: Run, view: RunView, summary: Mapping[str, Any]) -> list[str]:
    """Return a sentence if the run stored another result for the customer, or none."""
    is_customer = F.col("customer_id").cast("string") == F.lit(summary["customer_id"])
    if not (row := run.get_table("assignments").where(is_customer).head()):
        return [view.messages.format("explain new")]
    stored = row.asDict()
    # With density merging, `distance` is measured from another center than the stored one.
    names = [n for n in stored if n != "distance" and isinstance(summary.get(n), int | float)]
    if all(
        isclose(stored[n], summary[n], rel_tol=_STORED_TOLERANCE)
        for n in names
        if stored[n] is not None
    ):
        return []
    return [view.messages.format("explain changed", name=format_segment(view, row["segment"]))]


def _decode_value(column: ColumnSpec, value: float | None) -> float | str | None:
    if value is None or np.isnan(value):
        return None
    if column.kind == "category":
        return column.categories[int(value)] if value >= 0 else OTHER_LABEL
    return format_date(value) if column.kind == "date" else value


def _find_typical_value(view: RunView, number: int, column: ColumnSpec) -> float | str | None:
    """Return the segment's median or commonest category, unless the group is too small to show."""
    segment = next((row for row in view.segments if row["segment"] == number), None)
    if not (entry := segment and view.get_entry(segment, column.name)):
        return None
    if column.kind == "category":
        return max(entry["shares"], key=entry["shares"].__getitem__, default=None)
    return _decode_value(column, entry["median"])
