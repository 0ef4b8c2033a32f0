"""Flags the meters whose readings may not describe a customer's real use."""

import numpy as np

from segmill.algorithms.meters.usage import Usage, compute_row_quantiles
from segmill.algorithms.numeric.jit import jit_compile

FLAG_NAMES = ("level_shift", "implausible_peak", "near_vacant", "low_coverage")
"""Flag i is bit i of a meter's code."""
CODE_COUNT = 1 << len(FLAG_NAMES)

_LEVEL_DAYS = 5  # a level is their median, so that one or two odd days are no shift
_MIN_REFERENCE_DAYS, _MAX_REFERENCE_DAYS = 7, 28  # so that seasons are never compared
_MIN_SHIFT_RATIO = 8  # the start of heating seldom raises daily use as much
_MIN_IMPLAUSIBLE_KW = 50  # above a household's main fuse, so that car charging is plausible
_MIN_PEAK_RATIO = 10  # to the median of the days' peaks
_MAX_VACANT_KW = 1 / 24  # 1 kWh a day, about a refrigerator
_MIN_COVERAGE = 2 / 3


def compute_flag_codes(usage: Usage) -> np.ndarray:
    """Return each meter's flags as bits, shape `(meter_count,)`."""
    max_kw = np.fmax.reduce(usage.max_imports, axis=1)
    typical_peak_kw = compute_row_quantiles(usage.max_imports, 0.5)
    flags = [
        _find_level_shifts(usage.mean_magnitudes),
        max_kw > np.maximum(_MIN_IMPLAUSIBLE_KW, _MIN_PEAK_RATIO * typical_peak_kw),
        usage.mean_abs_kw < _MAX_VACANT_KW,
        usage.coverage < _MIN_COVERAGE,
    ]
    return (np.array(flags) << np.arange(len(flags))[:, None]).sum(axis=0)


def format_flags(code: int) -> str:
    """Return the names of the flags in `code`, separated by commas."""
    return ",".join(name for bit, name in enumerate(FLAG_NAMES) if code >> bit & 1)


def count_flags(code_counts: np.ndarray) -> np.ndarray:
    """Return the meters with each flag, given those with each code, shape `(CODE_COUNT,)`."""
    return (np.arange(CODE_COUNT) >> np.arange(len(FLAG_NAMES))[:, None] & 1) @ code_counts


def select_suspect_codes(code_counts: np.ndarray) -> np.ndarray:
    """Return whether each code makes a meter suspect, shape `(CODE_COUNT,)`.

    A flag that most meters have describes the input, such as its unit or period, and no fault.
    """
    is_rare = 2 * count_flags(code_counts) <= code_counts.sum()
    is_suspect = np.arange(CODE_COUNT) & (is_rare << np.arange(len(FLAG_NAMES))).sum() > 0
    return is_suspect & code_counts[~is_suspect].any()


@jit_compile
def _find_level_shifts(daily_kw: np.ndarray) -> np.ndarray:
    """Flag the meters with a level far above the median of the days before it, or after it."""
    has_shift, buffer = np.zeros(len(daily_kw), np.bool_), np.empty(daily_kw.shape[1])
    for meter in range(len(daily_kw)):
        count = 0
        for kw in daily_kw[meter]:
            buffer[count] = max(kw, _MAX_VACANT_KW)
            count += kw == kw
        days = buffer[:count]
        if not count or days.max() <= _MIN_SHIFT_RATIO * days.min():
            continue
        for start in range(count + 1 - _LEVEL_DAYS):
            stop = start + _LEVEL_DAYS
            threshold = np.median(days[start:stop]) / _MIN_SHIFT_RATIO
            before = days[max(start - _MAX_REFERENCE_DAYS, 0) : start]
            for reference in (before, days[stop : stop + _MAX_REFERENCE_DAYS]):
                if len(reference) >= _MIN_REFERENCE_DAYS:
                    has_shift[meter] |= 2 * (reference < threshold).sum() > len(reference)
    return has_shift
