"""Options that say how to read an input."""

import codecs
from datetime import date
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from segmill.errors import format_option
from segmill.options.base import NameList, NamePairs, StrictModel, TimeZone, declare_option
from segmill.options.limits import Limits

EXCLUSIVE_METER_OPTIONS = (
    ("id_from_file", "id"),
    *(("meter_columns", name) for name in ("id", "id_from_file", "value", "channel")),
)
"""Pairs of options that describe different layouts."""


class JdbcOptions(StrictModel):
    """A database table or query."""

    url: str
    table: str | None = None
    query: str | None = None
    user: str | None = None
    password_env: str | None = None
    properties: dict[str, str] = {}


class JoinOptions(StrictModel):
    """A further table with one row per customer, such as another run's assignments."""

    input: Any
    id: str = "customer_id"
    columns: NamePairs = {}


class ReadOptions(StrictModel):
    """How to read the input."""

    id: str | None = declare_option(None, "Column that identifies a customer or meter.")
    as_of: date = Field(default_factory=date.today, description="The run's date [default: today].")
    where: str | None = declare_option(None, "SQL condition that selects the rows to use.")
    header_row: int | None = declare_option(
        None, "Line or row number of the header, from 1 [default: detected].", ge=1
    )
    encoding: str = declare_option("utf-8", "Encoding of text files, such as gbk or cp1252.")
    missing: NameList = declare_option([], "Additional values that mean missing, such as -999.")
    decimal: Literal["point", "comma"] | None = declare_option(
        None, "Decimal mark, where it is ambiguous."
    )
    dates: Literal["dmy", "mdy", "ymd"] | None = declare_option(
        None, "Order of day, month and year, where it is ambiguous."
    )
    sheet: str | None = declare_option(None, "Sheet of a workbook that has several.")
    multiline: bool = declare_option(False, "Accept a quoted cell whose lines look like rows.")
    scan: Literal["auto", "spark"] = declare_option(
        "auto", "Set to spark to disable the direct scan of Parquet, Delta and text files."
    )
    limits: Limits = declare_option(
        Limits(), "Sizes of the samples that the driver holds.", has_flag=False
    )

    @property
    def max_previous_date(self) -> date | None:
        """The latest date that this run's predecessor may have; None if it has no predecessor."""
        return None

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, encoding: str) -> str:
        try:
            return codecs.lookup(encoding).name.removesuffix("-sig")
        except LookupError:
            raise ValueError("unknown encoding. Try utf-8, gbk or cp1252") from None


class DatedReadOptions(ReadOptions):
    """How to read rows that each have a date."""

    time: str | None = declare_option(None, "Column with each ledger row's date.")
    timezone: TimeZone | None = declare_option(
        None, "Zone whose calendar dates count, for times in UTC or with an offset."
    )


class LedgerOptions(DatedReadOptions):
    """How to read a ledger, and which indicators to compute."""

    amount: str | None = declare_option(
        None, "Column with each row's amount, or its unit price. An event log has none."
    )
    quantity: str | None = declare_option(None, "Column to multiply the amount by.")
    invoice: str | None = declare_option(None, "Column that groups rows into one purchase.")
    due: str | None = declare_option(
        None, f"Column with the due date; with {format_option('paid')}, adds arrears."
    )
    paid: str | None = declare_option(None, "Column with the date paid, blank if unpaid.")
    growth_days: int = declare_option(
        180, "Length in days of the two periods that growth compares.", ge=1
    )
    aggregates: dict[str, str] = declare_option(
        {}, "Additional indicators, as SQL.", has_flag=False
    )

    @model_validator(mode="after")
    def _check_payment_dates(self) -> Self:
        if bool(self.due) != bool(self.paid):
            raise ValueError(f"give both {format_option('due')} and {format_option('paid')}")
        return self

    @model_validator(mode="after")
    def _check_quantity(self) -> Self:
        if self.quantity and not self.amount:
            raise ValueError(f"{format_option('quantity')} requires {format_option('amount')}")
        return self


class MeterReadOptions(ReadOptions):
    """How to read meter readings."""

    time: str | None = declare_option(
        None, "Column with the timestamp, or with the date if each row is one day."
    )
    value: str | None = declare_option(None, "Column with the reading, if each row has one.")
    id_from_file: bool = declare_option(False, "Each file is one meter, named by the file.")
    meter_columns: bool = declare_option(
        False, "Each numeric column is a meter, named by its header."
    )
    channel: str | None = declare_option(
        None, "Column that identifies a meter's channel. The channels are summed."
    )
    export_channels: NameList = declare_option([], "Channels that measure export, to subtract.")
    timezone: TimeZone | None = declare_option(
        None, "Local zone, for times in UTC or with an offset."
    )
    utc: bool = declare_option(
        False, f"Times without an offset are UTC, not local. Needs {format_option('timezone')}."
    )
    stamp: Literal["start", "end"] | None = declare_option(
        None, "Whether a time marks its interval's start or end [default: detected]."
    )
    unit: Literal["kWh", "Wh", "MWh", "kW", "W", "MW"] = declare_option(
        "kWh", "Unit of the readings. It overrides a unit that the input states."
    )
    cumulative: bool = declare_option(
        False, "Readings are register totals, not consumption per interval."
    )
    addresses: Any = declare_option(None, "Table with each meter's address.")
    levels: NameList = declare_option(
        [], "Address columns, from the largest area to the smallest.", max_length=8
    )

    @property
    def explicit_unit(self) -> str | None:
        """`unit`, unless it is only the default, which yields to a unit that the input states."""
        return self.unit if "unit" in self.model_fields_set else None

    @model_validator(mode="after")
    def _check_meter_columns(self) -> Self:
        if self.export_channels and not self.channel:
            raise ValueError(
                f"{format_option('export_channels')} requires {format_option('channel')}"
            )
        for name, other_name in EXCLUSIVE_METER_OPTIONS:
            if getattr(self, name) and getattr(self, other_name):
                raise ValueError(
                    f"{format_option(name)} and {format_option(other_name)} exclude each other"
                )
        return self

    @model_validator(mode="after")
    def _check_utc(self) -> Self:
        if self.utc and not self.timezone:
            raise ValueError(f"{format_option('utc', True)} requires {format_option('timezone')}")
        return self


def select_ledger_overrides(options: DatedReadOptions | MeterReadOptions) -> dict[str, Any]:
    """Return those of a new input's `options` that replace a model's stored ledger options."""
    names = [*ReadOptions.model_fields, *(n for n in ("time", "timezone") if getattr(options, n))]
    return {name: getattr(options, name) for name in names}
