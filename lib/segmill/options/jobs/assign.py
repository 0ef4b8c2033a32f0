"""Options of `assign`."""

from datetime import date, timedelta
from typing import Any

from segmill.errors import format_option
from segmill.options.base import declare_option
from segmill.options.inputs import JoinOptions, MeterReadOptions


class ScoringOptions(MeterReadOptions):
    """How to read an input for a fitted model."""

    join: list[JoinOptions] = declare_option([], "Further tables to join by id.", has_flag=False)


class AssignOptions(ScoringOptions):
    """Score customers or meters with a stored model."""

    model: Any = declare_option(..., "Destination of the run whose model to use.")
    model_as_of: date | None = declare_option(
        None, f"Use that date's model [default: the latest by {format_option('as_of')}]."
    )
    accept_changes: bool = declare_option(
        False, "Publish even if the input is far from the training data."
    )

    @property
    def max_previous_date(self) -> date | None:
        return self.as_of - timedelta(days=1)
