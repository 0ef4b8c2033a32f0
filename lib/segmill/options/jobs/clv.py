"""Options of `clv`."""

from typing import Literal

from segmill.options.base import declare_option
from segmill.options.inputs import DatedReadOptions
from segmill.options.jobs.common import SegmentationOptions, TierShares

type Cadence = Literal["random", "regular"]


class PurchaseOptions(DatedReadOptions):
    """How to read a ledger of purchases or bills."""

    id: str = declare_option(..., "Column that identifies a customer.")
    time: str = declare_option(..., "Column with each row's date.")
    amount: str = declare_option(..., "Column with each row's amount, or its unit price.")
    quantity: str | None = declare_option(None, "Column to multiply the amount by.")


class ClvOptions(PurchaseOptions, SegmentationOptions):
    """Estimate each customer's future purchases and lifetime value from a ledger."""

    horizon_days: int = declare_option(365, "Days of future value to count.", ge=1, le=3660)
    discount_rate: float = declare_option(0.0, "Yearly discount rate, such as 0.1.", ge=0, lt=1)
    margin: float = declare_option(1.0, "Share of an amount that is profit.", gt=0, le=1)
    cadence: Literal["auto", "random", "regular"] = declare_option(
        "auto", "Whether customers buy at random times, or are billed each cycle."
    )
    tier_shares: TierShares = declare_option(
        [5.0, 15.0, 20.0, 30.0, 30.0],
        "Each tier's share of the customers, top tier first.",
        min_length=2,
        max_length=20,
    )
