"""Sines and cosines of arrays. The kernels count turns in float32, so huge angles first lose their whole turns here."""

import math

import numpy as np

from trainkit.kernels import elementary
from trainkit.kernels.elementwise import elementwise
from trainkit.kernels.memory import FLOAT32, NDArray
from trainkit.kernels.simd.vector import Vector

# 1 / (2 pi), to 192 binary places; and for each exponent e of a float32's last place, the fraction of a turn in 2**e.
_TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E410
_LOWEST_EXPONENT = -1
_TURNS = np.array([(_TURNS_PER_RADIAN >> (128 - e)) % 2**64 for e in range(_LOWEST_EXPONENT, 105)], np.uint64)


def sin(x: NDArray) -> NDArray:
    return _sin(_countable(x), dtype=x.dtype)


def cos(x: NDArray) -> NDArray:
    return _cos(_countable(x), dtype=x.dtype)


@elementwise
def _sin(x: Vector) -> Vector:
    return elementary.sine(x, 0)


@elementwise
def _cos(x: Vector) -> Vector:
    return elementary.sine(x, 1)


def _countable(x: NDArray) -> NDArray:
    """Return the same angles, with those past the kernels' range brought to between -pi and pi."""
    wide = np.asarray(x, FLOAT32)
    is_huge = (np.abs(wide) > elementary.LARGEST_ANGLE) & np.isfinite(wide)
    if not is_huge.any():
        return x
    fractions, exponents = np.frexp(wide[is_huge])
    digits = (fractions * 2**24).astype(np.int64)
    # The product wraps around at 2**64, which is exactly one turn.
    turns = digits * _TURNS[exponents - 24 - _LOWEST_EXPONENT].view(np.int64)
    reduced = wide.copy("K")
    reduced[is_huge] = turns * (math.tau / 2**64)
    return reduced
