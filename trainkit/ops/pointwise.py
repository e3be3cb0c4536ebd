"""These ops work on each value by itself: they apply a mathematical function, or choose between values."""

from collections.abc import Callable
from functools import partial
from typing import Any, overload

import numpy as np

from trainkit.core.dtypes import FLOATS, NDArray, boolean, cast, float32, promote, uint8
from trainkit.core.tape import Gradients
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError, ShapeError
from trainkit.kernels import angles, elementwise
from trainkit.ops.arithmetic import ValueByValue, compute, div, gt, isnan, logical_or, lt, mul
from trainkit.ops.declaration import public
from trainkit.ops.inputs import broadcast_shape, floating, operand, whole_value, wide
from trainkit.ops.views import written_to

_LONGEST_PRODUCT = 64


class Elementwise(ValueByValue):
    """This is the base of ops that apply one function to each value.

    `kernels` holds function(x, *settings) and gradient(saved, grad, *settings), where `saved` is the output if
    `saves_output`, and the input otherwise.
    """

    kernels: tuple[Callable[..., NDArray], Callable[..., NDArray]]
    saves_output = False

    def forward(self, x: NDArray, *settings: float) -> NDArray:
        y = self.kernels[0](x, *settings)
        self.saved, self.settings = (y if self.saves_output else x,), settings
        return y

    def backward(self, grad: NDArray) -> Gradients:
        return (self.kernels[1](self.saved[0], grad, *self.settings),)


class Exp(Elementwise):
    kernels, saves_output = (elementwise.exp, lambda y, grad: compute(np.multiply, grad, y)), True


class Log(Elementwise):
    kernels = elementwise.log, lambda x, grad: compute(np.divide, grad, x)


class Log1p(Elementwise):
    kernels = elementwise.log1p, lambda x, grad: compute(np.divide, grad, wide(x) + 1)


class Sqrt(Elementwise):
    kernels, saves_output = (partial(compute, np.sqrt), lambda y, grad: compute(np.divide, grad, wide(y) * 2)), True


class Sin(Elementwise):
    kernels = angles.sin, lambda x, grad: compute(np.multiply, grad, angles.cos(x))


class Cos(Elementwise):
    kernels = angles.cos, lambda x, grad: compute(np.multiply, grad, -angles.sin(x))


class Abs(Elementwise):
    kernels = partial(compute, np.absolute), lambda x, grad: compute(np.multiply, grad, compute(np.sign, x))


class Power(ValueByValue):
    def forward(self, base: Any, exponent: Any) -> NDArray:
        self.saved = base, exponent
        dtype = promote(base, exponent)
        if dtype in FLOATS:
            return cast(_power(base, exponent), dtype)
        if np.any(np.less(exponent, 0)):
            raise InputError("whole numbers have no negative powers; convert the base with .float()")
        return compute(np.power, base, exponent)

    def backward(self, grad: NDArray) -> Gradients:
        base, exponent = (np.asarray(item, float32) for item in self.saved)
        by_base = by_exponent = None
        if self.needs[0]:
            by_base = wide(grad) * np.where(exponent == 0, 0, exponent * _power(base, exponent - 1))
        if self.needs[1]:
            slope = _power(base, exponent) * elementwise.log(base)
            by_exponent = wide(grad) * np.where((base == 0) & (exponent >= 0), 0, slope)
        return by_base, by_exponent


