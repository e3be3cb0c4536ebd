"""This is AlexNet (Krizhevsky, Sutskever and Hinton, 2012)."""

from typing import Annotated

from trainkit import nn
from trainkit.core.tensor import Tensor
from trainkit.models.base import ImageClassifier, Weights
from trainkit.support.arguments import Count, Probability, checked, one_of
from trainkit.support.registry import register


@register("model")
class AlexNet(ImageClassifier):
    """Classifies images of 224 x 224 pixels, and at least 63 x 63, with five convolutions and three Linear layers.

    The "torchvision" variant has that library's state_dict keys and 61,100,840 parameters. The "paper"
    variant has 60,965,224: the paper's widths, its two groups, its response normalisation and its
    initial weights.
    """

    @checked
    def __init__(
        self,
        num_classes: Count = 1000,
        dropout: Probability = 0.5,
        *,
        variant: Annotated[str, one_of("torchvision", "paper")] = "torchvision",
        in_channels: Count = 3,
        weights: Weights = None,
    ) -> None:
        super().__init__()
        self.num_classes, self.dropout, self.variant, self.in_channels = num_classes, dropout, variant, in_channels
        paper = variant == "paper"
        first, second, fourth, groups = (96, 256, 384, 2) if paper else (64, 192, 256, 1)

        def pooling() -> list[nn.Module]:
            # The paper's constant, 1e-4, multiplies a sum over five channels; `alpha` multiplies their mean.
            return [nn.LocalResponseNorm(5, alpha=5e-4, k=2.0), nn.MaxPool2d(3, 2)] if paper else [nn.MaxPool2d(3, 2)]

        self.features = nn.Sequential(
            *(nn.Conv2d(in_channels, first, 11, stride=4, padding=2), nn.ReLU(), *pooling()),
            *(nn.Conv2d(first, second, 5, padding=2, groups=groups), nn.ReLU(), *pooling()),
            *(nn.Conv2d(second, 384, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(384, fourth, 3, padding=1, groups=groups), nn.ReLU()),
            *(nn.Conv2d(fourth, 256, 3, padding=1, groups=groups), nn.ReLU(), nn.MaxPool2d(3, 2)),
        )
        self.avgpool = nn.AdaptiveAvgPool2d(6)
        self.classifier = nn.Sequential(
            *(nn.Dropout(dropout), nn.Linear(256 * 6 * 6, 4096), nn.ReLU()),
            *(nn.Dropout(dropout), nn.Linear(4096, 4096), nn.ReLU()),
            nn.Linear(4096, num_classes),
        )
        if paper:
            self._follow_paper()
        self._start_from(weights)

    def _follow_paper(self) -> None:
        """Put dropout after the two hidden layers, and start from the paper's small normal weights and its biases."""
        first_dropout = self.classifier.pop(0)
        self.classifier.insert(5, first_dropout)
        weighted = [layer for layer in self.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
        for layer, bias in zip(weighted, (0, 1, 0, 1, 1, 1, 1, 0), strict=True):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.constant_(layer.bias, bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))
