"""Determines the unit of the readings from the option `unit` and from what the input states."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from segmill.errors import InputError, format_option

DEFAULT_UNIT = "kWh"
_MAX_CODE_LENGTH = 2


class UnitScale(NamedTuple):
    """A reading times `factor` is in kW if `is_power`, and otherwise in kWh."""

    factor: float
    is_power: bool


UNIT_SCALES = {
    "MWh": UnitScale(1000.0, False),
    "kWh": UnitScale(1.0, False),
    "Wh": UnitScale(0.001, False),
    "MW": UnitScale(1000.0, True),
    "kW": UnitScale(1.0, True),
    "W": UnitScale(0.001, True),
}
# A bare W is a unit only in certain positions, unlike in "Block W".
UNIT_PATTERN = re.compile(
    r"(?<![a-z])(mwh|kwh|wh|mw|kw|watts?|[km]?varh?|[km]vah?|m3|m³|therms?|hz)"
    r"(?![a-z\d])|(?:^|[(\[_]|\b[ie]n )(w)(?:$|[)\]])"
)
_NOT_A_UNIT = re.compile(r"[A-Z]+[-_ ]\d+$|(?<![\w:])\d+ ?[kM]W\b")  # "KW-001", "6 kW plan"
_UNIT_SPELLINGS = {unit.lower(): unit for unit in UNIT_SCALES} | {"watt": "W", "watts": "W"}


def find_units(text: str) -> set[str]:
    """Return the units that `text` states. Those of energy and power are spelled like `unit`."""
    tokens = (
        match[1] or match[2]
        for match in UNIT_PATTERN.finditer(_NOT_A_UNIT.sub("", text.strip()).lower())
    )
    return {_UNIT_SPELLINGS.get(token, token) for token in tokens}


def resolve_unit(
    explicit_unit: str | None,
    value_headers: Iterable[str],
    labels: Iterable[tuple[str, str]],
    source_name: str,
) -> str | None:
    """Return the one unit of all readings, or None if neither the option nor the input has one.

    `labels` are pairs of a column name and one of its cells. `explicit_unit` overrides what the
    input states, but cannot apply to rows that state different units.
    """
    pairs = sorted(labels)
    # Beside codes that are not units, W is just another code.
    code_columns = {column for column, text in pairs if not find_units(text)}
    cell_origins = {
        unit: f"'{text}' in column '{column}'"
        for column, text in pairs
        for unit in find_units(text)
        if len(text) > _MAX_CODE_LENGTH or column not in code_columns
    }
    if len(cell_origins) > 1:
        raise InputError(
            f"The rows of {source_name} have different units: {_join_origins(cell_origins)}. "
            f"Select the rows of one unit with {format_option('where')}."
        )
    if explicit_unit:
        return explicit_unit
    units_by_header = {header: find_units(header) for header in value_headers}
    origins = cell_origins | {
        unit: f"the header '{header}'"
        for header, units in units_by_header.items()
        for unit in units
    }
    if origins and not cell_origins and not all(units_by_header.values()):
        origins.setdefault(DEFAULT_UNIT, f"the default, {DEFAULT_UNIT}, for the other headers")
    if len(origins) > 1 or not origins.keys() <= UNIT_SCALES.keys():
        raise InputError(
            f"The unit of {source_name} is stated by {_join_origins(origins)}, expected exactly "
            f"one of {', '.join(UNIT_SCALES)}. Set {format_option('unit')}, or select other "
            f"readings with {format_option('value')} or {format_option('where')}."
        )
    return min(origins, default=None)


def _join_origins(origins: dict[str, str]) -> str:
    return " and ".join(sorted(set(origins.values())))
