"""Separates the minutes and seconds from timestamp text, which leaves few distinct values."""

import numpy as np
import pyarrow as pa

from segmill.algorithms.numeric.jit import jit_compile
from segmill.inputs.arrow_buffers import get_cell_bytes

_ZERO, _COLON, _POINT, _COMMA = b"0:.,"


def truncate_to_hours(text: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return `text` with zeros for valid minutes and seconds, and their values in seconds.

    `text` has no nulls. No cell becomes valid or invalid as a timestamp.
    """
    characters, bounds = map(np.copy, get_cell_bytes(text.cast(pa.string())))
    seconds = _clear_minutes(characters, bounds)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(characters)]
    return pa.Array.from_buffers(pa.string(), len(text), buffers), seconds


@jit_compile
def _clear_minutes(characters: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    seconds = np.zeros(len(bounds) - 1)
    for row in range(len(seconds)):
        cell, index = characters[bounds[row] : bounds[row + 1]], 2
        while index < len(cell) and cell[index] != _COLON:
            index += 1
        # Hour 24 is valid only without minutes.
        if not _is_clock_field(cell, index) or _read_two_digits(cell, index - 2) == 24:
            continue
        for unit_seconds in (60, 1):
            if _is_clock_field(cell, index):
                seconds[row] += unit_seconds * _read_two_digits(cell, index + 1)
                cell[index + 1 : index + 3] = _ZERO
                index += 3
        if index < len(cell) and (cell[index] == _POINT or cell[index] == _COMMA):
            while (index := index + 1) < len(cell) and _is_digit(cell[index]):
                cell[index] = _ZERO
    return seconds


@jit_compile
def _is_clock_field(cell: np.ndarray, index: int) -> bool:
    """Return whether a colon and two digits below 60 start at `index`."""
    has_colon = index + 2 < len(cell) and cell[index] == _COLON
    return has_colon and 0 <= _read_two_digits(cell, index + 1) < 60


@jit_compile
def _read_two_digits(cell: np.ndarray, index: int) -> int:
    """Return -1 unless both characters are digits."""
    if _is_digit(cell[index]) and _is_digit(cell[index + 1]):
        return int(10 * (np.int64(cell[index]) - _ZERO) + np.int64(cell[index + 1]) - _ZERO)
    return -1


@jit_compile
def _is_digit(character: int) -> bool:
    return _ZERO <= character <= _ZERO + 9
