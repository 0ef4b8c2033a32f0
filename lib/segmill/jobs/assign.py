"""`assign`: scores customers or meters with a fitted model of any job, in one pass."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from pyspark.sql import DataFrame

from segmill.errors import EmptyInputError, InputError, format_option
from segmill.inputs.blocks import BottomKSample
from segmill.inputs.ids import check_unique_ids
from segmill.inputs.scoring_input import ScoringInput
from segmill.inputs.sources import get_session
from segmill.jobs.common.assignment import AssignmentPass, BlockAssigner
from segmill.jobs.common.description import InputDescription
from segmill.jobs.common.finalize import build_segmentation_run
from segmill.jobs.common.input_checks import (
    MIN_COUNT_RATIO,
    check_input_changes,
    compute_drift,
    find_column_violations,
)
from segmill.jobs.common.job import Job, JobRequest, Plan, list_segmentation_tables
from segmill.jobs.common.migration import compute_migration
from segmill.jobs.common.model import Model, ScoringPlan
from segmill.jobs.common.output import JobOutput, RunFragment
from segmill.jobs.common.run import Run
from segmill.jobs.common.run_checks import find_customer_count_violations, find_quality_violations
from segmill.jobs.common.run_store import RunStore
from segmill.jobs.common.segment_rows import build_segment_row, profile_segments
from segmill.options.jobs.assign import AssignOptions
from segmill.progress import log_progress
from segmill.storage.format_v1 import Summary
from segmill.storage.format_v1.tables import DriftRow, SegmentAction

_SAMPLE_VALUES = 200_000
_MIN_SAMPLE_ROWS = 2000
_MIN_ROWS_TO_CHECK = 100  # fewer customers say little about units or missing rates
_MIN_NEW_CUSTOMER_RATIO = 1 / 500  # a smaller magnitude suggests kWh read as MWh, not newness


@dataclass(frozen=True)
class AssignPlan(Plan[AssignOptions]):
    """`model_run` is the run whose model is applied."""

    model_run: Run
    scoring: ScoringPlan

    @property
    def tables(self) -> Sequence[str]:
        """The run stores a copy of the model, with its side tables."""
        side_tables = self.model_run.model.build_side_tables()
        return [*super().tables, *(name for name in side_tables if name in self.model_run.tables)]

    @property
    def has_row_number_ids(self) -> bool:
        return not self.options.id and self.model_run.model.uses_row_numbers

    def describe_input(self) -> InputDescription:
        return self.scoring.description


def plan_assign(request: JobRequest[AssignOptions]) -> AssignPlan:
    """Find the model, and open the input for it."""
    model_run = _find_model_run(request)
    return AssignPlan(
        request, model_run, model_run.model.plan_scoring(request.data, request.options)
    )


def run_assign(plan: AssignPlan) -> Run:
    """Score every row, and report drift from the model's training data."""
    options, model_record = plan.options, plan.model_run.record
    model, scoring_input = plan.scoring.read()
    log_progress(f"Assigning with the {model.job} model as of {model_record.as_of}")
    assignment = _assign_rows(model, scoring_input, options.id or model.id_name)

    sample = assignment.aggregate.job.block
    drift = compute_drift(model, sample)
    if len(sample) >= _MIN_ROWS_TO_CHECK and not options.accept_changes:
        _check_features(plan, drift, assignment)

    fragment = _summarize_model_run(plan.model_run, scoring_input)
    output = JobOutput(
        scoring_input.source, scoring_input.schema, sample, model, assignment, fragment
    )
    profiles = profile_segments(output)
    actions = {
        row["segment"]: SegmentAction(
            action=row.get("action"), action_evidence=row.get("action_evidence")
        )
        for row in plan.model_run.segments
    }
    segments = [
        build_segment_row(output, profiles, number, model.segment_names.get(number, str(number)))
        for number in profiles.by_segment
    ]
    for row in segments:
        row.update(actions.get(row["segment"], {"action": None}))  # type: ignore[typeddict-item]
    return build_segmentation_run(plan, output, profiles, segments, drift)


def _find_model_run(request: JobRequest[AssignOptions]) -> Run:
    """Return the run given; else that of `model_as_of`, or the latest up to `as_of`."""
    options = request.options
    if isinstance(run := getattr(options.model, "run", None), Run):  # a Result
        return run
    if not isinstance(options.model, str | os.PathLike):
        raise InputError(
            f"{format_option('model')} is a {type(options.model).__name__}, expected a "
            "destination or a Result."
        )
    store = RunStore.from_location(get_session(request.data), options.model, request.registry)
    if options.model_as_of:
        return store.read_run(options.model_as_of)
    state = store.read_state()
    model_date = state.find_latest_date(options.as_of)
    if state.committed_runs and not model_date:
        earliest_date = str(min(state.committed_runs))
        raise InputError(
            f"Every model at {store.destination} is later than "
            f"{format_option('as_of', str(options.as_of))}. "
            f"To use one anyway, pass {format_option('model_as_of', earliest_date)}."
        )
    return store.read_latest_run(state, model_date) or store.read_run(model_date)


