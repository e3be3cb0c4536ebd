"""Kernels for the mathematical functions that no layer needs, on the polynomials of `elementary.py`."""

import math

from trainkit.kernels import elementary
from trainkit.kernels.elementwise import elementwise
from trainkit.kernels.simd.vector import Vector, copysign, fma, where


@elementwise
def expm1(x: Vector) -> Vector:
    return elementary.expm1(x)


@elementwise
def erf(x: Vector) -> Vector:
    return where(abs(x) < 1, elementary.erf_of_small(x), copysign(1 - elementary.erfc_of_positive(abs(x)), x))


@elementwise
def erfc(x: Vector) -> Vector:
    tail = elementary.erfc_of_positive(abs(x))
    return where(abs(x) < 0.5, 1 - elementary.erf_of_small(x), where(x < 0, 2 - tail, tail))


@elementwise
def atan2(y: Vector, x: Vector) -> Vector:
    return elementary.atan2(y, x)


@elementwise
def scaled_log2(x: Vector, factor: float, rest_of_factor: float) -> Vector:
    """log2(x) times a factor in two parts. It is rounded once, so a power of the base gives a whole number."""
    high, low = elementary.log2_in_two_parts(x)
    result = fma(high, factor, fma(low, factor, high * rest_of_factor))
    return where((x > 0) & (x < math.inf), result, elementary.log(x))
