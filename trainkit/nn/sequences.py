"""Convolution and pooling layers for sequences. All take (N, C, L) or (C, L)."""

from collections.abc import Mapping

from trainkit.core.dtypes import Shape
from trainkit.core.tensor import Tensor
from trainkit.nn.conv import PaddingMode, check_groups
from trainkit.nn.lazy import Lazy, size_in
from trainkit.nn.linear import Weighted
from trainkit.nn.module import Module
from trainkit.ops import pooling
from trainkit.ops.conv import ConvMargin, conv1d, padding_of
from trainkit.ops.pooling import NoIndices, OptionalLength
from trainkit.ops.shape import pad
from trainkit.ops.windows import Length, Margin, spatial_input
from trainkit.support.arguments import Count, Flag, checked
from trainkit.support.registry import register


@register("layer")
class Conv1d(Weighted):
    """(N, in_channels, L) to (N, out_channels, L'). `padding` may be "same" or "valid"."""

    @checked
    def __init__(
        self,
        in_channels: Count,
        out_channels: Count,
        kernel_size: Length,
        stride: Length = 1,
        padding: ConvMargin = 0,
        dilation: Length = 1,
        groups: Count = 1,
        bias: Flag = True,
        padding_mode: PaddingMode = "zeros",
    ) -> None:
        super().__init__()
        check_groups("Conv1d", in_channels, out_channels, groups)
        padding_of(padding, kernel_size, stride, dilation)
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self.groups, self.padding_mode = groups, padding_mode
        self._create((out_channels, in_channels // groups, *kernel_size), out_channels if bias else None)

    def forward(self, x: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            (margins,) = padding_of(padding, self.kernel_size, self.stride, self.dilation)
            x, padding = pad(x, margins, self.padding_mode), 0
        return conv1d(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


@register("layer")
class LazyConv1d(Lazy, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    @checked
    def __init__(
        self,
        out_channels: Count,
        kernel_size: Length,
        stride: Length = 1,
        padding: ConvMargin = 0,
        dilation: Length = 1,
        groups: Count = 1,
        bias: Flag = True,
        padding_mode: PaddingMode = "zeros",
    ) -> None:
        self._defer(groups, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode)

    def _input_size(self, x: Tensor) -> int:
        return spatial_input("LazyConv1d", x, 1).shape[-2]

    def _expect(self, shapes: Mapping[str, Shape]) -> None:
        if size := size_in(shapes, "weight", 3, 1):
            self._materialize(size * self.groups)


@register("layer")
class MaxPool1d(Module):
    """The largest value of each window. The stride defaults to `kernel_size`."""

    @checked
    def __init__(
        self,
        kernel_size: Length,
        stride: OptionalLength = None,
        padding: Margin = 0,
        dilation: Length = 1,
        return_indices: NoIndices = False,
        ceil_mode: Flag = False,
    ) -> None:
        super().__init__()
        pooling.check_pool_padding("MaxPool1d", kernel_size, padding)
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding
        self.dilation, self.ceil_mode = dilation, ceil_mode

    def forward(self, x: Tensor) -> Tensor:
        return pooling.max_pool1d(x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)


@register("layer")
class AvgPool1d(Module):
    """The mean of each window. The stride defaults to `kernel_size`."""

    @checked
    def __init__(
        self,
        kernel_size: Length,
        stride: OptionalLength = None,
        padding: Margin = 0,
        ceil_mode: Flag = False,
        count_include_pad: Flag = True,
    ) -> None:
        super().__init__()
        pooling.check_pool_padding("AvgPool1d", kernel_size, padding)
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, x: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return pooling.avg_pool1d(x, *window, self.count_include_pad)


@register("layer")
class AdaptiveAvgPool1d(Module):
    """Means over windows that give `output_size`, whatever the input's length."""

    @checked
    def __init__(self, output_size: Length) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool1d(x, self.output_size)
