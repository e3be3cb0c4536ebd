"""Layers that enlarge their input."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from trainkit.core.dtypes import Shape
from trainkit.core.tensor import Tensor
from trainkit.errors import ShapeError
from trainkit.nn.conv import check_groups
from trainkit.nn.lazy import Lazy, size_in
from trainkit.nn.linear import Weighted
from trainkit.nn.module import Module
from trainkit.ops.conv_transpose import check_output_padding, conv_transpose2d, smallest_output
from trainkit.ops.inputs import float_input
from trainkit.ops.interpolation import Factors, Mode, OptionalFlag, Sizes, check_resizing, interpolate
from trainkit.support.arguments import Count, Flag, PaddingPair, SizePair, checked, only
from trainkit.support.registry import register

ZerosOnly = Annotated[str, only("zeros", "its padding cuts the output")]


@register("layer")
class ConvTranspose2d(Weighted):
    """(N, in_channels, H, W) to (N, out_channels, H', W'), undoing the change of size of a like `Conv2d`.

    H' = (H - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + output_padding + 1
    """

    @checked
    def __init__(
        self,
        in_channels: Count,
        out_channels: Count,
        kernel_size: SizePair,
        stride: SizePair = 1,
        padding: PaddingPair = 0,
        output_padding: PaddingPair = 0,
        groups: Count = 1,
        bias: Flag = True,
        dilation: SizePair = 1,
        padding_mode: ZerosOnly = "zeros",
    ) -> None:
        super().__init__()
        check_groups("ConvTranspose2d", in_channels, out_channels, groups)
        check_output_padding(output_padding, stride, dilation)
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.stride, self.padding, self.output_padding = stride, padding, output_padding
        self.groups, self.dilation, self.padding_mode = groups, dilation, padding_mode
        self._create((in_channels, out_channels // groups, *kernel_size), out_channels if bias else None)

    def forward(self, x: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding if output_size is None else self._padding_up_to(x, tuple(output_size)[-2:])
        return conv_transpose2d(x, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation)

    def _padding_up_to(self, x: Tensor, wanted: Shape) -> list[int]:
        smallest = smallest_output(x.shape[-2:], self.kernel_size, self.stride, self.padding, self.dilation)
        extra = [size - least for size, least in zip(wanted, smallest, strict=False)]
        if len(extra) < 2 or not all(0 <= added < step for added, step in zip(extra, self.stride, strict=True)):
            raise ShapeError(
                f"ConvTranspose2d cannot give the output_size {wanted}: for shape {x.shape}, it must be "
                f"{tuple(smallest)} plus less than the stride {self.stride}"
            )
        return extra


@register("layer")
class LazyConvTranspose2d(Lazy, ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    @checked
    def __init__(
        self,
        out_channels: Count,
        kernel_size: SizePair,
        stride: SizePair = 1,
        padding: PaddingPair = 0,
        output_padding: PaddingPair = 0,
        groups: Count = 1,
        bias: Flag = True,
        dilation: SizePair = 1,
        padding_mode: ZerosOnly = "zeros",
    ) -> None:
        window = kernel_size, stride, padding, output_padding
        self._defer(groups, out_channels, *window, groups, bias, dilation, padding_mode)

    def _input_size(self, x: Tensor) -> int:
        return float_input("LazyConvTranspose2d", x, 3, 4, layout="(N, C, H, W) or (C, H, W)").shape[-3]

    def _expect(self, shapes: Mapping[str, Shape]) -> None:
        if size := size_in(shapes, "weight", 4, 0):
            self._materialize(size)


@register("layer")
class Upsample(Module):
    """(N, C, H, W) or (N, C, L) at another `size`, or with its sides times `scale_factor`. Give one of the two."""

    @checked
    def __init__(
        self,
        size: Sizes = None,
        scale_factor: Factors = None,
        mode: Mode = "nearest",
        align_corners: OptionalFlag = None,
        recompute_scale_factor: OptionalFlag = None,
    ) -> None:
        super().__init__()
        check_resizing("Upsample", size, scale_factor, mode, align_corners, recompute_scale_factor)
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, x: Tensor) -> Tensor:
        return interpolate(x, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor)
