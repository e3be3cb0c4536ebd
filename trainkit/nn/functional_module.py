"""A plain function over a dict of tensors, as a module."""

from collections.abc import Callable, Mapping
from typing import Any

from trainkit.core.registry import register
from trainkit.core.tensor import Parameter, as_tensor
from trainkit.errors import InputError
from trainkit.nn.containers import ModuleDict
from trainkit.nn.module import Module


@register("container")
class Functional(Module):
    """Computes fn(params, x). `params` may nest dicts and lists, whose keys name the state_dict's entries.

    Its float tensors are trained. Those in `buffers`, such as running statistics, reach `fn` among them, untrained.
    """

    def __init__(
        self, fn: Callable[..., Any], params: Mapping[str, Any], buffers: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        if not callable(fn) or not isinstance(params, Mapping):
            raise InputError("Functional takes a function fn(params, x), then a dict of tensors")
        self._fn = fn
        self._paths = {**self._adopt(params, (), True), **self._adopt(buffers or {}, (), False)}

    def _adopt(self, value: Any, path: tuple[str, ...], trained: bool) -> Any:
        """Register the tensors, and return the same nesting with each one's dotted name in its place."""
        if isinstance(value, Mapping):
            return {key: self._adopt(item, (*path, *str(key).split(".")), trained) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._adopt(item, (*path, str(place)), trained) for place, item in enumerate(value)]
        holder: Module = self
        for name in path[:-1]:
            if name not in vars(holder):
                holder.add_module(name, ModuleDict())
            holder = vars(holder)[name]
        tensor = as_tensor(value)
        if trained and tensor.is_floating_point():
            holder.register_parameter(path[-1], tensor if isinstance(tensor, Parameter) else Parameter(tensor))
        else:
            holder.register_buffer(path[-1], tensor.detach())
        return ".".join(path)

    def _resolve(self, paths: Any) -> Any:
        if isinstance(paths, dict):
            return {key: self._resolve(item) for key, item in paths.items()}
        if isinstance(paths, list):
            return [self._resolve(item) for item in paths]
        found: Any = self
        for name in paths.split("."):
            found = vars(found)[name]
        return found

    def forward(self, *inputs: Any, **options: Any) -> Any:
        return self._fn(self._resolve(self._paths), *inputs, **options)

    def extra_repr(self) -> str:
        return getattr(self._fn, "__name__", "")
