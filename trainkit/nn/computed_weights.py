"""A weight under `weight_norm` or `spectral_norm` is computed from other tensors of its module, for each call.

The module's `reparametrized` holds plain settings and no code, so a checkpoint of it needs no trust.
"""

from typing import Any

import numpy as np

from trainkit.core.dtypes import float32
from trainkit.core.running_statistics import RunningUpdate, submit
from trainkit.core.tensor import Tensor
from trainkit.ops.normalization import normalize

_NO_UNBIASING = 2**62  # as a count of values, it makes n / (n - 1) exactly 1


def norms_along(weight: Tensor, dim: int | None) -> Tensor:
    """Return the norm of each slice along `dim`, in a shape that broadcasts. With None, return that of the whole."""
    if dim is None:
        return weight.norm()
    others = [axis for axis in range(weight.ndim) if axis != dim]
    return weight.norm(2, others, True) if others else weight.abs()


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """Return the weight in float32, with a row for each slice along `dim`."""
    return weight.to(float32).movedim(dim, 0).reshape(weight.shape[dim], -1)


def present_value(module: Any, name: str) -> Tensor:
    """Return a computed weight as it is outside a call."""
    if module.reparametrized[name]["by"] == "spectral_norm" and not vars(module).get("was_called"):
        return getattr(module, f"{name}_orig").detach()  # as in PyTorch, so that a script can still initialise it
    return computed(module, name, learn=False)


def begin_call(module: Any) -> None:
    """Give the module its computed weights for the length of a call."""
    vars(module).update({name: computed(module, name, module.training) for name in module.reparametrized})
    module.was_called = True


def end_call(module: Any) -> None:
    """Take the computed weights away again, since they hold on to the tape and would go out of date."""
    for name in module.reparametrized:
        vars(module).pop(name, None)


def computed(module: Any, name: str, learn: bool) -> Tensor:
    """Compute a weight. With `learn`, spectral normalisation first improves its singular vectors."""
    settings = module.reparametrized[name]
    if settings["by"] == "weight_norm":
        direction = getattr(module, f"{name}_v")
        return direction * (getattr(module, f"{name}_g") / norms_along(direction, settings["dim"]))
    weight, *stored = (getattr(module, f"{name}_{part}") for part in ("orig", "u", "v"))
    matrix, (left, right) = as_matrix(weight, settings["dim"]), (vector.to(float32).clone() for vector in stored)
    if learn:
        for _ in range(settings["n_power_iterations"]):  # sums of products, which autocast leaves in float32
            right = normalize((matrix.detach() * left.unsqueeze(1)).sum(0), dim=0, eps=settings["eps"])
            left = normalize((matrix.detach() * right).sum(1), dim=0, eps=settings["eps"])
        for vector, new in zip(stored, (left, right), strict=True):
            _replace_later(vector, new)
    return (weight / ((matrix * right).sum(1) * left).sum()).to(weight.dtype)


def _replace_later(buffer: Tensor, new: Tensor) -> None:
    """Set a buffer as BatchNorm's statistics are set, so that micro-batches and ranks all start from one value."""
    values = np.ascontiguousarray(new._values())
    submit(RunningUpdate(buffer, buffer, None, 1.0, (values, values), _NO_UNBIASING))
