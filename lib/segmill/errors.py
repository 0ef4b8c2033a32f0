"""Exception types, and helpers for their messages."""

import difflib
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

type OptionFormatter = Callable[[str, Any], str]
"""Formats an option's name and value. The value is None where only the name is meant."""

_OPTION_PLACEHOLDER = re.compile(r'<option (\w+)(?:=("(?:[^"\\]|\\.)*"|[\w.+-]+))?>')


class SegmillError(Exception):
    """A failure whose message gives the cause and the remedy. The command exits with status 1.

    `str(error)` names options as Python keywords; the command names them as flags.
    """

    def __init__(self, template: str) -> None:
        super().__init__(template)
        self.template = template

    def __str__(self) -> str:
        return render_options(self.template, format_keyword)


class InputError(SegmillError, ValueError):
    """The input, an option or the destination is invalid. The command exits with status 2."""


class EmptyInputError(InputError):
    """A pass over the input found no rows."""


def format_option(name: str, value: str | float | None = None) -> str:
    """Return a placeholder for option `name`, optionally set to `value`, for an error message.

    Errors are also raised on executors, which cannot know whether the caller typed a keyword or
    a flag, so the choice is deferred until the message is displayed.
    """
    if value is None:
        return f"<option {name}>"
    return f"<option {name}={json.dumps(value, ensure_ascii=False)}>"


def render_options(template: str, formatter: OptionFormatter) -> str:
    """Return `template` with each `format_option` placeholder replaced by `formatter`."""

    def replace_placeholder(match: re.Match[str]) -> str:
        try:
            value = json.loads(match[2] or "null")
        except json.JSONDecodeError:  # user text that resembles a placeholder
            return match[0]
        return formatter(match[1], value)

    return _OPTION_PLACEHOLDER.sub(replace_placeholder, template)


def format_keyword(name: str, value: Any = None) -> str:
    """Return an option as a Python caller or a config file spells it."""
    return f"`{name}`" if value is None else f"{name}={value!r}"


def format_did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the candidate closest to `name`, or "" if none is close."""
    by_casefold = {candidate.casefold(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.casefold(), by_casefold, n=1, cutoff=0.5)
    return f" Did you mean '{by_casefold[matches[0]]}'?" if matches else ""
