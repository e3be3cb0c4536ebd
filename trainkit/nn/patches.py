"""These layers cut images into patches and join them again, or move values between channels and pixels."""

from trainkit.core.tensor import Tensor
from trainkit.nn.module import Module
from trainkit.ops import patches
from trainkit.support.arguments import Count, PaddingPair, SizePair, checked
from trainkit.support.registry import register

__all__ = ["ChannelShuffle", "Fold", "PixelShuffle", "PixelUnshuffle", "Unfold"]


@register("layer")
class Unfold(Module):
    """Cuts (N, C, H, W) into the patches that a convolution reads: (N, C * height * width, patches)."""

    @checked
    def __init__(
        self, kernel_size: SizePair, dilation: SizePair = 1, padding: PaddingPair = 0, stride: SizePair = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation, self.padding, self.stride = kernel_size, dilation, padding, stride

    def forward(self, x: Tensor) -> Tensor:
        return patches.unfold(x, self.kernel_size, self.dilation, self.padding, self.stride)


@register("layer")
class Fold(Module):
    """Adds up patches such as `Unfold` gives into (N, C, *output_size)."""

    @checked
    def __init__(
        self,
        output_size: SizePair,
        kernel_size: SizePair,
        dilation: SizePair = 1,
        padding: PaddingPair = 0,
        stride: SizePair = 1,
    ) -> None:
        super().__init__()
        self.output_size, self.kernel_size, self.dilation, self.padding = output_size, kernel_size, dilation, padding
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        return patches.fold(x, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)


@register("layer")
class PixelShuffle(Module):
    """Spreads channels over pixels: (N, C * r * r, H, W) to (N, C, H * r, W * r) for a factor r."""

    @checked
    def __init__(self, upscale_factor: Count) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, x: Tensor) -> Tensor:
        return patches.pixel_shuffle(x, self.upscale_factor)


@register("layer")
class PixelUnshuffle(Module):
    """Gathers pixels into channels: (N, C, H * r, W * r) to (N, C * r * r, H, W) for a factor r."""

    @checked
    def __init__(self, downscale_factor: Count) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, x: Tensor) -> Tensor:
        return patches.pixel_unshuffle(x, self.downscale_factor)


@register("layer")
class ChannelShuffle(Module):
    """Interleaves the `groups` of channels of (N, C, ...)."""

    @checked
    def __init__(self, groups: Count) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, x: Tensor) -> Tensor:
        return patches.channel_shuffle(x, self.groups)
