"""Assembles a `Run` from a job's summary and tables."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

from segmill.inputs.sources import Source
from segmill.jobs.common.job import Plan
from segmill.jobs.common.model import Model
from segmill.jobs.common.omitted_options import list_omitted_option_notes
from segmill.jobs.common.run import Run
from segmill.messages.catalog import MessageCatalog
from segmill.options.serialization import serialize_options
from segmill.spark.cache import CacheHandle, retain_cache
from segmill.storage.format_v1 import Details, Summary
from segmill.storage.format_v1.common import JoinSummary
from segmill.storage.format_v1.tables import SegmentRow
from segmill.storage.json_values import convert_to_json_value
from segmill.storage.model_codec import encode_model
from segmill.storage.runs import RunRecord, add_run_columns


def build_run(
    plan: Plan[Any],
    source: Source,
    summary: Summary,
    details: Details,
    frames: Mapping[str, DataFrame],
    cache: CacheHandle | None,
    model: Model | None = None,
    segments: Sequence[SegmentRow] = (),
) -> Run:
    """Return the run, with a new `run_id` and those of `frames` that `plan` lists.

    The summary gets the keys that every job has, including the notes of `details` as sentences.
    """
    run_id, job_name, as_of = uuid.uuid4().hex, plan.request.job_name, plan.options.as_of
    identity: Summary = {"run_id": run_id, "job": job_name, "as_of": as_of.isoformat()}
    notes = list(details["notes"])
    if previous := plan.request.previous:
        notes += list_omitted_option_notes(previous.record.options, plan.options)
    if baseline := plan.request.baseline:
        summary = summary | {"previous_as_of": baseline.record.as_of.isoformat()}
    summary = summary | {"notes": list(map(MessageCatalog().format_note, notes))}
    table_names = [name for name in plan.tables if name != "runs"]
    record = RunRecord(
        run_id=run_id,
        as_of=as_of,
        job=job_name,
        input=source.name,
        input_version=source.version,
        options=serialize_options(plan.options),
        summary=convert_to_json_value(identity | summary | _summarize_joins(source)),
        model=encode_model(model) if model else {},
        details=convert_to_json_value(details | {"notes": notes}),
        tables=sorted(table_names),
    )
    tables = {
        name: add_run_columns(frames[name], record) for name in table_names if name != "segments"
    }
    for table in tables.values():  # a table may outlive its result
        retain_cache(table, cache)
    # Without its own baseline, so that a series of results does not keep every cache alive.
    baseline = baseline and replace(baseline, load_baseline=lambda: None)
    return Run(
        record,
        convert_to_json_value(segments),
        tables,
        load_model=(lambda: model) if model else None,
        cache=cache,
        load_baseline=lambda: baseline,
    )


def _summarize_joins(source: Source) -> Summary:
    joins: list[JoinSummary] = [
        {
            "input": match.source_name,
            "matched": match.matched_rows,
            "rows": match.total_rows,
            "match_rate": match.rate,
        }
        for match in source.join_matches
    ]
    return {"joins": joins} if joins else {}
