"""Synthetic tables: a power utility's customers and invoices, and a car maker's owners."""

from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd


class _CustomerType(NamedTuple):
    share: float
    yearly_kwh: float
    price_per_kwh: float
    night_share: float
    days_to_pay: float
    use_growth: float


_CUSTOMER_TYPES = (
    _CustomerType(0.52, 3_200, 0.26, 0.18, 12, 0.01),  # home
    _CustomerType(0.17, 14_000, 0.19, 0.55, 15, 0.0),  # electrically heated home
    _CustomerType(0.18, 28_000, 0.23, 0.1, 34, 0.02),  # shop
    _CustomerType(0.1, 160_000, 0.18, 0.2, 22, 0.09),  # workshop
    _CustomerType(0.03, 3_000_000, 0.12, 0.38, 9, 0.04),  # plant
)
_RESIDENTIAL_TYPE_COUNT = 2
_DEALER_COUNT = 120
_DEALER_SEED = 1  # dealer effects are the same for every `seed`
_INVOICE_HISTORY_DAYS = 730
_PAYMENT_TERM = timedelta(days=30)


def generate_power_customers(row_count: int, seed: int = 0) -> pd.DataFrame:
    """Return `row_count` customers of five types, with the id column `customer`."""
    rng = np.random.default_rng(seed)
    shares, *attributes = np.array(_CUSTOMER_TYPES).T
    type_indices = rng.choice(len(shares), row_count, p=shares)
    kwh, price, night_share, days_to_pay, growth = (values[type_indices] for values in attributes)
    kwh = kwh * rng.lognormal(0, 0.4, row_count)
    price = price * rng.lognormal(0, 0.06, row_count)
    days_to_pay = rng.gamma(5, days_to_pay / 5)
    late_payments = rng.poisson(np.maximum(days_to_pay - 18, 0.5) / 6).clip(max=12)
    table = pd.DataFrame(
        {
            "customer": [f"{number:07}" for number in range(1, row_count + 1)],
            "region": rng.choice(
                ["North", "East", "South", "West"], row_count, p=[0.35, 0.3, 0.2, 0.15]
            ),
            "yearly_kwh": kwh.round(),
            "yearly_bill": (kwh * price).round(2),
            "price_per_kwh": price.round(3),
            "night_share": rng.beta(40 * night_share, 40 * (1 - night_share)).round(2),
            "days_to_pay": days_to_pay.round(),
            "late_payments": late_payments,
            "arrears": (kwh * price / 12 * rng.binomial(late_payments, 0.15)).round(2),
            "negative_news": rng.poisson(0.004 * type_indices**2),
            "use_growth": rng.normal(growth, 0.06).round(3),
            "added_capacity_kva": (kwh / 9000 * (rng.random(row_count) < 2 * growth)).round(),
            "industry_growth": np.where(
                type_indices < _RESIDENTIAL_TYPE_COUNT,
                0.01,
                rng.choice([-0.03, 0.01, 0.04, 0.08], row_count),
            ),
            "years_as_customer": rng.integers(1, 30, row_count),
        }
    )
    table.loc[rng.random(row_count) < 0.02, "use_growth"] = np.nan  # no previous year
    return table


def generate_car_owners(row_count: int, seed: int = 0) -> pd.DataFrame:
    """Return `row_count` owners, with the id column `owner` and the churn label `left`.

    Churn rises with an expired warranty, distance to the dealer and complaints. It falls with
    visits and a service plan.
    """
    rng = np.random.default_rng(seed)
    age_years = rng.uniform(0.5, 9, row_count)
    distance_km = rng.lognormal(2.5, 0.8, row_count)
    has_plan = rng.random(row_count) < 0.3
    dealers = rng.integers(_DEALER_COUNT, size=row_count)
    warranty_months = np.maximum(rng.choice([36, 60], row_count) - 12 * age_years, 0).round()
    visits = rng.poisson(1.2 + 1.2 * has_plan + (warranty_months > 0))
    complaints = rng.poisson(0.25, row_count)
    dealer_effects = np.random.default_rng(_DEALER_SEED).normal(0, 0.4, _DEALER_COUNT)
    log_odds = (
        -2.6 + 1.4 * (warranty_months == 0) + 0.8 * np.log(distance_km / 12) + 0.9 * complaints
    )
    log_odds += 0.5 - 0.35 * visits - 0.7 * has_plan + dealer_effects[dealers]
    return pd.DataFrame(
        {
            "owner": [f"V{number:06}" for number in range(1, row_count + 1)],
            "model": rng.choice(["city car", "hatchback", "estate", "SUV"], row_count),
            "dealer": [f"D{number:03}" for number in dealers],
            "car_age_years": age_years.round(1),
            "mileage_km": (age_years * rng.lognormal(9.5, 0.35, row_count)).round(-2),
            "warranty_months_left": warranty_months,
            "service_plan": np.where(has_plan, "yes", "no"),
            "visits_last_two_years": visits,
            "complaints": complaints,
            "distance_to_dealer_km": np.where(
                rng.random(row_count) < 0.03, np.nan, distance_km.round(1)
            ),
            "yearly_spend": (rng.gamma(3, 60, row_count) * (1 + visits)).round(),
            "left": np.where(rng.random(row_count) < 1 / (1 + np.exp(-log_odds)), "yes", "no"),
        }
    )


def generate_invoices(customer_count: int, end_date: date, seed: int = 0) -> pd.DataFrame:
    """Return two years of invoices up to `end_date`, at least one for each customer.

    Ids match those of `generate_power_customers`. `paid` is null if it falls after `end_date`.
    """
    rng = np.random.default_rng(seed)
    invoice_counts = 1 + rng.poisson(rng.lognormal(2, 0.7, customer_count))
    customers = np.repeat(np.arange(customer_count), invoice_counts)
    end_time = pd.to_datetime(end_date)
    issued = end_time - pd.to_timedelta(rng.integers(0, _INVOICE_HISTORY_DAYS, len(customers)), "D")
    delay_scales = rng.lognormal(1.5, 0.5, customer_count)
    paid = issued + pd.to_timedelta(rng.gamma(4, delay_scales[customers]).round(), "D")
    median_amounts = rng.lognormal(4, 1, customer_count)
    amounts = median_amounts[customers] * rng.lognormal(0, 0.3, len(customers))
    return pd.DataFrame(
        {
            "customer": [f"{index + 1:07}" for index in customers],
            "issued": issued,
            "due": issued + _PAYMENT_TERM,
            "paid": paid.where(paid <= end_time),
            "amount": amounts.round(2),
        }
    )
