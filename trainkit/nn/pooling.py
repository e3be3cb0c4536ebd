"""Pooling layers. All take (N, C, H, W) or (C, H, W)."""

from trainkit.core.tensor import Tensor
from trainkit.nn.module import Module
from trainkit.ops import pooling
from trainkit.ops.pooling import NoIndices, OutputSize, PoolStride
from trainkit.support.arguments import Flag, OptionalCount, PaddingPair, SizePair, checked
from trainkit.support.registry import register


@register("layer")
class MaxPool2d(Module):
    """The largest value of each window. The stride defaults to `kernel_size`."""

    @checked
    def __init__(
        self,
        kernel_size: SizePair,
        stride: PoolStride = None,
        padding: PaddingPair = 0,
        dilation: SizePair = 1,
        return_indices: NoIndices = False,
        ceil_mode: Flag = False,
    ) -> None:
        super().__init__()
        pooling.check_pool_padding("MaxPool2d", kernel_size, padding)
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding
        self.dilation, self.ceil_mode = dilation, ceil_mode

    def forward(self, x: Tensor, _relu: bool = False) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return pooling.fused_max_pool2d(x, *window, _relu)


@register("layer")
class AvgPool2d(Module):
    """The mean of each window. The stride defaults to `kernel_size`."""

    @checked
    def __init__(
        self,
        kernel_size: SizePair,
        stride: PoolStride = None,
        padding: PaddingPair = 0,
        ceil_mode: Flag = False,
        count_include_pad: Flag = True,
        divisor_override: OptionalCount = None,
    ) -> None:
        super().__init__()
        pooling.check_pool_padding("AvgPool2d", kernel_size, padding)
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override

    def forward(self, x: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return pooling.avg_pool2d(x, *window, self.count_include_pad, self.divisor_override)


@register("layer")
class AdaptiveAvgPool2d(Module):
    """Means over windows that give `output_size`, whatever the input's size."""

    @checked
    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool2d(x, self.output_size)
