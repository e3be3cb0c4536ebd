"""Dropout layers zero a random share of their input in training, and pass it on unchanged in evaluation."""

from trainkit.core.tensor import Tensor
from trainkit.nn.module import Module
from trainkit.ops import activation, dropping
from trainkit.support.arguments import Flag, Probability, checked
from trainkit.support.registry import register

__all__ = ["AlphaDropout", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "FeatureAlphaDropout"]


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


@register("layer")
class Dropout1d(_Dropping):
    """Zeroes a share p of the channels of (N, C, L) in training, and scales the rest by 1 / (1 - p)."""

    def forward(self, x: Tensor) -> Tensor:
        return dropping.dropout1d(x, self.p, self.training, self.inplace)


@register("layer")
class Dropout3d(_Dropping):
    """Zeroes a share p of the channels of (N, C, D, H, W) in training, and scales the rest by 1 / (1 - p)."""

    def forward(self, x: Tensor) -> Tensor:
        return dropping.dropout3d(x, self.p, self.training, self.inplace)


@register("layer")
class AlphaDropout(_Dropping):
    """Drops a share p of the values in training, and keeps the mean and the variance that SELU gives."""

    def forward(self, x: Tensor) -> Tensor:
        return dropping.alpha_dropout(x, self.p, self.training, self.inplace)


@register("layer")
class FeatureAlphaDropout(_Dropping):
    """Drops a share p of the channels of (N, C, ...) in training, as `AlphaDropout` drops values."""

    def forward(self, x: Tensor) -> Tensor:
        return dropping.feature_alpha_dropout(x, self.p, self.training, self.inplace)
