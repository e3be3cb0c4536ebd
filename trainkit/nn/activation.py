"""Layers with no parameters: activations, dropout and reshaping."""

from typing import Annotated, Any

from trainkit.core.tensor import Tensor, as_tensor
from trainkit.nn.module import Module
from trainkit.ops import activation, shape
from trainkit.ops.activation import Approximation
from trainkit.support.arguments import Flag, Integer, Number, Probability, checked, several, whole
from trainkit.support.registry import register

OptionalDim = Annotated[int | None, whole(-32, 31).or_none()]


class _MaybeInPlace(Module):
    @checked
    def __init__(self, inplace: Flag = False) -> None:
        super().__init__()
        self.inplace = inplace


@register("layer")
class ReLU(_MaybeInPlace):
    """max(x, 0)."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.relu(x, self.inplace)


@register("layer")
class ReLU6(_MaybeInPlace):
    """min(max(x, 0), 6)."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.relu6(x, self.inplace)


@register("layer")
class SiLU(_MaybeInPlace):
    """x * sigmoid(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.silu(x, self.inplace)


@register("layer")
class LeakyReLU(Module):
    """x where it is positive, and x * negative_slope elsewhere."""

    @checked
    def __init__(self, negative_slope: Number = 0.01, inplace: Flag = False) -> None:
        super().__init__()
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, x: Tensor) -> Tensor:
        return activation.leaky_relu(x, self.negative_slope, self.inplace)


@register("layer")
class GELU(Module):
    """x times the standard normal distribution function of x."""

    @checked
    def __init__(self, approximate: Approximation = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return activation.gelu(x, self.approximate)


@register("layer")
class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.tanh(x)


@register("layer")
class Sigmoid(Module):
    """1 / (1 + exp(-x))."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.sigmoid(x)


class _AlongDim(Module):
    @checked
    def __init__(self, dim: OptionalDim = None) -> None:
        super().__init__()
        self.dim = dim


@register("layer")
class Softmax(_AlongDim):
    """Probabilities along `dim`. CrossEntropyLoss takes raw scores, so leave this out before it."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.softmax(x, self.dim)


@register("layer")
class LogSoftmax(_AlongDim):
    """Log-probabilities along `dim`, as NLLLoss takes them."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.log_softmax(x, self.dim)


class _Dropping(Module):
    @checked
    def __init__(self, p: Probability = 0.5, inplace: Flag = False) -> None:
        super().__init__()
        self.p, self.inplace = p, inplace


@register("layer")
class Dropout(_Dropping):
    """In training, zeroes a share p of the values and scales the rest by 1 / (1 - p)."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.dropout(x, self.p, self.training, self.inplace)


@register("layer")
class Dropout2d(_Dropping):
    """Dropout of whole channels."""

    def forward(self, x: Tensor) -> Tensor:
        return activation.dropout2d(x, self.p, self.training, self.inplace)


@register("layer")
class Identity(Module):
    """Returns its input."""

    def __init__(self, *unused: Any, **also_unused: Any) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        return x


@register("layer")
class Flatten(Module):
    """Joins the dims from `start_dim` to `end_dim`: (N, C, H, W) to (N, C * H * W)."""

    @checked
    def __init__(self, start_dim: Integer = 1, end_dim: Integer = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Tensor) -> Tensor:
        return shape.flatten(as_tensor(x), self.start_dim, self.end_dim)


@register("layer")
class Unflatten(Module):
    """Splits one dim into several: (N, C * H * W) to (N, C, H, W)."""

    @checked
    def __init__(self, dim: Integer, unflattened_size: Annotated[Any, several(whole(-1), single=False)]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, x: Tensor) -> Tensor:
        return shape.unflatten(x, self.dim, self.unflattened_size)
