"""Options of `indicators`."""

from datetime import date, timedelta
from typing import Self

from pydantic import model_validator

from segmill.errors import format_option
from segmill.options.base import declare_option
from segmill.options.inputs import JoinOptions, LedgerOptions


class IndicatorsOptions(LedgerOptions):
    """Turn a ledger of invoices, payments or bills into a table with a row per customer."""

    id: str = declare_option(..., "Column that identifies a customer.")
    time: str = declare_option(..., "Column with each row's date.")
    paid_amount: str | None = declare_option(
        None, "Column with the amount paid of each row, for partial payments."
    )
    growth_days: int | None = declare_option(  # type: ignore[assignment]
        None,
        "Growth compares this many days with those before [default: whole months].",
        ge=1,
    )
    churn_days: int | None = declare_option(
        None, f"Label as churned those inactive this long after {format_option('as_of')}.", ge=1
    )
    join: list[JoinOptions] = declare_option([], "Further tables to join by id.", has_flag=False)
    accept_changes: bool = declare_option(
        False, "Publish even if the input is far from the last run's."
    )

    @property
    def max_previous_date(self) -> date | None:
        return self.as_of - timedelta(days=1)

    @model_validator(mode="after")
    def _check_paid_amount(self) -> Self:
        for name in ("amount", "paid"):
            if self.paid_amount and not getattr(self, name):
                raise ValueError(f"{format_option('paid_amount')} requires {format_option(name)}")
        return self
