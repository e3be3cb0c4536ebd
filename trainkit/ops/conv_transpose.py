"""A transposed convolution is computed as the input gradient of an ordinary convolution."""

import functools
from typing import Any

import numpy as np

from trainkit.core import strides
from trainkit.core.dtypes import DType, NDArray, Shape, cast, float32
from trainkit.core.precision import product_dtype
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError, ShapeError
from trainkit.kernels.conv import Convolution
from trainkit.kernels.epilogue import BARE
from trainkit.kernels.geometry import Axis
from trainkit.kernels.layout import CHANNELS_LAST, empty_in_order, in_order
from trainkit.kernels.memory import dry_run
from trainkit.kernels.reduce import through_rectifier
from trainkit.ops.declaration import public
from trainkit.ops.inputs import check_shape, float_input, wide
from trainkit.ops.shape import pad
from trainkit.ops.windows import SIDES, Length, Margin, apply_to_images, spatial_input
from trainkit.support.arguments import Count, PaddingPair, SizePair

_convolution = functools.lru_cache(256)(Convolution)


class ConvTranspose(Op):
    """This op spreads images. `axes` describe the convolution that takes its output back to the input's shape."""

    stride_rule = strides.like_images

    def forward(
        self, x: NDArray, weight: NDArray, bias: NDArray | None, groups: int, axes: list[Axis], dtype: DType
    ) -> NDArray:
        batch, outputs = len(x), weight.shape[1] * groups
        self.geometry = batch, outputs, x.shape[1], groups, *axes
        x = cast(x, dtype)
        self.saved = x if self.needs[1] else None, weight if self.needs[0] else None
        if dry_run.active:  # the plans grow with the output
            return empty_in_order((batch, outputs, axes[0].size, axes[1].size), CHANNELS_LAST, dtype)
        # In float32, so that a 16-bit result is rounded once, after the bias.
        y = _convolution(*self.geometry, float32).input_gradient(wide(x), wide(cast(weight, dtype)))
        if bias is not None:
            with np.errstate(all="ignore"):
                y += wide(bias)[:, None, None]
        return cast(y, dtype)

    def backward(self, grad: NDArray) -> Gradients:
        (x, weight), plan = self.saved, _convolution(*self.geometry, grad.dtype)
        grad, to_bias = through_rectifier(None, None, in_order(grad, CHANNELS_LAST), grad.shape[1], self.needs[2])
        padded = plan.prepare(grad)
        return (
            plan.forward(padded, weight, BARE) if self.needs[0] else None,
            plan.weight_gradient(padded, x) if self.needs[1] else None,
            to_bias,
        )


def check_output_padding(output_padding: Shape, stride: Shape, dilation: Shape) -> None:
    """Refuse more output padding than a stride or a dilation could have left over."""
    if any(extra >= max(step, gap) for extra, step, gap in zip(output_padding, stride, dilation, strict=True)):
        problem = f"must be smaller than the stride {stride} or the dilation {dilation}, got {output_padding}"
        raise ArgumentError(f"ConvTranspose{len(stride)}d", {"output_padding": problem})


def smallest_output(sizes: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape) -> list[int]:
    """Return the sides of the output when there is no output padding."""
    return [(sizes[i] - 1) * stride[i] - 2 * padding[i] + dilation[i] * (kernel[i] - 1) + 1 for i in range(len(kernel))]


def check_transposed(
    rank: int, input: Any, weight: Any, bias: Any, stride: Shape, padding: Shape, extra: Shape, groups: int, gaps: Shape
) -> tuple[Tensor, Tensor, list[Axis]]:
    """Return the checked input and weight, and the axes of the convolution that takes the output back to the input."""
    owner = f"ConvTranspose{rank}d"
    x = spatial_input(owner, input, rank)
    weight = float_input(f"{owner}'s weight", weight, rank + 2, layout="(C, out_channels / groups, *kernel)")
    check_output_padding(extra, stride, gaps)
    (channels, group_outputs), kernel = weight.shape[:2], weight.shape[2:]
    if channels % groups or 0 in weight.shape:
        raise ShapeError(f"{owner} cannot share a weight of shape {weight.shape} among {groups} groups")
    if x.shape[-rank - 1] != channels:
        raise ShapeError(f"{owner} takes an input of shape (N, {channels}, {SIDES[rank]}), got ", x.shape)
    check_shape(owner, "bias", bias, (group_outputs * groups,))
    sizes = smallest_output(x.shape[-rank:], kernel, stride, padding, gaps)
    axes = [Axis(sizes[i] + extra[i], kernel[i], stride[i], gaps[i], padding[i], padding[i]) for i in range(rank)]
    if min(axis.size for axis in axes) < 1:
        raise ShapeError(f"{owner}'s padding of {padding} leaves no output for an input of shape ", x.shape)
    return x, weight, axes


@public("F")
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Length = 1,
    padding: Margin = 0,
    output_padding: Margin = 0,
    groups: Count = 1,
    dilation: Length = 1,
) -> Tensor:
    """Lengthen sequences (N, C, L) or (C, L), as `conv_transpose2d` enlarges images."""
    x, weight, _ = check_transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)
    settings = (1, *stride), (0, *padding), (0, *output_padding), groups, (1, *dilation)
    return conv_transpose2d(x.unsqueeze(-2), weight.unsqueeze(-2), bias, *settings).squeeze(-2)


@public("F")
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: SizePair = 1,
    padding: PaddingPair = 0,
    output_padding: PaddingPair = 0,
    groups: Count = 1,
    dilation: SizePair = 1,
) -> Tensor:
    """Enlarge images: each pixel adds a scaled copy of the filters to the output, `stride` apart.

    The input is (N, C, H, W) or (C, H, W), and `weight` is (C, out_channels / groups, height, width). `padding` is
    cut from both sides of the output, and `output_padding` is added to one.

        H' = (H - 1) * stride - 2 * padding + dilation * (height - 1) + output_padding + 1
    """
    x, weight, axes = check_transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)
    if any(missing := [axis.outputs - size for axis, size in zip(axes, x.shape[-2:], strict=True)]):
        x = pad(x, (0, missing[1], 0, missing[0]))  # output padding of a whole stride makes room for more windows
    return apply_to_images(ConvTranspose, 2, x, weight, bias, groups, axes, product_dtype(x._array, weight._array))
