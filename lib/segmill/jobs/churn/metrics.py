"""What a `churn` run reports: the test, the training, the explanation and the risk bands."""

from collections import Counter

import numpy as np

from segmill.algorithms.metrics.ranking import RankingMetrics
from segmill.algorithms.numeric.arrays import compute_medians
from segmill.inputs.blocks import Block
from segmill.jobs.churn.examples import LabeledExamples
from segmill.jobs.churn.ledger import LedgerTables
from segmill.jobs.churn.model import ChurnModel
from segmill.jobs.churn.scoring import ChurnStatistics
from segmill.jobs.churn.training import TrainedModels
from segmill.jobs.common.assignment import AssignmentPass, AssignmentStatistics
from segmill.jobs.common.output import RunFragment
from segmill.messages.catalog import MessageCatalog
from segmill.storage.format_v1.churn import Driver, TreeLeaf
from segmill.storage.format_v1.tables import SegmentMetrics

# The AUC must exceed 0.5 by both margins for the model to count as better than chance.
_MIN_AUC_STANDARD_ERRORS = 3
_MIN_AUC_MARGIN = 0.01
_NAMED_BAND_COUNT = 4
_MEDIAN_ROWS = 20_000
_MAX_GAP_DAYS = 7  # from the ledger's last row to `as_of`, above which the run adds a note


def summarize_test(metrics: RankingMetrics) -> RunFragment:
    """Report the ranking quality and the calibration on the test rows."""
    return RunFragment(
        summary={
            "auc": metrics.auc,
            "auc_error": metrics.auc_error,
            "pr_auc": metrics.pr_auc,
            "test_rows": metrics.test_rows,
            "test_churn_rate": metrics.test_churn_rate,
            "test_mean_probability": metrics.test_mean_probability,
            "deciles": [
                {
                    "decile": decile.decile,
                    "predicted": decile.predicted,
                    "observed": decile.observed,
                    "lift": decile.lift,
                    "gain": decile.gain,
                }
                for decile in metrics.deciles
            ],
            "found_signal": _has_signal(metrics),
        },
        notes=[] if _has_signal(metrics) else [{"note": "no signal"}],
    )


def summarize_baseline(column_name: str, metrics: RankingMetrics) -> RunFragment:
    """Report how well the column `column_name` alone ranks the test rows."""
    gains = [decile.gain for decile in metrics.deciles]
    return RunFragment(
        summary={"baseline": {"column": column_name, "auc": metrics.auc, "gains": gains}}
    )


def summarize_ledger(
    ledger: LedgerTables, churn_days: int, assignment: AssignmentPass[ChurnStatistics]
) -> RunFragment:
    """Report the snapshots, and account for the ledger's rows and rejected customers."""
    indicators, test_date = ledger.indicators, ledger.test_date
    summary = indicators.summarize_rows()
    rejects = assignment.tables["rejects"].unionByName(indicators.rejects)
    reject_counts = assignment.aggregate.reject_counts + Counter(summary["rejects"])
    summary |= {
        "rejected": reject_counts.total(),
        "rejects": dict(sorted(reject_counts.items())),
        "churn_days": churn_days,
        "snapshots": list(map(str, ledger.snapshot_dates)),
        "test_date": str(test_date) if test_date else None,
    }
    notes = indicators.list_stale_notes(_MAX_GAP_DAYS)
    if not test_date:
        notes.append({"note": "not out of time"})
    tables = {"rejects": rejects if reject_counts else rejects.limit(0)}
    return RunFragment(summary=summary, notes=notes, tables=tables)


def summarize_training(examples: LabeledExamples, trained: TrainedModels) -> RunFragment:
    """Report the labeled rows and the tuned parameters."""
    row_count, tuning = trained.row_count, trained.tuning
    is_sampled = examples.is_sampled or row_count < len(examples.block)
    return RunFragment(
        summary={
            "churn_rate": examples.class_counts[1] / examples.class_counts.sum(),
            "training_rows": row_count,
            "sampled": is_sampled,
            "boosting": {
                "rule": tuning.params.variant,
                "depth": tuning.params.depth,
                "rate": tuning.params.learning_rate,
                "trees": tuning.round_count,
            },
        },
        notes=[{"note": "sampled", "rows": f"{row_count:,}"}] if is_sampled else [],
    )


def summarize_explanation(
    drivers: list[Driver], leaves: list[TreeLeaf], metrics: RankingMetrics
) -> RunFragment:
    """Report the drivers and rules. The report omits them if the model is no better than chance."""
    return RunFragment(
        summary={
            "drivers": [driver["column"] for driver in drivers],
            "rules": [
                {"rule": leaf["rule"], "size": leaf["size"], "rate": leaf["rate"]}
                for leaf in leaves
            ],
        },
        details={"drivers": drivers, "leaves": leaves} if _has_signal(metrics) else {},
    )


def summarize_retained(model: ChurnModel, sample: Block) -> RunFragment:
    """Report the medians of those who have not left, with which an export compares a reason."""
    rows = np.flatnonzero(sample.values[sample.feature_count] != 1)[:_MEDIAN_ROWS]
    medians = zip(model.schema.features, compute_medians(sample.features[:, rows]), strict=True)
    return RunFragment(
        details={"retained_medians": {c.name: m for c, m in medians if c.kind != "category"}}
    )


def summarize_bands(
    model: ChurnModel, statistics: AssignmentStatistics[ChurnStatistics], messages: MessageCatalog
) -> RunFragment:
    """Report each band's title, mean probability and total value at risk."""
    moments, titles = statistics.job.risk_moments, {0: messages.format("already left")}
    metrics: dict[int, SegmentMetrics] = {
        band: {"mean_probability": probability}
        for band, probability in enumerate(moments.mean[1:, 0], start=1)
    }
    for band in range(1, model.k + 1):
        key = f"band {band} of {model.k}" if model.k == _NAMED_BAND_COUNT else "band"
        titles[band] = messages.format(key, number=band)
        if model.value_column:
            metrics[band]["value_at_risk"] = moments.sums.value[band, 1]
    return RunFragment(
        summary={"already_churned": statistics.clusters.sizes[0]},
        details={"rules_exclude_churned": not model.ledger_options},
        titles=titles,
        segment_metrics=metrics,
    )


def _has_signal(metrics: RankingMetrics) -> bool:
    margin = max(_MIN_AUC_STANDARD_ERRORS * metrics.auc_error, _MIN_AUC_MARGIN)
    return bool(metrics.auc > 0.5 + margin)
