"""Dropout layers zero a random share of their input in training, and pass it on unchanged in evaluation."""

from trainkit.core.tensor import Tensor
from trainkit.nn.module import Module
from trainkit.ops import activation
from trainkit.support.arguments import Flag, Probability, checked
from trainkit.support.registry import register

__all__ = ["Dropout", "Dropout2d"]


class _Dropping(Module):
    @checked
    def __init__(self, p: Probability = 0.5, inplace: Flag = False) -> None:
        super().__init__()
        self.p, self.inplace = p, inplace


@register("layer")
class Dropout(_Dropping):
    """Zeroes a share p of the values in training, and scales the rest by 1 / (1 - p)."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.dropout(x, self.p, self.training, self.inplace)


@register("layer")
class Dropout2d(_Dropping):
    """Zeroes a share p of the channels of (N, C, H, W) in training, and scales the rest by 1 / (1 - p)."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.dropout2d(x, self.p, self.training, self.inplace)
