"""Conversion to strict JSON."""

import json
import math
from datetime import date
from typing import Any

import numpy as np


def convert_to_json_value(value: Any) -> Any:
    """Return `value` with arrays as lists, keys and dates as strings, and NaN as None."""
    if isinstance(value, float):  # most values, so tested first
        return float(value) if math.isfinite(value) else None
    if isinstance(value, str):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        return convert_to_json_value(value.tolist())
    if isinstance(value, dict):
        return {str(key): convert_to_json_value(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [convert_to_json_value(item) for item in value]
    return value.isoformat() if isinstance(value, date) else value


def dump_json(value: Any) -> str:
    """Return `value` as JSON text. NaN and infinities are errors."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
