"""These ops give the logarithm of the gamma function and its derivative, to within about 1e-6 plus rounding."""

import math
from typing import Any

from trainkit.core.tensor import Tensor
from trainkit.ops.declaration import public
from trainkit.ops.inputs import in_float32
from trainkit.ops.pointwise import where

_LOG_ROOT_OF_TWO_PI = 0.9189385332046727
_SHIFT = 4  # Stirling's series is as exact as float32 from here on, and a recurrence leads back to smaller arguments


def _log_gamma(x: Tensor) -> Tensor:
    """Return the logarithm of the gamma function, for x above 0."""
    z = x + _SHIFT
    square = 1 / z.square()
    series = (1 / 12 - square * (1 / 360 - square / 1260)) / z
    steps = sum(((x + step) / z).log() for step in range(_SHIFT))
    return (x - 0.5) * z.log() - z + _LOG_ROOT_OF_TWO_PI + series - steps


def _digamma(x: Tensor) -> Tensor:
    """Return the derivative of `lgamma`, for x above 0."""
    z = x + _SHIFT
    square = 1 / z.square()
    series = 0.5 / z + square * (1 / 12 - square * (1 / 120 - square / 252))
    return z.log() - series - sum(1 / (x + step) for step in range(_SHIFT))


def _angle(x: Tensor) -> Tensor:
    """Return pi * x less whole half turns, where x is not above 0. Euler's reflection formula is used there."""
    return where(x <= 0, x - x.round(), 0.25) * math.pi


@public("tk", "Tensor")
def lgamma(input: Any) -> Tensor:
    """Return the logarithm of the absolute value of the gamma function."""

    def formula(x: Tensor) -> Tensor:
        direct = _log_gamma(where(x <= 0, 1 - x, x))
        return where(x.isinf(), math.inf, where(x <= 0, (math.pi / _angle(x).sin().abs()).log() - direct, direct))

    return in_float32(formula, input)


@public("tk", "Tensor")
def digamma(input: Any) -> Tensor:
    """Return the derivative of `lgamma`. It is NaN at the negative whole numbers."""

    def formula(x: Tensor) -> Tensor:
        direct = _digamma(where(x <= 0, 1 - x, x))
        reflected = where((x < 0) & (x == x.round()), math.nan, direct - math.pi / _angle(x).tan())
        return where(x <= 0, reflected, direct)

    return in_float32(formula, input)
