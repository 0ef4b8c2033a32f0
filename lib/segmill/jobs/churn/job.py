"""Split, check for leakage, boost, calibrate, test on held-out rows, then score everyone."""

import sys

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from segmill.jobs.churn.attribution import attribute_churn
from segmill.jobs.churn.bands import fit_risk_bands
from segmill.jobs.churn.examples import collect_examples
from segmill.jobs.churn.explanation import fit_tree_rules, rank_drivers
from segmill.jobs.churn.metrics import (
    summarize_bands,
    summarize_baseline,
    summarize_explanation,
    summarize_ledger,
    summarize_retained,
    summarize_test,
    summarize_training,
)
from segmill.jobs.churn.model import ChurnModel
from segmill.jobs.churn.plan import ChurnPlan, plan_churn
from segmill.jobs.churn.scoring import ChurnScores, score_and_test
from segmill.jobs.churn.training import train_models
from segmill.jobs.common.finalize import finalize_run
from segmill.jobs.common.job import (
    ExportQuery,
    Job,
    list_segmentation_tables,
)
from segmill.jobs.common.output import JobOutput, RunFragment
from segmill.jobs.common.run import Run
from segmill.jobs.common.selection_summary import summarize_feature_selection
from segmill.messages.catalog import MessageCatalog
from segmill.options.jobs.churn import ChurnOptions
from segmill.reporting.sections.churn import CHURN_SECTIONS
from segmill.storage.format_v1 import Summary


def run_churn(plan: ChurnPlan) -> Run:
    """Train, score every customer into a risk band, and explain the model."""
    options, history, customers, split = plan.options, plan.history, plan.customers, plan.split
    # A ledger's snapshots are a sample already.
    max_values = sys.maxsize if plan.ledger else options.limits.training_values
    examples = collect_examples(history, split, max_values)
    trained = train_models(history, plan.columns, examples, split, plan.table_options)
    held_out = None if plan.ledger else trained.held_out
    model = fit_risk_bands(trained.final_model, customers.sample, held_out)
    scores = score_and_test(customers, history, model, trained, split)
    # Of a ledger, the model has not learned from those who have left already.
    drivers = rank_drivers(model, (history if plan.ledger else customers).sample.features)
    y_true = split.get_labels(examples.block)
    leaves = fit_tree_rules(model.schema.features, examples, y_true, options, history.table)

    baseline_name = model.schema.names[trained.baseline.column_index]
    fragment = (
        _summarize_rows(plan, scores)
        + summarize_feature_selection(plan.columns.selection)
        + summarize_test(scores.test_metrics)
        + summarize_baseline(baseline_name, scores.baseline_metrics)
        + summarize_training(examples, trained)
        + summarize_explanation(drivers, leaves, scores.test_metrics)
        + summarize_retained(model, customers.sample)
        + summarize_bands(model, scores.assignment.aggregate, MessageCatalog(options.language))
    )
    source = (customers if plan.ledger else history).table.source
    output = JobOutput(
        source, customers.schema, customers.sample, model, scores.assignment, fragment
    )
    return finalize_run(plan, output, plan.previous)


def _summarize_rows(plan: ChurnPlan, scores: ChurnScores) -> RunFragment:
    if plan.ledger and plan.options.churn_days:
        return summarize_ledger(plan.ledger, plan.options.churn_days, scores.assignment)
    row_count = plan.history.table.row_count
    summary: Summary = {"rows_read": row_count}
    if plan.options.snapshot:
        summary["rows_unused"] = {"an earlier snapshot": row_count - plan.customers.table.row_count}
    return RunFragment(summary=summary)


def _build_retention_list(assignments: DataFrame) -> ExportQuery:
    """Export the customers who have not left, by descending value at risk and probability."""
    retained = assignments.where(~F.col("already_churned")).drop("already_churned")
    sort_names = [
        name for name in ("value_at_risk", "churn_probability") if name in retained.columns
    ]
    return ExportQuery(retained, list(map(F.desc, sort_names)))


CHURN_JOB: Job[ChurnOptions, ChurnPlan] = Job(
    name="churn",
    options_type=ChurnOptions,
    model_types=[ChurnModel],
    list_tables=list_segmentation_tables,
    plan_function=plan_churn,
    run_function=run_churn,
    attribute_function=attribute_churn,
    report_sections=CHURN_SECTIONS,
    build_export_query=_build_retention_list,
)
