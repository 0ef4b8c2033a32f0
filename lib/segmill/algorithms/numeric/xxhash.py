"""XXH64 with the seed of Spark's `xxhash64`, over strings or the decimal digits of integers."""

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile, jit_inline

SEED = 42
"""Also Spark's hash of null."""

_PRIME_1 = np.uint64(0x9E3779B185EBCA87)
_PRIME_2 = np.uint64(0xC2B2AE3D27D4EB4F)
_PRIME_3 = np.uint64(0x165667B19E3779F9)
_PRIME_4 = np.uint64(0x85EBCA77C2B2AE63)
_PRIME_5 = np.uint64(0x27D4EB2F165667C5)
_INTEGER_BYTES = 20
_TILE_SIZE = 256


@jit_compile
def hash_strings(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the int64 hash of each `data[offsets[i] : offsets[i + 1]]`, where `data` is uint8."""
    hashes = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(hashes)):
        hashes[row] = _hash_bytes(data, np.uint64(offsets[row]), np.uint64(offsets[row + 1]))
    return hashes


@jit_compile
def hash_integers(values: np.ndarray) -> np.ndarray:
    """Return the int64 hash of each of the int64 `values`, written in decimal."""
    hashes = np.empty(len(values), np.int64)
    digits, starts = (
        np.empty(_TILE_SIZE * _INTEGER_BYTES, np.uint8),
        np.empty(_TILE_SIZE, np.uint64),
    )
    # Two loops, since reading a word stalls just after its bytes were written.
    for first_row in range(0, len(values), _TILE_SIZE):
        tile = values[first_row : first_row + _TILE_SIZE]
        for row in range(len(tile)):
            starts[row] = _write_digits(tile[row], digits, np.uint64((row + 1) * _INTEGER_BYTES))
        for row in range(len(tile)):
            stop = np.uint64((row + 1) * _INTEGER_BYTES)
            hashes[first_row + row] = _hash_bytes(digits, starts[row], stop)
    return hashes


@jit_inline
def _write_digits(value: int, digits: np.ndarray, stop: np.uint64) -> np.uint64:
    """Write `value` to `digits`, ending before `stop`, and return where it starts."""
    start, one, ten = stop, np.uint64(1), np.uint64(10)
    magnitude = np.uint64(0) - np.uint64(value) if value < 0 else np.uint64(value)
    while magnitude or start == stop:
        start -= one
        digits[start] = np.uint64(48) + magnitude % ten  # ASCII 0
        magnitude //= ten
    if value < 0:
        start -= one
        digits[start] = 45  # ASCII minus
    return start


@jit_inline
def _hash_bytes(data: np.ndarray, start: np.uint64, stop: np.uint64) -> np.uint64:
    seed, index = np.uint64(SEED), start
    state = seed + _PRIME_5
    if stop - start >= 32:
        a, b, c, d = seed + _PRIME_1 + _PRIME_2, seed + _PRIME_2, seed, seed - _PRIME_1
        while stop - index >= 32:
            a = _mix_word(a, _read_word(data, index, 8))
            b = _mix_word(b, _read_word(data, index + np.uint64(8), 8))
            c = _mix_word(c, _read_word(data, index + np.uint64(16), 8))
            d = _mix_word(d, _read_word(data, index + np.uint64(24), 8))
            index += np.uint64(32)
        state = _rotate_left(a, 1) + _rotate_left(b, 7) + _rotate_left(c, 12) + _rotate_left(d, 18)
        for lane in (a, b, c, d):
            state = (state ^ _mix_word(np.uint64(0), lane)) * _PRIME_1 + _PRIME_4
    state += stop - start
    while stop - index >= 8:
        state ^= _mix_word(np.uint64(0), _read_word(data, index, 8))
        state = _rotate_left(state, 27) * _PRIME_1 + _PRIME_4
        index += np.uint64(8)
    if stop - index >= 4:
        state = _rotate_left(state ^ _read_word(data, index, 4) * _PRIME_1, 23)
        state = state * _PRIME_2 + _PRIME_3
        index += np.uint64(4)
    while index < stop:
        state = _rotate_left(state ^ np.uint64(data[index]) * _PRIME_5, 11) * _PRIME_1
        index += np.uint64(1)
    state = (state ^ state >> np.uint64(33)) * _PRIME_2
    state = (state ^ state >> np.uint64(29)) * _PRIME_3
    return state ^ state >> np.uint64(32)


@jit_inline
def _read_word(data: np.ndarray, start: np.uint64, byte_count: int) -> np.uint64:
    word = np.uint64(0)
    for offset in range(byte_count):
        word |= np.uint64(data[start + np.uint64(offset)]) << np.uint64(8 * offset)
    return word


@jit_compile
def _mix_word(state: np.uint64, word: np.uint64) -> np.uint64:
    return _rotate_left(state + word * _PRIME_2, 31) * _PRIME_1


@jit_compile
def _rotate_left(value: np.uint64, bit_count: int) -> np.uint64:
    return value << np.uint64(bit_count) | value >> np.uint64(64 - bit_count)
