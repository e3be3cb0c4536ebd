"""These activation layers are the ones whose functions are composed of other ops."""

from trainkit.core.tensor import Parameter, Tensor
from trainkit.nn.activation import AlongDim, MaybeInPlace
from trainkit.nn.module import Module
from trainkit.ops import composed_activations as functions
from trainkit.ops.composed_activations import NonZero
from trainkit.ops.creation import full
from trainkit.support.arguments import Count, Flag, Integer, NonNegative, Number, checked
from trainkit.support.registry import register

__all__ = [
    "CELU",
    "ELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "LogSigmoid",
    "Mish",
    "PReLU",
    "Softmin",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Tanhshrink",
    "Threshold",
]


@register("layer")
class ELU(Module):
    """Gives x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    @checked
    def __init__(self, alpha: Number = 1.0, inplace: Flag = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, x: Tensor) -> Tensor:
        return functions.elu(x, self.alpha, self.inplace)


@register("layer")
class CELU(Module):
    """Gives x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""

    @checked
    def __init__(self, alpha: NonZero = 1.0, inplace: Flag = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, x: Tensor) -> Tensor:
        return functions.celu(x, self.alpha, self.inplace)


@register("layer")
class SELU(MaybeInPlace):
    """Computes a scaled ELU, which keeps a mean of 0 and a variance of 1."""

    def forward(self, x: Tensor) -> Tensor:
        return functions.selu(x, self.inplace)


@register("layer")
class Mish(MaybeInPlace):
    """Computes x * tanh(softplus(x))."""

    def forward(self, x: Tensor) -> Tensor:
        return functions.mish(x, self.inplace)


@register("layer")
class Hardsigmoid(MaybeInPlace):
    """Computes x / 6 + 1 / 2, clamped between 0 and 1."""

    def forward(self, x: Tensor) -> Tensor:
        return functions.hardsigmoid(x, self.inplace)


@register("layer")
class Hardswish(MaybeInPlace):
    """Computes x * hardsigmoid(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return functions.hardswish(x, self.inplace)


@register("layer")
class LogSigmoid(Module):
    """Computes log(sigmoid(x))."""

    def forward(self, x: Tensor) -> Tensor:
        return functions.logsigmoid(x)


@register("layer")
class Softsign(Module):
    """Computes x / (1 + abs(x))."""

    def forward(self, x: Tensor) -> Tensor:
        return functions.softsign(x)


@register("layer")
class Tanhshrink(Module):
    """Computes x - tanh(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return functions.tanhshrink(x)


@register("layer")
class Softplus(Module):
    """Computes log(1 + exp(beta * x)) / beta, and gives x where beta * x is above `threshold`."""

    @checked
    def __init__(self, beta: NonZero = 1.0, threshold: Number = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, x: Tensor) -> Tensor:
        return functions.softplus(x, self.beta, self.threshold)


@register("layer")
class Softshrink(Module):
    """Moves each value towards 0 by `lambd`, and stops at 0."""

    @checked
    def __init__(self, lambd: NonNegative = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def forward(self, x: Tensor) -> Tensor:
        return functions.softshrink(x, self.lambd)


@register("layer")
class Hardshrink(Module):
    """Zeroes the values that are within `lambd` of 0."""

    @checked
    def __init__(self, lambd: Number = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def forward(self, x: Tensor) -> Tensor:
        return functions.hardshrink(x, self.lambd)


@register("layer")
class Threshold(Module):
    """Keeps the values above `threshold`, and replaces the others by `value`."""

    @checked
    def __init__(self, threshold: Number, value: Number, inplace: Flag = False) -> None:
        super().__init__()
        self.threshold, self.value, self.inplace = threshold, value, inplace

    def forward(self, x: Tensor) -> Tensor:
        return functions.threshold(x, self.threshold, self.value, self.inplace)


@register("layer")
class GLU(Module):
    """Halves `dim`, by multiplying the first half by the sigmoid of the second."""

    @checked
    def __init__(self, dim: Integer = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        return functions.glu(x, self.dim)


@register("layer")
class Softmin(AlongDim):
    """Turns scores into probabilities along `dim`, of which the lowest score gets the highest."""

    def forward(self, x: Tensor) -> Tensor:
        return functions.softmin(x, self.dim)


@register("layer")
class PReLU(Module):
    """Multiplies negative values by a learned slope: one for all of (N, C, ...), or one for each channel."""

    @checked
    def __init__(self, num_parameters: Count = 1, init: Number = 0.25) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(full((num_parameters,), init))

    def reset_parameters(self) -> None:
        """Set the slopes to `init`."""
        self.weight.data.fill_(self.init)

    def forward(self, x: Tensor) -> Tensor:
        return functions.prelu(x, self.weight)
