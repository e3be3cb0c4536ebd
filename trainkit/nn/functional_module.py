"""`Functional` makes a module of a plain function over a dict of tensors."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

from trainkit.core.tensor import Parameter, as_tensor
from trainkit.errors import InputError
from trainkit.nn.module import Module
from trainkit.support.registry import register
from trainkit.support.signatures import signature_of

__all__ = ["Functional"]


@register("container")
class TensorGroup(Module):
    """Holds one level of a `Functional`'s nesting. Unlike a ModuleDict, it leaves "keys" and "values" free as names."""


@register("container")
class Functional(Module):
    """Computes fn(params, x). `params` may nest dicts and lists, whose keys name the state_dict's entries.

    Its float tensors are trained. Those in `buffers`, such as running statistics, reach `fn` among them, untrained.
    If `fn` has an argument named `training`, it gets the module's mode.
    """

    def __init__(
        self, fn: Callable[..., Any], params: Mapping[str, Any], buffers: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        if not callable(fn) or not isinstance(params, Mapping):
            raise InputError("Functional takes a function fn(params, x), then a dict of tensors")
        self._fn, self._takes_mode = fn, "training" in signature_of(fn).parameters
        self._paths = _merged(self._adopt(params, (), True, {}), self._adopt(buffers or {}, (), False, {}))

    def _adopt(self, value: Any, path: tuple[str, ...], trained: bool, adopted: dict[int, Parameter]) -> Any:
        """Register the tensors, and return the same nesting with each one's dotted name in its place."""
        if value is None:
            return None
        if isinstance(value, Mapping):
            return {
                key: self._adopt(item, (*path, *str(key).split(".")), trained, adopted) for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._adopt(item, (*path, str(place)), trained, adopted) for place, item in enumerate(value)]
        holder: Any = self
        for name in path[:-1]:
            if name not in vars(holder):
                holder.add_module(name, TensorGroup())
            holder = vars(holder)[name]
            if not isinstance(holder, Module):
                break
        if not isinstance(holder, Module) or path[-1] in vars(holder):
            raise InputError(f"Functional: the name {'.'.join(path)!r} is taken; give each tensor a name of its own")
        tensor = as_tensor(value)
        if trained and tensor.is_floating_point():
            # A tensor that is given twice is one parameter: tied weights.
            parameter = tensor if isinstance(tensor, Parameter) else Parameter(tensor)
            holder.register_parameter(path[-1], adopted.setdefault(id(value), parameter))
        else:
            holder.register_buffer(path[-1], tensor.detach())
        return ".".join(path)

    def _resolve(self, paths: Any) -> Any:
        if paths is None:
            return None
        if isinstance(paths, dict):
            return {key: self._resolve(item) for key, item in paths.items()}
        if isinstance(paths, list):
            return [self._resolve(item) for item in paths]
        found: Any = self
        for name in paths.split("."):
            found = vars(found)[name]
        return found

    def forward(self, *inputs: Any, **options: Any) -> Any:
        mode = {"training": self.training} if self._takes_mode else {}
        return self._fn(self._resolve(self._paths), *inputs, **(mode | options))

    def extra_repr(self) -> str:
        """Return the function's name, for the module's repr."""
        return getattr(self._fn, "__name__", "")


def _merged(first: Any, second: Any) -> Any:
    """Join two nestings into one that has the names of both."""
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: _merged(first.get(key), second.get(key)) for key in first | second}
    if isinstance(first, list) and isinstance(second, list):
        return [_merged(*pair) for pair in itertools.zip_longest(first, second)]
    return second if first is None else first
