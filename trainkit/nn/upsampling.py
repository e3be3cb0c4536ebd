"""Upsampling resizes its input by interpolation. Its learned counterpart, ConvTranspose2d, is in conv.py."""

from trainkit.core.tensor import Tensor
from trainkit.nn.module import Module
from trainkit.ops.interpolation import Factors, Mode, OptionalFlag, Sizes, check_resizing, interpolate
from trainkit.support.arguments import checked
from trainkit.support.registry import register

__all__ = ["Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d"]


@register("layer")
class Upsample(Module):
    """Resizes (N, C, L), (N, C, H, W) or (N, C, D, H, W) to `size`, or by `scale_factor`. Give one of the two."""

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


@register("layer")
class UpsamplingNearest2d(Upsample):
    """Resizes (N, C, H, W) by repeating pixels."""

    @checked
    def __init__(self, size: Sizes = None, scale_factor: Factors = None) -> None:
        super().__init__(size, scale_factor, "nearest")


@register("layer")
class UpsamplingBilinear2d(Upsample):
    """Resizes (N, C, H, W) bilinearly, with the corners aligned."""

    @checked
    def __init__(self, size: Sizes = None, scale_factor: Factors = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)
