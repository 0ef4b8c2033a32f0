"""Fits again without the ledger's last period, and compares that forecast with what happened."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from segmill.algorithms.clustering.intervals import find_intervals
from segmill.algorithms.lifetime.forecast import (
    Forecaster,
    compute_tier_bounds,
    count_distinct_values,
)
from segmill.algorithms.numeric.exact_sum import ExactSums, compute_exact_sums
from segmill.inputs.blocks import Block
from segmill.jobs.clv.fitting import describe_shortfall, fit_sample
from segmill.jobs.clv.ledger import get_histories
from segmill.options.jobs.clv import Cadence, ClvOptions
from segmill.storage.format_v1.clv import BacktestSummary, ForecastTotals


@dataclass(frozen=True)
class Backtest:
    """The model and the tiers as of the cutoff. Its horizon is the held-out period."""

    forecaster: Forecaster
    tier_bounds: np.ndarray

    def sum_block(self, block: Block) -> ExactSums:
        """Return the `ForecastTotals` of the customers known at the cutoff, by tier from 0."""
        is_known = get_histories(block, at_cutoff=True).purchase_count > 0
        before, after = (get_histories(block, flag).select(is_known) for flag in (True, False))
        forecast = self.forecaster.predict(before)
        columns = [
            np.ones(len(forecast.clv)),
            forecast.expected_purchases,
            after.purchase_count - before.purchase_count,
            forecast.clv,
            after.net_amount - before.net_amount,
        ]
        tier_indices = find_intervals(forecast.clv, self.tier_bounds)
        return compute_exact_sums(np.array(columns), tier_indices, len(self.tier_bounds) + 1)

    def summarize(self, sums: ExactSums, as_of: date) -> BacktestSummary:
        """Return the merged `sums` of `sum_block` by name."""
        days = self.forecaster.horizon_days
        return {
            "cutoff": str(as_of - timedelta(days)),
            "days": days,
            **name_totals(sums.sum_first_axis().value),
            "segments": [
                {"segment": number, **name_totals(totals)}
                for number, totals in enumerate(sums.value, start=1)
            ],
        }


def fit_backtest(
    sample: Block, cadence: Cadence, holdout_days: int, options: ClvOptions
) -> Backtest | None:
    """Fit on the `sample` as of the cutoff. Return None if it had too few purchases by then."""
    histories = get_histories(sample, at_cutoff=True)
    histories = histories.select(histories.purchase_count > 0)
    if describe_shortfall(histories, cadence):
        return None
    forecaster = fit_sample(histories, cadence).build_forecaster(histories, options)
    forecaster = replace(forecaster, horizon_days=holdout_days, discount_rate=0.0, margin=1.0)
    values, counts = count_distinct_values(forecaster.predict(histories).clv)
    return Backtest(forecaster, compute_tier_bounds(values, counts, options.tier_shares))


def name_totals(totals: np.ndarray) -> ForecastTotals:
    """Return `totals`, of shape `(5,)`, by name."""
    return {
        "customers": int(totals[0]),
        "predicted_purchases": float(totals[1]),
        "actual_purchases": float(totals[2]),
        "predicted_spend": float(totals[3]),
        "actual_spend": float(totals[4]),
    }
