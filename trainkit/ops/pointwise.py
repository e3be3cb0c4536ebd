"""Mathematical functions, and choosing between values."""

from typing import Any

import numpy as np

from trainkit.core.dtypes import FLOATS, NDArray, boolean, cast, float32, promote
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError, ShapeError
from trainkit.kernels import elementwise
from trainkit.ops.arithmetic import compute, div, gt, isnan, logical_or, lt, mul
from trainkit.ops.inputs import broadcast_shape, floating, method, operand, wide

_LONGEST_PRODUCT = 64


class Exp(Op):
    def forward(self, x: NDArray) -> NDArray:
        self.saved = (elementwise.exp(x),)
        return self.saved[0]

    def backward(self, grad: NDArray) -> Gradients:
        return (compute(np.multiply, grad, self.saved[0]),)


class Log(Op):
    def forward(self, x: NDArray) -> NDArray:
        self.saved = (x,)
        return elementwise.log(x)

    def backward(self, grad: NDArray) -> Gradients:
        return (compute(np.divide, grad, self.saved[0]),)


class Log1p(Op):
    def forward(self, x: NDArray) -> NDArray:
        self.saved = (x,)
        return elementwise.log1p(x)

    def backward(self, grad: NDArray) -> Gradients:
        return (compute(np.divide, grad, wide(self.saved[0]) + 1),)


class Sqrt(Op):
    def forward(self, x: NDArray) -> NDArray:
        self.saved = (compute(np.sqrt, x),)
        return self.saved[0]

    def backward(self, grad: NDArray) -> Gradients:
        return (compute(np.divide, grad, wide(self.saved[0]) * 2),)


class Sin(Op):
    def forward(self, x: NDArray) -> NDArray:
        self.saved = (x,)
        return elementwise.sin(x)

    def backward(self, grad: NDArray) -> Gradients:
        return (compute(np.multiply, grad, elementwise.cos(self.saved[0])),)


class Cos(Op):
    def forward(self, x: NDArray) -> NDArray:
        self.saved = (x,)
        return elementwise.cos(x)

    def backward(self, grad: NDArray) -> Gradients:
        return (compute(np.multiply, grad, -elementwise.sin(self.saved[0])),)


class Abs(Op):
    def forward(self, x: NDArray) -> NDArray:
        self.saved = (x,)
        return compute(np.absolute, x)

    def backward(self, grad: NDArray) -> Gradients:
        return (compute(np.multiply, grad, compute(np.sign, self.saved[0])),)


class Power(Op):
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
    """In float32. Small whole exponents are multiplied out, so that 3 ** 2 is exactly 9."""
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


class Where(Op):
    def forward(self, condition: NDArray, yes: Any, no: Any) -> NDArray:
        broadcast_shape(condition, yes, no)
        self.saved, dtype = (condition,), promote(yes, no)
        with np.errstate(over="ignore"):
            return np.where(condition, *(np.asarray(item).astype(dtype, copy=False) for item in (yes, no)))

    def backward(self, grad: NDArray) -> Gradients:
        condition, zero = self.saved[0], np.zeros((), grad.dtype)
        to_yes = np.where(condition, grad, zero) if self.needs[1] else None
        return None, to_yes, np.where(condition, zero, grad) if self.needs[2] else None


class Extreme(Op):
    """The larger or the smaller of two values. NaN wins, and a tie shares the gradient."""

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


@method
def exp(input: Any) -> Tensor:
    return Exp.apply(floating(input))


@method
def log(input: Any) -> Tensor:
    return Log.apply(floating(input))


@method
def log1p(input: Any) -> Tensor:
    return Log1p.apply(floating(input))


@method
def sqrt(input: Any) -> Tensor:
    return Sqrt.apply(floating(input))


@method
def rsqrt(input: Any) -> Tensor:
    return div(1.0, sqrt(input))


@method
def sin(input: Any) -> Tensor:
    return Sin.apply(floating(input))


@method
def cos(input: Any) -> Tensor:
    return Cos.apply(floating(input))


@method
def abs(input: Any) -> Tensor:
    return Abs.apply(as_tensor(input))


@method
def pow(input: Any, exponent: Any) -> Tensor:
    return Power.apply(operand(input), operand(exponent))


@method
def square(input: Any) -> Tensor:
    return mul(input, input)


def where(condition: Any, input: Any, other: Any) -> Tensor:
    condition = as_tensor(condition)
    if condition.dtype != boolean:
        raise ShapeError(f"where takes a condition of booleans, got {condition.dtype}; compare first, as in x > 0")
    return Where.apply(condition, operand(input), operand(other))


@method
def masked_fill(input: Tensor, mask: Any, value: Any) -> Tensor:
    return where(mask, value, input).to(input.dtype)


@method
def maximum(input: Any, other: Any) -> Tensor:
    return Extreme.apply(operand(input), operand(other), np.greater)


@method
def minimum(input: Any, other: Any) -> Tensor:
    return Extreme.apply(operand(input), operand(other), np.less)


@method
def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """Bounds are numbers or tensors. A value that equals a bound keeps its gradient."""
    if min is None and max is None:
        raise InputError("clamp needs `min`, `max` or both")
    for bound, exceeds in (min, lt), (max, gt):
        if bound is not None:
            outside = exceeds(input, bound)
            input = where(logical_or(outside, isnan(bound)) if isinstance(bound, Tensor) else outside, bound, input)
    return input
