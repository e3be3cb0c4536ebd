"""Convolution layers."""

from collections.abc import Mapping
from typing import Annotated

from trainkit.core.dtypes import Shape
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError
from trainkit.nn.lazy import Lazy, size_in
from trainkit.nn.linear import Weighted
from trainkit.ops.conv import ConvPadding, fused_conv2d, padding_of
from trainkit.ops.inputs import float_input
from trainkit.ops.shape import pad
from trainkit.support.arguments import Count, Flag, SizePair, checked, one_of
from trainkit.support.registry import register

PaddingMode = Annotated[str, one_of("zeros", "reflect", "replicate", "circular")]


def check_groups(owner: str, in_channels: int, out_channels: int, groups: int) -> None:
    if in_channels % groups or out_channels % groups:
        problem = f"must divide both in_channels ({in_channels}) and out_channels ({out_channels}), got {groups}"
        raise ArgumentError(owner, {"groups": problem})


@register("layer")
class Conv2d(Weighted):
    """(N, in_channels, H, W) to (N, out_channels, H', W'). `padding` may be "same" or "valid"."""

    @checked
    def __init__(
        self,
        in_channels: Count,
        out_channels: Count,
        kernel_size: SizePair,
        stride: SizePair = 1,
        padding: ConvPadding = 0,
        dilation: SizePair = 1,
        groups: Count = 1,
        bias: Flag = True,
        padding_mode: PaddingMode = "zeros",
    ) -> None:
        super().__init__()
        check_groups("Conv2d", in_channels, out_channels, groups)
        padding_of(padding, kernel_size, stride, dilation)
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self.groups, self.padding_mode = groups, padding_mode
        self._create((out_channels, in_channels // groups, *kernel_size), out_channels if bias else None)

    def forward(self, x: Tensor, _relu: bool = False) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            down, across = padding_of(padding, self.kernel_size, self.stride, self.dilation)
            x, padding = pad(x, (*across, *down), self.padding_mode), (0, 0)
        return fused_conv2d(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups, _relu)


@register("layer")
class LazyConv2d(Lazy, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    @checked
    def __init__(
        self,
        out_channels: Count,
        kernel_size: SizePair,
        stride: SizePair = 1,
        padding: ConvPadding = 0,
        dilation: SizePair = 1,
        groups: Count = 1,
        bias: Flag = True,
        padding_mode: PaddingMode = "zeros",
    ) -> None:
        self._defer(groups, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode)

    def _input_size(self, x: Tensor) -> int:
        return float_input("LazyConv2d", x, 3, 4, layout="(N, C, H, W) or (C, H, W)").shape[-3]

    def _expect(self, shapes: Mapping[str, Shape]) -> None:
        if size := size_in(shapes, "weight", 4, 1):
            self._materialize(size * self.groups)
