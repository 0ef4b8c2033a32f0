"""The retention loop: `churn` on a ledger, `campaign` and `evaluate`."""

from functools import cache

import segmill
from pyspark.sql import functions as F

from benchmarks.context import Contender, count_assignments, reset_output_directory
from benchmarks.inputs import prepare_churn_table, prepare_transactions
from benchmarks.jobs.indicators import AS_OF

CUSTOMER_COUNT = 5_000_000
LEDGER_OPTIONS = {"id": "id", "time": "day", "amount": "amount", "as_of": AS_OF}
CAMPAIGN_QUERY = """
    SELECT 'autumn' campaign, customer_id, as_of,
      row_number() OVER (ORDER BY churn_probability DESC, customer_id) rank,
      if(row_number() OVER (PARTITION BY segment ORDER BY xxhash64('autumn', customer_id))
        <= round(0.1 * count(*) OVER (PARTITION BY segment)), 'control', 'treatment') arm
    FROM {assignments} WHERE NOT already_churned"""
EVALUATION_QUERY = """
    WITH joined AS (
      SELECT segment, churn_probability p, int(`left`) y, arm
      FROM {assignments} a JOIN {outcomes} ON customer_id = id
      LEFT JOIN {members} USING (customer_id) WHERE NOT already_churned
    ), ranked AS (
      SELECT *, (rank() OVER (ORDER BY p) + count(*) OVER (ORDER BY p)) / 2 midrank FROM joined
    )
    SELECT segment, arm, count(*) size, sum(y) positives, sum(p) expected, sum(y * midrank) rank_sum
    FROM ranked GROUP BY segment, arm"""


def benchmark_ledger_churn(context):
    """Training, testing and scoring, against one run of `indicators` on the same ledger."""

    def run_churn(path, _seed):
        ledger = context.read_input(path)
        return count_assignments(segmill.churn(ledger, churn_days=90, **LEDGER_OPTIONS))

    def run_indicators(path, _seed):
        result = segmill.indicators(context.read_input(path), **LEDGER_OPTIONS)
        result.indicators.count()
        return result

    def get_customer_count(_path, result):
        return {"customers": result.summary["customers"]}

    return context.compare(
        "churn from a ledger, 50M rows",
        prepare_transactions,
        50_000_000,
        Contender("segmill", run_churn, get_customer_count),
        Contender("indicators", run_indicators, get_customer_count),
    )


def benchmark_follow_ups(context):
    """On a stored run in which all are active. Every side writes Delta, and `evaluate` a report."""
    spark = context.spark

    @cache
    def prepare_run(row_count):
        path, destination = (
            prepare_churn_table(row_count),
            reset_output_directory(f"run-{row_count}"),
        )
        table = context.read_input(path)
        model = segmill.churn(table, id="id", label="left")
        segmill.assign(table.drop("left"), model=model).write(destination)
        return path, destination

    def run_campaign(paths, seed):
        return segmill.build_campaign(segmill.read(paths[1]), name=f"list {seed}").members

    def run_campaign_query(paths, _seed):
        directory = reset_output_directory("campaign")
        rows = spark.sql(CAMPAIGN_QUERY, assignments=context.read_input(f"{paths[1]}/assignments"))
        rows.write.save(directory, "delta", partitionBy="as_of")
        return context.read_input(directory)

    def count_controls(_paths, members):
        return {"controls": members.where("arm = 'control'").count()}

    def run_evaluation(paths, seed):
        result, outcomes = segmill.read(paths[1]), context.read_input(paths[0])
        return segmill.evaluate_run(
            result, outcomes, label="left", campaign=f"list {seed}"
        ).summary["auc"]

    def run_evaluation_query(paths, seed):
        members = context.read_input(f"{paths[1]}/campaigns")
        groups = spark.sql(
            EVALUATION_QUERY,
            assignments=context.read_input(f"{paths[1]}/assignments"),
            outcomes=context.read_input(paths[0]),
            members=members.where(F.col("campaign") == f"list {seed}"),
        ).toArrow()
        spark.createDataFrame(groups).write.save(reset_output_directory("evaluation"), "delta")
        size, positives, rank_sum = (
            sum(groups[n].to_pylist()) for n in ("size", "positives", "rank_sum")
        )
        return (rank_sum - positives * (positives + 1) / 2) / (positives * (size - positives))

    for label, run_segmill, run_query, rate in (
        ("campaign 5M", run_campaign, run_campaign_query, count_controls),
        ("evaluate 5M", run_evaluation, run_evaluation_query, lambda _paths, auc: {"AUC": auc}),
    ):
        yield from context.compare(
            label,
            prepare_run,
            CUSTOMER_COUNT,
            Contender("segmill", run_segmill, rate),
            Contender("SQL", run_query, rate),
        )
