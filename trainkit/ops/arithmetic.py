"""These ops do arithmetic and comparisons. IEEE 754 fixes their results, so NumPy may compute them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trainkit.core import strides
from trainkit.core.dtypes import FLOATS, DType, NDArray, boolean, float32, promote
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError
from trainkit.kernels import elementwise
from trainkit.kernels.layout import empty_like
from trainkit.kernels.memory import empty
from trainkit.ops.conversion import Cast, clone, to  # noqa: F401 (stored code may import them from here)
from trainkit.ops.declaration import named, public
from trainkit.ops.inputs import broadcast_shape, common_dtype, in_float32, operand, wide, working_dtype
from trainkit.ops.views import written_to

_THREADED = {np.add: elementwise.add, np.multiply: elementwise.multiply}
_SMALLEST_THREADED = 1 << 14


def compute(function: np.ufunc, *operands: Any, dtype: DType | None = None) -> NDArray:
    """Apply a NumPy function with PyTorch's dtypes, into pooled memory that is laid out as the operands are."""
    shape, dtype = broadcast_shape(*operands), dtype or promote(*operands)
    whole = [item for item in operands if isinstance(item, np.ndarray) and item.shape == shape]
    if function in _THREADED and sum(item.size >= _SMALLEST_THREADED and item.dtype in FLOATS for item in whole) == 2:
        return _THREADED[function](*whole, dtype=dtype)
    if dtype not in FLOATS and function in (np.floor_divide, np.remainder) and not np.all(operands[1]):
        raise ZeroDivisionError("whole numbers cannot be divided by zero")
    laid_out = [item for item in whole if 0 not in item.strides]
    out = empty_like(laid_out[0], dtype) if laid_out else empty(shape, dtype)
    with np.errstate(all="ignore"):
        return function(*operands, out=out, dtype=working_dtype(dtype), casting="unsafe")


class ValueByValue(Op):
    """This is the base of ops that compute each value of the result from the operands' values at the same place."""

    stride_rule = strides.like_operands


class Add(ValueByValue):
    def forward(self, a: Any, b: Any) -> NDArray:
        return compute(np.add, a, b)

    def backward(self, grad: NDArray) -> Gradients:
        return grad, grad


class Subtract(ValueByValue):
    def forward(self, a: Any, b: Any) -> NDArray:
        return compute(np.subtract, a, b)

    def backward(self, grad: NDArray) -> Gradients:
        return grad, compute(np.negative, grad) if self.needs[1] else None


class Multiply(ValueByValue):
    def forward(self, a: Any, b: Any) -> NDArray:
        self.saved = b if self.needs[0] else None, a if self.needs[1] else None
        return compute(np.multiply, a, b)

    def backward(self, grad: NDArray) -> Gradients:
        return [None if factor is None else compute(np.multiply, grad, factor) for factor in self.saved]


class Divide(ValueByValue):
    def forward(self, a: Any, b: Any) -> NDArray:
        dtype = promote(a, b)
        self.saved = a if self.needs[1] else None, b
        return compute(np.divide, a, b, dtype=dtype if dtype in FLOATS else float32)

    def backward(self, grad: NDArray) -> Gradients:
        a, b = self.saved
        share = compute(np.divide, grad, b)
        return share, compute(np.multiply, share, -compute(np.divide, a, b, dtype=float32)) if self.needs[1] else None


class Remainder(ValueByValue):
    def forward(self, a: Any, b: Any) -> NDArray:
        self.saved = (a, b) if self.needs[1] else ()
        return compute(np.remainder, a, b)

    def backward(self, grad: NDArray) -> Gradients:
        return grad, compute(np.multiply, grad, -compute(np.floor_divide, *self.saved)) if self.needs[1] else None


@public("tk", "Tensor", operator="add", in_place=True)
def add(input: Any, other: Any, *, alpha: float = 1, out: Tensor | None = None) -> Tensor:
    """Return input + alpha * other, with broadcasting."""
    return written_to(out, Add.apply(operand(input), operand(other) if alpha == 1 else mul(other, alpha)))


@public("tk", "Tensor", "tk.subtract", operator="sub", in_place=True)
def sub(input: Any, other: Any, *, alpha: float = 1, out: Tensor | None = None) -> Tensor:
    """Return input - alpha * other, with broadcasting."""
    return written_to(out, Subtract.apply(operand(input), operand(other) if alpha == 1 else mul(other, alpha)))


