"""This is MobileNetV2 (Sandler, Howard, Zhu, Zhmoginov and Chen, 2018)."""

import operator

from trainkit import nn
from trainkit.core.tensor import Tensor
from trainkit.models.base import ImageClassifier, Weights
from trainkit.nn.containers import run_and_join
from trainkit.nn.fusion import Join
from trainkit.support.arguments import Count, Positive, Probability, checked
from trainkit.support.registry import register

# Each stage's expansion, channels, blocks and first stride.
_STAGES = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)


def _conv_norm_relu(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU6())


def _rounded(channels: float, multiple: int) -> int:
    """Return the nearest multiple, or the next one if that would lose more than a tenth."""
    nearest = max(int(channels + multiple / 2) // multiple, 1) * multiple
    return nearest + multiple if nearest < 0.9 * channels else nearest


@register("block")
class InvertedResidual(nn.Module):
    """Widens, filters each channel by itself, and narrows again. It adds its input if the shapes agree."""

    @checked
    def __init__(self, in_channels: Count, out_channels: Count, stride: Count, expand_ratio: Count) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.stride, self.expand_ratio = stride, expand_ratio
        wide = in_channels * expand_ratio
        self.conv = nn.Sequential()
        if expand_ratio > 1:
            self.conv.append(_conv_norm_relu(in_channels, wide, 1))
        self.conv.append(_conv_norm_relu(wide, wide, 3, stride, groups=wide))
        self.conv.extend([nn.Conv2d(wide, out_channels, 1, bias=False), nn.BatchNorm2d(out_channels)])

    def forward(self, x: Tensor) -> Tensor:
        if self.stride == 1 and self.in_channels == self.out_channels:
            return run_and_join(self, "conv", x, Join(operator.add, lambda: x))
        return self.conv(x)


@register("model")
class MobileNetV2(ImageClassifier):
    """Classifies images, usually of 224 x 224 pixels, with 3,504,872 parameters. `width_mult` scales the channels."""

    @checked
    def __init__(
        self,
        num_classes: Count = 1000,
        width_mult: Positive = 1.0,
        *,
        round_nearest: Count = 8,
        dropout: Probability = 0.2,
        in_channels: Count = 3,
        weights: Weights = None,
    ) -> None:
        super().__init__()
        self.num_classes, self.width_mult, self.round_nearest = num_classes, width_mult, round_nearest
        self.dropout, self.in_channels = dropout, in_channels
        channels = _rounded(32 * width_mult, round_nearest)
        self.features = nn.Sequential(_conv_norm_relu(in_channels, channels, 3, 2))
        for expansion, width, blocks, stride in _STAGES:
            outputs = _rounded(width * width_mult, round_nearest)
            for place in range(blocks):
                self.features.append(InvertedResidual(channels, outputs, 1 if place else stride, expansion))
                channels = outputs
        self.last_channel = _rounded(1280 * max(width_mult, 1), round_nearest)
        self.features.append(_conv_norm_relu(channels, self.last_channel, 1))
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(self.last_channel, num_classes))
        self._initialize(linear_std=0.01)
        self._start_from(weights)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(nn.functional.adaptive_avg_pool2d(self.features(x), 1).flatten(1))
