"""These ops convolve sequences and images."""

import functools
from typing import Annotated, Any

from trainkit.core import strides
from trainkit.core.dtypes import DType, NDArray, Shape, cast, float32
from trainkit.core.precision import product_dtype
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError, ShapeError
from trainkit.kernels.conv import Convolution
from trainkit.kernels.depthwise import Depthwise
from trainkit.kernels.epilogue import BARE, Epilogue
from trainkit.kernels.geometry import Axis
from trainkit.kernels.layout import CHANNELS_LAST, in_order
from trainkit.kernels.reduce import through_rectifier
from trainkit.ops.borrowing import borrow
from trainkit.ops.declaration import public
from trainkit.ops.inputs import check_shape, dense_floats, float_input
from trainkit.ops.windows import SIDES, Length, apply_to_images, image_axes, per_axis, spatial_input
from trainkit.support.arguments import Count, SizePair, either, one_of, several, whole

ConvMargin = Annotated[Any, either(several(whole(0), 1), one_of("same", "valid"))]
ConvPadding = Annotated[Any, either(several(whole(0), 2), one_of("same", "valid"))]


class Plan(Convolution):
    """This is the kernels' plan for a convolution, which also keeps the settings that export needs."""

    def __init__(self, batch: int, inputs: int, outputs: int, groups: int, axes: list[Axis], dtype: DType) -> None:
        super().__init__(batch, inputs, outputs, groups, axes[0], axes[1], dtype)
        self.groups, self.axes = groups, axes


class Conv(Op):
    """This op convolves images and adds the bias, then applies the epilogue."""

    stride_rule = strides.like_images

    def forward(
        self, x: NDArray, weight: NDArray, bias: NDArray | None, plan: Convolution, epilogue: Epilogue
    ) -> NDArray:
        padded = plan.prepare(cast(x, plan.dtype))
        y = plan.forward(padded, weight, epilogue.with_bias(dense_floats(bias)))
        self.plan, self.rectifier = plan, epilogue.rectifier
        self.saved = (
            padded if self.needs[1] else None,
            weight if self.needs[0] else None,
            None if self.rectifier is None else y,
        )
        if self.needs[1] and isinstance(plan.algorithm, Depthwise):  # it makes no padded copy, yet x may change
            self.loan = borrow(self, padded)
        return y

    def backward(self, grad: NDArray) -> Gradients:
        padded, weight, y = self.saved
        grad, to_bias = through_rectifier(
            self.rectifier, y, in_order(grad, CHANNELS_LAST), grad.shape[1], self.needs[2]
        )
        return (
            self.plan.input_gradient(grad, weight) if self.needs[0] else None,
            self.plan.weight_gradient(padded, grad) if self.needs[1] else None,
            to_bias,
        )


def padding_of(padding: Shape | str, kernel: Shape, stride: Shape, dilation: Shape) -> list[tuple[int, int]]:
    """Return the widths (before, after) that a convolution's `padding` stands for, for each axis."""
    if not isinstance(padding, str):
        return [(width, width) for width in padding]
    if padding == "same" and max(stride) > 1:
        problem = "can be 'same' only with a stride of 1; give it as a number"
        raise ArgumentError(f"Conv{len(kernel)}d", {"padding": problem})
    totals = [step * (size - 1) if padding == "same" else 0 for size, step in zip(kernel, dilation, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


@public("F")
def conv1d(
    input: Any,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Length = 1,
    padding: ConvMargin = 0,
    dilation: Length = 1,
    groups: Count = 1,
) -> Tensor:
    """Slide filters along sequences, from (N, C, L) to (N, out_channels, L'). N may be left out.

    `weight` is (out_channels, C / groups, length). The other arguments and the output's length are as in `conv2d`.
    """
    return fused_conv(1, input, weight, bias, stride, padding, dilation, groups)


@public("F")
def conv2d(
    input: Any,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: SizePair = 1,
    padding: ConvPadding = 0,
    dilation: SizePair = 1,
    groups: Count = 1,
) -> Tensor:
    """Slide filters over images, from (N, C, H, W) to (N, out_channels, H', W'). N may be left out.

    `weight` is (out_channels, C / groups, height, width), and `bias` is (out_channels,). `stride`, `padding` and
    `dilation` are one number or (down, across); `padding` adds zeros, and may also be "same" or "valid". Each of the
    `groups` of filters sees its own share of the channels.

        H' = (H + 2 * padding - dilation * (height - 1) - 1) // stride + 1
    """
    return fused_conv(2, input, weight, bias, stride, padding, dilation, groups)


def fused_conv(
    rank: int,
    input: Any,
    weight: Tensor,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    epilogue: Epilogue = BARE,
) -> Tensor:
    """Convolve along `rank` axes, and apply the epilogue in the same pass. The settings must be valid already."""
    owner = f"Conv{rank}d"
    x = spatial_input(owner, input, rank)
    weight = float_input(f"{owner}'s weight", weight, rank + 2, layout="(out_channels, in_channels / groups, *kernel)")
    settings = per_axis(rank, stride, padding, dilation)
    plan = _plan(owner, x._array.shape, weight._array.shape, *settings, groups, product_dtype(x._array, weight._array))
    check_shape(owner, "bias", bias, weight._array.shape[:1])
    return apply_to_images(Conv, rank, x, weight if rank == 2 else weight.unsqueeze(2), bias, plan, epilogue)


def output_shape(x: Tensor, weight: Tensor, stride: Any, padding: Any, dilation: Any, groups: int) -> Shape | None:
    """Return the shape that convolving a batch of images will give, or None if the convolution will be refused."""
    settings = per_axis(2, stride, padding, dilation)
    try:
        return _plan("Conv2d", x._array.shape, weight._array.shape, *settings, groups, float32).output_shape
    except ShapeError:
        return None


@functools.lru_cache(256)
def _plan(
    owner: str, shape: Shape, filters: Shape, stride: Shape, padding: Any, dilation: Shape, groups: int, dtype: DType
) -> Convolution:
    axes = image_axes(owner, shape, conv_axes(owner, shape, filters, stride, padding, dilation, groups))
    batch, channels, *_ = (1, *shape)[-len(filters) :]
    return Plan(batch, channels, filters[0], groups, axes, dtype)


def conv_axes(
    owner: str, shape: Shape, filters: Shape, stride: Shape, padding: Any, dilation: Shape, groups: int
) -> list[Axis]:
    """Check that filters of this shape suit the input's channels, and return how they slide along each axis."""
    outputs, kernel, rank = filters[0], filters[2:], len(filters) - 2
    channels, *sides = shape[-rank - 1 :]
    if outputs % groups or 0 in filters:
        raise ShapeError(f"{owner} cannot share a weight of shape {filters} among {groups} groups")
    if channels != (wanted := filters[1] * groups):
        hint = "; move the channels first, with .permute or .transpose" if sides[-1] == wanted else ""
        raise ShapeError(f"{owner} takes an input of shape (N, {wanted}, {SIDES[rank]}), got ", shape, hint)
    margins = padding_of(padding, kernel, stride, dilation)
    return [Axis(sides[i], kernel[i], stride[i], dilation[i], *margins[i]) for i in range(rank)]
