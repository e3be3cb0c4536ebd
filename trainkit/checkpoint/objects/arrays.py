"""This module says which arrays can be stored, and keeps the order in which they lie in memory."""

from typing import Any

import numpy as np

from trainkit.checkpoint.objects.description import Malformed, expect
from trainkit.core import dtypes
from trainkit.core.dtypes import DType, NDArray, Shape
from trainkit.kernels.layout import Order, copy_into, empty_in_order, weight_order

_OTHERS = map(np.dtype, ("float64", "uint16", "uint32", "uint64"))
DTYPES: dict[str, DType] = {dtype.name: dtype for dtype in (*dtypes.ALL, *_OTHERS)}
_STORABLE = frozenset(DTYPES.values())


def is_storable(dtype: DType) -> bool:
    """Return whether a checkpoint can hold arrays of this dtype, in either byte order."""
    return dtype in _STORABLE or (not dtype.isnative and dtype.newbyteorder("=") in _STORABLE)


def _order(shape: Shape, strides: Shape) -> Order:
    """Return the axes from slowest to fastest. An axis of length 1 follows the one whose stride it shares."""
    return tuple(sorted(range(len(shape)), key=lambda axis: (-abs(strides[axis]), shape[axis] == 1)))


def _dense_steps(shape: Shape, order: Order) -> Shape:
    steps, step = [0] * len(shape), 1
    for axis in reversed(order):
        steps[axis], step = step, step * shape[axis]
    return tuple(steps)


def describe_order(array: NDArray) -> str | list[int] | None:
    """Describe an array's order in memory: None for C order, "weight" for that of our layers, or the axes, slowest
    first.
    """
    if array.ndim < 2 or array.size == 0 or 0 in array.strides:
        return None
    steps = _dense_steps(array.shape, _order(array.shape, array.strides))
    if steps == _dense_steps(array.shape, tuple(range(array.ndim))):
        return None
    return "weight" if steps == _dense_steps(array.shape, weight_order(array.ndim)) else [*_order(array.shape, steps)]


def copy_in_order(array: NDArray, described: Any) -> NDArray:
    """Copy an array into the memory order that `describe_order` gave."""
    if described is None:
        return np.array(array, order="C")
    order = weight_order(array.ndim) if described == "weight" else tuple(expect(axis, int) for axis in described)
    if sorted(order) != list(range(array.ndim)):
        raise Malformed("a memory order does not fit its array")
    return copy_into(empty_in_order(array.shape, order, array.dtype), np.require(array, requirements="A"))
