"""Activations are layers without parameters that put their input through a function which is not linear."""

from typing import Annotated

from trainkit.core.tensor import Tensor
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.module import Module
from trainkit.ops import activation
from trainkit.ops.activation import Approximation
from trainkit.support.arguments import Flag, Number, checked, whole
from trainkit.support.registry import register

__all__ = [
    "GELU",
    "Hardtanh",
    "LeakyReLU",
    "LogSoftmax",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softmax2d",
    "Tanh",
]

OptionalDim = Annotated[int | None, whole(-32, 31).or_none()]


class MaybeInPlace(Module):
    """This is the base of activations whose one option is to overwrite their input."""

    @checked
    def __init__(self, inplace: Flag = False) -> None:
        super().__init__()
        self.inplace = inplace


@register("layer")
class ReLU(MaybeInPlace):
    """Computes max(x, 0)."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.relu(x, self.inplace)


@register("layer")
class ReLU6(MaybeInPlace):
    """Computes min(max(x, 0), 6)."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.relu6(x, self.inplace)


@register("layer")
class SiLU(MaybeInPlace):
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


class AlongDim(Module):
    """This is the base of activations that compare the values along one dim."""

    @checked
    def __init__(self, dim: OptionalDim = None) -> None:
        super().__init__()
        self.dim = dim


@register("layer")
class Softmax(AlongDim):
    """Turns scores into probabilities along `dim`. CrossEntropyLoss takes raw scores, so leave this out before it."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.softmax(x, self.dim)


@register("layer")
class LogSoftmax(AlongDim):
    """Turns scores into log-probabilities along `dim`, as NLLLoss takes them."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.log_softmax(x, self.dim)


@register("layer")
class Softmax2d(Module):
    """Turns the scores of (N, C, H, W) into probabilities over the channels of each pixel."""

    input_spec = InputSpec(("N, C, H, W", "C, H, W"))

    def forward(self, x: Tensor) -> Tensor:
        self.input_spec.size_of(x, "Softmax2d")
        return activation.softmax(x, -3)


@register("layer")
class Hardtanh(Module):
    """Clamps each value between `min_val` and `max_val`."""

    @checked
    def __init__(self, min_val: Number = -1.0, max_val: Number = 1.0, inplace: Flag = False) -> None:
        super().__init__()
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, x: Tensor) -> Tensor:
        return activation.hardtanh(x, self.min_val, self.max_val, self.inplace)
