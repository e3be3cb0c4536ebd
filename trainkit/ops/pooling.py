"""These ops take the largest value or the mean of windows over sequences and images."""

import functools
from typing import Annotated, Any

import numpy as np

from trainkit.core import strides
from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.memory_limit import TooLarge, in_units, memory_limit
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError
from trainkit.kernels.geometry import Axis
from trainkit.kernels.pooling import Windows, window_maxima, window_maxima_gradient, window_sums
from trainkit.ops.declaration import public
from trainkit.ops.windows import ONE_PIXEL, Length, Margin, apply_to_images, image_axes, per_axis, spatial_input
from trainkit.support.arguments import Flag, OptionalCount, PaddingPair, SizePair, several, whole

LONGEST_SIDE = 1 << 20
_BYTES_PER_ENTRY = 32  # while the table is being made

OptionalLength = Annotated[Any, several(whole(1), 1).or_none()]
PoolStride = Annotated[Any, several(whole(1), 2).or_none()]
OutputLength = Annotated[Any, several(whole(1, LONGEST_SIDE), 1)]
OutputSize = Annotated[Any, several(whole(1, LONGEST_SIDE).or_none(), 2)]


class MaxPool(Op):
    stride_rule = strides.like_images

    def forward(self, x: NDArray, down: Axis, across: Axis, relu: bool) -> NDArray:
        self.windows = numbered_taps(down, across.kernel), numbered_taps(across, 1)
        _check_table_size(self.windows[0].positions.size * self.windows[1].positions.size)
        y, winners = window_maxima(x, *self.windows, down.kernel * across.kernel, relu, self.needs[0])
        self.saved = (winners,)
        return y

    def backward(self, grad: NDArray) -> Gradients:
        return (window_maxima_gradient(grad, self.saved[0], *self.windows),)


class Resample(Op):
    """This op takes weighted sums over windows, which covers every kind of averaging and interpolation."""

    stride_rule = strides.like_images

    def forward(self, x: NDArray, down: Windows, across: Windows) -> NDArray:
        _check_table_size(down.positions.size * across.positions.size)
        self.windows = down, across
        return window_sums(x, down, across)

    def backward(self, grad: NDArray) -> Gradients:
        return (window_sums(grad, *(windows.reversed for windows in self.windows)),)


def _positions(axis: Axis) -> tuple[NDArray, NDArray]:
    """Return the taps that ever lie inside the input, and for each output the positions that they read."""
    starts = np.arange(axis.outputs) * axis.stride - axis.before
    first, end = -starts[-1] // axis.dilation, -((starts[0] - axis.size) // axis.dilation)
    taps = np.arange(max(0, first), min(axis.kernel, end))
    _check_table_size(len(starts) * len(taps))
    return taps, starts[:, None] + taps * axis.dilation


@functools.lru_cache(256)
def numbered_taps(axis: Axis, step: int) -> Windows:
    """Return the positions that each window reads, with each tap's number times `step`."""
    taps, positions = _positions(axis)
    return Windows(axis.size, positions, taps * step)


@functools.lru_cache(256)
def _averages(axis: Axis, count_padding: bool, divisor: int | None) -> Windows:
    _, positions = _positions(axis)
    if divisor:
        return Windows(axis.size, positions, 1 / divisor)
    if count_padding:
        counts = np.minimum(axis.kernel, axis.size + 2 * axis.before - np.arange(axis.outputs) * axis.stride)
    else:
        counts = ((positions >= 0) & (positions < axis.size)).sum(1)
    return Windows(axis.size, positions, 1 / counts[:, None])


@functools.lru_cache(256)
def adaptive_averages(inputs: int, outputs: int) -> Windows:
    """Return the positions that each of the evenly spread windows reads, with their weights in its mean."""
    edges = np.arange(outputs + 1)[:, None] * inputs
    starts, ends = edges[:-1] // outputs, -(-edges[1:] // outputs)
    positions = starts + np.arange((ends - starts).max())
    return Windows(inputs, np.where(positions < ends, positions, -1), 1 / (ends - starts))


def _check_table_size(entries: int) -> None:
    """Refuse windows whose table, which lists every value that each of them reads, would not fit in memory."""
    if entries * _BYTES_PER_ENTRY > memory_limit():
        raise TooLarge(
            f"windows that read {entries:,} values of each channel do not fit in this machine's "
            f"{in_units(memory_limit())} of memory. Ask for a smaller output or a smaller window"
        )


