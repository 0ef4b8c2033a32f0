"""The `clv` job."""

import pandas as pd
import segmill

from benchmarks.context import Contender, count_assignments, reset_output_directory
from benchmarks.inputs import PURCHASES_END_DATE, prepare_purchases, prepare_transactions
from benchmarks.jobs.indicators import AS_OF

COLUMNS = {"id": "id", "time": "day", "amount": "amount"}
HORIZON_MONTHS = 12  # of 30 days, which is how `lifetimes` counts


def benchmark_against_lifetimes(context):
    """From the same Parquet to every customer's value. Only segmill also backtests and profiles."""

    def run_clv(path, _seed):
        options = {"as_of": PURCHASES_END_DATE, "horizon_days": 30 * HORIZON_MONTHS}
        result = segmill.estimate_clv(context.read_input(path), **COLUMNS, **options)
        return count_assignments(result).summary["total_clv"]

    def describe_total(_path, total):
        return {"total value": round(total)}

    return context.compare(
        "clv 1M customers",
        prepare_purchases,
        1_000_000,
        Contender("segmill", run_clv, describe_total),
        Contender("lifetimes", _run_lifetimes, describe_total),
    )


def benchmark_against_indicators(context):
    """What `clv` costs beside the plainest aggregation of the same ledger. Both write Parquet."""

    def build_contender(name, run_job, table_name):
        def write_table(path, _seed):
            result = run_job(context.read_input(path), **COLUMNS, as_of=AS_OF)
            getattr(result, table_name).write.parquet(reset_output_directory(name))
            return result.summary["customers"]

        return Contender(name, write_table, lambda _path, count: {"customers": count})

    return context.compare(
        "clv 50M rows",
        prepare_transactions,
        50_000_000,
        build_contender("clv", segmill.estimate_clv, "assignments"),
        build_contender("indicators", segmill.indicators, "indicators"),
    )


def _run_lifetimes(path, _seed):
    """Follow the library's quickstart, and return the total value."""
    from lifetimes import BetaGeoFitter, GammaGammaFitter
    from lifetimes.utils import summary_data_from_transaction_data

    ledger = pd.read_parquet(path, to_pandas_kwargs={"date_as_object": False})
    table = summary_data_from_transaction_data(
        ledger, "id", "day", "amount", observation_period_end=PURCHASES_END_DATE
    )
    history = table["frequency"], table["recency"], table["T"]
    purchases = BetaGeoFitter().fit(*history)
    purchases.conditional_probability_alive(*history)
    repeaters = table[(table["frequency"] > 0) & (table["monetary_value"] > 0)]
    amounts = GammaGammaFitter().fit(repeaters["frequency"], repeaters["monetary_value"])
    values = amounts.customer_lifetime_value(
        purchases, *history, table["monetary_value"], time=HORIZON_MONTHS, discount_rate=0
    )
    return values.sum()
