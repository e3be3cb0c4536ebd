"""exp, log and their kin on vectors. libm's differ between machines, so these are our own polynomials."""

import math

from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.vector import Vector, copysign, exponent_of, fma, mantissa_of, power_of_two, splat, where

SMALLEST_NORMAL = 1.1754943508222875e-38
_ROUNDER = 12582912.0  # adding 1.5 * 2**23 leaves no bits for a fraction
_LOG2_E = 1.4426950408889634
_LN2_HIGH, _LN2_LOW = 0.6931471824645996, -1.904654323148236e-09
_TWO_BY_LN2_HIGH, _TWO_BY_LN2_LOW = 2.885390043258667, 3.85192597818218e-08
LARGEST_ANGLE = 4194304.0
_HALF_PI_HIGH, _HALF_PI_MIDDLE, _HALF_PI_LOW = 1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15

# Coefficients run from the highest power down. All are Taylor series but the last, a least-squares fit.
_EXP = tuple(1 / math.factorial(n) for n in range(7, -1, -1))
_EXPM1 = tuple(1 / math.factorial(n) for n in range(10, 0, -1))
_ERF = tuple(2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(10, -1, -1))
_ATAN = tuple((-1) ** n / (2 * n + 1) for n in range(8, -1, -1))
_ATANH = 2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0
_ATANH_TAIL = 1 / 11, 1 / 9, 1 / 7, 1 / 5, 1 / 3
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
def _exp_times_power_of_two(small: Vector, n: Vector) -> Vector:
    spare = where(n > 0, 1, 0)  # 2**128 is no float32, so one doubling comes last
    return _polynomial(small, _EXP) * power_of_two(n - spare) * (1 + spare)


@inline
def _less_doublings(x: Vector, n: Vector) -> Vector:
    """x - n * log(2)."""
    return fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))


@inline
def exp(x: Vector) -> Vector:
    """e**x, or 0 where that would be subnormal."""
    bounded = where(x > 89, 89, where(x < -87.3, -87.3, x))
    n = _nearest_whole(bounded * _LOG2_E)
    return where(x < -87.3, 0, _exp_times_power_of_two(_less_doublings(bounded, n), n))


@inline
def exp_of_negative(x: Vector) -> Vector:
    """`exp`, with the same bits in fewer steps, where x is not above 0."""
    bounded = where(x < -87.3, -87.3, x)
    n = _nearest_whole(bounded * _LOG2_E)
    return where(x < -87.3, 0, _polynomial(_less_doublings(bounded, n), _EXP) * power_of_two(n))


@inline
def _near_one(x: Vector) -> tuple[Vector, Vector]:
    """m and n, where x = m * 2**n and m is within a factor of sqrt(2) of 1."""
    subnormal = x < SMALLEST_NORMAL
    normal = where(subnormal, x * 16777216, x)
    mantissa = mantissa_of(normal)
    high = mantissa > 1.4142135
    return where(high, mantissa * 0.5, mantissa), exponent_of(normal) - where(subnormal, 24, 0) + where(high, 1, 0)


@inline
def log(x: Vector) -> Vector:
    mantissa, n = _near_one(x)
    ratio = (mantissa - 1) / (mantissa + 1)
    result = fma(n, _LN2_HIGH, fma(n, _LN2_LOW, ratio * _polynomial(ratio * ratio, _ATANH)))
    return where(x > 0, where(x == math.inf, x, result), where(x == 0, -math.inf, math.nan))


@inline
def log1p(x: Vector) -> Vector:
    rounded = 1 + x
    return where((rounded == 1) | (x == math.inf), x, log(rounded) * (x / (rounded - 1)))


@inline
def log2_in_two_parts(x: Vector) -> tuple[Vector, Vector]:
    """The second part makes up for the first one's rounding, which an exponent would magnify."""
    mantissa, n = _near_one(x)
    below, above = mantissa - 1, mantissa + 1
    ratio = below / above
    lost = (fma(-ratio, above, below) - ratio * (mantissa - (above - 1))) / above
    square, first = ratio * ratio, ratio * _TWO_BY_LN2_HIGH
    tail = fma(ratio * square, _polynomial(square, _ATANH_TAIL), fma(lost, square, lost))
    high = n + first
    rounding = (n - high + first) + fma(ratio, _TWO_BY_LN2_LOW, fma(ratio, _TWO_BY_LN2_HIGH, -first))
    return high, fma(tail, _TWO_BY_LN2_HIGH, rounding)


