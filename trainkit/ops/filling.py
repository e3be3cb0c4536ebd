"""These methods overwrite all of a tensor's values in place."""

from typing import Any

from trainkit.core.dtypes import as_array
from trainkit.core.random import Generator, rng
from trainkit.core.tensor import Tensor, wrap
from trainkit.core.writes import share_memory
from trainkit.kernels.layout import copy_into
from trainkit.kernels.memory import dry_run
from trainkit.ops.declaration import public
from trainkit.ops.views import is_plain_write, writable


@public("Tensor")
def copy_(target: Tensor, source: Any) -> Tensor:
    """Overwrite this tensor with `source`'s values, which are broadcast and converted to fit, and return it."""
    source = source if isinstance(source, Tensor) else wrap(as_array(source, target.dtype))
    if (
        source.shape == target.shape
        and is_plain_write(target, source)
        and not share_memory(source._array, target._array)
    ):
        copy_into(writable(target), source.numpy())
    else:
        target[...] = source
    return target


@public("Tensor")
def fill_(target: Tensor, value: Any) -> Tensor:
    """Set every value of this tensor to `value`, and return it."""
    if not dry_run.active:
        target[...] = value
    return target


@public("Tensor")
def zero_(target: Tensor) -> Tensor:
    """Set every value of this tensor to 0, and return it."""
    return fill_(target, 0)


@public("Tensor")
def uniform_(target: Tensor, low: float = 0.0, high: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill this tensor with numbers drawn uniformly between `low` and `high`, and return it."""
    return copy_(target, wrap((generator or rng()).uniform(float(low), float(high), target.shape)))


@public("Tensor")
def normal_(target: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill this tensor with numbers drawn from a normal distribution, and return it."""
    return copy_(target, wrap((generator or rng()).normal(float(mean), float(std), target.shape)))
