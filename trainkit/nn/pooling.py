"""Pooling layers shrink their input, channel by channel, by taking the largest value or the mean of windows."""

from collections.abc import Sequence
from typing import Annotated, Any

from trainkit.core.tensor import Tensor
from trainkit.nn.spatial import IMAGES, SEQUENCES, VOLUMES, Margins, PerAxis, Sizes, Spatial
from trainkit.ops import max_pooling, norm_pooling, pooling, volumes
from trainkit.ops.epilogues import BARE, RELU, Epilogue
from trainkit.ops.pooling import LONGEST_SIDE
from trainkit.ops.windows import per_axis
from trainkit.support.arguments import Flag, OptionalCount, Positive, several, whole
from trainkit.support.registry import register

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]

Stride = Annotated[Any, PerAxis(lambda axes: several(whole(1), axes).or_none())]
_SIDE = whole(1, LONGEST_SIDE)
OutputSizes = Annotated[Any, PerAxis(lambda axes: several(_SIDE if axes == 1 else _SIDE.or_none(), axes))]


class Pool(Spatial):
    """This is the base of pooling with a window of a fixed size, over any number of axes."""

    def __init__(self, kernel_size: Any, stride: Any, padding: Any) -> None:
        super().__init__()
        pooling.check_pool_padding(type(self).__name__, kernel_size, padding)
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding


class MaxPool(Pool):
    """This is the base of max pooling. With `ceil_mode`, a last window that sticks out of the input counts too."""

    return_indices = False

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Stride = None,
        padding: Margins = 0,
        dilation: Sizes = 1,
        return_indices: Flag = False,
        ceil_mode: Flag = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.dilation, self.ceil_mode = dilation, ceil_mode
        if return_indices:
            self.return_indices = True

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments. As in stored runs, `return_indices` is left out unless it is on."""
        return {name: item for name, item in super().arguments().items() if item or name != "return_indices"}

    def forward(self, x: Tensor) -> Any:
        return self._forward_with(x, BARE)

    def _forward_with(self, x: Tensor, epilogue: Epilogue) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        relu = epilogue.rectifier is RELU
        return max_pooling.max_pool(self._spatial_axes, x, window, self.ceil_mode, self.return_indices, relu)


@register("layer")
class MaxPool1d(MaxPool, axes=1):
    """Takes the largest value of each window of (N, C, L). The stride defaults to `kernel_size`."""

    input_spec = SEQUENCES


@register("layer")
class MaxPool2d(MaxPool, axes=2):
    """Takes the largest value of each window of (N, C, H, W). The stride defaults to `kernel_size`."""

    input_spec = IMAGES


@register("layer")
class MaxPool3d(MaxPool, axes=3):
    """Takes the largest value of each window of (N, C, D, H, W). The stride defaults to `kernel_size`."""

    input_spec = VOLUMES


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

    input_spec = SEQUENCES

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

    input_spec = IMAGES

    def forward(self, x: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return pooling.avg_pool2d(x, *window, self.count_include_pad, self.divisor_override)


@register("layer")
class AvgPool3d(AvgPool, axes=3):
    """Takes the mean of each window of (N, C, D, H, W). The stride defaults to `kernel_size`."""

    input_spec = VOLUMES

    def forward(self, x: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return volumes.avg_pool3d(x, *window, self.count_include_pad, self.divisor_override)


class AdaptivePool(Spatial):
    """This is the base of pooling whose windows follow from `output_size`. Over several axes, None keeps a size."""

    def __init__(self, output_size: OutputSizes) -> None:
        super().__init__()
        self.output_size = output_size


@register("layer")
class AdaptiveAvgPool1d(AdaptivePool, axes=1):
    """Averages (N, C, L) into (N, C, output_size), whatever the input's length."""

    input_spec = SEQUENCES

    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool1d(x, self.output_size)


@register("layer")
class AdaptiveAvgPool2d(AdaptivePool, axes=2):
    """Averages (N, C, H, W) into (N, C, *output_size), whatever the input's height and width."""

    input_spec = IMAGES

    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool2d(x, self.output_size)


@register("layer")
class AdaptiveAvgPool3d(AdaptivePool, axes=3):
    """Averages (N, C, D, H, W) into (N, C, *output_size), whatever the input's sides."""

    input_spec = VOLUMES

    def forward(self, x: Tensor) -> Tensor:
        return volumes.adaptive_avg_pool3d(x, self.output_size)


class AdaptiveMaxPool(Spatial):
    """This is the base of max pooling whose windows follow from `output_size`."""

    def __init__(self, output_size: OutputSizes, return_indices: Flag = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, x: Tensor) -> Any:
        (sizes,) = per_axis(self._spatial_axes, self.output_size)
        return max_pooling.adaptive_max_pool(x, sizes, self.return_indices)


@register("layer")
class AdaptiveMaxPool1d(AdaptiveMaxPool, axes=1):
    """Takes the largest values of (N, C, L) in `output_size` evenly spread windows."""

    input_spec = SEQUENCES


@register("layer")
class AdaptiveMaxPool2d(AdaptiveMaxPool, axes=2):
    """Takes the largest values of (N, C, H, W) in `output_size` evenly spread windows."""

    input_spec = IMAGES


@register("layer")
class AdaptiveMaxPool3d(AdaptiveMaxPool, axes=3):
    """Takes the largest values of (N, C, D, H, W) in `output_size` evenly spread windows."""

    input_spec = VOLUMES


class LPPool(Spatial):
    """This is the base of pooling by a norm: sum(x ** norm_type) ** (1 / norm_type)."""

    def __init__(self, norm_type: Positive, kernel_size: Sizes, stride: Stride = None, ceil_mode: Flag = False) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride, self.ceil_mode = norm_type, kernel_size, stride, ceil_mode

    def forward(self, x: Tensor) -> Tensor:
        kernel, stride = per_axis(self._spatial_axes, self.kernel_size, self.stride)
        return norm_pooling.lp_pool(x, self.norm_type, kernel, stride, self.ceil_mode)


@register("layer")
class LPPool1d(LPPool, axes=1):
    """Takes a norm of each window of (N, C, L). The stride defaults to `kernel_size`."""

    input_spec = SEQUENCES


@register("layer")
class LPPool2d(LPPool, axes=2):
    """Takes a norm of each window of (N, C, H, W). The stride defaults to `kernel_size`."""

    input_spec = IMAGES


@register("layer")
class LPPool3d(LPPool, axes=3):
    """Takes a norm of each window of (N, C, D, H, W). The stride defaults to `kernel_size`."""

    input_spec = VOLUMES


class MaxUnpool(Spatial):
    """This is the base of layers that put maxima back at the indices that max pooling returned, among zeros."""

    def __init__(self, kernel_size: Sizes, stride: Stride = None, padding: Margins = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding

    def forward(self, x: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        kernel, stride, padding = per_axis(self._spatial_axes, self.kernel_size, self.stride, self.padding)
        return max_pooling.max_unpool(x, indices, kernel, stride, padding, output_size)


@register("layer")
class MaxUnpool1d(MaxUnpool, axes=1):
    """Takes the maxima and the indices that `MaxPool1d` gave, and restores the size from before it."""


@register("layer")
class MaxUnpool2d(MaxUnpool, axes=2):
    """Takes the maxima and the indices that `MaxPool2d` gave, and restores the size from before it."""


@register("layer")
class MaxUnpool3d(MaxUnpool, axes=3):
    """Takes the maxima and the indices that `MaxPool3d` gave, and restores the size from before it."""
