"""These are the mathematical functions past `exp`, `log`, `sin` and `cos`. Whole numbers give float32."""

import math
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, float32
from trainkit.core.tape import Gradients
from trainkit.core.tensor import Tensor
from trainkit.kernels import elementwise
from trainkit.kernels import special as kernels
from trainkit.ops.arithmetic import ValueByValue
from trainkit.ops.declaration import public
from trainkit.ops.inputs import broadcast_shape, floating, in_float32, wide
from trainkit.ops.pointwise import Elementwise, maximum, pow, where

_LN_2, _LOG10_OF_2 = 0.6931471805599453, 0.3010299956639812
_ERF_SLOPE_AT_0 = 2 / math.sqrt(math.pi)
_WINITZKI = 0.147  # the constant of Winitzki's closed form for erf, whose inverse is right to about 2e-3


def _erf_gradient(x: NDArray, grad: NDArray) -> NDArray:
    return wide(grad) * elementwise.exp(np.asarray(-wide(x) * wide(x))) * _ERF_SLOPE_AT_0


class Expm1(Elementwise):
    kernels = kernels.expm1, lambda x, grad: wide(grad) * elementwise.exp(x, dtype=float32)


class Erf(Elementwise):
    kernels = kernels.erf, _erf_gradient


class Erfc(Elementwise):
    kernels = kernels.erfc, lambda x, grad: -_erf_gradient(x, grad)


class ScaledLog2(ValueByValue):
    """This op gives log2(x) * factor, which is the logarithm to another base."""

    def forward(self, x: NDArray, factor: float) -> NDArray:
        self.saved, self.factor = (x,), factor
        return kernels.scaled_log2(x, factor, factor - float(np.float32(factor)))

    def backward(self, grad: NDArray) -> Gradients:
        return (wide(grad) / wide(self.saved[0]) * (self.factor / _LN_2),)


class Atan2(ValueByValue):
    def forward(self, y: NDArray, x: NDArray) -> NDArray:
        self.saved, shape = (y, x), broadcast_shape(y, x)
        return kernels.atan2(np.broadcast_to(y, shape), np.broadcast_to(x, shape))

    def backward(self, grad: NDArray) -> Gradients:
        y, x = self.saved
        squared_radius = x * x + y * y
        share = np.where(squared_radius == 0, 0, grad / squared_radius)
        return share * x, share * -y


@public("tk", "Tensor", in_place=True)
def expm1(input: Any) -> Tensor:
    """Return exp(input) - 1, which stays precise for values near 0."""
    return Expm1.apply(floating(input))


@public("tk", "Tensor")
def exp2(input: Any) -> Tensor:
    """Return 2 to the power of each value."""
    return pow(2.0, floating(input))


@public("tk", "Tensor", in_place=True)
def log2(input: Any) -> Tensor:
    """Return the logarithm of each value to the base 2."""
    return ScaledLog2.apply(floating(input), 1.0)


@public("tk", "Tensor", in_place=True)
def log10(input: Any) -> Tensor:
    """Return the logarithm of each value to the base 10."""
    return ScaledLog2.apply(floating(input), _LOG10_OF_2)


@public("tk", "Tensor")
def logit(input: Any, eps: float | None = None) -> Tensor:
    """Return log(input / (1 - input)), the inverse of `sigmoid`. `eps` first clamps the input to [eps, 1 - eps]."""

    def formula(x: Tensor) -> Tensor:
        x = x if eps is None else x.clamp(eps, 1 - eps)
        return (x / (1 - x)).log() * where((x < 0) | (x > 1), math.nan, 1.0)  # so that the gradient is NaN there too

    return in_float32(formula, input)


@public("tk", "Tensor")
def logaddexp(input: Any, other: Any) -> Tensor:
    """Return log(exp(input) + exp(other)), with broadcasting, computed so that large values do not overflow."""

    def formula(a: Tensor, b: Tensor) -> Tensor:
        gap = where(a == b, 0.0, a - b)  # two equal infinities have no difference
        return maximum(a, b) + (-gap.abs()).exp().log1p()

    return in_float32(formula, input, other)


@public("tk", "Tensor")
def xlogy(input: Any, other: Any) -> Tensor:
    """Return input * log(other), with broadcasting. It is 0 where `input` is 0, as an entropy needs."""
    return in_float32(lambda x, y: x * where((x == 0) & ((y <= 0) | y.isinf()), 1.0, y).log(), input, other)


@public("tk", "Tensor", in_place=True)
def erf(input: Any) -> Tensor:
    """Return the error function of each value."""
    return Erf.apply(floating(input))


@public("tk", "Tensor")
def erfc(input: Any) -> Tensor:
    """Return 1 - erf(input), which stays precise for large values."""
    return Erfc.apply(floating(input))


