"""Activation functions, softmax and dropout."""

from collections.abc import Callable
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
from trainkit.ops.creation import ones
from trainkit.ops.inputs import axis_of, float_input, floating, method
from trainkit.ops.views import in_place
from trainkit.support.arguments import Probability, checked, one_of

Approximation = Annotated[str, one_of("none", "tanh")]


class Activation(Op):
    """A subclass names its two kernels, and says whether the gradient's reads the output or the input."""

    kernels: tuple[Callable[..., NDArray], Callable[..., NDArray]]
    saves_output = False

    def forward(self, x: NDArray, *settings: float) -> NDArray:
        y = self.kernels[0](x, *settings)
        self.saved, self.settings = (y if self.saves_output else x,), settings
        return y

    def backward(self, grad: NDArray) -> Gradients:
        return (self.kernels[1](self.saved[0], grad, *self.settings),)


class ReLU(Activation):
    kernels, saves_output = (kernels.relu, kernels.relu_gradient), True


class Hardtanh(Activation):
    kernels, saves_output = (kernels.hardtanh, kernels.hardtanh_gradient), True


class Tanh(Activation):
    kernels, saves_output = (kernels.tanh, kernels.tanh_gradient), True


class Sigmoid(Activation):
    kernels, saves_output = (kernels.sigmoid, kernels.sigmoid_gradient), True


class LeakyReLU(Activation):
    kernels = kernels.leaky_relu, kernels.leaky_relu_gradient


class SiLU(Activation):
    kernels = kernels.silu, kernels.silu_gradient


class GELU(Activation):
    kernels = kernels.gelu, kernels.gelu_gradient


class TanhGELU(Activation):
    kernels = kernels.tanh_gelu, kernels.tanh_gelu_gradient


def _apply(op: type[Op], input: Any, inplace: bool, *settings: Any) -> Tensor:
    x = floating(input)
    return in_place(x, lambda: op.apply(x, *settings)) if inplace else op.apply(x, *settings)


@method
def relu(input: Any, inplace: bool = False) -> Tensor:
    x = as_tensor(input)
    if not x.is_floating_point():  # whole numbers stay whole
        return x.clamp_(min=0) if inplace else x.clamp(min=0)
    return _apply(ReLU, x, inplace)


def hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    if not min_val <= max_val:
        raise ArgumentError("hardtanh", {"min_val": f"must be at most max_val, got {min_val} and {max_val}"})
    return _apply(Hardtanh, input, inplace, min_val, max_val)


def relu6(input: Any, inplace: bool = False) -> Tensor:
    return hardtanh(input, 0.0, 6.0, inplace)


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return _apply(LeakyReLU, input, inplace, negative_slope)


def silu(input: Any, inplace: bool = False) -> Tensor:
    return _apply(SiLU, input, inplace)


@checked
def gelu(input: Any, approximate: Approximation = "none") -> Tensor:
    return (TanhGELU if approximate == "tanh" else GELU).apply(floating(input))


@method
def tanh(input: Any) -> Tensor:
    return Tanh.apply(floating(input))


@method
def sigmoid(input: Any) -> Tensor:
    return Sigmoid.apply(floating(input))


class Softmax(Op):
    """Softmax or its logarithm, in float32."""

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


@method
def softmax(input: Any, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    return _softmax(input, dim, dtype, False)


@method
def log_softmax(input: Any, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    return _softmax(input, dim, dtype, True)


class Dropout(Op):
    """Keeps no mask: backward draws the same one again."""

    def forward(self, x: NDArray, p: float) -> NDArray:
        self.settings = rng().stream(), p
        return random.dropout(x, *self.settings)

    def backward(self, grad: NDArray) -> Gradients:
        return (random.dropout(grad, *self.settings),)


@checked
def dropout(input: Any, p: Probability = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return _apply(Dropout, input, inplace, p) if training and p else as_tensor(input)


@checked
def dropout2d(input: Any, p: Probability = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Drops whole channels."""
    x = float_input("Dropout2d", input, 3, 4, layout="(N, C, H, W)")
    if not (training and p):
        return x
    mask = dropout(ones(*x.shape[:2], *[1] * (x.ndim - 2), dtype=x.dtype), p)
    return x.mul_(mask) if inplace else x * mask
