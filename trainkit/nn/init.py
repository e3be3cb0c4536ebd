"""These functions fill a tensor in place and return it, with PyTorch's formulas and our own random numbers.

A weight of shape (out, in, *window) has a fan-in of in * window's size, and a fan-out of out * window's size.
"""

import math

import numpy as np

from trainkit.core.random import Generator, rng
from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError, ShapeError, suggestion

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "identity_filters_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4} | dict.fromkeys(
    ("linear", "sigmoid", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"), 1.0
)
_MOST_REDRAWS = 10_000


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor on initial weights that suits an activation. `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        return math.sqrt(2 / (1 + slope * slope))
    if nonlinearity not in _GAINS:
        raise InputError(f"no gain is known for {nonlinearity!r}. {suggestion(nonlinearity, [*_GAINS, 'leaky_relu'])}")
    return _GAINS[nonlinearity]


@no_grad()
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill the tensor with values drawn evenly from a to b."""
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill the tensor with values from a normal distribution."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Fill the tensor with normal values, which are drawn again while they are outside [a, b]."""
    if not a < b:
        raise InputError(f"trunc_normal_ needs a below b, got {a} and {b}")
    own, values = (generator or rng()).spawn(), np.empty(tensor.numel(), np.float32)
    outside = np.arange(values.size)
    for _ in range(_MOST_REDRAWS):
        values[outside] = own.normal(mean, std, outside.size)
        outside = outside[(values[outside] < a) | (values[outside] > b)]
        if not outside.size:
            return tensor.copy_(values.reshape(tensor.shape))
    raise InputError(f"trunc_normal_: hardly any values fall in [{a}, {b}]; move the bounds nearer to the mean")


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill the tensor with `val`."""
    return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill the tensor with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill the tensor with ones."""
    return constant_(tensor, 1)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with ones on its diagonal and zeros elsewhere."""
    rows, columns = tensor.shape
    return tensor.copy_(np.eye(rows, columns, dtype=np.float32))


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's weight so that it passes on as many of each group's input channels as it can, unchanged."""
    if tensor.ndim not in (3, 4, 5) or groups < 1 or len(tensor) % groups:
        raise ShapeError(f"dirac_ takes the weight of a convolution with {groups} groups, got shape {tensor.shape}")
    identity = np.tile(np.eye(len(tensor) // groups, tensor.shape[1], dtype=np.float32), (groups, 1))
    tensor.zero_()[(..., *(size // 2 for size in tensor.shape[2:]))] = identity
    return tensor


@no_grad()
def identity_filters_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution's first filters pass on its input, as `dirac_` does, and leave the others as they are.

    `dirac_` sets those others to zero, where a ReLU would keep them for good.
    """
    if tensor.ndim not in (3, 4, 5) or groups < 1 or len(tensor) % groups:
        raise ShapeError(
            f"identity_filters_ takes the weight of a convolution with {groups} groups, got shape {tensor.shape}"
        )
    filters = len(tensor) // groups
    for first in range(0, len(tensor), filters):
        dirac_(tensor[first : first + min(filters, tensor.shape[1])])
    return tensor


@no_grad()
def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None) -> Tensor:
    """Fill a matrix with normal values, and zero the share `sparsity` of each column (Martens, 2010)."""
    if tensor.ndim != 2:
        raise ShapeError(f"sparse_ takes a matrix, got shape {tensor.shape}")
    own = (generator or rng()).spawn()
    ranks = np.argsort(own.random(tensor.shape), axis=0, kind="stable")
    return normal_(tensor, 0, std, own).masked_fill_(ranks < math.ceil(sparsity * len(tensor)), 0)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill the tensor with orthonormal rows, or columns if there are fewer, times `gain`.

    It uses Gram-Schmidt, because LAPACK's bits vary by CPU.
    """
    rows, columns = len(tensor), _fans(tensor)["fan_in"]
    basis = Tensor((generator or rng()).normal(size=(min(rows, columns), max(rows, columns))))
    for i, row in enumerate(basis):
        for _ in range(2):  # the second pass removes what rounding left of the first
            row -= (basis[:i] @ row) @ basis[:i]
        row /= row.norm()
    return tensor.copy_((basis if rows <= columns else basis.t()).reshape(tensor.shape) * gain)


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise ShapeError(f"fan-in and fan-out need two dims or more, got shape {tensor.shape}; fill a bias with zeros_")
    window = math.prod(tensor.shape[2:])
    return {"fan_in": tensor.shape[1] * window or 1, "fan_out": tensor.shape[0] * window or 1}


def _xavier_deviation(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_deviation(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise InputError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(_fans(tensor)[mode])


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill a weight with uniform values within gain * sqrt(6 / (fan-in + fan-out))."""
    bound = math.sqrt(3) * _xavier_deviation(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill a weight with normal values whose deviation is gain * sqrt(2 / (fan-in + fan-out))."""
    return normal_(tensor, 0, _xavier_deviation(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill a weight with uniform values within gain * sqrt(3 / fan). `a` is leaky_relu's slope, for the gain."""
    bound = math.sqrt(3) * _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill a weight with normal values whose deviation is gain / sqrt(fan). `a` is leaky_relu's slope, for the gain."""
    return normal_(tensor, 0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)
