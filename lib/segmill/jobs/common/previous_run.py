"""The run that a new one starts from, applied to the new input's sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from segmill.inputs.blocks import Block
from segmill.inputs.tables import SampledTable
from segmill.jobs.common.input_checks import (
    check_input_changes,
    compute_drift,
    find_column_violations,
)
from segmill.jobs.common.job import JobRequest
from segmill.jobs.common.model import Model, build_output_table
from segmill.jobs.common.run import Run
from segmill.storage.format_v1.tables import DriftRow

_MAX_RESCORED_ROWS = 30_000  # they are broadcast to the join that counts the migration


@dataclass(frozen=True)
class PreviousRun:
    """The previous run, its model, and the new sample as that model decodes it.

    `drift` and `rescored` use the model of the request's baseline, if it has one. `rescored` has
    the `customer_id` and `segment` that this model gives to a sample of the new input.
    """

    run: Run
    model: Model
    sample: Block
    drift: list[DriftRow]
    rescored: pa.Table

    @cached_property
    def user_names(self) -> dict[int, str]:
        """The user's names. If the model does not record them, earlier runs are read."""
        model = self.run.model
        if model.user_names is not None:
            return model.user_names
        option_names: set[str] = set()
        run: Run | None = self.run
        while run:
            option_names.update(run.record.options["names"].values())
            run = None if run.record.options["fresh"] else run.load_baseline()
        return {
            number: name for number, name in model.segment_names.items() if name in option_names
        }

    def find_clusters(self, id_hashes: np.ndarray) -> np.ndarray:
        """Return the previous model's cluster for each sampled customer; 0 if it has none."""
        if not len(self.sample):
            return np.zeros(len(id_hashes), np.int64)
        indices = np.searchsorted(self.sample.id_hashes, id_hashes).clip(max=len(self.sample) - 1)
        clusters = self.model.predict(self.sample).clusters
        return np.where(self.sample.id_hashes[indices] == id_hashes, clusters[indices], 0)


def check_against_previous(
    request: JobRequest[Any], apply_model: Callable[[Model], tuple[Model, Block]]
) -> PreviousRun | None:
    """Return the request's previous run, after checking the new input's features against it.

    `apply_model` returns the previous model as it applies to the new input, and the new sample.
    """
    run, options = request.previous, request.options
    if run is None:
        return None
    model, sample = apply_model(run.model)
    reference = request.baseline or run
    baseline = (model, sample) if reference is run else apply_model(reference.model)
    drift = compute_drift(*baseline)
    if not options.accept_changes:
        check_input_changes(find_column_violations(drift), reference.record.as_of)
    return PreviousRun(run, model, sample, drift, _rescore_sample(*baseline))


def _rescore_sample(model: Model, sample: Block) -> pa.Table:
    head = sample.limit_rows(_MAX_RESCORED_ROWS)
    clusters = model.predict(head).clusters if len(head) else np.empty(0, np.int64)
    return build_output_table(head.ids, {"segment": model.segment_numbers[clusters]})


def check_table_against_previous(
    request: JobRequest[Any], table: SampledTable
) -> PreviousRun | None:
    """As `check_against_previous`, for a `table` with one row per customer."""
    return check_against_previous(request, lambda model: (model, table.decode_sample(model.schema)))
