"""These activation functions are composed of other ops. They compute in float32, and round their result once."""

from collections.abc import Callable
from typing import Annotated, Any

from trainkit.core.dtypes import DType, float32
from trainkit.core.tensor import Tensor
from trainkit.errors import ShapeError
from trainkit.ops.activation import hardtanh, softmax
from trainkit.ops.creation import rand
from trainkit.ops.declaration import public
from trainkit.ops.indexing import one_hot
from trainkit.ops.inputs import axis_of, float_input, floating
from trainkit.ops.pointwise import where
from trainkit.ops.views import in_place
from trainkit.support.arguments import Flag, Integer, NonNegative, Number, Positive, real

NonZero = Annotated[float, real("a number other than 0", lambda value: value != 0)]

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_SMALLEST_DRAW = 2.0**-25


def by_formula(input: Any, inplace: bool, formula: Callable[[Tensor], Tensor]) -> Tensor:
    """Return the formula's float32 result in the input's dtype. With `inplace`, overwrite the input."""
    x = floating(input)
    if inplace:  # the formula's ops save what they read, so they get a copy
        return in_place(x, lambda: formula(x.clone().to(float32)))
    return formula(x.to(float32)).to(x.dtype)


def _exponential_linear(x: Tensor, alpha: float, width: float = 1.0) -> Tensor:
    """Return x above 0, and alpha * (exp(x / width) - 1) elsewhere. Going by tanh keeps the digits of small values."""
    is_positive = x > 0
    half = (where(is_positive, 0.0, x) * (0.5 / width)).tanh()
    return where(is_positive, x, half * (2 * alpha) / (1 - half))


def _softplus(x: Tensor, beta: float = 1.0, limit: float = 20.0) -> Tensor:
    scaled = x * beta
    is_linear = scaled > limit
    return where(is_linear, x, where(is_linear, 0.0, scaled).exp().log1p() / beta)


def _hardsigmoid(x: Tensor) -> Tensor:
    return hardtanh(x + 3, 0.0, 6.0) / 6


@public("F")
def elu(input: Any, alpha: Number = 1.0, inplace: Flag = False) -> Tensor:
    """Keep positive values, and turn the others into alpha * (exp(input) - 1)."""
    return by_formula(input, inplace, lambda x: _exponential_linear(x, alpha))


@public("F")
def celu(input: Any, alpha: NonZero = 1.0, inplace: Flag = False) -> Tensor:
    """Keep positive values, and turn the others into alpha * (exp(input / alpha) - 1)."""
    return by_formula(input, inplace, lambda x: _exponential_linear(x, alpha, alpha))


@public("F")
def selu(input: Any, inplace: Flag = False) -> Tensor:
    """Return 1.0507 * elu(input, 1.6733), which keeps a mean of 0 and a variance of 1 (Klambauer et al., 2017)."""
    return by_formula(input, inplace, lambda x: _exponential_linear(x, SELU_ALPHA) * SELU_SCALE)


@public("F")
def softplus(input: Any, beta: NonZero = 1.0, threshold: Number = 20.0) -> Tensor:
    """Return log(1 + exp(beta * input)) / beta, or the input itself where beta * input is above `threshold`."""
    return by_formula(input, False, lambda x: _softplus(x, beta, threshold))


@public("F")
def logsigmoid(input: Any) -> Tensor:
    """Return log(sigmoid(input)), computed so that large values of either sign keep their precision."""
    return by_formula(input, False, lambda x: _softplus(x, -1.0))


@public("F")
def mish(input: Any, inplace: Flag = False) -> Tensor:
    """Return input * tanh(softplus(input))."""
    return by_formula(input, inplace, lambda x: x * _softplus(x).tanh())


@public("F")
def hardsigmoid(input: Any, inplace: Flag = False) -> Tensor:
    """Return input / 6 + 1 / 2, clamped between 0 and 1."""
    return by_formula(input, inplace, _hardsigmoid)


@public("F")
def hardswish(input: Any, inplace: Flag = False) -> Tensor:
    """Return input * hardsigmoid(input)."""
    return by_formula(input, inplace, lambda x: x * _hardsigmoid(x))


@public("F")
def softsign(input: Any) -> Tensor:
    """Return input / (1 + |input|)."""
    return by_formula(input, False, lambda x: x / (x.abs() + 1))


@public("F")
def tanhshrink(input: Any) -> Tensor:
    """Return input - tanh(input)."""
    return by_formula(input, False, lambda x: x - x.tanh())


@public("F")
def softshrink(input: Any, lambd: NonNegative = 0.5) -> Tensor:
    """Move each value towards 0 by `lambd`, and stop at 0."""
    return by_formula(input, False, lambda x: where(x.abs() <= lambd, 0.0, x - x.sign() * lambd))


@public("F")
def hardshrink(input: Any, lambd: Number = 0.5) -> Tensor:
    """Zero the values that are within `lambd` of 0."""
    return by_formula(input, False, lambda x: where(x.abs() <= lambd, 0.0, x))


@public("F")
def threshold(input: Any, threshold: Number, value: Number, inplace: Flag = False) -> Tensor:
    """Keep the values above `threshold`, and replace the others by `value`."""
    return by_formula(input, inplace, lambda x: where(x <= threshold, value, x))


@public("F")
def prelu(input: Any, weight: Tensor) -> Tensor:
    """Multiply the negative values of (N, C, ...) by `weight`, which holds one slope, or one for each channel."""
    x = float_input("PReLU", input)
    if weight.numel() != 1 and (weight.ndim != 1 or x.shape[1:2] != weight.shape):
        raise ShapeError(f"PReLU with {weight.numel()} slopes takes (N, {weight.numel()}, ...), got ", x.shape)
    slopes = weight.reshape(() if weight.numel() == 1 else (len(weight), *[1] * (x.ndim - 2)))
    return by_formula(x, False, lambda x: x * where(x > 0, 1.0, slopes))


@public("F")
def glu(input: Any, dim: Integer = -1) -> Tensor:
    """Cut the input in two along `dim`, and multiply the first half by the sigmoid of the second."""
    x = float_input("GLU", input)
    if not x.ndim or x.shape[axis_of(dim, x.ndim)] % 2:
        raise ShapeError(f"GLU halves dim {dim}, which needs an even size; got shape ", x.shape)
    values, gates = x.chunk(2, dim)
    return values * gates.sigmoid()


@public("F")
def softmin(input: Any, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    """Return softmax(-input), in which the lowest score gets the highest probability."""
    return softmax(-floating(input), dim, dtype)


@public("F")
def gumbel_softmax(logits: Any, tau: Positive = 1.0, hard: Flag = False, *, dim: Integer = -1) -> Tensor:
    """Draw a class along `dim` by its raw score, in a form that has a gradient (Jang et al., 2017).

    The lower `tau` is, the nearer the result is to one-hot. With `hard` it is one-hot, and keeps the soft gradient.
    """
    scores = float_input("gumbel_softmax", logits).to(float32)
    noise = -(-rand(scores.shape).clamp(min=_SMALLEST_DRAW).log()).log()
    soft = softmax((scores + noise) / tau, dim)
    if not hard:
        return soft
    return one_hot(soft.argmax(dim), soft.shape[dim]).movedim(-1, dim) + (soft - soft.detach())
