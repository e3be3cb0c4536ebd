"""PyTorch keeps a module's parts in the dicts `_modules`, `_parameters` and `_buffers`, and scripts reach for them."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any


class Parts(MutableMapping[str, Any]):
    """This shows one kind of a module's attributes as a dict. A change to it changes the module."""

    def __init__(self, module: Any, find: Callable[[], dict[str, Any]], add: Callable[[str, Any], None]) -> None:
        self._module, self._find, self._add = module, find, add

    def __getitem__(self, name: str) -> Any:
        found = self._find()
        is_empty_place = name in vars(self._module) and vars(self._module)[name] is None  # as a missing bias is
        return None if is_empty_place else found[name]

    def __contains__(self, name: object) -> bool:
        return name in self._find()

    def __setitem__(self, name: str, value: Any) -> None:
        self._add(name, value)

    def __delitem__(self, name: str) -> None:
        self[name]  # it raises the KeyError
        delattr(self._module, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._find())

    def __len__(self) -> int:
        return len(self._find())

    def __repr__(self) -> str:
        return repr(self._find())

    def keys(self) -> Any:
        return self._find().keys()

    def values(self) -> Any:
        return self._find().values()

    def items(self) -> Any:
        return self._find().items()


def parts_of(module: Any, name: str) -> Parts | None:
    """Return the dict that PyTorch's modules have under this name, or None for any other name."""
    if name == "_modules":
        return Parts(module, lambda: dict(module._children()), module.add_module)
    if name == "_parameters":
        return Parts(module, module._own_parameters, module.register_parameter)
    if name == "_buffers":
        persistence = module._buffer_names
        return Parts(
            module, module._own_buffers, lambda key, x: module.register_buffer(key, x, persistence.get(key, True))
        )
    return None
