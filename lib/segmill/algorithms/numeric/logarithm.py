"""A natural logarithm that vectorizes inside compiled loops, which a call to libm's does not."""

import numpy as np

from segmill.algorithms.numeric.jit import jit_compile

# IEEE 754 binary64 bit patterns.
_ONE_BITS = 0x3FF0000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_TWO_POWER_52_BITS = 0x4330000000000000
_FRACTION_MASK = 0xFFFFFFFFFFFFF
_LOG_2 = float(np.log(2))


@jit_compile
def compute_log(value: float) -> float:
    """Return `ln(value)` with a relative error below 1e-15. For zero or a subnormal, about -709."""
    # value = mantissa * 2**exponent, with the mantissa between sqrt(1/2) and sqrt(2).
    bits = np.float64(value).view(np.int64) + (_ONE_BITS - _SQRT_HALF_BITS)
    mantissa = np.int64((bits & _FRACTION_MASK) + _SQRT_HALF_BITS).view(np.float64)
    # AVX2 cannot convert an int64, so the exponent becomes the low bits of a float.
    exponent = np.int64((bits >> 52) & 0x7FF | _TWO_POWER_52_BITS).view(np.float64)
    exponent -= 2.0**52 + 1023
    # ln(mantissa) = 2 atanh(s), as a Taylor series in Estrin's form.
    s = (mantissa - 1) / (mantissa + 1)
    s2 = s * s
    s4 = s2 * s2
    s8 = s4 * s4
    low_terms = (2 / 3 + 2 / 5 * s2) + (2 / 7 + 2 / 9 * s2) * s4
    high_terms = (2 / 11 + 2 / 13 * s2) + (2 / 15 + 2 / 17 * s2) * s4 + 2 / 19 * s8
    return float(exponent * _LOG_2 + s * (2 + s2 * (low_terms + high_terms * s8)))
