"""The `churn` job: fitting, then scoring every row. The AUC is on a separate test set."""

import segmill
from pyspark.sql import functions as F
from sklearn.metrics import roc_auc_score

from benchmarks import baselines, peers
from benchmarks.context import Contender
from benchmarks.inputs import prepare_churn_table

ROW_COUNT = 5_000_000
TEST_ROW_COUNT = 400_000


def benchmark_churn(context):
    """Against XGBoost on as many rows as segmill trains on, and xgboost.spark on all rows."""
    training_row_counts = {}

    def fit_sampled(path, seed):
        frame = context.read_input(path)
        return baselines.fit_sampled_boosting(frame, training_row_counts[path], seed)

    return context.compare(
        "churn 5M x 20",
        prepare_churn_table,
        ROW_COUNT,
        _build_segmill(context, training_row_counts),
        _build_peer(context, "sampled XGBoost", fit_sampled),
        _build_library_peer(context, "xgboost.spark"),
    )


def benchmark_against_mllib(context):
    """Against MLlib's GBTClassifier, whose AUC is lower."""
    return context.compare(
        "churn 5M x 20",
        prepare_churn_table,
        ROW_COUNT,
        _build_segmill(context, {}),
        _build_library_peer(context, "MLlib GBT"),
    )


def _build_segmill(context, training_row_counts):
    """Each run records its training row count in `training_row_counts`, by input path."""

    def run_churn(path, _seed):
        result = segmill.churn(context.read_input(path), id="id", label="left")
        result.assignments.agg(F.sum("churn_probability")).collect()
        training_row_counts[path] = result.summary["training_rows"]
        return result

    def evaluate_result(_path, result):
        context.check_scan(result.summary, "direct")
        return _compute_test_auc(context, result.model.assign)

    return Contender("segmill", run_churn, evaluate_result)


def _build_library_peer(context, library):
    return _build_peer(
        context, library, lambda path, _seed: peers.fit_boosting(context.read_input(path), library)
    )


def _build_peer(context, name, fit_scorer):
    def run_peer(path, seed):
        score_customers = fit_scorer(path, seed)
        score_customers(context.read_input(path)).agg(F.sum("churn_probability")).collect()
        return score_customers

    return Contender(name, run_peer, lambda _path, scorer: _compute_test_auc(context, scorer))


def _compute_test_auc(context, score_customers):
    frame = context.read_input(prepare_churn_table(context.scale_size(TEST_ROW_COUNT)))
    scores = score_customers(frame).select("customer_id", "churn_probability").toArrow()
    y_true = frame.select("id", "left").toArrow().sort_by("id")["left"]
    return {"AUC": roc_auc_score(y_true, scores.sort_by("customer_id")["churn_probability"])}
