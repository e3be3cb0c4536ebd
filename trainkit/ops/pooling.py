"""Pooling."""

import functools
from collections.abc import Callable
from typing import Annotated, Any

from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError, ShapeError
from trainkit.kernels.geometry import Axis
from trainkit.kernels.pooling import Windows, window_maxima, window_maxima_gradient, window_sums
from trainkit.ops.conv import Pair, check_window_fits, hashable
from trainkit.ops.inputs import float_input
from trainkit.support.arguments import Flag, OptionalCount, PaddingPair, SizePair, checked, only, several, whole

PoolStride = Annotated[Any, several(whole(1), 2).or_none()]
OutputSize = Annotated[Any, several(whole(1).or_none(), 2)]
NoIndices = Annotated[bool, only(False, "indices are not returned")]


class MaxPool(Op):
    def forward(self, x: NDArray, down: Axis, across: Axis, relu: bool) -> NDArray:
        self.windows = _numbered_taps(down, across.kernel), _numbered_taps(across, 1)
        y, winners = window_maxima(x, *self.windows, down.kernel * across.kernel, relu, self.needs[0])
        self.saved = (winners,)
        return y

    def backward(self, grad: NDArray) -> Gradients:
        return (window_maxima_gradient(grad, self.saved[0], *self.windows),)


class Resample(Op):
    """Weighted sums over windows: any kind of averaging or interpolation."""

    def forward(self, x: NDArray, down: Windows, across: Windows) -> NDArray:
        self.windows = down, across
        return window_sums(x, down, across)

    def backward(self, grad: NDArray) -> Gradients:
        return (window_sums(grad, *(windows.reversed for windows in self.windows)),)


def _taps(axis: Axis) -> list[list[tuple[int, int]]]:
    """For each output, the (position, tap) pairs that lie inside the input."""
    starts = range(-axis.before, axis.outputs * axis.stride - axis.before, axis.stride)
    spans = (enumerate(range(start, min(start + axis.span, axis.size), axis.dilation)) for start in starts)
    return [[(position, tap) for tap, position in span if position >= 0] for span in spans]


@functools.lru_cache(256)
def _numbered_taps(axis: Axis, step: int) -> Windows:
    return Windows(axis.size, [[(position, tap * step) for position, tap in window] for window in _taps(axis)])


@functools.lru_cache(256)
def _averages(axis: Axis, count_padding: bool, divisor: int | None) -> Windows:
    windows = []
    for output, window in enumerate(_taps(axis)):
        with_padding = min(axis.kernel, axis.size + 2 * axis.before - output * axis.stride)
        count = divisor or (with_padding if count_padding else len(window))
        windows.append([(position, 1 / count) for position, _ in window])
    return Windows(axis.size, windows)


@functools.lru_cache(256)
def _adaptive_averages(inputs: int, outputs: int) -> Windows:
    spans = [range(i * inputs // outputs, -(-(i + 1) * inputs // outputs)) for i in range(outputs)]
    return Windows(inputs, [[(position, 1 / len(span)) for position in span] for span in spans])


def check_pool_padding(owner: str, kernel: Pair, padding: Pair) -> None:
    if 2 * padding[0] > kernel[0] or 2 * padding[1] > kernel[1]:
        raise ArgumentError(owner, {"padding": f"must be at most half of kernel_size {kernel}, got {padding}"})


@functools.lru_cache(256)
def _axes(
    owner: str, shape: Shape, kernel: Pair, stride: Pair | None, padding: Pair, dilation: Pair, ceil_mode: bool
) -> list[Axis]:
    check_pool_padding(owner, kernel, padding)
    axes = []
    for size, length, step, gap, margin in zip(shape[2:], kernel, stride or kernel, dilation, padding, strict=True):
        axis = Axis(size, length, step, gap, margin, margin)
        if ceil_mode:  # one more window, unless it would start in the padding
            longer = axis._replace(after=margin + step - 1)
            axis = longer if (longer.outputs - 1) * step < size + margin else longer._replace(after=margin - 1)
        axes.append(axis)
    check_window_fits(owner, shape, *axes)
    return axes


def on_images(owner: str, input: Any, function: Callable[[Tensor], Tensor]) -> Tensor:
    x = float_input(owner, input, 3, 4, layout="(N, C, H, W) or (C, H, W)")
    if 0 in x.array.shape[-2:]:
        raise ShapeError(f"{owner} takes images of one pixel or more, got shape {x.shape}")
    return function(x) if x.ndim == 4 else function(x.unsqueeze(0)).squeeze(0)


@checked
def max_pool2d(
    input: Any,
    kernel_size: SizePair,
    stride: PoolStride = None,
    padding: PaddingPair = 0,
    dilation: SizePair = 1,
    ceil_mode: Flag = False,
    return_indices: NoIndices = False,
) -> Tensor:
    return fused_max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode, False)


def fused_max_pool2d(
    input: Any, kernel: Pair, stride: Pair | None, padding: Pair, dilation: Pair, ceil_mode: bool, relu: bool
) -> Tensor:
    def pool(x: Tensor) -> Tensor:
        return MaxPool.apply(
            x, *_axes("MaxPool2d", x.array.shape, *map(hashable, (kernel, stride, padding, dilation)), ceil_mode), relu
        )

    return on_images("MaxPool2d", input, pool)


@checked
def avg_pool2d(
    input: Any,
    kernel_size: SizePair,
    stride: PoolStride = None,
    padding: PaddingPair = 0,
    ceil_mode: Flag = False,
    count_include_pad: Flag = True,
    divisor_override: OptionalCount = None,
) -> Tensor:
    def pool(x: Tensor) -> Tensor:
        down, across = _axes("AvgPool2d", x.array.shape, kernel_size, stride, padding, (1, 1), ceil_mode)
        rows = _averages(down, count_include_pad, divisor_override)
        return Resample.apply(x, rows, _averages(across, count_include_pad, divisor_override and 1))

    return on_images("AvgPool2d", input, pool)


@checked
def adaptive_avg_pool2d(input: Any, output_size: OutputSize) -> Tensor:
    """A size of None keeps the input's."""

    def pool(x: Tensor) -> Tensor:
        sizes = zip(x.shape[2:], output_size, strict=True)
        return Resample.apply(x, *(_adaptive_averages(size, wanted or size) for size, wanted in sizes))

    return on_images("AdaptiveAvgPool2d", input, pool)
