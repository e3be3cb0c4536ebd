"""`Tensor`'s operators, its in-place methods and its conversions."""

from collections.abc import Callable
from typing import Any

from trainkit.core import dtypes
from trainkit.core.random import Generator, rng
from trainkit.core.tensor import Tensor, as_tensor, wrap
from trainkit.core.writes import share_memory
from trainkit.kernels.layout import copy_into
from trainkit.kernels.memory import dry_run
from trainkit.ops import activation, arithmetic, creation, indexing, linear, pointwise, shape
from trainkit.ops import autograd as autograd
from trainkit.ops import reduction as reduction
from trainkit.ops.inputs import method
from trainkit.ops.views import in_place, is_plain_write, writable

_BINARY = {
    "add": arithmetic.add,
    "sub": arithmetic.sub,
    "mul": arithmetic.mul,
    "truediv": arithmetic.div,
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.remainder,
    "pow": pointwise.pow,
    "and": arithmetic.bitwise_and,
    "or": arithmetic.bitwise_or,
    "xor": arithmetic.bitwise_xor,
}
_WITH_IN_PLACE_FORM = (
    *(arithmetic.add, arithmetic.sub, arithmetic.mul, arithmetic.div, arithmetic.neg),
    *(pointwise.pow, pointwise.clamp, pointwise.exp, pointwise.log, pointwise.sqrt, pointwise.abs),
    *(pointwise.masked_fill, activation.relu, activation.tanh, activation.sigmoid),
)
_CONVERSIONS = {
    "float": dtypes.float32,
    "half": dtypes.float16,
    "bfloat16": dtypes.bfloat16,
    "long": dtypes.int64,
    "int": dtypes.int32,
    "byte": dtypes.uint8,
    "bool": dtypes.boolean,
}


@method
def copy_(target: Tensor, source: Any) -> Tensor:
    source = as_tensor(source)
    if (
        source.shape == target.shape
        and is_plain_write(target, source)
        and not share_memory(source._array, target._array)
    ):
        copy_into(writable(target), source.numpy())
    else:
        target[...] = source
    return target


@method
def fill_(target: Tensor, value: Any) -> Tensor:
    if not dry_run.active:
        target[...] = value
    return target


@method
def zero_(target: Tensor) -> Tensor:
    return fill_(target, 0)


@method
def uniform_(target: Tensor, low: float = 0.0, high: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    return copy_(target, wrap((generator or rng()).uniform(low, high, target.shape)))


@method
def normal_(target: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    return copy_(target, wrap((generator or rng()).normal(mean, std, target.shape)))


def _in_place_form(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda target, *args, **kwargs: in_place(target, lambda: function(target, *args, **kwargs))


def _reflected(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda tensor, other: function(other, tensor)


def _comparison(function: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda tensor, other: NotImplemented if other is None or isinstance(other, str) else function(tensor, other)


def _new(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda tensor, *args, dtype=None, **options: make(*args, dtype=dtype or tensor.dtype, **options)


_MEMBERS: dict[str, Any] = {
    **{f"__{name}__": function for name, function in _BINARY.items()},
    **{f"__r{name}__": _reflected(function) for name, function in _BINARY.items()},
    **{f"__i{name}__": _in_place_form(function) for name, function in _BINARY.items()},
    **{f"__{name}__": _comparison(getattr(arithmetic, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"{function.__name__}_": _in_place_form(function) for function in _WITH_IN_PLACE_FORM},
    **{name: lambda tensor, dtype=dtype: tensor.to(dtype) for name, dtype in _CONVERSIONS.items()},
    **{f"new_{make.__name__}": _new(make) for make in (creation.zeros, creation.ones, creation.full, creation.tensor)},
    "__matmul__": linear.matmul,
    "__rmatmul__": _reflected(linear.matmul),
    "__neg__": arithmetic.neg,
    "__pos__": lambda tensor: tensor,
    "__abs__": pointwise.abs,
    "__invert__": arithmetic.bitwise_not,
    "__getitem__": indexing.getitem,
    "__setitem__": indexing.setitem,
    "T": property(lambda tensor: shape.permute(tensor, range(tensor.ndim)[::-1])),
    "mT": property(lambda tensor: shape.transpose(tensor, -2, -1)),
    "clip": pointwise.clamp,
    "clamp_min": lambda tensor, min: pointwise.clamp(tensor, min=min),
    "clamp_max": lambda tensor, max: pointwise.clamp(tensor, max=max),
    "where": lambda tensor, condition, other: pointwise.where(condition, tensor, other),
    "reshape_as": lambda tensor, other: shape.reshape(tensor, other.shape),
    "type": arithmetic.to,
    "type_as": arithmetic.to,
    "cpu": lambda tensor: tensor,
}
for _name, _member in _MEMBERS.items():
    setattr(Tensor, _name, _member)
