"""Options of `churn`."""

from typing import Literal, Self

from pydantic import model_validator

from segmill.errors import format_option
from segmill.options.base import NameList, declare_option
from segmill.options.inputs import LedgerOptions
from segmill.options.jobs.common import FeatureOptions, check_mutually_exclusive


class ChurnOptions(FeatureOptions, LedgerOptions):
    """Learn who will leave, how likely, and why."""

    label: str | None = declare_option(
        None, "Column that says who has left. Blank rows are only scored."
    )
    churn_days: int | None = declare_option(
        None, "For a ledger: the days without a row after which a customer has left.", ge=1, le=3650
    )
    positive: str | None = declare_option(None, "The label's value for those who left.")
    snapshot: str | None = declare_option(
        None, "Date column of a table with a row per customer and month."
    )
    split_by: str | None = declare_option(
        None, "Date column: test on the latest fifth, learn from the rest."
    )
    reduce: Literal["none", "pca", "som", "fuzzy"] = declare_option(
        "none", "Reduce the columns first."
    )
    boosting: Literal["gentle", "discrete"] = declare_option("gentle", "AdaBoost's rule.")
    keep: NameList = declare_option([], "Columns to use even though they seem to leak the label.")
    value: str | None = declare_option(None, "Column of customer value, to rank by value at risk.")
    value_run: str | None = declare_option(
        None, "Destination of a value or clv run, whose scores or values serve as value."
    )

    @model_validator(mode="after")
    def _check_value_source(self) -> Self:
        check_mutually_exclusive(self, "value", "value_run")
        return self

    @model_validator(mode="after")
    def _check_label_source(self) -> Self:
        ledger_names = ("id", "time", "churn_days")
        if not self.label and not all(getattr(self, name) for name in ledger_names):
            raise ValueError(
                f"{format_option('label')} is required for a table of customers, or "
                f"{', '.join(map(format_option, ledger_names))} for a ledger"
            )
        for name in ("label", "positive", "snapshot", "split_by"):
            check_mutually_exclusive(self, name, "churn_days")
        return self
