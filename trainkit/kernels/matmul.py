"""Matrix products, as plans for `Product`."""

import functools

import numpy as np

from trainkit.kernels.epilogue import BARE, Epilogue
from trainkit.kernels.layout import contiguous, in_order, offsets, order_of
from trainkit.kernels.memory import FLOAT32, NDArray, Shape, dry_run, empty
from trainkit.kernels.product import Part, Product
from trainkit.kernels.rounding import within_range_of


def matmul(a: NDArray, b: NDArray, epilogue: Epilogue = BARE, weight_gradient: bool = False) -> NDArray:
    """(..., m, k) @ (..., k, n), with equal leading axes and any strides. b is rounded to a's dtype.

    A `weight_gradient` is float32, and as its k is the batch, threads share out the sum itself.
    """
    if b.itemsize not in b.strides[-2:]:
        b = contiguous(b)
    if a.dtype != FLOAT32:
        a = in_order(a, order_of(a))
    out = empty((*a.shape[:-1], b.shape[-1]), FLOAT32 if weight_gradient else a.dtype)
    if out.size and not dry_run.active:
        _plan(a.shape, a.strides, b.shape[-1], b.strides, b.itemsize, weight_gradient, a.dtype)(a, b, out, epilogue)
    return within_range_of(a, out) if weight_gradient else out


@functools.lru_cache(256)
def _plan(
    a_shape: Shape, a_strides: Shape, columns: int, b_strides: Shape, b_size: int, split_sum: bool, dtype: np.dtype
) -> Product:
    *batch, rows, depth = a_shape
    a_steps, b_steps = [stride // dtype.itemsize for stride in a_strides], [stride // b_size for stride in b_strides]
    a_starts, b_starts = (offsets(*zip(batch, steps, strict=False)) for steps in (a_steps, b_steps))
    c_starts = offsets((len(a_starts), rows * columns))
    part = Part(
        a_rows=offsets((rows, a_steps[-2])),
        c_rows=offsets((rows, columns)),
        a_taps=offsets((depth, a_steps[-1])),
        b_taps=offsets((depth, b_steps[-2])),
    )
    starts = np.stack([a_starts, b_starts, c_starts, np.zeros_like(c_starts)], axis=1)
    return Product(
        [part], columns, dtype, b_steps[-1], starts, split_size=len(starts) * rows * columns if split_sum else 0
    )
