"""These ops cut images into patches and put them together again, or move values between channels and pixels."""

import math
from collections.abc import Sequence
from typing import Any

from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import ShapeError
from trainkit.kernels.geometry import Axis
from trainkit.ops.declaration import public
from trainkit.ops.inputs import float_input
from trainkit.ops.shape import pad, stack
from trainkit.ops.windows import image_axes, laid_out_like, spatial_input
from trainkit.support.arguments import Count, PaddingPair, SizePair


def _pad_along(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    return pad(x, [0, 0] * (-dim - 1) + [before, after]) if before or after else x


def taps_along(x: Tensor, dim: int, axis: Axis) -> list[Tensor]:
    """Return, for each tap of a window that slides along the negative `dim`, the values that it reads."""
    x, later = _pad_along(x, dim, axis.before, axis.after), (slice(None),) * (-dim - 1)
    reach = (axis.outputs - 1) * axis.stride + 1
    starts = range(0, axis.span, axis.dilation)
    return [x[(..., slice(start, start + reach, axis.stride), *later)] for start in starts]


def add_up_taps(taps: Sequence[Tensor], dim: int, axis: Axis) -> Tensor:
    """Put each tap's values back where `taps_along` read them, and add those that meet."""
    placed = []
    for start, tap in zip(range(0, axis.span, axis.dilation), taps, strict=True):
        spaced = _pad_along(tap.unsqueeze(dim), dim, 0, axis.stride - 1).flatten(dim - 1, dim)
        placed.append(_pad_along(spaced, dim, start, axis.span + axis.size - start))
    return sum(placed[1:], placed[0]).narrow(dim, axis.before, axis.size)


def _window_axes(owner: str, shape: Sequence[int], *window: Sequence[int]) -> list[Axis]:
    settings = zip(shape[-2:], *window, strict=True)
    axes = [Axis(size, kernel, stride, gap, margin, margin) for size, kernel, gap, margin, stride in settings]
    return image_axes(owner, tuple(shape), axes)


@public("F")
def unfold(
    input: Any, kernel_size: SizePair, dilation: SizePair = 1, padding: PaddingPair = 0, stride: SizePair = 1
) -> Tensor:
    """Cut images (N, C, H, W) into the patches that a convolution reads: (N, C * height * width, patches)."""
    x = spatial_input("Unfold", input, 2)
    down, across = _window_axes("Unfold", x.shape, kernel_size, dilation, padding, stride)
    rows = stack(taps_along(x, -2, down), -3)
    return stack(taps_along(rows, -1, across), -3).flatten(-5, -3).flatten(-2).contiguous()


@public("F")
def fold(
    input: Any,
    output_size: SizePair,
    kernel_size: SizePair,
    dilation: SizePair = 1,
    padding: PaddingPair = 0,
    stride: SizePair = 1,
) -> Tensor:
    """Put patches such as `unfold` gives into images (N, C, *output_size), and add them where they overlap."""
    x = float_input("Fold", input, 2, 3, layout="(N, C * height * width, patches)")
    down, across = _window_axes("Fold", output_size, kernel_size, dilation, padding, stride)
    area, count = math.prod(kernel_size), down.outputs * across.outputs
    if x.shape[-2] % area or x.shape[-1] != count:
        raise ShapeError(f"Fold takes an input of shape (N, C * {area}, {count}), got ", x.shape)
    patches = x.unflatten(-2, (x.shape[-2] // area, *kernel_size)).unflatten(-1, (down.outputs, across.outputs))
    rows = add_up_taps(patches.unbind(-3), -1, across)
    return add_up_taps(rows.unbind(-3), -2, down).contiguous()


@public("F")
def pixel_shuffle(input: Any, upscale_factor: Count) -> Tensor:
    """Spread channels over pixels, from (..., C * r * r, H, W) to (..., C, H * r, W * r) for a factor r."""
    x, factor = as_tensor(input), upscale_factor
    if x.ndim < 3 or x.shape[-3] % (factor * factor):
        raise ShapeError(f"PixelShuffle takes an input of shape (N, C * {factor * factor}, H, W), got ", x.shape)
    blocks = x.unflatten(-3, (x.shape[-3] // (factor * factor), factor, factor)).movedim((-4, -3), (-3, -1))
    return _own_copy(x, blocks.flatten(-4, -3).flatten(-2))


@public("F")
def pixel_unshuffle(input: Any, downscale_factor: Count) -> Tensor:
    """Gather pixels into channels, from (..., C, H * r, W * r) to (..., C * r * r, H, W) for a factor r."""
    x, factor = as_tensor(input), downscale_factor
    if x.ndim < 3 or x.shape[-2] % factor or x.shape[-1] % factor:
        raise ShapeError(f"PixelUnshuffle takes an input of shape (N, C, H * {factor}, W * {factor}), got ", x.shape)
    blocks = x.unflatten(-2, (x.shape[-2] // factor, factor)).unflatten(-1, (x.shape[-1] // factor, factor))
    return _own_copy(x, blocks.movedim((-3, -1), (-4, -3)).flatten(-5, -3))


@public("F")
def channel_shuffle(input: Any, groups: Count) -> Tensor:
    """Interleave the `groups` of channels of (N, C, ...), as one riffles parts of a deck of cards."""
    x = as_tensor(input)
    if x.ndim < 3 or x.shape[1] % groups:
        raise ShapeError(f"ChannelShuffle takes an input of shape (N, C * {groups}, ...), got ", x.shape)
    return _own_copy(x, x.unflatten(1, (groups, x.shape[1] // groups)).transpose(1, 2).flatten(1, 2))


def _own_copy(x: Tensor, rearranged: Tensor) -> Tensor:
    """Return a copy, since a rearrangement by a factor of 1 would be a view of its input."""
    return laid_out_like(x, rearranged.clone())