@public("tk", "Tensor", in_place=True)
def erfinv(input: Any) -> Tensor:
    """Return the values whose `erf` is the input, which is from -1 to 1."""

    def formula(y: Tensor) -> Tensor:
        size = y * (sign := _sign_of(y))
        logarithm = (-size.detach().square()).log1p()
        middle = logarithm / 2 + 2 / (math.pi * _WINITZKI)
        x = ((middle.square() - logarithm / _WINITZKI).sqrt() - middle).clamp(min=0).sqrt()
        for _ in range(3):  # Newton's method; the last step also has the inverse's gradient
            x = x.detach()
            shortfall = where(size < 0.5, size - erf(x), erfc(x) - (1 - size))
            x = x + shortfall * x.square().exp() / _ERF_SLOPE_AT_0
        return where(size == 1, math.inf, x) * sign

    return in_float32(formula, input)


def _sign_of(x: Tensor) -> Tensor:
    """Return -1 or 1. Unlike `abs`, a product with this keeps its gradient at 0."""
    return where(x < 0, -1.0, 1.0)


@public("tk", "Tensor")
def hypot(input: Any, other: Any) -> Tensor:
    """Return sqrt(input ** 2 + other ** 2), with broadcasting, computed so that large values do not overflow."""

    def formula(a: Tensor, b: Tensor) -> Tensor:
        larger = maximum(a.abs(), b.abs()).detach()
        scale = where(larger > 1e18, 1 / (1 << 70), where(larger < 1e-18, float(1 << 90), 1.0))  # these are exact
        length = ((a * scale).square() + (b * scale).square()).sqrt() / scale
        return where(a.isinf() | b.isinf(), math.inf, length)

    return in_float32(formula, input, other)


@public("tk", "Tensor")
def tan(input: Any) -> Tensor:
    """Return the tangent of each value, which is in radians."""
    return in_float32(lambda x: x.sin() / x.cos(), input)


@public("tk", "Tensor", "tk.arctan2")
def atan2(input: Any, other: Any) -> Tensor:
    """Return the angle, from -pi to pi, of each point whose y is in `input` and whose x is in `other`."""
    return in_float32(Atan2.apply, input, other)


@public("tk", "Tensor", "tk.arctan")
def atan(input: Any) -> Tensor:
    """Return the angle, from -pi / 2 to pi / 2, whose tangent is each value."""
    return atan2(input, 1.0)


def _other_side(x: Tensor) -> Tensor:
    """Return sqrt(1 - x ** 2), which stays precise near 1."""
    return (1 - x).sqrt() * (1 + x).sqrt()


@public("tk", "Tensor", "tk.arcsin")
def asin(input: Any) -> Tensor:
    """Return the angle, from -pi / 2 to pi / 2, whose sine is each value."""
    return in_float32(lambda x: atan2(x, _other_side(x)), input)


@public("tk", "Tensor", "tk.arccos")
def acos(input: Any) -> Tensor:
    """Return the angle, from 0 to pi, whose cosine is each value."""
    return in_float32(lambda x: atan2(_other_side(x), x), input)


def _sinh_of_half(x: Tensor) -> Tensor:
    """Return sinh(x / 2). `sinh` and `cosh` go by halves, because exp(x) overflows before they do."""
    return (expm1(x / 2) - expm1(x / -2)) / 2


@public("tk", "Tensor")
def sinh(input: Any) -> Tensor:
    """Return the hyperbolic sine of each value."""
    return in_float32(lambda x: _sinh_of_half(x) * ((x / 2).exp() + (x / -2).exp()), input)


@public("tk", "Tensor")
def cosh(input: Any) -> Tensor:
    """Return the hyperbolic cosine of each value."""
    return in_float32(lambda x: 1 + 2 * _sinh_of_half(x).square(), input)


@public("tk", "Tensor", "tk.arcsinh")
def asinh(input: Any) -> Tensor:
    """Return the values whose `sinh` is the input."""

    def formula(x: Tensor) -> Tensor:
        size = x * (sign := _sign_of(x))
        is_huge = size > 1e9  # its square might overflow, and 1 is nothing beside it
        modest, huge = where(is_huge, 0.0, size), where(is_huge, size, 1.0)
        usual = (modest + modest.square() / (1 + (1 + modest.square()).sqrt())).log1p()
        return where(is_huge, huge.log() + _LN_2, usual) * sign

    return in_float32(formula, input)


@public("tk", "Tensor", "tk.arccosh")
def acosh(input: Any) -> Tensor:
    """Return the values, from 0 up, whose `cosh` is the input."""
    return in_float32(lambda x: 2 * asinh(((x - 1) / 2).sqrt()), input)


@public("tk", "Tensor", "tk.arctanh")
def atanh(input: Any) -> Tensor:
    """Return the values whose `tanh` is the input."""
    return in_float32(lambda x: (x.log1p() - (-x).log1p()) / 2, input)


@public("tk", "Tensor")
def deg2rad(input: Any) -> Tensor:
    """Convert angles from degrees to radians."""
    return floating(input) * (math.pi / 180)


@public("tk", "Tensor")
def rad2deg(input: Any) -> Tensor:
    """Convert angles from radians to degrees."""
    return floating(input) * (180 / math.pi)
