"""This is ResNet (He, Zhang, Ren and Sun, 2015), with a bottleneck's stride in its 3 x 3 convolution."""

import operator

from trainkit import nn
from trainkit.core.tensor import Tensor
from trainkit.models.base import ImageClassifier, Weights
from trainkit.nn.containers import run_children
from trainkit.nn.fusion import Join
from trainkit.support.arguments import Count, Flag, checked
from trainkit.support.registry import register


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)


def _projection(inputs: int, outputs: int, stride: int) -> nn.Module | None:
    """Return the shortcut for a block that changes the shape, or None for one that keeps it."""
    if inputs == outputs and stride == 1:
        return None
    return nn.Sequential(_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    """A block computes relu(branch(x) + shortcut(x)). `_branch` names the branch's layers in order."""

    expansion: int
    relu: nn.Module
    downsample: nn.Module | None
    _branch: tuple[str, ...]

    def forward(self, x: Tensor) -> Tensor:
        join = Join(operator.add, lambda: x if self.downsample is None else self.downsample(x))
        return run_children(self, (*self._branch, join, "relu"), x)


@register("block")
class BasicBlock(_Block):
    """Adds the result of two 3 x 3 convolutions to its input."""

    expansion, _branch = 1, ("conv1", "bn1", "relu", "conv2", "bn2")

    @checked
    def __init__(self, inplanes: Count, planes: Count, stride: Count = 1) -> None:
        super().__init__()
        self.inplanes, self.planes, self.stride = inplanes, planes, stride
        self.conv1, self.bn1, self.relu = _conv(inplanes, planes, 3, stride), nn.BatchNorm2d(planes), nn.ReLU()
        self.conv2, self.bn2 = _conv(planes, planes, 3), nn.BatchNorm2d(planes)
        self.downsample = _projection(inplanes, planes, stride)


@register("block")
class Bottleneck(_Block):
    """Adds to its input a 3 x 3 convolution between two of 1 x 1, of which the second has four times the channels."""

    expansion, _branch = 4, ("conv1", "bn1", "relu", "conv2", "bn2", "relu", "conv3", "bn3")

    @checked
    def __init__(self, inplanes: Count, planes: Count, stride: Count = 1) -> None:
        super().__init__()
        self.inplanes, self.planes, self.stride = inplanes, planes, stride
        self.conv1, self.bn1 = _conv(inplanes, planes, 1), nn.BatchNorm2d(planes)
        self.conv2, self.bn2 = _conv(planes, planes, 3, stride), nn.BatchNorm2d(planes)
        self.conv3, self.bn3 = _conv(planes, 4 * planes, 1), nn.BatchNorm2d(4 * planes)
        self.relu = nn.ReLU()
        self.downsample = _projection(inplanes, 4 * planes, stride)


class ResNet(ImageClassifier):
    """A ResNet has four stages of blocks. With `zero_init_residual`, each block starts as its shortcut alone."""

    _block: type[BasicBlock | Bottleneck]
    _depths: tuple[int, int, int, int]

    @checked
    def __init__(
        self,
        num_classes: Count = 1000,
        zero_init_residual: Flag = False,
        *,
        in_channels: Count = 3,
        weights: Weights = None,
    ) -> None:
        super().__init__()
        self.num_classes, self.zero_init_residual, self.in_channels = num_classes, zero_init_residual, in_channels
        self.conv1, self.bn1, self.relu = _conv(in_channels, 64, 7, 2), nn.BatchNorm2d(64), nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, 2, padding=1)
        channels = 64
        for stage, (planes, depth) in enumerate(zip((64, 128, 256, 512), self._depths, strict=True), start=1):
            blocks = nn.Sequential()
            for place in range(depth):
                blocks.append(self._block(channels, planes, 2 if stage > 1 and place == 0 else 1))
                channels = planes * self._block.expansion
                if zero_init_residual:
                    nn.init.zeros_(getattr(blocks[place], self._block._branch[-1]).weight)
            self.add_module(f"layer{stage}", blocks)
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(channels, num_classes)
        self._initialize()
        self._start_from(weights)

    def forward(self, x: Tensor) -> Tensor:
        body = "conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4", "avgpool"
        return self.fc(run_children(self, body, x).flatten(1))


@register("model")
class ResNet18(ResNet):
    """Classifies images, usually of 224 x 224 pixels, with 18 layers and 11,689,512 parameters."""

    _block, _depths = BasicBlock, (2, 2, 2, 2)


@register("model")
class ResNet34(ResNet):
    """Classifies images, usually of 224 x 224 pixels, with 34 layers and 21,797,672 parameters."""

    _block, _depths = BasicBlock, (3, 4, 6, 3)


@register("model")
class ResNet50(ResNet):
    """Classifies images, usually of 224 x 224 pixels, with 50 layers and 25,557,032 parameters."""

    _block, _depths = Bottleneck, (3, 4, 6, 3)
