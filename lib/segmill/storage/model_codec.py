"""Models to JSON and back, by the keys in `format_v1`. Loading a model runs no stored code."""

import math
import types
from collections.abc import Sequence
from dataclasses import is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from segmill.storage.format_v1 import FORMAT_VERSION, OBJECT_FORMATS
from segmill.storage.format_v1.models import StoredArray, StoredModel

_DTYPE_BY_KIND = {"f": "float64", "i": "int64", "u": "int64", "b": "bool"}


def encode_model(model: Any) -> StoredModel:
    """Return `model`, a dataclass with the class attribute `job`, as JSON values."""
    return {"format_version": FORMAT_VERSION, "job": model.job, "fitted": _encode_value(model)}


def decode_model[Model](stored_model: StoredModel, model_types: Sequence[type[Model]]) -> Model:
    """Return `stored_model` as the one of `model_types` whose format it has."""
    fitted = stored_model["fitted"]
    for model_type in model_types:
        if OBJECT_FORMATS[model_type.__name__].matches(fitted):
            return _decode_value(model_type, fitted)
    raise ValueError(f"The stored {stored_model['job']} model has an unknown format.")


def _encode_value(value: Any) -> Any:
    if is_dataclass(value):
        object_format = OBJECT_FORMATS[type(value).__name__]
        attributes = object_format.attribute_by_key.items()
        encoded = {key: _encode_value(getattr(value, name)) for key, name in attributes}
        return encoded | _encode_value(object_format.constants)
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if isinstance(value, dict):
        return {str(key): _encode_value(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_encode_value(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _encode_array(array: np.ndarray) -> StoredArray:
    values = [item if math.isfinite(item) else str(item) for item in array.ravel().tolist()]
    return {"dtype": _DTYPE_BY_KIND[array.dtype.kind], "shape": list(array.shape), "values": values}


def _decode_value(type_hint: Any, data: Any) -> Any:
    origin, type_arguments = get_origin(type_hint), get_args(type_hint)
    if data is None:
        return None
    if origin is types.UnionType:
        return _decode_value(type_arguments[0], data)
    if type_hint is np.ndarray:
        dtype = _DTYPE_BY_KIND[np.dtype(data["dtype"]).kind]
        return np.array(data["values"], dtype=object).astype(dtype).reshape(data["shape"])
    if isinstance(type_hint, type) and is_dataclass(type_hint):
        hints = get_type_hints(type_hint)
        attributes = OBJECT_FORMATS[type_hint.__name__].attribute_by_key.items()
        # A key that was added after the model was stored takes the attribute's default.
        return type_hint(
            **{name: _decode_value(hints[name], data[k]) for k, name in attributes if k in data}
        )
    if origin is dict:
        key_type, value_type = type_arguments
        return {key_type(key): _decode_value(value_type, item) for key, item in data.items()}
    if origin in (tuple, list):
        return origin(_decode_value(type_arguments[0], item) for item in data)
    return data
