"""These ops take the largest value or the mean of windows over sequences and images."""

import functools
from typing import Annotated, Any

from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError
from trainkit.kernels.geometry import Axis
from trainkit.kernels.pooling import Windows, window_maxima, window_maxima_gradient, window_sums
from trainkit.ops.declaration import public
from trainkit.ops.windows import Length, Margin, apply_to_images, image_axes, per_axis, spatial_input
from trainkit.support.arguments import Flag, OptionalCount, PaddingPair, SizePair, only, several, whole

OptionalLength = Annotated[Any, several(whole(1), 1).or_none()]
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
    """This op takes weighted sums over windows, which covers every kind of averaging and interpolation."""

    def forward(self, x: NDArray, down: Windows, across: Windows) -> NDArray:
        self.windows = down, across
        return window_sums(x, down, across)

    def backward(self, grad: NDArray) -> Gradients:
        return (window_sums(grad, *(windows.reversed for windows in self.windows)),)


def _taps(axis: Axis) -> list[list[tuple[int, int]]]:
    """Return, for each output, the (position, tap) pairs that lie inside the input."""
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


def check_pool_padding(owner: str, kernel: Shape, padding: Shape) -> None:
    """Refuse padding so wide that a window could lie wholly inside it."""
    if any(2 * width > size for size, width in zip(kernel, padding, strict=True)):
        raise ArgumentError(owner, {"padding": f"must be at most half of kernel_size {kernel}, got {padding}"})


@functools.lru_cache(256)
def _axes(
    owner: str, shape: Shape, kernel: Shape, stride: Shape | None, padding: Shape, dilation: Shape, ceil_mode: bool
) -> list[Axis]:
    check_pool_padding(owner, kernel, padding)
    axes, sides = [], shape[-len(kernel) :]
    for size, length, step, gap, margin in zip(sides, kernel, stride or kernel, dilation, padding, strict=True):
        axis = Axis(size, length, step, gap, margin, margin)
        if ceil_mode:  # one more window, unless it would start in the padding
            longer = axis._replace(after=margin + step - 1)
            axis = longer if (longer.outputs - 1) * step < size + margin else longer._replace(after=margin - 1)
        axes.append(axis)
    return image_axes(owner, shape, axes)


def fused_max_pool(
    rank: int, input: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, relu: bool
) -> Tensor:
    """Max-pool along `rank` axes, then apply ReLU in the same pass if asked. The settings must be valid already."""
    owner = f"MaxPool{rank}d"
    x = spatial_input(owner, input, rank)
    down, across = _axes(owner, x._array.shape, *per_axis(rank, kernel, stride, padding, dilation), ceil_mode)
    return apply_to_images(MaxPool, rank, x, down, across, relu)


def _avg_pool(
    input: Any, kernel: Shape, stride: Any, padding: Shape, ceil_mode: bool, count_padding: bool, divisor: int | None
) -> Tensor:
    owner, rank = f"AvgPool{len(kernel)}d", len(kernel)
    x = spatial_input(owner, input, rank)
    down, across = _axes(owner, x._array.shape, kernel, stride, padding, (1,) * rank, ceil_mode)
    columns = _averages(across, count_padding, 1 if divisor else None)  # the rows alone divide by `divisor`
    return apply_to_images(Resample, rank, x, _averages(down, count_padding, divisor), columns)


def _adaptive_avg_pool(input: Any, output_size: tuple[int | None, ...]) -> Tensor:
    rank = len(output_size)
    x = spatial_input(f"AdaptiveAvgPool{rank}d", input, rank)
    sizes = [(1, 1), *zip(x._array.shape[-rank:], output_size, strict=True)][-2:]  # a sequence is one pixel high
    return apply_to_images(Resample, rank, x, *[_adaptive_averages(size, wanted or size) for size, wanted in sizes])


@public("F")
def max_pool1d(
    input: Any,
    kernel_size: Length,
    stride: OptionalLength = None,
    padding: Margin = 0,
    dilation: Length = 1,
    ceil_mode: Flag = False,
    return_indices: NoIndices = False,
) -> Tensor:
    """Take the largest value of each window along sequences (N, C, L) or (C, L), as `max_pool2d` does for images."""
    return fused_max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, False)


@public("F")
def max_pool2d(
    input: Any,
    kernel_size: SizePair,
    stride: PoolStride = None,
    padding: PaddingPair = 0,
    dilation: SizePair = 1,
    ceil_mode: Flag = False,
    return_indices: NoIndices = False,
) -> Tensor:
    """Take the largest value of each window of images (N, C, H, W) or (C, H, W). Padding never wins.

    Sizes are one number or (down, across), and `stride` defaults to `kernel_size`. With `ceil_mode`, a last window
    that overhangs the edge counts too; without it,

        H' = (H + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1
    """
    return fused_max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, False)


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
def adaptive_avg_pool1d(input: Any, output_size: Length) -> Tensor:
    """Average sequences (N, C, L) or (C, L) over `output_size` evenly spread windows, whatever L is."""
    return _adaptive_avg_pool(input, output_size)


@public("F")
def adaptive_avg_pool2d(input: Any, output_size: OutputSize) -> Tensor:
    """Average images (N, C, H, W) or (C, H, W) over evenly spread windows, whatever H and W are.

    `output_size` is one number or (H', W'), where None keeps the input's size.
    """
    return _adaptive_avg_pool(input, output_size)
