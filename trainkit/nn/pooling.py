"""Pooling layers shrink sequences or images, channel by channel, by taking the largest value or the mean of windows."""

from typing import Annotated, Any

from trainkit.core.tensor import Tensor
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.spatial import Margins, PerAxis, Sizes, Spatial
from trainkit.ops import pooling
from trainkit.ops.pooling import LONGEST_SIDE, NoIndices
from trainkit.support.arguments import Flag, OptionalCount, several, whole
from trainkit.support.registry import register

__all__ = ["AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AvgPool1d", "AvgPool2d", "MaxPool1d", "MaxPool2d"]

Stride = Annotated[Any, PerAxis(lambda axes: several(whole(1), axes).or_none())]
_SIDE = whole(1, LONGEST_SIDE)
OutputSizes = Annotated[Any, PerAxis(lambda axes: several(_SIDE if axes == 1 else _SIDE.or_none(), axes))]

_SEQUENCES = InputSpec(("N, C, L", "C, L"))
_IMAGES = InputSpec(("N, C, H, W", "N, H, W"))  # channels are pooled apart, so (C, H, W) serves a batch without any


class Pool(Spatial):
    """This is the base of pooling with a window of a fixed size, over any number of axes."""

    def __init__(self, kernel_size: Any, stride: Any, padding: Any) -> None:
        super().__init__()
        pooling.check_pool_padding(type(self).__name__, kernel_size, padding)
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding


class MaxPool(Pool):
    """This is the base of max pooling. With `ceil_mode`, a last window that sticks out of the input counts too."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Stride = None,
        padding: Margins = 0,
        dilation: Sizes = 1,
        return_indices: NoIndices = False,
        ceil_mode: Flag = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.dilation, self.ceil_mode = dilation, ceil_mode

    def forward(self, x: Tensor, _relu: bool = False) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return pooling.fused_max_pool(self._spatial_axes, x, *window, _relu)


@register("layer")
class MaxPool1d(MaxPool, axes=1):
    """Takes the largest value of each window of (N, C, L). The stride defaults to `kernel_size`."""

    input_spec = _SEQUENCES


@register("layer")
class MaxPool2d(MaxPool, axes=2):
    """Takes the largest value of each window of (N, C, H, W). The stride defaults to `kernel_size`."""

    input_spec = _IMAGES


class AvgPool(Pool):
    """This is the base of average pooling. Each window's sum is divided by `divisor_override`, or else by its size.

    The size includes the padding unless `count_include_pad` is False.
    """

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Stride = None,
        padding: Margins = 0,
        ceil_mode: Flag = False,
        count_include_pad: Flag = True,
        divisor_override: OptionalCount = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override


@register("layer")
class AvgPool1d(AvgPool, axes=1):
    """Takes the mean of each window of (N, C, L). The stride defaults to `kernel_size`."""

    input_spec = _SEQUENCES

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Stride = None,
        padding: Margins = 0,
        ceil_mode: Flag = False,
        count_include_pad: Flag = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        del self.divisor_override  # as in PyTorch, this rank alone has none

    def forward(self, x: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return pooling.avg_pool1d(x, *window, self.count_include_pad)


@register("layer")
class AvgPool2d(AvgPool, axes=2):
    """Takes the mean of each window of (N, C, H, W). The stride defaults to `kernel_size`."""

    input_spec = _IMAGES

    def forward(self, x: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return pooling.avg_pool2d(x, *window, self.count_include_pad, self.divisor_override)


class AdaptivePool(Spatial):
    """This is the base of pooling whose windows follow from `output_size`. Over several axes, None keeps a size."""

    def __init__(self, output_size: OutputSizes) -> None:
        super().__init__()
        self.output_size = output_size


@register("layer")
class AdaptiveAvgPool1d(AdaptivePool, axes=1):
    """Averages (N, C, L) into (N, C, output_size), whatever the input's length."""

    input_spec = _SEQUENCES

    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool1d(x, self.output_size)


@register("layer")
class AdaptiveAvgPool2d(AdaptivePool, axes=2):
    """Averages (N, C, H, W) into (N, C, *output_size), whatever the input's height and width."""

    input_spec = _IMAGES

    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool2d(x, self.output_size)
