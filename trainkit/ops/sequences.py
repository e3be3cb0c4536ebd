"""Convolution and pooling along one axis: the 2-D ops on images that are one pixel high."""

from collections.abc import Callable
from typing import Annotated, Any

from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError, ShapeError
from trainkit.ops import pooling
from trainkit.ops.conv import Pair, conv2d
from trainkit.ops.inputs import check_shape, float_input
from trainkit.ops.pooling import NoIndices
from trainkit.support.arguments import Count, Flag, checked, either, one_of, several, whole

Length = Annotated[Any, several(whole(1), 1)]
OptionalLength = Annotated[Any, several(whole(1), 1).or_none()]
Margin = Annotated[Any, several(whole(0), 1)]
ConvMargin = Annotated[Any, either(several(whole(0), 1), one_of("same", "valid"))]
Single = tuple[int]


def sequence_input(owner: str, input: Any) -> Tensor:
    return float_input(owner, input, 2, 3, layout="(N, C, L) or (C, L)")


def on_sequences(owner: str, input: Any, function: Callable[[Tensor], Tensor]) -> Tensor:
    x = sequence_input(owner, input)
    if not x.shape[-1]:
        raise ShapeError(f"{owner} takes sequences of one value or more, got shape {x.shape}")
    return function(x.unsqueeze(-2)).squeeze(-2)


def margins_of(padding: Single | str, kernel: Single, stride: Single, dilation: Single) -> Pair:
    """A convolution's padding, before and after."""
    if not isinstance(padding, str):
        return padding[0], padding[0]
    if padding == "same" and stride != (1,):
        raise ArgumentError("Conv1d", {"padding": "can be 'same' only with a stride of 1; give it as a number"})
    total = dilation[0] * (kernel[0] - 1) if padding == "same" else 0
    return total // 2, total - total // 2


def _check_window_fits(owner: str, x: Tensor, span: int, added: int) -> None:
    if x.shape[-1] + added < span:
        raise ShapeError(
            f"{owner}'s window of {span} does not fit its input of shape {x.shape}; "
            "use more padding, a smaller kernel, fewer strides before it, or longer sequences"
        )


@checked
def conv1d(
    input: Any,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Length = 1,
    padding: ConvMargin = 0,
    dilation: Length = 1,
    groups: Count = 1,
) -> Tensor:
    """Input (N, C, L) or (C, L); weight (out_channels, C / groups, length)."""
    x = sequence_input("Conv1d", input)
    weight = float_input("Conv1d's weight", weight, 3, layout="(out_channels, in_channels / groups, length)")
    outputs, group_inputs, kernel = weight.shape
    if x.shape[-2] != (wanted := group_inputs * groups):
        hint = "; move the channels before the length with .transpose(-1, -2)" if x.shape[-1] == wanted else ""
        raise ShapeError(f"Conv1d takes an input of shape (N, {wanted}, L), got {x.shape}{hint}")
    check_shape("Conv1d", "bias", bias, (outputs,))
    _check_window_fits(
        "Conv1d", x, dilation[0] * (kernel - 1) + 1, sum(margins_of(padding, (kernel,), stride, dilation))
    )
    settings = (1, *stride), padding if isinstance(padding, str) else (0, *padding), (1, *dilation), groups
    return on_sequences("Conv1d", x, lambda images: conv2d(images, weight.unsqueeze(2), bias, *settings))


def check_pool_padding(owner: str, kernel: Single, padding: Single) -> None:
    if 2 * padding[0] > kernel[0]:
        raise ArgumentError(owner, {"padding": f"must be at most half of kernel_size {kernel[0]}, got {padding[0]}"})


def _pool_window(
    owner: str, input: Any, kernel: Single, stride: Single | None, padding: Single, gap: int, ceil_mode: bool
) -> tuple[Pair, Pair, Pair]:
    """The kernel, the stride and the padding in two dimensions."""
    check_pool_padding(owner, kernel, padding)
    (step,) = stride or kernel
    added = 2 * padding[0] + (step - 1) * ceil_mode
    _check_window_fits(owner, sequence_input(owner, input), gap * (kernel[0] - 1) + 1, added)
    return (1, *kernel), (1, step), (0, *padding)


@checked
def max_pool1d(
    input: Any,
    kernel_size: Length,
    stride: OptionalLength = None,
    padding: Margin = 0,
    dilation: Length = 1,
    ceil_mode: Flag = False,
    return_indices: NoIndices = False,
) -> Tensor:
    window = _pool_window("MaxPool1d", input, kernel_size, stride, padding, dilation[0], ceil_mode)
    return on_sequences("MaxPool1d", input, lambda x: pooling.max_pool2d(x, *window, (1, *dilation), ceil_mode))


@checked
def avg_pool1d(
    input: Any,
    kernel_size: Length,
    stride: OptionalLength = None,
    padding: Margin = 0,
    ceil_mode: Flag = False,
    count_include_pad: Flag = True,
) -> Tensor:
    window = _pool_window("AvgPool1d", input, kernel_size, stride, padding, 1, ceil_mode)
    return on_sequences("AvgPool1d", input, lambda x: pooling.avg_pool2d(x, *window, ceil_mode, count_include_pad))


@checked
def adaptive_avg_pool1d(input: Any, output_size: Length) -> Tensor:
    return on_sequences("AdaptiveAvgPool1d", input, lambda x: pooling.adaptive_avg_pool2d(x, (1, *output_size)))
