"""Convolution layers slide learned filters over their input, and transposed ones spread each value out."""

from collections.abc import Sequence
from typing import Annotated, Any

from trainkit.core.dtypes import Shape
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError, ShapeError
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.lazy import Lazy, without_size
from trainkit.nn.linear import Weighted
from trainkit.nn.spatial import Margins, PerAxis, Sizes, Spatial
from trainkit.ops.conv import fused_conv, output_shape, padding_of
from trainkit.ops.conv_transpose import check_output_padding, conv_transpose1d, conv_transpose2d, smallest_output
from trainkit.ops.epilogues import BARE, Epilogue
from trainkit.ops.shape import pad
from trainkit.ops.volumes import conv3d, conv_transpose3d
from trainkit.support.arguments import Count, Flag, either, one_of, only, several, whole
from trainkit.support.registry import register

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
]

Padding = Annotated[Any, PerAxis(lambda axes: either(several(whole(0), axes), one_of("same", "valid")))]
PaddingMode = Annotated[str, one_of("zeros", "reflect", "replicate", "circular")]
ZerosOnly = Annotated[str, only("zeros", "its padding cuts the output")]

_TRANSPOSED = {1: conv_transpose1d, 2: conv_transpose2d, 3: conv_transpose3d}


class Conv(Weighted, Spatial):
    """This is the base of convolutions over any number of axes. A subclass sets that number and its `input_spec`.

    The weight has the shape (out_channels, in_channels / groups, *kernel_size). Along each axis, the output's size is
    (size + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1.
    """

    def __init__(
        self,
        in_channels: Count,
        out_channels: Count,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: Count = 1,
        bias: Flag = True,
        padding_mode: PaddingMode = "zeros",
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self.groups, self.padding_mode = groups, padding_mode
        self._check_groups()
        padding_of(padding, kernel_size, stride, dilation)  # refuses "same" with a stride
        self._create((out_channels, in_channels // groups, *kernel_size), out_channels if bias else None)

    def _check_groups(self) -> None:
        if self.in_channels % self.groups or self.out_channels % self.groups:
            channels = f"in_channels ({self.in_channels}) and out_channels ({self.out_channels})"
            raise ArgumentError(type(self).__name__, {"groups": f"must divide both {channels}, got {self.groups}"})

    def forward(self, x: Tensor) -> Tensor:
        return self._forward_with(x, BARE)

    def _forward_with(self, x: Tensor, epilogue: Epilogue) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":  # the op pads with zeros only
            margins = padding_of(padding, self.kernel_size, self.stride, self.dilation)
            from_last_axis = [width for before_and_after in reversed(margins) for width in before_and_after]
            x, padding = pad(x, from_last_axis, self.padding_mode), (0,) * self._spatial_axes
        settings = self.stride, padding, self.dilation, self.groups
        if self._spatial_axes == 3:
            return conv3d(x, self.weight, self.bias, *settings)
        return fused_conv(self._spatial_axes, x, self.weight, self.bias, *settings, epilogue)

    def _output_shape(self, x: Tensor) -> Shape | None:
        return output_shape(x, self.weight, self.stride, self.padding, self.dilation, self.groups)


@register("layer")
class Conv1d(Conv, axes=1):
    """Convolves (N, in_channels, L) into (N, out_channels, L'). `padding` may be "same" or "valid"."""

    input_spec = InputSpec(("N, C, L", "C, L"), size_argument="in_channels", size_axis=-2, multiple_of="groups")


@register("layer")
class Conv2d(Conv, axes=2):
    """Convolves (N, in_channels, H, W) into (N, out_channels, H', W'). `padding` may be "same" or "valid"."""

    input_spec = InputSpec(("N, C, H, W", "C, H, W"), size_argument="in_channels", size_axis=-3, multiple_of="groups")


@register("layer")
class Conv3d(Conv, axes=3):
    """Convolves (N, in_channels, D, H, W) into (N, out_channels, D', H', W'). `padding` may be "same" or "valid"."""

    input_spec = InputSpec(
        ("N, C, D, H, W", "C, D, H, W"), size_argument="in_channels", size_axis=-4, multiple_of="groups"
    )


@register("layer")
class LazyConv1d(Lazy, Conv1d):
    """Becomes a `Conv1d`, taking `in_channels` from its first input."""

    @without_size(Conv1d.__init__)
    def __init__(self) -> None: ...


@register("layer")
class LazyConv2d(Lazy, Conv2d):
    """Becomes a `Conv2d`, taking `in_channels` from its first input."""

    @without_size(Conv2d.__init__)
    def __init__(self) -> None: ...


@register("layer")
class LazyConv3d(Lazy, Conv3d):
    """Becomes a `Conv3d`, taking `in_channels` from its first input."""

    @without_size(Conv3d.__init__)
    def __init__(self) -> None: ...


class ConvTranspose(Conv):
    """This is the base of transposed convolutions, which undo a convolution's change of size.

    The weight has the shape (in_channels, out_channels / groups, *kernel_size). Along each axis, the output's size is
    (size - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + output_padding + 1.
    """

    def __init__(
        self,
        in_channels: Count,
        out_channels: Count,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Margins = 0,
        output_padding: Margins = 0,
        groups: Count = 1,
        bias: Flag = True,
        dilation: Sizes = 1,
        padding_mode: ZerosOnly = "zeros",
    ) -> None:
        super(Conv, self).__init__()  # Conv's own constructor would make a weight of the other shape
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.stride, self.padding, self.output_padding = stride, padding, output_padding
        self.groups, self.dilation, self.padding_mode = groups, dilation, padding_mode
        self._check_groups()
        check_output_padding(output_padding, stride, dilation)
        self._create((in_channels, out_channels // groups, *kernel_size), out_channels if bias else None)

    def forward(self, x: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """Several output sizes can fit one stride, and `output_size` chooses one in place of `output_padding`."""
        extra = self.output_padding if output_size is None else self._output_padding_for(x, output_size)
        spread = _TRANSPOSED[self._spatial_axes]
        return spread(x, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation)

    def _output_padding_for(self, x: Tensor, output_size: Sequence[int]) -> list[int]:
        """Return the output padding that brings the output's spatial axes to the last sizes in `output_size`."""
        axes = self._spatial_axes
        wanted = tuple(output_size)[-axes:]
        smallest = smallest_output(x.shape[-axes:], self.kernel_size, self.stride, self.padding, self.dilation)
        extra = [size - least for size, least in zip(wanted, smallest, strict=False)]
        if len(extra) < axes or not all(0 <= added < step for added, step in zip(extra, self.stride, strict=True)):
            raise ShapeError(
                f"{type(self).__name__} cannot give the output_size {wanted}: for shape {x.shape}, it must be "
                f"{tuple(smallest)} plus less than the stride {self.stride}"
            )
        return extra


@register("layer")
class ConvTranspose2d(ConvTranspose, axes=2):
    """Turns (N, in_channels, H, W) into (N, out_channels, H', W'), undoing the change of size of a like `Conv2d`.

    H' = (H - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + output_padding + 1
    """

    input_spec = Conv2d.input_spec


@register("layer")
class LazyConvTranspose2d(Lazy, ConvTranspose2d):
    """Becomes a `ConvTranspose2d`, taking `in_channels` from its first input."""

    @without_size(ConvTranspose2d.__init__)
    def __init__(self) -> None: ...


@register("layer")
class ConvTranspose1d(ConvTranspose, axes=1):
    """Enlarges (N, in_channels, L), undoing the change of size of a like `Conv1d`."""

    input_spec = Conv1d.input_spec


@register("layer")
class LazyConvTranspose1d(Lazy, ConvTranspose1d):
    """Becomes a `ConvTranspose1d`, taking `in_channels` from its first input."""

    @without_size(ConvTranspose1d.__init__)
    def __init__(self) -> None: ...


@register("layer")
class ConvTranspose3d(ConvTranspose, axes=3):
    """Enlarges (N, in_channels, D, H, W), undoing the change of size of a like `Conv3d`."""

    input_spec = Conv3d.input_spec


@register("layer")
class LazyConvTranspose3d(Lazy, ConvTranspose3d):
    """Becomes a `ConvTranspose3d`, taking `in_channels` from its first input."""

    @without_size(ConvTranspose3d.__init__)
    def __init__(self) -> None: ...
