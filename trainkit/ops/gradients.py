"""These functions take all of a model's gradients at once, to find their norm, scale them or check them."""

import math
from collections.abc import Iterable

import numpy as np

from trainkit.core import portable_math
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor, wrap
from trainkit.core.writes import note_write
from trainkit.kernels import elementwise
from trainkit.kernels.layout import in_order, order_of, weight_order
from trainkit.kernels.reduce import row_sums


def dense_gradients(parameters: Tensor | Iterable[Tensor]) -> list[NDArray]:
    """Return the gradients that exist, as arrays with no gaps, which kernels can change in place."""
    arrays = []
    for parameter in [parameters] if isinstance(parameters, Tensor) else parameters:
        if parameter.grad is not None:
            array = parameter.grad.numpy()
            dense = in_order(np.asarray(array), order_of(array))
            if dense is not array:  # a tied copy is replaced too, as it would not keep what a kernel writes
                parameter.grad = wrap(dense)
            arrays.append(dense)
    return arrays


def _square_sum(array: NDArray) -> float:
    """Return the sum of squares, added in an order that depends on the shape alone."""
    ordered = in_order(array, weight_order(array.ndim)) if array.ndim > 1 else array
    return float(row_sums(ordered, 1, array.size, squares=True)[0])


def total_norm(arrays: list[NDArray], order: float = 2.0) -> float:
    """Return the norm of all the arrays' values, as if they were one vector."""
    norms = [math.sqrt(_square_sum(array)) if order == 2 else float(wrap(array).norm(order)) for array in arrays]
    if not all(map(math.isfinite, norms)):
        return math.nan if any(map(math.isnan, norms)) else math.inf
    if order == math.inf or not any(norms):
        return max(norms, default=0.0)
    total = math.fsum(portable_math.power(norm, order) for norm in norms if norm)
    return math.sqrt(total) if order == 2 else portable_math.power(total, 1 / order)


def scale_in_place(arrays: list[NDArray], factor: float) -> None:
    """Multiply each array by `factor`, in its own memory."""
    for array in arrays:
        note_write(elementwise.scale(array, factor, out=array))


def all_finite(arrays: Iterable[NDArray]) -> bool:
    """Return whether no value is infinite or NaN.

    A sum is finite only if all its terms are, so only an array whose sum is not finite gets a closer look.
    """
    dense = (in_order(array, order_of(array)) for array in arrays)
    return all(math.isfinite(row_sums(array, 1, array.size)[0]) or np.isfinite(array).all() for array in dense)


def scale_and_check(arrays: list[NDArray], factor: float) -> bool:
    """Scale the arrays in place, and return whether they are all finite."""
    scale_in_place(arrays, factor)
    return all_finite(arrays)


def add_scaled(total: NDArray | None, array: NDArray, factor: float, out: NDArray | None = None) -> NDArray:
    """Return total + array * factor in float32, written to `out` or else to total's memory."""
    if total is None:
        return elementwise.scale(array, factor, out=out, dtype=np.dtype(np.float32))
    return elementwise.add_scaled(total, array, factor, out=total if out is None else out)
