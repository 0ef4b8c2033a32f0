"""Why a customer has their chance of leaving."""

import numpy as np

from segmill.inputs.blocks import Block
from segmill.jobs.churn.model import ChurnModel, to_probabilities
from segmill.jobs.common.attribution import Attribution
from segmill.messages.formatting import format_percent
from segmill.reporting.run_view import RunView


def attribute_churn(model: ChurnModel, customer: Block, run: RunView) -> Attribution:
    """Return each column's effect. With `base_log_odds`, the effects sum to the log-odds."""
    prediction, messages = model.predict(customer), run.messages
    effects = model.compute_contributions(customer.features)[0]
    probability = float(prediction.probabilities[0])
    metrics = {"churn_probability": probability, "base_log_odds": model.base_log_odds}
    base_probability = float(to_probabilities(np.array(model.base_log_odds)))
    findings = [
        messages.format(
            "explain chance",
            value=format_percent(probability),
            base=format_percent(base_probability),
        )
    ]
    for key, signed_effects in (("explain raises", effects), ("explain lowers", -effects)):
        if signed_effects.max() > 0:
            column = messages.format_column(model.schema.names[signed_effects.argmax()])
            findings.append(messages.format(key, column=column))
    if prediction.has_churned[0]:
        findings = []  # a chance of leaving would mislead
    return Attribution({"effect": effects}, metrics, findings, effects)
