"""The last steps of every job that assigns segments: describe them, compare, and record."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from segmill.algorithms.metrics.drift import ReferenceDistribution
from segmill.jobs.common.assignment import unpack_imputed_flags
from segmill.jobs.common.input_checks import DRIFT_SCHEMA
from segmill.jobs.common.job import Plan
from segmill.jobs.common.migration import MIGRATION_SCHEMA, compute_migration
from segmill.jobs.common.naming import (
    check_named_segments,
    find_changed_segments,
    generate_names,
    resolve_user_names,
)
from segmill.jobs.common.output import JobOutput, RunFragment
from segmill.jobs.common.previous_run import PreviousRun
from segmill.jobs.common.record import build_run
from segmill.jobs.common.run import Run
from segmill.jobs.common.segment_rows import (
    SegmentProfiles,
    describe_segments,
    profile_segments,
)
from segmill.progress import log_progress
from segmill.spark.cached_pass import CachedPass
from segmill.spark.frames import create_frame
from segmill.spark.verification import FrameChecksum
from segmill.storage.format_v1 import Summary
from segmill.storage.format_v1.common import Note
from segmill.storage.format_v1.tables import DriftRow, SegmentRow
from segmill.storage.id_types import describe_id_type
from segmill.storage.runs import add_run_columns

_MIN_NOTED_REFIT_SHARE = 0.05  # of all customers; any refit moves a few who are near a boundary


def finalize_run(plan: Plan[Any], output: JobOutput, previous: PreviousRun | None) -> Run:
    """Name and describe the segments of a newly fitted model, and return the run."""
    log_progress("Describing the segments")
    model, options = output.model, plan.options
    check_named_segments(output, options)
    profiles = profile_segments(output)
    names = generate_names(output, profiles, options, previous)
    user_names = resolve_user_names(output, options, previous)
    fragment = output.fragment + RunFragment(notes=find_changed_segments(model, profiles, previous))
    segments = describe_segments(output, profiles, names, options, plan.feature_table)
    model = replace(
        model,
        segment_names=names,
        user_names=user_names,
        max_segment_number=max(
            int(model.segment_numbers.max()),
            model.max_segment_number,
            previous.model.max_segment_number if previous else 0,
        ),
        reference=ReferenceDistribution.from_values(
            output.sample.features, model.schema.category_counts > 0
        ),
    )
    drift, rescored = (previous.drift, previous.rescored) if previous else ([], None)
    return build_segmentation_run(
        plan, replace(output, model=model, fragment=fragment), profiles, segments, drift, rescored
    )


def build_segmentation_run(
    plan: Plan[Any],
    output: JobOutput,
    profiles: SegmentProfiles,
    segments: Sequence[SegmentRow],
    drift: Sequence[DriftRow],
    rescored: pa.Table | None = None,
) -> Run:
    """Add the common summary keys, `drift` and the comparison with the previous run.

    `rescored` is as in `PreviousRun`.
    """
    spark = output.source.frame.sparkSession
    fragment = _summarize_assignment(output, profiles) + output.fragment
    if "drift" in plan.tables:
        fragment += _summarize_drift(spark, drift)
    if "migration" in plan.tables and (baseline := plan.request.baseline):
        customer_count = output.assignment.aggregate.customer_count
        fragment += _compare_assignments(
            baseline, fragment.tables["assignments"], customer_count, rescored
        )
    side_tables = {
        name: create_frame(spark, table) if isinstance(table, pa.Table) else table
        for name, table in output.model.build_side_tables().items()
        if name in plan.tables
    }
    run = build_run(
        plan,
        output.source,
        fragment.summary,
        fragment.details | {"notes": list(fragment.notes)},
        {**fragment.tables, **side_tables},
        output.assignment.cache,
        output.model,
        segments,
    )
    pass_tables = output.assignment.tables
    derived_tables = {
        name: frame
        for name, frame in output.fragment.tables.items()
        if frame is not pass_tables.get(name) and name in run.tables
    }
    if (cache := output.assignment.cache) is None:
        return run
    return replace(run, guard_tables=partial(_guard_tables, run, cache, derived_tables))


def _guard_tables(
    run: Run, cache: CachedPass, derived_tables: Mapping[str, DataFrame]
) -> dict[str, DataFrame]:
    """Guard the tables of the pass in `cache`, and the `derived_tables` built on them."""
    names = [name for name in run.tables if name != "rejects" or run.record.summary["rejected"]]
    tables = {
        name: FrameChecksum.from_frame(derived_tables[name]).guard(derived_tables[name])
        for name in names
        if name in derived_tables
    }
    if tables:  # their checksums are the run's only if the pass is still unchanged
        cache.check_unchanged()
    for name in names:
        if name in cache.column_names and name not in tables:
            tables[name] = cache.read_verified_table(name)
    assignments = tables["assignments"]
    if "mostly_imputed" not in assignments.columns:
        assignments = unpack_imputed_flags(assignments)
    tables["assignments"] = run.model.format_output_columns(assignments)
    return {name: add_run_columns(frame, run.record) for name, frame in tables.items()}


def _summarize_assignment(output: JobOutput, profiles: SegmentProfiles) -> RunFragment:
    statistics, tables = output.assignment.aggregate, output.assignment.tables
    assignments = output.model.format_output_columns(tables["assignments"])
    reject_count = statistics.reject_counts.total()
    return RunFragment(
        summary={
            "rows_read": statistics.customer_count + reject_count,
            "customers": statistics.customer_count,
            "rejected": reject_count,
            "rejects": dict(sorted(statistics.reject_counts.items())),
            "mostly_imputed": statistics.imputed_count,
            "k": sum(number > 0 for number in profiles.by_segment),
            "scan": output.assignment.scan,
            "id_type": describe_id_type(assignments),
            "features": [column.name for column in output.schema.features],
            "filled": {
                entry["column"]: entry["missing"]
                for entry in profiles.overall
                if entry["used"] and entry["missing"]
            },
        },
        details={
            "everyone": profiles.overall,
            "profile_rows": len(profiles.sample),
            "neighbors": {
                str(number): {
                    "segment": segment,
                    "column": differences[0].column,
                    "level": differences[0].level,
                }
                for number, (segment, differences) in profiles.neighbors.items()
                if differences
            },
        },
        tables={
            "assignments": assignments,
            # The limit saves a scan where there is nothing to find.
            "rejects": tables["rejects"] if reject_count else tables["rejects"].limit(0),
        },
    )


def _summarize_drift(spark: SparkSession, drift: Sequence[DriftRow]) -> RunFragment:
    drifted_names = [row["column"] for row in drift if row["drifted"]]
    notes: list[Note] = [] if drift else [{"note": "drift unmeasured"}]
    if drifted_names:
        notes.append({"note": "drifted", "columns": drifted_names})
    return RunFragment(
        summary={"drifted": drifted_names},
        details={"drift": list(drift)},
        notes=notes,
        tables={"drift": create_frame(spark, pa.Table.from_pylist(drift, DRIFT_SCHEMA))},
    )


def _compare_assignments(
    previous: Run, assignments: DataFrame, customer_count: int, rescored: pa.Table | None
) -> RunFragment:
    log_progress(f"Comparing with {previous.record.as_of}")
    migration = compute_migration(
        previous.get_table("assignments"), assignments, customer_count, rescored
    )
    summary: Summary = {"migration": migration.counts}
    notes: list[Note] = []
    if (refit_count := migration.refit_move_count) is not None:
        summary["moved_by_refit"] = refit_count
        if refit_count > max(
            migration.counts["moved"] / 2, _MIN_NOTED_REFIT_SHARE * customer_count
        ):
            notes.append({"note": "refit moves"})
    previous_names = {str(number): name for number, name in previous.model.segment_names.items()}
    migration_table = pa.Table.from_pylist(migration.rows, MIGRATION_SCHEMA)
    return RunFragment(
        summary=summary,
        details={"migration": migration.rows, "earlier_names": previous_names},
        notes=notes,
        tables={"migration": create_frame(assignments.sparkSession, migration_table)},
    )
