"""These ops take the largest value of windows, say where it lies, and put it back there.

An index counts the values of one channel of one sample, row by row.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.tensor import Tensor
from trainkit.errors import ShapeError
from trainkit.ops import pooling, volumes
from trainkit.ops.creation import arange, zeros
from trainkit.ops.declaration import public
from trainkit.ops.indexing import IndexOutOfRange, first_outside, whole_numbers
from trainkit.ops.pooling import OptionalLength, OutputLength, OutputSize, PoolStride
from trainkit.ops.volumes import PaddingTriple, SizeTriple
from trainkit.ops.windows import Length, Margin, laid_out_like, per_axis, spatial_input
from trainkit.support.arguments import Flag, PaddingPair, SizePair


def _like_input(x: Tensor, result: Tensor, rank: int) -> Tensor:
    """Return the result with PyTorch's strides, which put channels last only for a batch of images that has them so."""
    return laid_out_like(x, result.clone()) if rank == 2 and x.ndim == 4 else result.contiguous()


def _indices_of_maxima(x: Tensor, tables: Sequence[NDArray]) -> Tensor:
    """Return the index of each window's first maximum. An axis's table has the positions that each output reads."""
    sides = x.shape[-len(tables) :]
    values, indices = x.detach(), arange(math.prod(sides)).reshape(sides).expand(x.shape)
    for dim, table in reversed(list(enumerate(tables, x.ndim - len(tables)))):
        first_read = np.take_along_axis(table, (table >= 0).argmax(1)[:, None], 1)
        key = (*[slice(None)] * dim, np.where(table < 0, first_read, table))  # in place of padding, a value repeats
        values, taps = values[key].max(dim + 1)
        indices = indices[key].gather(dim + 1, taps.unsqueeze(dim + 1)).squeeze(dim + 1)
    return _like_input(x, indices, len(tables))


def max_pool(rank: int, input: Any, window: Sequence[Any], ceil_mode: bool, return_indices: bool, relu: bool) -> Any:
    """Max-pool along `rank` axes. `window` holds a valid kernel size, stride, padding and dilation."""
    if rank == 3:
        maxima = volumes.max_pool_volumes(input, *window, ceil_mode=ceil_mode)  # type: ignore[misc]
    else:
        maxima = pooling.fused_max_pool(rank, input, *window, ceil_mode=ceil_mode, relu=relu)  # type: ignore[misc]
    if not return_indices:
        return maxima
    x = spatial_input(f"MaxPool{rank}d", input, rank)
    axes = pooling.pool_axes(f"MaxPool{rank}d", x.shape, *per_axis(rank, *window), ceil_mode)
    return maxima, _indices_of_maxima(x, [pooling.numbered_taps(axis, 1).positions for axis in axes])