@inline
def _has_fraction(x: Vector) -> Vector:
    return (abs(x) < 8388608) & (abs(x) + 8388608 - 8388608 != abs(x))


@inline
def power(x: Vector, y: Vector) -> Vector:
    high, low = log2_in_two_parts(abs(x))
    n, rough = _nearest_whole(y * (high + low)), y * log(abs(x))
    exact = _exp_times_power_of_two(fma(y, low, fma(y, high, -n)) * _LN2_HIGH, n)
    size = where((rough > -87.3) & (rough < 89), exact, exp(rough))
    size = where((y == 0) | (x == 1) | ((x == -1) & (y == y)), 1, size)
    of_whole = where(_has_fraction(y * 0.5), copysign(size, x), size)
    return where(_has_fraction(y), where((x < 0) & (x > -math.inf), math.nan, size), of_whole)


@inline
def tanh(x: Vector) -> Vector:
    far = copysign(1 - 2 / (exp(2 * abs(x)) + 1), x)
    return where(abs(x) < 0.35, x * _polynomial(x * x, _TANH), far)


@inline
def sigmoid(x: Vector) -> Vector:
    small = exp_of_negative(-abs(x))
    return where(x < 0, small, 1) / (1 + small)


@inline
def sine(x: Vector, quarter_turns: int) -> Vector:
    """sin(x + quarter_turns * pi / 2). It is NaN past |x| = 2**22, where float32 is too coarse to count turns."""
    n = fma(x, 0.6366197723675814, _ROUNDER) - _ROUNDER
    rest = fma(n, -_HALF_PI_LOW, fma(n, -_HALF_PI_MIDDLE, fma(n, -_HALF_PI_HIGH, x)))
    quadrant = n + quarter_turns - 4 * _nearest_whole((n + quarter_turns) * 0.25 - 0.375)
    square = rest * rest
    size = where((quadrant == 1) | (quadrant == 3), _polynomial(square, _COS), rest * _polynomial(square, _SIN))
    return where(abs(x) > LARGEST_ANGLE, math.nan, where(quadrant >= 2, -size, size))


@inline
def normal_cdf(x: Vector) -> Vector:
    """(1 + erf(x / sqrt(2))) / 2, with a small relative error in the lower tail too."""
    t = 1 / fma(abs(x), 0.3, 1)
    tail = exp_of_negative(x * x * -0.5) * t * _polynomial(t, _NORMAL_TAIL)
    return where(x < 0, tail, 1 - tail)


@inline
def expm1(x: Vector) -> Vector:
    return where(abs(x) < 0.7, x * _polynomial(x, _EXPM1), exp(x) - 1)


@inline
def erf_of_small(x: Vector) -> Vector:
    """Right for |x| up to 1."""
    return x * _polynomial(x * x, _ERF)


@inline
def erfc_of_positive(x: Vector) -> Vector:
    """This is 2 * normal_cdf(-x * sqrt(2)), without the rounding of that product, which the exponent would magnify."""
    t = 1 / fma(x, 0.4242640687119285, 1)
    return 2 * exp_of_negative(-(x * x)) * t * _polynomial(t, _NORMAL_TAIL)


@inline
def atan2(y: Vector, x: Vector) -> Vector:
    """The series gives an angle within pi / 8 of an axis or a diagonal, and symmetries give the rest."""
    is_steep = abs(y) > abs(x)
    small, large = where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x))
    slope = where(small == large, where(large == 0, 0, 1), small / large)
    is_near_diagonal = slope > 0.41421357
    rest = where(is_near_diagonal, (slope - 1) / (slope + 1), slope)
    angle = fma(rest, _polynomial(rest * rest, _ATAN), where(is_near_diagonal, math.pi / 4, 0))
    angle = where(is_steep, _HALF_PI_HIGH - angle, angle)
    return copysign(where(copysign(splat(1), x) < 0, math.pi - angle, angle), y)
