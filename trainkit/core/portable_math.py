"""Functions of Python floats and float64 arrays that give the same bits everywhere, which libm's and `**` do not."""

import decimal
import math

import numpy as np
from numpy.typing import NDArray

_DECIMAL = decimal.Context(prec=25, rounding=decimal.ROUND_HALF_EVEN, traps=[])
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4  # the first has so few bits that its multiples are exact
_UNDERFLOW = -800.0


def exp(x: float) -> float:
    """Return e ** x."""
    return float(_DECIMAL.exp(decimal.Decimal.from_float(float(x))))


def exp_of_array(x: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return e ** x for values up to 0, as a power of two times the Taylor series of what is left."""
    x = np.maximum(x, _UNDERFLOW)
    twos = np.rint(np.nan_to_num(x) / (_LN2_HIGH + _LN2_LOW))
    rest, total = (x - twos * _LN2_HIGH) - twos * _LN2_LOW, np.zeros_like(x)
    for n in range(13, -1, -1):
        total = total * rest + 1 / math.factorial(n)
    return np.ldexp(total, twos.astype(np.int32))


def log(x: float) -> float:
    """Return the natural logarithm of x."""
    return float(_DECIMAL.ln(decimal.Decimal.from_float(float(x))))


def power(base: float, exponent: float) -> float:
    """Return base ** exponent. A whole exponent is multiplied out by repeated squaring."""
    if not float(exponent).is_integer() or (base == 0 and exponent < 0):
        return exp(exponent * log(base))
    if exponent < 0:
        return power(1 / base, -exponent)
    result, remaining = 1.0, int(exponent)
    while remaining:
        if remaining & 1:
            result *= base
        base *= base
        remaining >>= 1
    return result


def cos_pi(turn: float) -> float:
    """Return cos(pi * turn), from its Taylor series."""
    turn = abs(turn) % 2
    turn = min(turn, 2 - turn)
    if turn > 0.5:
        return -cos_pi(1 - turn)
    square, total = (math.pi * turn) * (math.pi * turn), 1.0
    for n in range(24, 0, -2):
        total = 1 - total * square / (n * (n - 1))
    return total