def adaptive_max_pool(input: Any, output_size: Sequence[int | None], return_indices: bool) -> Any:
    """Max-pool over evenly spread windows, along as many axes as `output_size` has sizes."""
    rank = len(output_size)
    x = spatial_input(f"AdaptiveMaxPool{rank}d", input, rank)
    sizes = [(side, wanted or side) for side, wanted in zip(x.shape[-rank:], output_size, strict=True)]
    if not any(side % wanted for side, wanted in sizes):
        kernel = tuple(side // wanted for side, wanted in sizes)
        return max_pool(rank, x, (kernel, kernel, 0, 1), False, return_indices, False)
    indices = _indices_of_maxima(x, [pooling.adaptive_averages(*pair).positions for pair in sizes])
    maxima = _like_input(x, x.flatten(-rank).gather(-1, indices.flatten(-rank)).reshape(indices.shape), rank)
    return (maxima, indices) if return_indices else maxima


def max_unpool(
    input: Any, indices: Any, kernel: Shape, stride: Shape | None, padding: Shape, output_size: Any
) -> Tensor:
    """Undo max pooling along as many axes as `kernel` has sizes."""
    rank, owner = len(kernel), f"MaxUnpool{len(kernel)}d"
    x, indices = spatial_input(owner, input, rank), whole_numbers(owner, "indices", indices)
    settings = zip(x.shape[-rank:], kernel, stride or kernel, padding, strict=True)
    usual = [(size - 1) * step + length - 2 * margin for size, length, step, margin in settings]
    sides = usual if output_size is None else list(output_size)[-rank:]
    if indices.shape != x.shape:
        raise ShapeError(f"{owner} takes an index for each value of shape {x.shape}, got {indices.shape}")
    if len(sides) < rank or any(abs(a - b) >= step for a, b, step in zip(sides, usual, stride or kernel, strict=True)):
        raise ShapeError(f"{owner} needs an output_size less than a stride from {tuple(usual)}, got {tuple(sides)}")
    if (bad := first_outside(indices._values(), math.prod(sides))) is not None:
        raise IndexOutOfRange(f"{owner} got the index {bad} for sides {tuple(sides)}; give the pooled output_size")
    rows = math.prod(x.shape[:-rank])
    starts = arange(rows).reshape(*x.shape[:-rank], *[1] * rank) * math.prod(sides)
    output = zeros(rows * math.prod(sides), dtype=x.dtype)
    output[starts + indices] = x
    return _like_input(x, output.reshape(*x.shape[:-rank], *sides), rank)


@public("F")
def max_pool1d(
    input: Any,
    kernel_size: Length,
    stride: OptionalLength = None,
    padding: Margin = 0,
    dilation: Length = 1,
    ceil_mode: Flag = False,
    return_indices: Flag = False,
) -> Any:
    """Take the largest value of each window of sequences (N, C, L) or (C, L), as `max_pool2d` does for images."""
    return max_pool(1, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices, False)


@public("F")
def adaptive_max_pool1d(input: Any, output_size: OutputLength, return_indices: Flag = False) -> Any:
    """Take the largest values of sequences (N, C, L) or (C, L) in `output_size` evenly spread windows."""
    return adaptive_max_pool(input, output_size, return_indices)


@public("F")
def max_unpool1d(
    input: Any,
    indices: Any,
    kernel_size: Length,
    stride: OptionalLength = None,
    padding: Margin = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima that `max_pool1d` gave back at their indices, with zeros elsewhere."""
    return max_unpool(input, indices, kernel_size, stride, padding, output_size)


@public("F")
def max_pool2d(
    input: Any,
    kernel_size: SizePair,
    stride: PoolStride = None,
    padding: PaddingPair = 0,
    dilation: SizePair = 1,
    ceil_mode: Flag = False,
    return_indices: Flag = False,
) -> Any:
    """Take the largest value of each window of images (N, C, H, W) or (C, H, W). Padding never wins.

    Sizes are one number or (down, across), and `stride` defaults to `kernel_size`. `return_indices` gives
    (maxima, indices). With `ceil_mode`, a last window that overhangs the edge counts too; without it,

        H' = (H + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1
    """
    return max_pool(2, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices, False)


@public("F")
def adaptive_max_pool2d(input: Any, output_size: OutputSize, return_indices: Flag = False) -> Any:
    """Take the largest values of images (N, C, H, W) or (C, H, W) in `output_size` evenly spread windows."""
    return adaptive_max_pool(input, output_size, return_indices)


@public("F")
def max_unpool2d(
    input: Any,
    indices: Any,
    kernel_size: SizePair,
    stride: PoolStride = None,
    padding: PaddingPair = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima that `max_pool2d` gave back at their indices, with zeros elsewhere."""
    return max_unpool(input, indices, kernel_size, stride, padding, output_size)


@public("F")
def max_pool3d(
    input: Any,
    kernel_size: SizeTriple,
    stride: volumes.PoolStride = None,
    padding: PaddingTriple = 0,
    dilation: SizeTriple = 1,
    ceil_mode: Flag = False,
    return_indices: Flag = False,
) -> Any:
    """Take the largest value of each window of volumes (N, C, D, H, W) or (C, D, H, W), as `max_pool2d` does."""
    return max_pool(3, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices, False)


@public("F")
def adaptive_max_pool3d(input: Any, output_size: volumes.OutputSize, return_indices: Flag = False) -> Any:
    """Take the largest values of volumes (N, C, D, H, W) or (C, D, H, W) in `output_size` evenly spread windows."""
    return adaptive_max_pool(input, output_size, return_indices)


@public("F")
def max_unpool3d(
    input: Any,
    indices: Any,
    kernel_size: SizeTriple,
    stride: volumes.PoolStride = None,
    padding: PaddingTriple = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima that `max_pool3d` gave back at their indices, with zeros elsewhere."""
    return max_unpool(input, indices, kernel_size, stride, padding, output_size)
