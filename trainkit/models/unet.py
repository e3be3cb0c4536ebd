"""This is U-Net (Ronneberger, Fischer and Brox, 2015), with padded convolutions and batch normalisation."""

import itertools
from typing import Annotated

from trainkit import nn
from trainkit.core.dtypes import Shape
from trainkit.core.tensor import Tensor
from trainkit.models.base import Pretrained, Weights
from trainkit.nn.input_spec import InputSpec
from trainkit.ops.shape import cat
from trainkit.support.arguments import Count, checked, whole
from trainkit.support.registry import register


def _two_convolutions(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
    )


@register("model")
class UNet(Pretrained):
    """Scores each pixel: (N, in_channels, H, W) to (N, num_classes, H, W), for any height and width.

    The first stage has `width` channels. Each of `depth` further stages halves the picture and doubles the channels.
    """

    input_spec = InputSpec(("N, C, H, W",), size_argument="in_channels")

    @checked
    def __init__(
        self,
        num_classes: Count = 2,
        *,
        in_channels: Count = 3,
        width: Count = 16,
        depth: Annotated[int, whole(1, 8)] = 4,
        weights: Weights = None,
    ) -> None:
        super().__init__()
        self.num_classes, self.in_channels, self.width, self.depth = num_classes, in_channels, width, depth
        widths = [width << stage for stage in range(depth + 1)]
        self.down = nn.ModuleList(_two_convolutions(*pair) for pair in itertools.pairwise([in_channels, *widths]))
        self.pool = nn.MaxPool2d(2, ceil_mode=True)
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * own, own, 2, stride=2) for own in widths[-2::-1])
        self.up = nn.ModuleList(_two_convolutions(2 * own, own) for own in widths[-2::-1])
        self.head = nn.Conv2d(width, num_classes, 1)
        self._start_from(weights)

    @property
    def input_shape(self) -> Shape:
        """This is a usual (C, H, W) of one image."""
        return self.in_channels, 256, 256

    def forward(self, x: Tensor) -> Tensor:
        skipped = []
        for stage in list(self.down)[:-1]:
            skipped.append(stage(x))
            x = self.pool(skipped[-1])
        x = self.down[-1](x)
        for enlarge, stage, beside in zip(self.enlarge, self.up, reversed(skipped), strict=True):
            x = enlarge(x)
            if x.shape != beside.shape:  # pooling rounded an odd length up
                x = x[..., : beside.shape[-2], : beside.shape[-1]]
            x = stage(cat([beside, x], 1))
        return self.head(x)
