"""Activations are layers without parameters that put their input through a function which is not linear."""

from typing import Annotated

from trainkit.core.tensor import Tensor
from trainkit.nn.module import Module
from trainkit.ops import activation
from trainkit.ops.activation import Approximation
from trainkit.support.arguments import Flag, Number, checked, whole
from trainkit.support.registry import register

__all__ = ["GELU", "LeakyReLU", "LogSoftmax", "ReLU", "ReLU6", "SiLU", "Sigmoid", "Softmax", "Tanh"]

OptionalDim = Annotated[int | None, whole(-32, 31).or_none()]


class _MaybeInPlace(Module):
    @checked
    def __init__(self, inplace: Flag = False) -> None:
        super().__init__()
        self.inplace = inplace


@register("layer")
class ReLU(_MaybeInPlace):
    """Computes max(x, 0)."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.relu(x, self.inplace)


@register("layer")
class ReLU6(_MaybeInPlace):
    """Computes min(max(x, 0), 6)."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.relu6(x, self.inplace)


@register("layer")
class SiLU(_MaybeInPlace):
    """Computes x * sigmoid(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.silu(x, self.inplace)


@register("layer")
class LeakyReLU(Module):
    """Gives x where it is positive, and x * negative_slope elsewhere."""

    @checked
    def __init__(self, negative_slope: Number = 0.01, inplace: Flag = False) -> None:
        super().__init__()
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, x: Tensor) -> Tensor:
        return activation.leaky_relu(x, self.negative_slope, self.inplace)


@register("layer")
class GELU(Module):
    """Multiplies x by the standard normal distribution function of x."""

    @checked
    def __init__(self, approximate: Approximation = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return activation.gelu(x, self.approximate)


@register("layer")
class Tanh(Module):
    """Computes the hyperbolic tangent."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.tanh(x)


@register("layer")
class Sigmoid(Module):
    """Computes 1 / (1 + exp(-x))."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.sigmoid(x)


class _AlongDim(Module):
    @checked
    def __init__(self, dim: OptionalDim = None) -> None:
        super().__init__()
        self.dim = dim


@register("layer")
class Softmax(_AlongDim):
    """Turns scores into probabilities along `dim`. CrossEntropyLoss takes raw scores, so leave this out before it."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.softmax(x, self.dim)


@register("layer")
class LogSoftmax(_AlongDim):
    """Turns scores into log-probabilities along `dim`, as NLLLoss takes them."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.log_softmax(x, self.dim)