def check_pool_padding(owner: str, kernel: Shape, padding: Shape) -> None:
    """Refuse padding so wide that a window could lie wholly inside it."""
    if any(2 * width > size for size, width in zip(kernel, padding, strict=True)):
        raise ArgumentError(owner, {"padding": f"must be at most half of kernel_size {kernel}, got {padding}"})


@functools.lru_cache(256)
def pool_axes(
    owner: str, shape: Shape, kernel: Shape, stride: Shape | None, padding: Shape, dilation: Shape, ceil_mode: bool
) -> list[Axis]:
    """Check that the window fits an input of this shape, and return how it slides along each axis."""
    check_pool_padding(owner, kernel, padding)
    axes, sides = [], shape[-len(kernel) :]
    for size, length, step, gap, margin in zip(sides, kernel, stride or kernel, dilation, padding, strict=True):
        axis = Axis(size, length, step, gap, margin, margin)
        if ceil_mode:  # one more window, unless it would start in the padding
            longer = axis._replace(after=margin + step - 1)
            axis = longer if (longer.outputs - 1) * step < size + margin else longer._replace(after=margin - 1)
        axes.append(axis)
    image_axes(owner, shape, axes)
    return axes


def fused_max_pool(
    rank: int, input: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, relu: bool
) -> Tensor:
    """Max-pool along `rank` axes, then apply ReLU in the same pass if asked. The settings must be valid already."""
    owner = f"MaxPool{rank}d"
    x = spatial_input(owner, input, rank)
    axes = pool_axes(owner, x._array.shape, *per_axis(rank, kernel, stride, padding, dilation), ceil_mode)
    down, across = [ONE_PIXEL, *axes][-2:]
    return apply_to_images(MaxPool, rank, x, down, across, relu)


def _avg_pool(
    input: Any, kernel: Shape, stride: Any, padding: Shape, ceil_mode: bool, count_padding: bool, divisor: int | None
) -> Tensor:
    owner, rank = f"AvgPool{len(kernel)}d", len(kernel)
    x = spatial_input(owner, input, rank)
    down, across = [ONE_PIXEL, *pool_axes(owner, x._array.shape, kernel, stride, padding, (1,) * rank, ceil_mode)][-2:]
    columns = _averages(across, count_padding, 1 if divisor else None)  # the rows alone divide by `divisor`
    return apply_to_images(Resample, rank, x, _averages(down, count_padding, divisor), columns)


def _adaptive_avg_pool(input: Any, output_size: tuple[int | None, ...]) -> Tensor:
    rank = len(output_size)
    x = spatial_input(f"AdaptiveAvgPool{rank}d", input, rank)
    sizes = [(1, 1), *zip(x._array.shape[-rank:], output_size, strict=True)][-2:]  # a sequence is one pixel high
    return apply_to_images(Resample, rank, x, *[adaptive_averages(size, wanted or size) for size, wanted in sizes])


@public("F")
def avg_pool1d(
    input: Any,
    kernel_size: Length,
    stride: OptionalLength = None,
    padding: Margin = 0,
    ceil_mode: Flag = False,
    count_include_pad: Flag = True,
) -> Tensor:
    """Take the mean of each window along sequences (N, C, L) or (C, L), as `avg_pool2d` does for images."""
    return _avg_pool(input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


@public("F")
def avg_pool2d(
    input: Any,
    kernel_size: SizePair,
    stride: PoolStride = None,
    padding: PaddingPair = 0,
    ceil_mode: Flag = False,
    count_include_pad: Flag = True,
    divisor_override: OptionalCount = None,
) -> Tensor:
    """Take the mean of each window of images (N, C, H, W) or (C, H, W). The windows lie as in `max_pool2d`.

    Padding counts as zeros if `count_include_pad`, and is left out otherwise. If `divisor_override` is given, each
    window's sum is divided by that instead of by its count.
    """
    return _avg_pool(input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@public("F")
def adaptive_avg_pool1d(input: Any, output_size: OutputLength) -> Tensor:
    """Average sequences (N, C, L) or (C, L) over `output_size` evenly spread windows, whatever L is."""
    return _adaptive_avg_pool(input, output_size)


@public("F")
def adaptive_avg_pool2d(input: Any, output_size: OutputSize) -> Tensor:
    """Average images (N, C, H, W) or (C, H, W) over evenly spread windows, whatever H and W are.

    `output_size` is one number or (H', W'), where None keeps the input's size.
    """
    return _adaptive_avg_pool(input, output_size)
