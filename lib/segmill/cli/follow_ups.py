"""What `campaign` and `evaluate` do in a session: select the run, compute, write, print."""

from collections.abc import Iterable, Mapping

from pyspark.sql import SparkSession

from segmill.cli import console
from segmill.cli.invocation import JobInvocation
from segmill.cli.progress_bar import show_progress_bar
from segmill.jobs.campaign.job import build_campaign_list
from segmill.jobs.common.follow_ups import FollowUpStore
from segmill.jobs.common.run_store import RunStore
from segmill.jobs.evaluate.job import evaluate_stored_run
from segmill.jobs.registry import JOBS
from segmill.options.follow_ups import CampaignOptions, EvaluateOptions
from segmill.options.output import OutputOptions
from segmill.reporting.campaign import build_arms_table, build_campaign_findings
from segmill.reporting.elements import ReportTable
from segmill.reporting.evaluation import build_evaluation_tables
from segmill.reporting.run_view import RunView

type _Output = tuple[Mapping[str, object], Iterable[str | ReportTable]]

_NOTHING_WRITTEN = "Nothing was written."


def run_follow_up(
    spark: SparkSession, invocation: JobInvocation, as_json: bool
) -> Mapping[str, object]:
    """Run one follow-up, print its result unless `as_json`, and return its summary."""
    store = RunStore.from_location(spark, invocation.output.out, JOBS)
    options, output = invocation.options, invocation.output
    with show_progress_bar(spark):
        if output.dry_run and invocation.upstream_steps:
            reason = f"not checked, since it needs the output of {invocation.upstream_steps[0]}"
            summary, items = _describe_skip(invocation.job_name, reason)
        elif isinstance(options, CampaignOptions):
            summary, items = _run_campaign(store, options, output)
        else:
            assert isinstance(options, EvaluateOptions)
            summary, items = _run_evaluation(store, options, output)
    for item in () if as_json else ("", *items):
        if isinstance(item, str):
            console.print_line(item)
        else:
            console.print_line(item.title)
            console.print_table(item.header, item.rows)
    return summary


def _describe_skip(job_name: str, reason: str) -> _Output:
    return {"job": job_name, "skipped": reason}, [f"{job_name}: {reason}. {_NOTHING_WRITTEN}"]


def _run_campaign(run_store: RunStore, options: CampaignOptions, output: OutputOptions) -> _Output:
    run = run_store.require_latest_run(run_store.read_state(), options.as_of)
    store = FollowUpStore(run, run_store)
    campaign = build_campaign_list(store, options)
    view = RunView.from_record(run.record, run.segments)
    items: list[str | ReportTable] = [
        *build_campaign_findings(view, campaign.summary),
        build_arms_table(view, campaign.summary),
    ]
    # Before the write, so that a stored list does not end in a refusal.
    file = campaign.resolve_export_file(output.export, output.overwrite) if output.export else None
    if output.dry_run:
        return campaign.summary, [*items, _NOTHING_WRITTEN]
    store.write_campaign(options.name, campaign.rows)
    items.append(view.messages.format("campaign written", tables=run_store.destination))
    if file:
        campaign.export(file)
        items.append(view.messages.format("campaign exported", file=file))
    return campaign.summary, items


def _run_evaluation(
    run_store: RunStore, options: EvaluateOptions, output: OutputOptions
) -> _Output:
    if not (evaluation := evaluate_stored_run(run_store, options)):
        return _describe_skip("evaluate", "the ledger covers no run's window yet")
    view = RunView.from_record(evaluation.run.record, evaluation.run.segments)
    items = [*evaluation.summary["findings"], *build_evaluation_tables(view, [evaluation.record])]
    if output.dry_run:
        return evaluation.summary, [*items, _NOTHING_WRITTEN]
    FollowUpStore(evaluation.run, run_store).write_evaluation(evaluation.record)
    report = run_store.destination.report_location
    hint = view.messages.format("see report", file=str(report)) if report else ""
    return evaluation.summary, [
        *items,
        view.messages.format("written", tables=run_store.destination) + hint,
    ]