@public("tk", "Tensor", "tk.multiply", operator="mul", in_place=True)
def mul(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Return input * other for each pair of values, with broadcasting."""
    return written_to(out, Multiply.apply(operand(input), operand(other)))


@public("tk", "Tensor", "tk.divide", operator="truediv", in_place=True)
def div(input: Any, other: Any, *, rounding_mode: str | None = None, out: Tensor | None = None) -> Tensor:
    """Return input / other as floats, with broadcasting. `rounding_mode` "floor" rounds down, "trunc" towards 0."""
    if out is not None:
        return written_to(out, div(input, other, rounding_mode=rounding_mode))
    if rounding_mode is None:
        return Divide.apply(operand(input), operand(other))
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if rounding_mode != "trunc":
        raise InputError(f"div: rounding_mode must be None, 'floor' or 'trunc', got {rounding_mode!r}")
    if common_dtype(input, other) in FLOATS:
        return trunc(div(input, other))
    rounded_away = ne(lt(input, 0), lt(other, 0)) & ne(remainder(input, other), 0)
    return floor_divide(input, other) + rounded_away


@public("tk", "Tensor", "Tensor.__neg__", in_place=True)
def neg(input: Any) -> Tensor:
    """Return -input."""
    input = as_tensor(input)
    return mul(input, -1) if input.is_floating_point() else sub(0, input)  # -1 is no uint8


@public("tk", "Tensor", operator="mod", in_place=True)
def remainder(input: Any, other: Any) -> Tensor:
    """Return input % other, with broadcasting. As in Python, the result has the sign of `other`."""
    return Remainder.apply(operand(input), operand(other))


class Stepwise(ValueByValue):
    """This op applies a NumPy function whose result has no gradient. If it `gives_flags`, the result is boolean."""

    def forward(self, function: np.ufunc, gives_flags: bool, *operands: Any) -> NDArray:
        self.needs = []
        if not gives_flags:
            return compute(function, *operands)
        broadcast_shape(*operands)
        dtype = promote(*operands)
        with np.errstate(all="ignore"):
            if dtype in FLOATS:
                operands = tuple(wide(np.asarray(item).astype(dtype, copy=False)) for item in operands)
            return np.asarray(function(*operands), boolean)


def _stepwise(name: str, function: np.ufunc, docstring: str, operator: str | None = None) -> Any:
    """Declare a NumPy function that has no gradient as `tk.name`, as a method and perhaps as an operator."""
    gives_flags = function(*np.ones(function.nin, np.int8)).dtype == boolean

    def call(input: Any, *other: Any) -> Tensor:
        if len(other) != function.nin - 1:
            raise TypeError(f"{name} takes {function.nin} tensors, got {len(other) + 1}")
        return Stepwise.apply(function, gives_flags, operand(input), *map(operand, other))

    has_twin = not gives_flags
    return public("tk", "Tensor", operator=operator, in_place=has_twin)(named(call, name, docstring))


Unary = Callable[[Any], Tensor]
Binary = Callable[[Any, Any], Tensor]

eq: Binary = _stepwise("eq", np.equal, "Return input == other for each pair of values.", "eq")
ne: Binary = _stepwise("ne", np.not_equal, "Return input != other for each pair of values.", "ne")
lt: Binary = _stepwise("lt", np.less, "Return input < other for each pair of values.", "lt")
le: Binary = _stepwise("le", np.less_equal, "Return input <= other for each pair of values.", "le")
gt: Binary = _stepwise("gt", np.greater, "Return input > other for each pair of values.", "gt")
ge: Binary = _stepwise("ge", np.greater_equal, "Return input >= other for each pair of values.", "ge")
isnan: Unary = _stepwise("isnan", np.isnan, "Return whether each value is NaN.")
isinf: Unary = _stepwise("isinf", np.isinf, "Return whether each value is infinite, of either sign.")
isfinite: Unary = _stepwise("isfinite", np.isfinite, "Return whether each value is neither infinite nor NaN.")
logical_and: Binary = _stepwise("logical_and", np.logical_and, "Return whether both of each pair are nonzero.")
logical_or: Binary = _stepwise("logical_or", np.logical_or, "Return whether either of each pair is nonzero.")
logical_not: Unary = _stepwise("logical_not", np.logical_not, "Return whether each value is zero.")
bitwise_and: Binary = _stepwise("bitwise_and", np.bitwise_and, "Return input & other, bit by bit.", "and")
bitwise_or: Binary = _stepwise("bitwise_or", np.bitwise_or, "Return input | other, bit by bit.", "or")
bitwise_xor: Binary = _stepwise("bitwise_xor", np.bitwise_xor, "Return input ^ other, bit by bit.", "xor")
bitwise_not: Unary = public("Tensor.__invert__")(_stepwise("bitwise_not", np.invert, "Flip every bit."))
floor_divide: Binary = _stepwise("floor_divide", np.floor_divide, "Divide, and round down.", "floordiv")
floor: Unary = _stepwise("floor", np.floor, "Round each value down to a whole number.")
ceil: Unary = _stepwise("ceil", np.ceil, "Round each value up to a whole number.")


@public("tk", "Tensor", in_place=True)
def sign(input: Any) -> Tensor:
    """Return -1, 0 or 1 for each value, by its sign."""
    input = as_tensor(input)
    return clone(input) if input.dtype == boolean else Stepwise.apply(np.sign, False, input)


@public("tk", "Tensor", in_place=True)
def trunc(input: Tensor) -> Tensor:
    """Round each value towards 0."""
    return floor(input.abs()) * sign(input) if input.is_floating_point() else clone(input)


@public("tk", "Tensor", in_place=True)
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round each value to the nearest whole number, or to `decimals` places. A half goes to the even neighbour."""
    if decimals:
        scale = float(10 ** abs(decimals))
        return in_float32(lambda x: round(x * scale) / scale if decimals > 0 else round(x / scale) * scale, input)
    return Stepwise.apply(np.rint, False, input) if input.is_floating_point() else clone(input)


@public("tk", "Tensor")
def equal(input: Any, other: Any) -> bool:
    """Return True if the two have the same shape and the same values."""
    return bool(np.array_equal(as_tensor(input).numpy(), as_tensor(other).numpy()))


@public("tk", "Tensor")
def allclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Return True if |input - other| <= atol + rtol * |other| everywhere. NaNs differ unless `equal_nan`."""
    return bool(np.allclose(wide(as_tensor(input).numpy()), wide(as_tensor(other).numpy()), rtol, atol, equal_nan))