def _assign_rows(
    model: Model, scoring_input: ScoringInput, id_name: str | None
) -> AssignmentPass[BottomKSample]:
    """Assign every row, and draw a sample in the same pass."""
    assert model.reference is not None
    origin = np.zeros(len(scoring_input.schema.columns))
    origin[: model.schema.feature_count] = np.nan_to_num(model.reference.medians)
    sample_size = max(_MIN_SAMPLE_ROWS, _SAMPLE_VALUES // len(origin))

    def check_ids(candidate_hashes: np.ndarray) -> None:
        if scoring_input.id_frame is not None:
            check_unique_ids(scoring_input.id_frame, candidate_hashes, id_name)

    empty_input_error = InputError(
        f"{scoring_input.source.name} has no row with an id and a value to score."
    )
    try:
        assignment = BlockAssigner(scoring_input.schema, origin, model).run_pass(
            scoring_input.open_eager_blocks(),
            scoring_input.empty_block,
            lambda block: (model.predict(block), BottomKSample.from_block(sample_size, block)),
            check_ids,
        )
    except EmptyInputError:
        raise empty_input_error from None
    if not assignment.aggregate.customer_count:
        raise empty_input_error
    return assignment


def _check_features(
    plan: AssignPlan, drift: list[DriftRow], assignment: AssignmentPass[BottomKSample]
) -> None:
    """Raise `InputError` if a feature is unlike the training data, beyond what newness explains.

    New customers have small totals and no history. So in a batch that is not the training
    population, smaller values and more gaps are only reported as drift.
    """
    model_run = plan.model_run
    if not find_column_violations(drift):
        return
    customer_count = assignment.aggregate.customer_count
    is_subset = customer_count < MIN_COUNT_RATIO * model_run.record.summary["customers"]
    if is_subset or _is_mostly_new(
        model_run, assignment.tables["assignments"], customer_count, plan.has_row_number_ids
    ):
        drift = list(map(_discount_newness, drift))
    check_input_changes(find_column_violations(drift), model_run.record.as_of)


def _discount_newness(row: DriftRow) -> DriftRow:
    discounted = row.copy()
    if row["missing_now"] < 1:
        discounted["missing_now"] = row["missing_before"]
    if _MIN_NEW_CUSTOMER_RATIO < row["size_ratio"] < 1:
        discounted["size_ratio"] = 1.0
    return discounted


def _is_mostly_new(
    earlier: Run, assignments: DataFrame, customer_count: int, has_row_number_ids: bool
) -> bool:
    """Return whether most of `assignments` are not in `earlier`. Row numbers count as new."""
    if has_row_number_ids or earlier.has_row_number_ids:
        return True
    migration = compute_migration(earlier.get_table("assignments"), assignments, customer_count)
    counts = migration.counts
    return counts["joined"] > counts["stayed"] + counts["moved"]


def _find_violations(earlier: Run, run: Run) -> list[str]:
    """A batch of other customers may have any size. Part of the same customers is suspect."""
    before, now = earlier.record.summary, run.record.summary
    violations = find_customer_count_violations(before, now, may_grow=True)
    if violations and _is_mostly_new(
        earlier, run.tables["assignments"], now["customers"], run.has_row_number_ids
    ):
        violations = []
    return violations + find_quality_violations(before, now)


def _summarize_model_run(model_run: Run, scoring_input: ScoringInput) -> RunFragment:
    record = model_run.record
    summary: Summary = {"model_run_id": record.run_id, "model_as_of": record.as_of.isoformat()}
    if scoring_input.rows_read:
        summary["rows_read"] = scoring_input.rows_read
    language, labels = record.options.get("language"), record.options.get("labels")
    churn_days = record.options.get("churn_days")
    return RunFragment(
        summary=summary,
        details={"words": {"language": language, "labels": labels, "churn_days": churn_days}},
    )


def _list_tables(options: AssignOptions, previous_date: date | None) -> list[str]:
    return list(dict.fromkeys([*list_segmentation_tables(options, previous_date), "drift"]))


ASSIGN_JOB = Job(
    name="assign",
    options_type=AssignOptions,
    list_tables=_list_tables,
    plan_function=plan_assign,
    run_function=run_assign,
    find_violations=_find_violations,
)
