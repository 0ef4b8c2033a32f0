"""Exposes declared options as a function's keywords, for `help` and `inspect.signature`."""

import inspect
import operator
import textwrap
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import reduce
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator
from pydantic.fields import FieldInfo

from segmill.errors import format_keyword, render_options

_DOCSTRING_WIDTH = 88


def list_option_fields(options_type: type[BaseModel]) -> dict[str, FieldInfo]:
    """Return the fields by their public names, a job's own before those it inherits."""
    names = [name for base in options_type.__mro__ for name in inspect.get_annotations(base)]
    fields = options_type.model_fields
    return {fields[name].alias or name: fields[name] for name in names if name in fields}


def expose_options[Function: Callable[..., Any]](
    options_type: type[BaseModel], hidden_names: Sequence[str] = ()
) -> Callable[[Function], Function]:
    """Return a decorator that documents a function's `**options` as those of `options_type`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        fields = {
            name: field
            for name, field in list_option_fields(options_type).items()
            if name not in (*hidden_names, *signature.parameters)
        }
        *explicit_parameters, _ = signature.parameters.values()
        keywords = [_build_parameter(name, field) for name, field in fields.items()]
        signature = signature.replace(parameters=[*explicit_parameters, *keywords])
        function.__signature__ = signature  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(
            [
                inspect.cleandoc(function.__doc__ or ""),
                *(_format_help(name, field) for name, field in fields.items()),
            ]
        )
        return function

    return decorate


def _build_parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    annotation, default = _widen_type(field.rebuild_annotation()), field.default
    if field.is_required():
        default = inspect.Parameter.empty
    elif field.default_factory or isinstance(default, BaseModel):
        annotation, default = annotation | None, None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _widen_type(annotation: Any) -> Any:
    """Return the types that validation accepts for a field that holds `annotation`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        accepts_text = any(isinstance(item, BeforeValidator) for item in arguments[1:])
        return str | _widen_type(arguments[0]) if accepts_text else _widen_type(arguments[0])
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(_widen_type, arguments))
    if origin in (list, dict):
        container: Any = Sequence if origin is list else Mapping
        return container[tuple(map(_widen_type, arguments))]
    if annotation is date:
        return date | str
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return Mapping[str, Any]
    return annotation


def _format_help(name: str, field: FieldInfo) -> str:
    text = f"{name}: {render_options(field.description or '', format_keyword)}"
    return textwrap.fill(text, _DOCSTRING_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)
