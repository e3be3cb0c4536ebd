"""These ops are the activation functions, softmax and dropout."""

from typing import Annotated, Any

from trainkit.core.dtypes import DType, NDArray
from trainkit.core.random import rng
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import ArgumentError
from trainkit.kernels import activations as kernels
from trainkit.kernels import random
from trainkit.kernels.layout import contiguous
from trainkit.kernels.softmax import softmax as softmax_rows
from trainkit.kernels.softmax import softmax_gradient
from trainkit.ops.arithmetic import ValueByValue
from trainkit.ops.creation import ones
from trainkit.ops.declaration import public
from trainkit.ops.inputs import axis_of, float_input, floating
from trainkit.ops.pointwise import Elementwise
from trainkit.ops.views import in_place
from trainkit.support.arguments import Probability, one_of

Approximation = Annotated[str, one_of("none", "tanh")]


class ReLU(Elementwise):
    kernels, saves_output = (kernels.relu, kernels.relu_gradient), True


class Hardtanh(Elementwise):
    kernels, saves_output = (kernels.hardtanh, kernels.hardtanh_gradient), True


class Tanh(Elementwise):
    kernels, saves_output = (kernels.tanh, kernels.tanh_gradient), True


class Sigmoid(Elementwise):
    kernels, saves_output = (kernels.sigmoid, kernels.sigmoid_gradient), True


class LeakyReLU(Elementwise):
    kernels = kernels.leaky_relu, kernels.leaky_relu_gradient


class SiLU(Elementwise):
    kernels = kernels.silu, kernels.silu_gradient


class GELU(Elementwise):
    kernels = kernels.gelu, kernels.gelu_gradient


class TanhGELU(Elementwise):
    kernels = kernels.tanh_gelu, kernels.tanh_gelu_gradient


def _apply(op: type[Op], input: Any, inplace: bool, *settings: Any) -> Tensor:
    x = floating(input)
    return in_place(x, lambda: op.apply(x, *settings)) if inplace else op.apply(x, *settings)


@public("tk", "F", "Tensor", in_place=True)
def relu(input: Any, inplace: bool = False) -> Tensor:
    """Return max(input, 0). With `inplace`, overwrite the input."""
    x = as_tensor(input)
    if not x.is_floating_point():  # whole numbers stay whole
        return x.clamp_(min=0) if inplace else x.clamp(min=0)
    return _apply(ReLU, x, inplace)


@public("F")
def hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Clamp each value between `min_val` and `max_val`. With `inplace`, overwrite the input."""
    if not min_val <= max_val:
        raise ArgumentError("hardtanh", {"min_val": f"must be at most max_val, got {min_val} and {max_val}"})
    return _apply(Hardtanh, input, inplace, min_val, max_val)


@public("F")
def relu6(input: Any, inplace: bool = False) -> Tensor:
    """Return min(max(input, 0), 6). With `inplace`, overwrite the input."""
    return hardtanh(input, 0.0, 6.0, inplace)


@public("F")
def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Multiply negative values by `negative_slope`, and keep the others. With `inplace`, overwrite the input."""
    return _apply(LeakyReLU, input, inplace, negative_slope)


@public("F")
def silu(input: Any, inplace: bool = False) -> Tensor:
    """Return input * sigmoid(input), which is also called swish. With `inplace`, overwrite the input."""
    return _apply(SiLU, input, inplace)


@public("F")
def gelu(input: Any, approximate: Approximation = "none") -> Tensor:
    """Return input * P(input), where P is the standard normal distribution function.

    With `approximate="tanh"`, P(x) is taken as (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2.
    """
    return (TanhGELU if approximate == "tanh" else GELU).apply(floating(input))


@public("tk", "F", "Tensor", in_place=True)
def tanh(input: Any) -> Tensor:
    """Return the hyperbolic tangent of each value, which lies between -1 and 1."""
    return Tanh.apply(floating(input))


@public("tk", "F", "Tensor", in_place=True)
def sigmoid(input: Any) -> Tensor:
    """Return 1 / (1 + exp(-input)), which lies between 0 and 1."""
    return Sigmoid.apply(floating(input))


class Softmax(Op):
    """This op computes softmax or its logarithm, in float32."""

    def forward(self, x: NDArray, axis: int, logarithm: bool) -> NDArray:
        self.axis, self.logarithm = axis, logarithm
        self.saved = (softmax_rows(contiguous(x.swapaxes(axis, -1)), logarithm),)
        return self.saved[0].swapaxes(axis, -1)

    def backward(self, grad: NDArray) -> Gradients:
        rows = softmax_gradient(self.saved[0], contiguous(grad.swapaxes(self.axis, -1)), self.logarithm)
        return (rows.swapaxes(self.axis, -1),)


def _softmax(input: Any, dim: int | None, dtype: DType | None, logarithm: bool) -> Tensor:
    x = floating(as_tensor(input, dtype))
    if not x.ndim:
        return _softmax(x.unsqueeze(0), dim, dtype, logarithm).squeeze(0)
    default = 0 if x.ndim in (1, 3) else 1  # PyTorch's
    return as_tensor(Softmax.apply(x, axis_of(default if dim is None else dim, x.ndim), logarithm), dtype)


@public("tk", "F", "Tensor")
def softmax(input: Any, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    """Turn scores into probabilities that sum to 1 along `dim`: exp(input) / sum(exp(input)).

    Without `dim`, it is 0 for an input of one or three dims and 1 otherwise. The result is float32 or else `dtype`.
    """
    return _softmax(input, dim, dtype, False)


@public("tk", "F", "Tensor")
def log_softmax(input: Any, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    """Return the logarithm of `softmax` along `dim`, computed so that small probabilities keep their precision."""
    return _softmax(input, dim, dtype, True)


class Dropout(ValueByValue):
    """This op keeps no mask for its gradient: backward draws the same one again."""

    def forward(self, x: NDArray, p: float) -> NDArray:
        self.settings = rng().stream(), p
        return random.dropout(x, *self.settings)

    def backward(self, grad: NDArray) -> Gradients:
        return (random.dropout(grad, *self.settings),)


@public("F")
def dropout(input: Any, p: Probability = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each value with probability `p`, and multiply the others by 1 / (1 - p). Do nothing unless `training`."""
    return _apply(Dropout, input, inplace, p) if training and p else as_tensor(input)


@public("F")
def dropout2d(input: Any, p: Probability = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Apply `dropout` to whole channels of images (N, C, H, W), so that a channel's pixels stay or go together."""
    x = float_input("Dropout2d", input, 3, 4, layout="(N, C, H, W)")
    if not (training and p):
        return x
    mask = dropout(ones(*x.shape[:2], *[1] * (x.ndim - 2), dtype=x.dtype), p)
    return x.mul_(mask) if inplace else x * mask
