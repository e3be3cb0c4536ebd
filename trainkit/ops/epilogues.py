"""These functions put tensors into an `Epilogue`, which is what a product's kernel does for the layers after it.

Of its steps, only the rectifier has a gradient. The others are for passes that record nothing.
"""

from collections.abc import Sequence
from typing import Any

from trainkit.core import observers
from trainkit.core.dtypes import float32
from trainkit.core.precision import product_dtype
from trainkit.core.tape import is_grad_enabled
from trainkit.core.tensor import Tensor
from trainkit.kernels.epilogue import BARE, RELU, RELU6, Epilogue, Rectifier, leaky, scales_of
from trainkit.kernels.layout import canonical_order, in_order
from trainkit.ops.inputs import dense_floats

__all__ = ["BARE", "RELU", "RELU6", "Epilogue", "Rectifier", "leaky"]


def is_unrecorded(*tensors: Tensor | None) -> bool:
    """Return whether neither the tape nor an observer would learn of an op on these tensors."""
    if observers.active:
        return False
    return not (is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors))


def multiplies_in_float32(x: Tensor, weight: Tensor) -> bool:
    """Return whether a product's result will be float32, so that no rounding lies between it and the next layer."""
    return product_dtype(x._array, weight._array) == float32


def stored_norm(tensors: Sequence[Tensor | None], eps: float, channels: int) -> Epilogue | None:
    """Return the epilogue that does what `batch_norm` does with this running mean and variance, weight and bias.

    There is none if they do not fit the channels, so that the layer itself can say what is wrong.
    """
    arrays: list[Any] = []
    for tensor in tensors:
        if tensor is not None and tensor._array.shape != (channels,):
            return None
        arrays.append(None if tensor is None else dense_floats(tensor._values()))
    means, variances, weights, shifts = arrays
    return Epilogue(None, means, scales_of(variances, weights, eps), shifts)


def with_residual(epilogue: Epilogue, residual: Tensor) -> Epilogue:
    """Return the epilogue that also adds a float32 tensor of the product's own shape, (N, C) or (N, C, H, W)."""
    return epilogue._replace(residual=in_order(residual._values(), canonical_order(residual.ndim)))
