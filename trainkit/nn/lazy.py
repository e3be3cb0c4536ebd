"""Lazy layers take their input size from the first batch, or from the weights that they load."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Concatenate, NoReturn, ParamSpec

from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.memory_limit import shapes_only
from trainkit.core.random import Generator, drawing_from, rng
from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import InputError, ShapeError
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.module import Module
from trainkit.support.arguments import checked
from trainkit.support.signatures import signature_of

Others = ParamSpec("Others")


class UninitializedParameter(Parameter):
    """This stands for a lazy layer's parameter. It becomes a `Parameter` in place, so an optimizer can hold it now."""

    def __init__(self) -> None:
        self.requires_grad = True

    @property
    def _array(self) -> NoReturn:  # type: ignore[override]
        """Reading the values is an error, as there are none yet."""
        raise InputError("a lazy layer has no parameters yet; run one batch through the model first")

    def is_floating_point(self) -> bool:
        """Return True, since it will hold floats."""
        return True

    def materialize(self, array: NDArray) -> None:
        """Turn into a `Parameter` that holds `array`."""
        self.__class__ = Parameter  # type: ignore[assignment]
        vars(self)["_array"] = array

    def __repr__(self) -> str:
        return "UninitializedParameter()"


class Lazy(Module):
    """This base makes a layer wait for its input size, and then turn into the eager class, the one that is not lazy.

    The eager class's `input_spec` says where an input has that size. A lazy class needs only a constructor:

        class LazyLinear(Lazy, Linear):
            @without_size(Linear.__init__)
            def __init__(self) -> None: ...

    The layer gets the weights that the eager one would have got, had it been built in its place.
    """

    input_spec: InputSpec

    def _defer(self, arguments: dict[str, Any]) -> None:
        """Check and keep the eager class's other arguments, and stand in for its parameters."""
        self._generator, self._arguments = copy.copy(rng()), arguments
        with shapes_only():
            template = self._build_eager(self._smallest_size())
        vars(self).update(vars(template))
        for name in template._own_parameters():
            vars(self)[name] = UninitializedParameter()

    def _smallest_size(self) -> int:
        return self._arguments.get(self.input_spec.multiple_of, 1)

    def _build_eager(self, size: int) -> Module:
        eager: Any = next(base for base in type(self).__mro__ if not issubclass(base, Lazy))
        return eager(size, **self._arguments)

    def _materialize(self, size: int) -> None:
        """Take the size and the tensors of an eager layer. Whatever the user has set since is kept."""
        with drawing_from(copy.copy(self._generator)):
            built = self._build_eager(size)
        del self._generator, self._arguments
        for name, parameter in built._own_parameters().items():
            if isinstance(held := vars(self).get(name), UninitializedParameter):
                held.materialize(parameter._array)
        vars(self).update(built._own_buffers())
        setattr(self, self.input_spec.size_argument, size)
        self.__class__ = type(built)  # type: ignore[assignment]

    def _expect(self, shapes: Mapping[str, Shape]) -> None:
        """Read the input size off the tensors that are about to be loaded, along an axis that grows with that size."""
        smallest = self._smallest_size()
        with shapes_only(), drawing_from(Generator()):
            small, large = self._build_eager(smallest)._own_state(), self._build_eager(2 * smallest)._own_state()
        for name, shape in shapes.items():
            if name not in small:  # the user has added it
                continue
            if len(shape) != (rank := small[name].ndim):
                raise ShapeError(f"these weights do not fit a lazy layer: its {name} has {rank} dims, got {shape}")
            for given, at_smallest, at_double in zip(shape, small[name].shape, large[name].shape, strict=True):
                if given and at_smallest != at_double:
                    self._materialize(given * smallest // at_smallest)
                    return

    def forward(self, x: Tensor, *options: Any, **named: Any) -> Tensor:
        self._materialize(self.input_spec.size_of(x, type(self).__name__))
        return self.forward(x, *options, **named)


def without_size(
    eager: Callable[Concatenate[Any, int, Others], None],
) -> Callable[[Any], Callable[Concatenate[Any, Others], None]]:
    """Return a decorator that makes an empty `__init__` take the `eager` one's arguments but for the first, the size.

    It is a decorator, and no plain assignment, because that is the form in which editors see the arguments.
    """
    own, _, *others = signature_of(eager).parameters.values()

    def __init__(self: Lazy, /, *args: Any, **kwargs: Any) -> None:
        self._defer(inspect.Signature(others).bind(*args, **kwargs).arguments)

    vars(__init__)["__signature__"] = inspect.Signature([own, *others])
    return lambda empty: checked(__init__)
