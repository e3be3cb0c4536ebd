"""Arithmetic and comparisons, with broadcasting. IEEE 754 fixes their results, so NumPy may compute them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trainkit.core.dtypes import FLOATS, DType, NDArray, as_dtype, boolean, cast, float32, promote
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Device, Tensor, as_tensor, wrap
from trainkit.errors import InputError
from trainkit.kernels import elementwise
from trainkit.kernels.layout import clone as copy_of
from trainkit.kernels.layout import empty_like
from trainkit.kernels.memory import empty
from trainkit.ops.inputs import broadcast_shape, method, operand, wide, working_dtype

_THREADED = {np.add: elementwise.add, np.multiply: elementwise.multiply}
_SMALLEST_THREADED = 1 << 14


def compute(function: np.ufunc, *operands: Any, dtype: DType | None = None) -> NDArray:
    """A NumPy function with PyTorch's dtypes, into pooled memory that lies as the operands do."""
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


class Add(Op):
    def forward(self, a: Any, b: Any) -> NDArray:
        return compute(np.add, a, b)

    def backward(self, grad: NDArray) -> Gradients:
        return grad, grad


class Subtract(Op):
    def forward(self, a: Any, b: Any) -> NDArray:
        return compute(np.subtract, a, b)

    def backward(self, grad: NDArray) -> Gradients:
        return grad, compute(np.negative, grad) if self.needs[1] else None


class Multiply(Op):
    def forward(self, a: Any, b: Any) -> NDArray:
        self.saved = b if self.needs[0] else None, a if self.needs[1] else None
        return compute(np.multiply, a, b)

    def backward(self, grad: NDArray) -> Gradients:
        return [None if factor is None else compute(np.multiply, grad, factor) for factor in self.saved]


class Divide(Op):
    def forward(self, a: Any, b: Any) -> NDArray:
        dtype = promote(a, b)
        self.saved = a if self.needs[1] else None, b
        return compute(np.divide, a, b, dtype=dtype if dtype in FLOATS else float32)

    def backward(self, grad: NDArray) -> Gradients:
        a, b = self.saved
        share = compute(np.divide, grad, b)
        return share, compute(np.multiply, share, -compute(np.divide, a, b, dtype=float32)) if self.needs[1] else None


class Remainder(Op):
    def forward(self, a: Any, b: Any) -> NDArray:
        self.saved = (a, b) if self.needs[1] else ()
        return compute(np.remainder, a, b)

    def backward(self, grad: NDArray) -> Gradients:
        return grad, compute(np.multiply, grad, -compute(np.floor_divide, *self.saved)) if self.needs[1] else None


class Cast(Op):
    """A copy, in any dtype."""

    def forward(self, x: NDArray, dtype: DType) -> NDArray:
        return copy_of(x) if dtype == x.dtype else cast(x, dtype)

    def backward(self, grad: NDArray) -> Gradients:
        return (grad,)


@method
def add(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    return Add.apply(operand(input), operand(other) if alpha == 1 else mul(other, alpha))


@method
def sub(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    return Subtract.apply(operand(input), operand(other) if alpha == 1 else mul(other, alpha))


@method
def mul(input: Any, other: Any) -> Tensor:
    return Multiply.apply(operand(input), operand(other))


@method
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return Divide.apply(operand(input), operand(other))
    if rounding_mode != "floor":
        raise InputError(f"div: rounding_mode must be None or 'floor', got {rounding_mode!r}")
    return floor_divide(input, other)


@method
def neg(input: Any) -> Tensor:
    input = as_tensor(input)
    return mul(input, -1) if input.is_floating_point() else sub(0, input)  # -1 is no uint8


@method
def remainder(input: Any, other: Any) -> Tensor:
    return Remainder.apply(operand(input), operand(other))


@method
def clone(input: Tensor) -> Tensor:
    return Cast.apply(input, input.dtype)


@method
def to(input: Tensor, *targets: Any, dtype: Any = None, device: Any = None, non_blocking: bool = False) -> Tensor:
    """The tensor in another dtype. A device must be the CPU."""
    for target in *targets, dtype, device:
        if isinstance(target, str):
            Device(target)
        elif target is not None:
            wanted = target.dtype if isinstance(target, Tensor) else as_dtype(target)
            input = input if wanted == input.dtype else Cast.apply(input, wanted)
    return input


class Stepwise(Op):
    """A function whose result has no gradient."""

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


def _stepwise(name: str, function: np.ufunc, gives_flags: bool = True) -> Callable[..., Tensor]:
    def call(input: Any, *other: Any) -> Tensor:
        if len(other) != function.nin - 1:
            raise TypeError(f"{name} takes {function.nin} tensors, got {len(other) + 1}")
        return Stepwise.apply(function, gives_flags, operand(input), *map(operand, other))

    call.__name__ = call.__qualname__ = name
    return method(call)


eq, ne = _stepwise("eq", np.equal), _stepwise("ne", np.not_equal)
lt, le = _stepwise("lt", np.less), _stepwise("le", np.less_equal)
gt, ge = _stepwise("gt", np.greater), _stepwise("ge", np.greater_equal)
isnan, isinf, isfinite = _stepwise("isnan", np.isnan), _stepwise("isinf", np.isinf), _stepwise("isfinite", np.isfinite)
logical_and, logical_or = _stepwise("logical_and", np.logical_and), _stepwise("logical_or", np.logical_or)
logical_not = _stepwise("logical_not", np.logical_not)
bitwise_and = _stepwise("bitwise_and", np.bitwise_and, False)
bitwise_or = _stepwise("bitwise_or", np.bitwise_or, False)
bitwise_xor = _stepwise("bitwise_xor", np.bitwise_xor, False)
bitwise_not = _stepwise("bitwise_not", np.invert, False)
floor_divide, sign = _stepwise("floor_divide", np.floor_divide, False), _stepwise("sign", np.sign, False)
floor, ceil = _stepwise("floor", np.floor, False), _stepwise("ceil", np.ceil, False)


@method
def round(input: Tensor) -> Tensor:
    return Stepwise.apply(np.rint, False, input) if input.is_floating_point() else wrap(copy_of(input.numpy()))


@method
def equal(input: Any, other: Any) -> bool:
    """Whether shapes and values are the same."""
    return bool(np.array_equal(as_tensor(input).numpy(), as_tensor(other).numpy()))


@method
def allclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(np.allclose(wide(as_tensor(input).numpy()), wide(as_tensor(other).numpy()), rtol, atol, equal_nan))
