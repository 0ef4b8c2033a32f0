"""Options that several jobs share."""

from datetime import date, timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from segmill.errors import format_option
from segmill.options.base import (
    NameList,
    NamePairs,
    StrictModel,
    declare_option,
    parse_list,
    parse_pairs,
)
from segmill.options.inputs import JoinOptions, ReadOptions
from segmill.options.parsing import is_remote_file
from segmill.options.playbook import load_playbook

_SHARE_TOTAL_TOLERANCE = 0.011  # accepts 33,33,33


def _check_tier_shares(shares: list[float]) -> list[float]:
    total = sum(shares)
    if shares and min(abs(total - 1), abs(total / 100 - 1)) > _SHARE_TOTAL_TOLERANCE:
        raise ValueError(
            f"the shares add up to {total:g}, expected 1 or 100. Give one for every tier"
        )
    return shares


PercentageList = Annotated[list[Annotated[float, Field(gt=0, le=100)]], BeforeValidator(parse_list)]
TierShares = Annotated[PercentageList, AfterValidator(_check_tier_shares)]


def check_mutually_exclusive(options: StrictModel, first_name: str, second_name: str) -> None:
    """Raise `ValueError` if both of the named options are set."""
    if getattr(options, first_name) and getattr(options, second_name):
        raise ValueError(
            f"give {format_option(first_name)} or {format_option(second_name)}, not both"
        )


class SegmentationOptions(ReadOptions):
    """Options of every job that fits segments."""

    language: Literal["en", "zh"] = declare_option(
        "en", "Language of segment names and the report."
    )
    names: Annotated[dict[int, str], BeforeValidator(parse_pairs)] = declare_option(
        {}, "Your own segment names: 1=Gold,2=Silver."
    )
    labels: NamePairs = declare_option(
        {}, "Display names of columns, for segment names and the report: cons_12m=yearly use."
    )
    playbook: str | None = declare_option(
        None, "File of suggested actions, or power, telecom or car."
    )
    typical: int = declare_option(
        0, "List this many typical customers of each segment.", ge=0, le=20
    )
    fresh: bool = declare_option(False, "Start over, ignoring the destination's earlier runs.")
    accept_changes: bool = declare_option(
        False, "Publish even if the input is far from the last run's."
    )

    @property
    def max_previous_date(self) -> date | None:
        return None if self.fresh else self.as_of - timedelta(days=1)

    @field_validator("playbook")
    @classmethod
    def _check_playbook(cls, name: str | None) -> str | None:
        if not is_remote_file(name):
            load_playbook(name)
        return name


class TableOptions(SegmentationOptions):
    """Options of the jobs on a table with one row per customer."""

    categorical: NameList = declare_option([], "Columns whose values are codes, not quantities.")
    profile: NameList = declare_option(
        [], "Columns to describe segments by, beyond those used [default: all]."
    )
    join: list[JoinOptions] = declare_option([], "Further tables to join by id.", has_flag=False)


class FeatureOptions(TableOptions):
    """Options of the jobs that select their features."""

    features: NameList = declare_option([], "Columns to use [default: all that are usable].")
    exclude: NameList = declare_option([], "Columns not to use. They are still profiled.")

    @model_validator(mode="after")
    def _check_feature_selection(self) -> Self:
        check_mutually_exclusive(self, "features", "exclude")
        return self
