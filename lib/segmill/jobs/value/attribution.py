"""The points that make up one customer's score, and what would reach the next tier."""

from dataclasses import replace
from typing import Any

import numpy as np

from segmill.inputs.blocks import Block
from segmill.jobs.common.attribution import Attribution, format_segment
from segmill.jobs.value.model import ValueModel
from segmill.messages.formatting import format_date, format_number
from segmill.reporting.run_view import RunView

_BISECTION_STEPS = 60  # about the precision of a float


def attribute_value(model: ValueModel, customer: Block, run: RunView) -> Attribution:
    """Return each indicator's points, which sum to the score."""
    prediction, messages = model.predict(customer), run.messages
    tier, score = int(model.segment_numbers[prediction.clusters[0]]), float(prediction.scores[0])
    points = model.weights * model.scaler.transform(customer.features)[:, 0]
    metrics: dict[str, Any] = {"score": score, "points_to_next_tier": None}
    column = messages.format_column(model.schema.names[points.argmax()])
    findings = [
        messages.format(
            "explain score",
            score=format_number(score),
            points=format_number(points.max()),
            column=column,
        )
    ]
    if tier > 1 and (bounds := model.score_bounds) is not None:
        metrics["points_to_next_tier"] = gap = float(bounds[tier - 2] - score)
        name = format_segment(run, tier - 1)
        findings.append(messages.format("explain next tier", points=format_number(gap), name=name))
    targets = [
        format_date(target) if column.kind == "date" and not np.isnan(target) else target
        for column, target in zip(
            model.schema.features, _find_targets(model, customer, tier), strict=True
        )
    ]
    columns = {"weight": model.weights, "points": points, "value_for_next_tier": targets}
    return Attribution(columns, metrics, findings, points)


def _find_targets(model: ValueModel, customer: Block, tier: int) -> np.ndarray:
    """Return the value at which each indicator alone gives a higher tier; NaN if none does.

    The search ends at the best end of the indicator's scale.
    """
    scaler, count = model.scaler, customer.feature_count
    values = customer.features[:, 0]
    current = np.where(np.isnan(values), scaler.fill_values, values)
    variants = customer[np.zeros(count, np.int64)]

    def reaches_higher_tier(candidates: np.ndarray) -> np.ndarray:
        features = np.where(np.eye(count, dtype=bool), candidates, current[:, None])
        clusters = model.predict(replace(variants, values=features)).clusters
        return model.segment_numbers[clusters] < tier

    insufficient, sufficient = current, scaler.best_raw_values
    is_reachable = reaches_higher_tier(sufficient)
    for _ in range(_BISECTION_STEPS):
        middle = (insufficient + sufficient) / 2
        is_sufficient = reaches_higher_tier(middle)
        insufficient = np.where(is_sufficient, insufficient, middle)
        sufficient = np.where(is_sufficient, middle, sufficient)
    return np.where(is_reachable, sufficient, np.nan)
