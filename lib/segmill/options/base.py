"""The base class and the field types of option declarations."""

import csv
from typing import Annotated, Any
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.fields import FieldInfo

from segmill.errors import format_did_you_mean

MAX_K = 1000
MAX_AUTO_K = 100


class StrictModel(BaseModel):
    """An immutable set of options that rejects unknown names."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, protected_namespaces=()
    )


def declare_option(default: Any, help: str, *, has_flag: bool = True, **constraints: Any) -> Any:
    """Return an option's field. `default` is `...` if the option is required.

    An option with `has_flag=False` is too structured for the command line.
    """
    return Field(default, description=help, json_schema_extra={"has_flag": has_flag}, **constraints)


def has_flag(field: FieldInfo) -> bool:
    """Return whether `field` is available on the command line."""
    extra = field.json_schema_extra
    return not isinstance(extra, dict) or bool(extra["has_flag"])


def parse_list(value: Any) -> Any:
    """Split a comma-separated string, or wrap a single number. Other values pass through."""
    if isinstance(value, str):
        return [item.strip() for item in next(csv.reader([value]), []) if item.strip()]
    return [value] if isinstance(value, int | float) else value or []


def parse_pairs(value: Any) -> Any:
    """Parse `a=1,b=2` into a dictionary. Other values pass through."""
    if isinstance(value, str):
        return dict(item.partition("=")[::2] for item in parse_list(value))
    return value


def _parse_groups(value: Any) -> Any:
    """Read `"3,5"` and `[3, 5]` as one group, and `["3,5", "1,2"]` as two."""
    if not isinstance(value, list | tuple):
        return [parse_list(value)] if value else []
    groups = [parse_list(group) for group in value]
    if all(isinstance(group, list) and len(group) == 1 for group in groups):
        return [[group[0] for group in groups]] if groups else []
    return groups


def _check_k_range(k_range: list[int]) -> list[int]:
    if len(k_range) != 2 or not 2 <= k_range[0] <= k_range[1] <= MAX_AUTO_K:
        raise ValueError(
            f"expected a minimum and a maximum, in that order, from 2 to {MAX_AUTO_K}; "
            f"got {','.join(map(str, k_range))}"
        )
    return k_range


def _check_time_zone(name: str) -> str:
    if name not in (known_zones := available_timezones()):
        hint = format_did_you_mean(name, sorted(known_zones))
        raise ValueError(f"unknown time zone.{hint} Use a name like Europe/London")
    return name


TimeZone = Annotated[str, AfterValidator(_check_time_zone)]
NameList = Annotated[list[str], BeforeValidator(parse_list)]
NameGroups = Annotated[list[list[str]], BeforeValidator(_parse_groups)]
NamePairs = Annotated[dict[str, str], BeforeValidator(parse_pairs)]
SegmentCount = Annotated[int, Field(ge=1, le=MAX_K)]
KRange = Annotated[list[int], BeforeValidator(parse_list), AfterValidator(_check_k_range)]
