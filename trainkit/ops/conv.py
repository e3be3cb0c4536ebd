"""Convolution."""

import functools
from typing import Annotated, Any

from trainkit.core.dtypes import DType, NDArray, Shape, cast
from trainkit.core.precision import product_dtype
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError, ShapeError
from trainkit.kernels.conv import Convolution
from trainkit.kernels.geometry import Axis
from trainkit.kernels.layout import CHANNELS_LAST, in_order
from trainkit.kernels.reduce import through_relu
from trainkit.ops.inputs import check_shape, dense_floats, float_input
from trainkit.support.arguments import Count, SizePair, checked, either, one_of, several, whole

Pair = tuple[int, int]
ConvPadding = Annotated[Any, either(several(whole(0), 2), one_of("same", "valid"))]


class Plan(Convolution):
    """A convolution that keeps its settings, for export."""

    def __init__(self, batch: int, inputs: int, outputs: int, groups: int, axes: list[Axis], dtype: DType) -> None:
        super().__init__(batch, inputs, outputs, groups, axes[0], axes[1], dtype)
        self.groups, self.axes = groups, axes


class Conv(Op):
    """A 2-D convolution plus bias, then ReLU if asked."""

    def forward(self, x: NDArray, weight: NDArray, bias: NDArray | None, plan: Convolution, relu: bool) -> NDArray:
        padded = plan.prepare(cast(x, plan.dtype))
        y = plan.forward(padded, weight, dense_floats(bias), relu)
        self.plan = plan
        self.saved = padded if self.needs[1] else None, weight if self.needs[0] else None, y if relu else None
        return y

    def backward(self, grad: NDArray) -> Gradients:
        padded, weight, y = self.saved
        grad, to_bias = through_relu(y, in_order(grad, CHANNELS_LAST), grad.shape[1], self.needs[2])
        return (
            self.plan.input_gradient(grad, weight) if self.needs[0] else None,
            self.plan.weight_gradient(padded, grad) if self.needs[1] else None,
            to_bias,
        )


def padding_of(padding: Pair | str, kernel: Pair, stride: Pair, dilation: Pair) -> list[Pair]:
    """(before, after) for the height and for the width."""
    if not isinstance(padding, str):
        return [(width, width) for width in padding]
    if padding == "same" and stride != (1, 1):
        raise ArgumentError("Conv2d", {"padding": "can be 'same' only with a stride of 1; give it as a number"})
    totals = [step * (size - 1) if padding == "same" else 0 for size, step in zip(kernel, dilation, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


@checked
def conv2d(
    input: Any,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: SizePair = 1,
    padding: ConvPadding = 0,
    dilation: SizePair = 1,
    groups: Count = 1,
) -> Tensor:
    """Input (N, C, H, W) or (C, H, W); weight (out_channels, C / groups, height, width)."""
    return fused_conv2d(input, weight, bias, stride, padding, dilation, groups, False)


def fused_conv2d(
    input: Any, weight: Tensor, bias: Tensor | None, stride: Pair, padding: Any, dilation: Pair, groups: int, relu: bool
) -> Tensor:
    input = float_input("Conv2d", input, 3, 4, layout="(N, C, H, W) or (C, H, W)")
    weight = float_input("Conv2d's weight", weight, 4, layout="(out_channels, in_channels / groups, height, width)")
    if input.ndim == 3:
        return fused_conv2d(input.unsqueeze(0), weight, bias, stride, padding, dilation, groups, relu).squeeze(0)
    x, w = input.array, weight.array
    plan = _plan(x.shape, w.shape, *map(hashable, (stride, padding, dilation)), groups, product_dtype(x, w))
    check_shape("Conv2d", "bias", bias, w.shape[:1])
    return Conv.apply(input, weight, bias, plan, relu)


@functools.lru_cache(256)
def _plan(
    shape: Shape, weight_shape: Shape, stride: Pair, padding: Pair | str, dilation: Pair, groups: int, dtype: DType
) -> Convolution:
    (batch, channels, *sizes), (outputs, group_inputs, height, width) = shape, weight_shape
    if outputs % groups or 0 in weight_shape:
        raise ShapeError(f"Conv2d cannot share a weight of shape {weight_shape} among {groups} groups")
    if channels != group_inputs * groups:
        wanted = group_inputs * groups
        hint = "; images are (N, C, H, W), so move the channels first" if sizes[1] == wanted else ""
        raise ShapeError(f"Conv2d takes an input of shape (N, {wanted}, H, W), got {shape}{hint}")
    margins = padding_of(padding, (height, width), stride, dilation)
    down = Axis(sizes[0], height, stride[0], dilation[0], *margins[0])
    across = Axis(sizes[1], width, stride[1], dilation[1], *margins[1])
    check_window_fits("Conv2d", shape, down, across)
    return Plan(batch, channels, outputs, groups, [down, across], dtype)


def hashable(setting: Any) -> Any:
    """A layer's attribute, which the user may have set to a list or to one number."""
    return (setting, setting) if isinstance(setting, int) else tuple(setting) if isinstance(setting, list) else setting


def check_window_fits(owner: str, shape: Shape, down: Axis, across: Axis) -> None:
    if down.outputs < 1 or across.outputs < 1 or not (down.size and across.size):
        raise ShapeError(
            f"{owner}'s window of {down.span} x {across.span} does not fit its input of shape {shape}; "
            "use more padding, a smaller kernel, fewer strides before it, or larger images"
        )
