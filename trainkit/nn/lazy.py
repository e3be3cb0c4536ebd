"""Layers that take their input size from the first batch."""

import copy
from collections.abc import Mapping
from typing import Any, NoReturn

from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.memory_limit import shapes_only
from trainkit.core.random import drawing_from, rng
from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import InputError, ShapeError
from trainkit.nn.module import Module
from trainkit.support.arguments import parameters_of


class UninitializedParameter(Parameter):
    """Becomes a `Parameter` in place, so that an optimizer can hold it beforehand."""

    def __init__(self) -> None:
        self.requires_grad = True

    @property
    def array(self) -> NoReturn:  # type: ignore[override]
        raise InputError("a lazy layer has no parameters yet; run one batch through the model first")

    def is_floating_point(self) -> bool:
        return True

    def materialize(self, array: NDArray) -> None:
        self.__class__ = Parameter  # type: ignore[assignment]
        vars(self)["array"] = array

    def __repr__(self) -> str:
        return "UninitializedParameter()"


def size_in(shapes: Mapping[str, Shape], name: str, rank: int, dim: int) -> int:
    """A size of the tensor of that name, or 0 if there is none."""
    if name in shapes and len(shapes[name]) != rank:
        raise ShapeError(f"these weights do not fit a lazy layer: its {name} has {rank} dims, got {shapes[name]}")
    return shapes[name][dim] if name in shapes else 0


class Lazy(Module):
    """Put it before the eager class among the bases. That class's first argument is the input size.

    The layer gets the weights that the eager one would have got, had it been built in its place.
    """

    def _defer(self, smallest_size: int, *arguments: Any) -> None:
        self._generator, self._arguments = copy.copy(rng()), arguments
        with shapes_only():
            template = self._eager_class()(smallest_size, *arguments)
        vars(self).update(vars(template))
        for name in template._own_parameters():
            vars(self)[name] = UninitializedParameter()

    @classmethod
    def _eager_class(cls) -> Any:
        return next(base for base in cls.__mro__ if not issubclass(base, Lazy))

    def _input_size(self, x: Tensor) -> int:
        raise NotImplementedError

    def _materialize(self, size: int) -> None:
        """Take the size and the tensors of an eager layer. Whatever the user has set since is kept."""
        eager = self._eager_class()
        with drawing_from(copy.copy(self._generator)):
            built = eager(size, *self._arguments)
        del self._generator, self._arguments
        for name, parameter in built._own_parameters().items():
            if isinstance(held := vars(self).get(name), UninitializedParameter):
                held.materialize(parameter.array)
        vars(self).update(built._own_buffers())
        setattr(self, next(iter(parameters_of(eager))), size)
        self.__class__ = eager

    def forward(self, x: Tensor, *options: Any, **named: Any) -> Tensor:
        self._materialize(self._input_size(x))
        return self.forward(x, *options, **named)
