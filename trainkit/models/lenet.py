"""This is LeNet-5 (LeCun, Bottou, Bengio and Haffner, 1998), with ReLU and max pooling."""

from trainkit import nn
from trainkit.core.dtypes import Shape
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError
from trainkit.models.base import ImageClassifier, Weights
from trainkit.support.arguments import Count, SizePair, checked
from trainkit.support.registry import register


@register("model")
class LeNet(ImageClassifier):
    """Classifies images of `image_size` pixels with two convolutions and three Linear layers."""

    @checked
    def __init__(
        self, num_classes: Count = 10, *, in_channels: Count = 1, image_size: SizePair = 28, weights: Weights = None
    ) -> None:
        super().__init__()
        self.num_classes, self.in_channels, self.image_size = num_classes, in_channels, image_size
        height, width = (((size - 4) // 2 - 4) // 2 for size in image_size)
        if min(height, width) < 1:
            raise ArgumentError("LeNet", {"image_size": f"must be 16 or more, got {image_size}"})
        self.features = nn.Sequential(
            *(nn.Conv2d(in_channels, 6, 5), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
        )
        self.classifier = nn.Sequential(
            *(nn.Linear(16 * height * width, 120), nn.ReLU()),
            *(nn.Linear(120, 84), nn.ReLU()),
            nn.Linear(84, num_classes),
        )
        self._start_from(weights)

    @property
    def input_shape(self) -> Shape:
        """This is the (C, H, W) that each image must have."""
        return self.in_channels, *self.image_size

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.features(x).flatten(1))
