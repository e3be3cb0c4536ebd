"""Layers that take their input size from the first batch."""

import copy
from typing import Any, NoReturn

from trainkit.core.capacity import shapes_only
from trainkit.core.dtypes import NDArray
from trainkit.core.random import drawing_from, rng
from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import InputError
from trainkit.nn.module import Module


class UninitializedParameter(Parameter):
    """Becomes a `Parameter` in place, so that an optimizer can hold it beforehand."""

    _requires_grad = True

    def __init__(self) -> None:
        pass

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
        with drawing_from(copy.copy(self._generator)):
            built = vars(self._eager_class()(size, *self._arguments))
        del self._generator, self._arguments, built["training"]
        for name, value in built.items():
            held = vars(self).get(name)
            if isinstance(held, UninitializedParameter):
                held.materialize(value.array)
            elif not isinstance(held, Parameter):
                vars(self)[name] = value
        self.__class__ = self._eager_class()

    def forward(self, x: Tensor) -> Tensor:
        self._materialize(self._input_size(x))
        return self.forward(x)
