"""Kernels that work value by value, each made from one formula on vectors."""

import inspect
from collections.abc import Callable
from typing import Any

from trainkit.kernels import elementary
from trainkit.kernels.launch import Kernel, tasks_for, unique_name, vector_share
from trainkit.kernels.layout import empty_in_order, in_order, order_of
from trainkit.kernels.memory import NDArray
from trainkit.kernels.simd.access import load_each
from trainkit.kernels.simd.bulk import is_huge, store_output
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, Vector, fma, where


def elementwise(formula: Callable[..., Vector]) -> Callable[..., NDArray]:
    """Make a function of arrays. The formula's `Vector` parameters take arrays of one shape, the others numbers.

    The result has the first array's memory order and dtype, unless `out` or `dtype` is given.
    """
    is_array = [item.annotation is Vector for item in inspect.signature(formula).parameters.values()]
    compute = inline(formula)

    def body(task: Task, out: Array, count: int, is_new: bool, *operands: Any) -> None:
        huge = is_new and is_huge(count, LANES)
        for at in vector_share(task, count):
            store_output(out, at, count - at, compute(*load_each(operands, at, count - at)), huge)

    launch = Kernel(body, unique_name(formula), [Array, int, bool, *(Array if flag else float for flag in is_array)])
    arrays = sum(is_array)

    def run(*operands: Any, out: NDArray | None = None, dtype: Any = None) -> NDArray:
        first = operands[0]
        order, is_new = order_of(first if out is None else out), out is None
        if out is None:
            out = empty_in_order(first.shape, order, dtype or first.dtype)
        ordered = [in_order(x, order) for x in operands[:arrays]]
        launch(tasks_for(out.size), out, out.size, is_new, *ordered, *operands[arrays:])
        return out

    return run


@elementwise
def add(a: Vector, b: Vector) -> Vector:
    return a + b


@elementwise
def multiply(a: Vector, b: Vector) -> Vector:
    return a * b


@elementwise
def scale(x: Vector, factor: float) -> Vector:
    return x * factor


@elementwise
def divide(x: Vector, divisor: float) -> Vector:
    return x / divisor


@elementwise
def add_scaled(total: Vector, x: Vector, factor: float) -> Vector:
    return fma(x, factor, total)


@elementwise
def exp(x: Vector) -> Vector:
    return elementary.exp(x)


@elementwise
def log(x: Vector) -> Vector:
    return elementary.log(x)


@elementwise
def log1p(x: Vector) -> Vector:
    return elementary.log1p(x)


@elementwise
def power(x: Vector, y: Vector) -> Vector:
    return elementary.power(x, y)


@elementwise
def binary_cross_entropy(logit: Vector, target: Vector, positive_weight: Vector) -> Vector:
    softplus = elementary.log1p(elementary.exp(-abs(logit)))
    as_positive, as_negative = softplus + where(logit < 0, -logit, 0), softplus + where(logit > 0, logit, 0)
    return fma(positive_weight * target, as_positive, (1 - target) * as_negative)
