"""The fitted `clv` model."""

from dataclasses import dataclass

import numpy as np

from segmill.algorithms.clustering.intervals import find_intervals
from segmill.algorithms.lifetime.forecast import Forecast, Forecaster
from segmill.errors import InputError, format_option
from segmill.inputs.blocks import Block
from segmill.inputs.scoring_input import ScoringInput
from segmill.inputs.sources import Input, open_source
from segmill.jobs.clv.ledger import (
    HISTORY_SCHEMA,
    get_histories,
    read_histories,
    read_ledger,
)
from segmill.jobs.common.description import describe_source
from segmill.jobs.common.model import Model, Prediction, ScoringPlan
from segmill.jobs.indicators.table import resolve_roles
from segmill.options.inputs import DatedReadOptions, select_ledger_overrides
from segmill.options.jobs.assign import ScoringOptions
from segmill.options.jobs.clv import PurchaseOptions

_MIN_CUSTOMERS_TO_CHECK_END = 100  # fewer may well have bought nothing for a month


@dataclass(frozen=True)
class ClvPrediction(Prediction):
    forecast: Forecast

    def to_columns(self) -> dict[str, np.ndarray]:
        return super().to_columns() | self.forecast._asdict()


@dataclass(frozen=True, kw_only=True, repr=False)
class ClvModel(Model):
    """Forecasts the value of each customer of a ledger, and assigns its tier.

    Attributes:
        tier_bounds: The values between the tiers, descending, shape `(k - 1,)`.
        ledger_options: The options that name the ledger's columns and time zone.
    """

    job = "clv"

    forecaster: Forecaster
    tier_bounds: np.ndarray
    ledger_options: dict[str, object]

    def predict(self, block: Block) -> ClvPrediction:
        forecast = self.forecaster.predict(get_histories(block))
        return ClvPrediction(1 + find_intervals(forecast.clv, self.tier_bounds), forecast)

    def resolve_ledger_options(self, options: ScoringOptions | DatedReadOptions) -> PurchaseOptions:
        """Return `options`, with the model's columns and time zone where they name none."""
        overrides = select_ledger_overrides(options) | {"id": options.id or self.id_name}
        return PurchaseOptions.model_validate(self.ledger_options | overrides)

    def plan_scoring(self, data: Input, options: ScoringOptions) -> ScoringPlan:
        if options.join:
            raise InputError(f"A clv model reads only a ledger. Remove {format_option('join')}.")
        ledger_options = self.resolve_ledger_options(options)
        source = open_source(data, ledger_options)

        def read_input() -> tuple[Model, ScoringInput]:
            ledger = read_ledger(source, ledger_options)
            customers = read_histories(ledger, holdout_days=0)
            if customers.customer_count >= _MIN_CUSTOMERS_TO_CHECK_END:
                ledger.check_end(self.forecaster.billing)
            empty_block = customers.sample[np.arange(0)]
            return self, ScoringInput(
                source, customers.blocks, HISTORY_SCHEMA, empty_block, None, ledger.row_count
            )

        return ScoringPlan(
            describe_source(source, resolve_roles(source, ledger_options)), read_input
        )
