"""Matrix products, as plans for `Product`."""

import functools

import numpy as np

from trainkit.kernels.layout import contiguous, offsets, steps_of
from trainkit.kernels.memory import FLOAT32, NDArray, Shape, dry_run, empty
from trainkit.kernels.product import Part, Product


def matmul(
    a: NDArray, b: NDArray, bias: NDArray | None = None, relu: bool = False, weight_gradient: bool = False
) -> NDArray:
    """(..., m, k) @ (..., k, n) + bias, with equal leading axes and any strides.

    A `weight_gradient` is float32, and as its k is the batch, threads share out the sum itself.
    """
    if b.itemsize not in b.strides[-2:]:
        b = contiguous(b)
    out = empty((*a.shape[:-1], b.shape[-1]), FLOAT32 if weight_gradient else a.dtype)
    if out.size and not dry_run.active:
        _plan(a.shape, steps_of(a), b.shape[-1], steps_of(b), weight_gradient)(a, b, out, bias, relu)
    return out


@functools.lru_cache(256)
def _plan(a_shape: Shape, a_steps: Shape, columns: int, b_steps: Shape, split_sum: bool) -> Product:
    *batch, rows, depth = a_shape
    a_starts, b_starts = (offsets(*zip(batch, steps, strict=False)) for steps in (a_steps, b_steps))
    c_starts = offsets((len(a_starts), rows * columns))
    part = Part(
        a_rows=offsets((rows, a_steps[-2])),
        c_rows=offsets((rows, columns)),
        a_taps=offsets((depth, a_steps[-1])),
        b_taps=offsets((depth, b_steps[-2])),
    )
    starts = np.stack([a_starts, b_starts, c_starts, np.zeros_like(c_starts)], axis=1)
    return Product([part], columns, b_steps[-1], starts, split_size=len(starts) * rows * columns if split_sum else 0)
