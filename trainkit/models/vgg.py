"""This is VGG (Simonyan and Zisserman, 2014)."""

from typing import Annotated

from trainkit import nn
from trainkit.core.tensor import Tensor
from trainkit.models.base import ImageClassifier, Weights
from trainkit.support.arguments import Count, Flag, Probability, checked, one_of
from trainkit.support.registry import register

_WIDTHS = 64, 128, 256, 512, 512
_CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


@register("model")
class VGG(ImageClassifier):
    """Classifies images of 224 x 224 pixels, and at least 32 x 32, with five stages of 3 x 3 convolutions."""

    @checked
    def __init__(
        self,
        num_classes: Count = 1000,
        dropout: Probability = 0.5,
        *,
        depth: Annotated[int, one_of(*_CONVOLUTIONS)] = 16,
        batch_norm: Flag = False,
        in_channels: Count = 3,
        weights: Weights = None,
    ) -> None:
        super().__init__()
        self.num_classes, self.dropout, self.in_channels = num_classes, dropout, in_channels
        self.depth, self.batch_norm = depth, batch_norm
        self.features, channels = nn.Sequential(), in_channels
        for width, count in zip(_WIDTHS, _CONVOLUTIONS[depth], strict=True):
            for _ in range(count):
                norm = [nn.BatchNorm2d(width)] if batch_norm else []
                self.features.extend([nn.Conv2d(channels, width, 3, padding=1), *norm, nn.ReLU()])
                channels = width
            self.features.append(nn.MaxPool2d(2))
        self.avgpool = nn.AdaptiveAvgPool2d(7)
        self.classifier = nn.Sequential(
            *(nn.Linear(512 * 7 * 7, 4096), nn.ReLU(), nn.Dropout(dropout)),
            *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout(dropout)),
            nn.Linear(4096, num_classes),
        )
        self._initialize(linear_std=0.01)
        self._start_from(weights)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))
