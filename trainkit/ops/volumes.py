"""These ops convolve and pool volumes (N, C, D, H, W) with the kernels for images, one plane at a time."""

from typing import Annotated, Any

from trainkit.core.dtypes import float32
from trainkit.core.tensor import Tensor
from trainkit.kernels.geometry import Axis
from trainkit.ops import conv, pooling
from trainkit.ops.conv_transpose import check_transposed, conv_transpose2d
from trainkit.ops.declaration import public
from trainkit.ops.inputs import check_shape, float_input
from trainkit.ops.patches import add_up_taps, taps_along
from trainkit.ops.shape import cat, pad
from trainkit.ops.windows import (
    along_depth,
    apply_to_images,
    by_planes,
    image_axes,
    laid_out_like,
    per_axis,
    spatial_input,
)
from trainkit.support.arguments import Count, Flag, OptionalCount, either, one_of, several, whole

SizeTriple = Annotated[Any, several(whole(1), 3)]
PaddingTriple = Annotated[Any, several(whole(0), 3)]
ConvPadding = Annotated[Any, either(several(whole(0), 3), one_of("same", "valid"))]
PoolStride = Annotated[Any, several(whole(1), 3).or_none()]
OutputSize = Annotated[Any, several(whole(1, pooling.LONGEST_SIDE).or_none(), 3)]


@public("F")
def conv3d(
    input: Any,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: SizeTriple = 1,
    padding: ConvPadding = 0,
    dilation: SizeTriple = 1,
    groups: Count = 1,
) -> Tensor:
    """Slide filters through volumes, from (N, C, D, H, W) to (N, out_channels, D', H', W'). N may be left out.

    `weight` is (out_channels, C / groups, depth, height, width). The other arguments are as in `conv2d`.
    """
    x = spatial_input("Conv3d", input, 3)
    weight = float_input("Conv3d's weight", weight, 5, layout="(out_channels, in_channels / groups, *kernel)")
    axes = conv.conv_axes("Conv3d", x.shape, weight.shape, stride, padding, dilation, groups)
    image_axes("Conv3d", x.shape, axes)
    check_shape("Conv3d", "bias", bias, weight.shape[:1])
    depth, down, across = axes
    if down.after > down.before or across.after > across.before:  # as "same" is for an even kernel
        x = pad(x, (0, across.after - across.before, 0, down.after - down.before))
    # The planes under a filter become channels, so that each output is still one sum, which is rounded once.
    taps = taps_along(x, -3, depth)
    if groups == 1:
        stacked = cat(taps, -4)
    else:
        stacked = cat([tap.unflatten(-4, (groups, weight.shape[1])) for tap in taps], -4).flatten(-5, -4)
    stacked._strides = None  # the taps' own are of no concern to the result
    filters, settings = weight.transpose(1, 2).flatten(1, 2), (stride[1:], (down.before, across.before), dilation[1:])
    return by_planes(stacked, lambda planes: conv.fused_conv(2, planes, filters, bias, *settings, groups))


@public("F")
def conv_transpose3d(
    input: Any,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: SizeTriple = 1,
    padding: PaddingTriple = 0,
    output_padding: PaddingTriple = 0,
    groups: Count = 1,
    dilation: SizeTriple = 1,
) -> Tensor:
    """Enlarge volumes (N, C, D, H, W) or (C, D, H, W), as `conv_transpose2d` does images."""
    x, weight, axes = check_transposed(3, input, weight, bias, stride, padding, output_padding, groups, dilation)
    filters = weight.transpose(1, 2).flatten(1, 2)  # each plane of a filter gives channels of its own
    settings = stride[1:], padding[1:], output_padding[1:], groups, dilation[1:]
    spread = by_planes(x, lambda planes: conv_transpose2d(planes, filters, None, *settings))
    taps = spread.to(float32).unflatten(-4, (groups, axes[0].kernel, weight.shape[1])).unbind(-5)
    y = add_up_taps([tap.flatten(-5, -4) for tap in taps], -3, axes[0])
    return laid_out_like(spread, (y.clone() if bias is None else y + bias.reshape(-1, 1, 1, 1)).to(spread.dtype))


def max_pool_volumes(input: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> Tensor:
    """Take the largest value of each window of volumes. The settings must be valid already."""
    x = spatial_input("MaxPool3d", input, 3)
    depth, *plane = pooling.pool_axes("MaxPool3d", x.shape, *per_axis(3, kernel, stride, padding, dilation), ceil_mode)
    x = by_planes(x, lambda planes: apply_to_images(pooling.MaxPool, 2, planes, *plane, False))
    return along_depth(x, lambda rows: pooling.MaxPool.apply(rows, depth, Axis(rows.shape[-1], 1, 1, 1, 0, 0), False))


@public("F")
def avg_pool3d(
    input: Any,
    kernel_size: SizeTriple,
    stride: PoolStride = None,
    padding: PaddingTriple = 0,
    ceil_mode: Flag = False,
    count_include_pad: Flag = True,
    divisor_override: OptionalCount = None,
) -> Tensor:
    """Take the mean of each window of volumes (N, C, D, H, W) or (C, D, H, W), as `avg_pool2d` does for images."""
    x = spatial_input("AvgPool3d", input, 3)
    pooling.pool_axes("AvgPool3d", x.shape, kernel_size, stride, padding, (1, 1, 1), ceil_mode)
    kernel, step, options = kernel_size, stride or kernel_size, (ceil_mode, count_include_pad)
    plane = kernel[1:], step[1:], padding[1:], *options, divisor_override
    depth = (kernel[0], 1), (step[0], 1), (padding[0], 0), *options, 1 if divisor_override else None
    x = by_planes(x, lambda planes: pooling.avg_pool2d(planes, *plane))
    return along_depth(x, lambda rows: pooling.avg_pool2d(rows, *depth))


@public("F")
def adaptive_avg_pool3d(input: Any, output_size: OutputSize) -> Tensor:
    """Average volumes (N, C, D, H, W) or (C, D, H, W) over evenly spread windows. A size of None keeps the input's."""
    x = spatial_input("AdaptiveAvgPool3d", input, 3)
    x = by_planes(x, lambda planes: pooling.adaptive_avg_pool2d(planes, output_size[1:]))
    return along_depth(x, lambda rows: pooling.adaptive_avg_pool2d(rows, (output_size[0], None)))
