"""exp, log and their kin on vectors. libm's differ between machines, so these are our own polynomials."""

import math

from trainkit.kernels.compiler import inline
from trainkit.kernels.simd.vector import Vector, copysign, exponent_of, fma, mantissa_of, power_of_two, splat, where

SMALLEST_NORMAL = 1.1754943508222875e-38
_ROUNDER = 12582912.0  # adding 1.5 * 2**23 leaves no bits for a fraction
_LN2_HIGH, _LN2_LOW = 0.6931471824645996, -1.904654323148236e-09
_HALF_PI_HIGH, _HALF_PI_MIDDLE, _HALF_PI_LOW = 1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15

# Coefficients run from the highest power down. All are Taylor series but the last, a least-squares fit.
_EXP = tuple(1 / math.factorial(n) for n in range(7, -1, -1))
_ATANH = 2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0
_TANH = -1382 / 155925, 62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1.0
_SIN = 1 / 362880, -1 / 5040, 1 / 120, -1 / 6, 1.0
_COS = -1 / 3628800, 1 / 40320, -1 / 720, 1 / 24, -1 / 2, 1.0
_NORMAL_TAIL = (
    *(-0.0213266906, 0.11609857, -0.236453272, 0.202265967, -0.087712802),
    *(0.100373284, 0.0770134015, 0.110512801, 0.119540542, 0.119688191),
)


@inline
def _polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = splat(coefficients[0])
    for i in range(1, len(coefficients)):
        total = fma(total, x, coefficients[i])
    return total


@inline
def _nearest_whole(x: Vector) -> Vector:
    """Right for |x| up to 2**22."""
    return (x + _ROUNDER) - _ROUNDER


@inline
def flush(x: Vector) -> Vector:
    """Zero in place of subnormal values, which are very slow on x86."""
    return where(abs(x) < SMALLEST_NORMAL, 0, x)


@inline
def exp(x: Vector) -> Vector:
    """e**x, or 0 where that would be subnormal."""
    bounded = where(x > 89, 89, where(x < -87.3, -87.3, x))
    n = _nearest_whole(bounded * 1.4426950408889634)
    rest = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, bounded))
    spare = where(n > 0, 1, 0)  # 2**128 is no float32, so one doubling comes last
    return where(x < -87.3, 0, _polynomial(rest, _EXP) * power_of_two(n - spare) * (1 + spare))


@inline
def log(x: Vector) -> Vector:
    subnormal = x < SMALLEST_NORMAL
    normal = where(subnormal, x * 16777216, x)
    mantissa = mantissa_of(normal)
    high = mantissa > 1.4142135
    n = exponent_of(normal) - where(subnormal, 24, 0) + where(high, 1, 0)
    mantissa = where(high, mantissa * 0.5, mantissa)
    ratio = (mantissa - 1) / (mantissa + 1)
    result = fma(n, _LN2_HIGH, fma(n, _LN2_LOW, ratio * _polynomial(ratio * ratio, _ATANH)))
    return where(x > 0, where(x == math.inf, x, result), where(x == 0, -math.inf, math.nan))


@inline
def log1p(x: Vector) -> Vector:
    rounded = 1 + x
    return where((rounded == 1) | (x == math.inf), x, log(rounded) * (x / (rounded - 1)))


@inline
def power(x: Vector, y: Vector) -> Vector:
    size = where((y == 0) | (abs(x) == 1), 1, exp(y * log(abs(x))))
    small = where(abs(y) < 4194304, y, 0)
    odd = _nearest_whole(small * 0.5) * 2 != small
    return where(x < 0, where(_nearest_whole(small) == small, where(odd, -size, size), math.nan), size)


@inline
def tanh(x: Vector) -> Vector:
    far = copysign(1 - 2 / (exp(2 * abs(x)) + 1), x)
    return where(abs(x) < 0.35, x * _polynomial(x * x, _TANH), far)


@inline
def sigmoid(x: Vector) -> Vector:
    small = exp(-abs(x))
    return where(x < 0, small, 1) / (1 + small)


@inline
def sine(x: Vector, quarter_turns: int) -> Vector:
    """sin(x + quarter_turns * pi / 2), for |x| up to about a million."""
    n = _nearest_whole(x * 0.6366197723675814)
    rest = fma(n, -_HALF_PI_LOW, fma(n, -_HALF_PI_MIDDLE, fma(n, -_HALF_PI_HIGH, x)))
    quadrant = n + quarter_turns - 4 * _nearest_whole((n + quarter_turns) * 0.25 - 0.375)
    square = rest * rest
    size = where((quadrant == 1) | (quadrant == 3), _polynomial(square, _COS), rest * _polynomial(square, _SIN))
    return where(quadrant >= 2, -size, size)


@inline
def normal_cdf(x: Vector) -> Vector:
    """(1 + erf(x / sqrt(2))) / 2, with a small relative error in the lower tail too."""
    t = 1 / fma(abs(x), 0.3, 1)
    tail = exp(x * x * -0.5) * t * _polynomial(t, _NORMAL_TAIL)
    return where(x < 0, tail, 1 - tail)