def _power(base: Any, exponent: Any) -> NDArray:
    """Return the power in float32. Small whole exponents are multiplied out, so that 3 ** 2 is exactly 9."""
    base, exponent = np.asarray(base, float32), np.asarray(exponent, float32)
    shape = broadcast_shape(base, exponent)
    if exponent.ndim == 0 and exponent == 0.5:
        return compute(np.sqrt, base)
    if exponent.ndim or not (float(exponent).is_integer() and -_LONGEST_PRODUCT <= exponent <= _LONGEST_PRODUCT):
        return elementwise.power(np.broadcast_to(base, shape), np.broadcast_to(exponent, shape))
    if exponent < 0:
        return compute(np.divide, 1.0, _power(base, -exponent))
    if exponent < 2:
        return np.ones_like(base) if exponent == 0 else base.copy("K")
    half = base if exponent < 4 else _power(base, exponent // 2)
    square = compute(np.multiply, half, half)
    return compute(np.multiply, square, base) if exponent % 2 else square


class Where(ValueByValue):
    def forward(self, condition: NDArray, yes: Any, no: Any) -> NDArray:
        broadcast_shape(condition, yes, no)
        self.saved, dtype = (condition,), promote(yes, no)
        with np.errstate(over="ignore"):
            return np.where(condition, *(np.asarray(item).astype(dtype, copy=False) for item in (yes, no)))

    def backward(self, grad: NDArray) -> Gradients:
        condition, zero = self.saved[0], np.zeros((), grad.dtype)
        to_yes = np.where(condition, grad, zero) if self.needs[1] else None
        return None, to_yes, np.where(condition, zero, grad) if self.needs[2] else None


class Extreme(ValueByValue):
    """This op takes the larger or the smaller of two values. NaN wins, and a tie shares the gradient."""

    def forward(self, a: Any, b: Any, beats: np.ufunc) -> NDArray:
        broadcast_shape(a, b)
        dtype = promote(a, b)
        a, b = (wide(np.asarray(item).astype(dtype, copy=False)) for item in (a, b))
        first_wins = beats(a, b) | (a != a)
        self.saved = first_wins, a == b
        return cast(np.where(first_wins, a, b), dtype)

    def backward(self, grad: NDArray) -> Gradients:
        first_wins, tied = self.saved
        shared = np.where(tied, wide(grad) / 2, wide(grad))
        return np.where(first_wins | tied, shared, 0), np.where(first_wins, 0, shared)


@public("tk", "Tensor", in_place=True)
def exp(input: Any) -> Tensor:
    """Return e to the power of each value."""
    return Exp.apply(floating(input))


@public("tk", "Tensor", in_place=True)
def log(input: Any) -> Tensor:
    """Return the natural logarithm of each value."""
    return Log.apply(floating(input))


@public("tk", "Tensor", in_place=True)
def log1p(input: Any) -> Tensor:
    """Return log(1 + input), which stays precise for values near 0."""
    return Log1p.apply(floating(input))


@public("tk", "Tensor", in_place=True)
def sqrt(input: Any) -> Tensor:
    """Return the square root of each value."""
    return Sqrt.apply(floating(input))


@public("tk", "Tensor", in_place=True)
def rsqrt(input: Any) -> Tensor:
    """Return 1 / sqrt(input)."""
    return div(1.0, sqrt(input))


@public("tk", "Tensor", in_place=True)
def sin(input: Any) -> Tensor:
    """Return the sine of each value, which is in radians."""
    return Sin.apply(floating(input))


@public("tk", "Tensor", in_place=True)
def cos(input: Any) -> Tensor:
    """Return the cosine of each value, which is in radians."""
    return Cos.apply(floating(input))


@public("tk", "Tensor", "Tensor.__abs__", in_place=True)
def abs(input: Any) -> Tensor:
    """Return the absolute value of each value."""
    return Abs.apply(as_tensor(input))


@public("tk", "Tensor", operator="pow", in_place=True)
def pow(input: Any, exponent: Any) -> Tensor:
    """Return input ** exponent, with broadcasting. Whole numbers have no negative powers."""
    return Power.apply(operand(input), operand(exponent))


@public("tk", "Tensor", in_place=True)
def square(input: Any) -> Tensor:
    """Return input * input."""
    input = as_tensor(input)
    return mul(input.long() if input.dtype == boolean else input, input)


@overload
def where(condition: Any) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Any, input: Any, other: Any) -> Tensor: ...
@public("tk")
def where(condition: Any, input: Any = None, other: Any = None) -> Any:
    """Take `input`'s values where the boolean `condition` is true and `other`'s elsewhere, with broadcasting.

    Given only the condition, return the places where it holds, as one vector for each dim.
    """
    condition = as_tensor(condition)
    if input is None or other is None:
        if input is not other:
            raise TypeError("where takes a condition alone, or with both `input` and `other`")
        return condition.nonzero(as_tuple=True)
    if condition.dtype != boolean:
        raise ShapeError(f"where takes a condition of booleans, got {condition.dtype}; compare first, as in x > 0")
    return Where.apply(condition, operand(input), operand(other))


@public("Tensor.where")
def keep_where(input: Tensor, condition: Any, other: Any) -> Tensor:
    """Keep this tensor's values where `condition` is true, and take `other`'s elsewhere."""
    return where(condition, input, other)


@public("tk", "Tensor", in_place=True)
def masked_fill(input: Tensor, mask: Any, value: Any) -> Tensor:
    """Return a copy with `value` wherever the boolean `mask`, which is broadcast, is true."""
    value = operand(value)
    if isinstance(value, Tensor):
        value = value.to(input.dtype)
    elif not input.is_floating_point():  # a float would turn all the values into floats, which lose digits
        value = whole_value(value, input.dtype)
    mask = as_tensor(mask)
    result = where(mask != 0 if mask.dtype == uint8 else mask, value, input)
    result._strides = None  # PyTorch fills a contiguous copy
    return result


@public("tk", "Tensor")
def maximum(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Return the larger of each pair of values, with broadcasting. NaN counts as the larger."""
    return written_to(out, Extreme.apply(operand(input), operand(other), np.greater))


@public("tk", "Tensor")
def minimum(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Return the smaller of each pair of values, with broadcasting. NaN counts as the smaller."""
    return written_to(out, Extreme.apply(operand(input), operand(other), np.less))


@public("tk", "Tensor", "tk.clip", "Tensor.clip", in_place=True)
def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """Limit each value to the range from `min` to `max`. Each bound is a number, a tensor or None.

    A value that equals a bound keeps its gradient.
    """
    if min is None and max is None:
        raise InputError("clamp needs `min`, `max` or both")
    for bound, exceeds in (min, lt), (max, gt):
        if bound is not None:
            outside = exceeds(input, bound)
            input = where(logical_or(outside, isnan(bound)) if isinstance(bound, Tensor) else outside, bound, input)
    return input


@public("tk", "Tensor", in_place=True)
def clamp_min(input: Any, min: Any) -> Tensor:
    """Raise values that are below `min` to it."""
    return clamp(input, min=min)


@public("tk", "Tensor", in_place=True)
def clamp_max(input: Any, max: Any) -> Tensor:
    """Lower values that are above `max` to it."""
    return clamp(input, max=max)
