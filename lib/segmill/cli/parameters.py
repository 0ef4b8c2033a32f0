"""Turns declared options into command-line parameters."""

import shlex
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from segmill.cli.invocation import OPTIONS_BY_COMMAND
from segmill.errors import format_keyword, render_options
from segmill.options.base import has_flag
from segmill.options.output import OutputOptions
from segmill.options.signatures import list_option_fields

_METAVAR_BY_TYPE_NAME = {"str": "TEXT", "Any": "TEXT", "int": "N", "float": "X", "date": "DATE"}
_OPTIONS_TYPES: list[type[BaseModel]] = [OutputOptions, *OPTIONS_BY_COMMAND.values()]
_FLAG_NAMES = {
    name
    for options_type in _OPTIONS_TYPES
    for name, field in list_option_fields(options_type).items()
    if has_flag(field)
}


def build_parameters(options_type: type[BaseModel]) -> list[click.Parameter]:
    """Return a parameter for each option. Values stay text, since the declaration parses them."""
    fields = list_option_fields(options_type).items()
    return [_build_parameter(name, field) for name, field in fields if has_flag(field)]


def format_flag(name: str, value: Any = None) -> str:
    """Return an option as it is typed on the command line; as a config key if it has no flag."""
    if name not in _FLAG_NAMES:
        return format_keyword(name, value)
    flag = f"-{name}" if len(name) == 1 else "--" + name.replace("_", "-")
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


def format_help(field: FieldInfo) -> str:
    """Return the field's description, with other options named as flags."""
    return render_options(field.description or "", format_flag)


def format_default(field: FieldInfo) -> str:
    """Return the default as it would be typed; "" if it is empty or the description gives it."""
    if field.is_required() or field.default_factory or not field.default or not has_flag(field):
        return ""
    if isinstance(field.default, list):
        return ",".join(map(str, field.default))
    return str(field.default)


def list_metavars(annotation: Any) -> list[str]:
    """Return the placeholders or literal values that a field of type `annotation` accepts."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return list(arguments)
    if origin in (list, dict):
        return ["LIST" if origin is list else "PAIRS"]
    if arguments:
        return list(dict.fromkeys(name for item in arguments for name in list_metavars(item)))
    metavar = _METAVAR_BY_TYPE_NAME.get(getattr(annotation, "__name__", ""))
    return [metavar] if metavar else []


def _build_parameter(name: str, field: FieldInfo) -> click.Option:
    help_text = format_help(field)
    if field.is_required():
        help_text += " [required]"
    elif default := format_default(field):
        help_text += f" [default: {default}]"
    declarations = [format_flag(name), name]
    if field.annotation is bool:
        return click.Option(declarations, help=help_text, is_flag=True, default=None)
    return click.Option(
        declarations,
        help=help_text,
        metavar="|".join(list_metavars(field.annotation)),
        multiple=field.annotation == list[list[str]],
    )
