"""Why a meter is in one segment rather than the next most similar."""

import numpy as np

from segmill.inputs.blocks import Block
from segmill.jobs.common.attribution import Attribution, find_runner_up, format_segment
from segmill.jobs.load.model import LoadModel
from segmill.reporting.run_view import RunView


def attribute_load(model: LoadModel, meter: Block, run: RunView) -> Attribution:
    """Compare the similarity to both centers, and find the hour that adds most to the lead."""
    prediction = model.predict(meter)
    point, segment = prediction.points[:, 0], int(model.segment_numbers[prediction.clusters[0]])
    assigned_index, other_index = find_runner_up(
        point, model.centers, model.segment_numbers[1:], segment
    )
    similarities = model.centers @ point
    metrics = {"similarity": float(similarities[assigned_index])}
    if other_index is None:
        return Attribution({}, metrics, [])
    leads = point * (model.centers[assigned_index] - model.centers[other_index])
    slot_hours = np.arange(model.grid.slot_count) * model.grid.interval_minutes // 60
    hour = np.bincount(slot_hours, leads.reshape(model.factor_shape).sum(axis=1)).argmax()
    runner_up = int(model.segment_numbers[1 + other_index])
    finding = run.messages.format(
        "explain similarity",
        value=f"{similarities[assigned_index]:.3f}",
        other=f"{similarities[other_index]:.3f}",
        name=format_segment(run, runner_up),
        time=f"{hour:02}:00",
    )
    metrics |= {"runner_up": runner_up, "runner_up_similarity": float(similarities[other_index])}
    return Attribution({}, metrics, [finding])
