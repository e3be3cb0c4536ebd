"""These ops are short formulas in the ops of `arithmetic.py`. All of them broadcast."""

from typing import Any

from trainkit.core.dtypes import FLOATS
from trainkit.core.limits import finfo
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.ops.arithmetic import add, div, mul, ne, remainder, trunc
from trainkit.ops.declaration import public
from trainkit.ops.inputs import common_dtype, in_float32
from trainkit.ops.pointwise import where


@public("tk", "Tensor", in_place=True)
def addcmul(input: Any, tensor1: Any, tensor2: Any, *, value: float = 1) -> Tensor:
    """Return input + value * tensor1 * tensor2."""
    if common_dtype(input, tensor1, tensor2) not in FLOATS:
        return add(input, mul(tensor1, tensor2), alpha=int(value))
    return in_float32(lambda x, a, b: x + a * value * b, input, tensor1, tensor2)


@public("tk", "Tensor", in_place=True)
def addcdiv(input: Any, tensor1: Any, tensor2: Any, *, value: float = 1) -> Tensor:
    """Return input + value * tensor1 / tensor2."""
    return in_float32(lambda x, a, b: x + a * value / b, input, tensor1, tensor2)


@public("tk", "Tensor", in_place=True)
def lerp(input: Any, end: Any, weight: Any) -> Tensor:
    """Return input + weight * (end - input). A weight of 0 gives exactly `input`, and 1 gives exactly `end`."""

    def formula(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
        is_near_start = weight.abs() < 0.5
        return where(is_near_start, start, end) + where(is_near_start, weight, weight - 1) * (end - start)

    return in_float32(formula, input, end, weight)


@public("tk", "Tensor", in_place=True)
def reciprocal(input: Any) -> Tensor:
    """Return 1 / input."""
    return div(1.0, input)


@public("tk", "Tensor")
def true_divide(input: Any, other: Any) -> Tensor:
    """Return input / other as floats."""
    return div(input, other)


@public("tk", "Tensor")
def frac(input: Tensor) -> Tensor:
    """Return the part of each value after the point, with the value's sign."""
    return input - trunc(input)


@public("tk", "Tensor", in_place=True)
def fmod(input: Any, other: Any) -> Tensor:
    """Return the remainder of a division that rounds towards 0. Unlike `%`, it has the sign of `input`."""
    dtype = common_dtype(input, other)
    input, other = as_tensor(input, dtype), as_tensor(other, dtype)
    return remainder(input, where((input < 0) == (other < 0), other, -other))


@public("tk", "Tensor", in_place=True)
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the two infinities. By default these become 0, and the dtype's largest and smallest number."""
    if not input.is_floating_point():
        return input.clone()
    largest = finfo(input.dtype).max
    above, below = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return where(input.isnan(), nan or 0.0, where(input > largest, above, where(input < -largest, below, input)))


@public("tk", "Tensor")
def isclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Return whether |input - other| <= atol + rtol * |other| for each pair. NaNs differ unless `equal_nan`."""
    a, b = (as_tensor(item).detach().float() for item in (input, other))
    gap = (a - b).abs()
    is_close = (a == b) | (gap.isfinite() & (gap <= atol + rtol * b.abs()))
    return is_close | (a.isnan() & b.isnan()) if equal_nan else is_close


@public("tk", "Tensor")
def logical_xor(input: Any, other: Any) -> Tensor:
    """Return whether exactly one of each pair is nonzero."""
    return ne(ne(input, 0), ne(other, 0))
