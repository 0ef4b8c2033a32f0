"""Generates ledgers from the processes that `clv` assumes, so their parameters are known."""

from datetime import date

import numpy as np
import pandas as pd

PURCHASE_PARAMETERS = {
    "r": 0.8,
    "alpha": 4.0,
    "a": 0.8,
    "b": 4.0,
    "p": 6.0,
    "q": 4.0,
    "gamma": 15.0,
}
_HISTORY_DAYS = 730
_DAYS_PER_WEEK = 7


def generate_purchases(customer_count: int, end_date: date, seed: int = 0) -> pd.DataFrame:
    """Return `id`, `day` and `amount` for two years up to `end_date`, by `PURCHASE_PARAMETERS`."""
    rng = np.random.default_rng(seed)
    r, alpha, a, b, p, q, gamma = PURCHASE_PARAMETERS.values()
    daily_rates = rng.gamma(r, 1 / (alpha * _DAYS_PER_WEEK), customer_count)
    dropout, amount_rates = rng.beta(a, b, customer_count), rng.gamma(q, 1 / gamma, customer_count)
    ids, ages = np.arange(customer_count), rng.uniform(0, _HISTORY_DAYS, customer_count)
    rounds = [(ids, ages)]
    while len(ids):
        ages = ages - rng.exponential(1 / daily_rates[ids])
        ids, ages = ids[ages >= 0], ages[ages >= 0]
        rounds.append((ids, ages))
        is_staying = rng.random(len(ids)) >= dropout[ids]
        ids, ages = ids[is_staying], ages[is_staying]
    ids, ages = map(np.concatenate, zip(*rounds, strict=True))
    days = np.datetime64(end_date) - ages.astype("timedelta64[D]")
    amounts = rng.gamma(p, 1 / amount_rates[ids]).round(2)
    return pd.DataFrame({"id": ids, "day": days, "amount": amounts})
