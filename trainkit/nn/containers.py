"""Containers are modules that hold other modules, or parameters, in order or by name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from trainkit.core import observers
from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import ShapeError
from trainkit.nn.functional_module import Functional
from trainkit.nn.fusion import Join, Row, fusable_kinds, is_plain, next_step
from trainkit.nn.module import Module
from trainkit.nn.reshaping import Identity
from trainkit.nn.sequence import OutputAndMore, output_of
from trainkit.support.registry import kind_of, register

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Residual", "Sequential"]


class _Container(Module):
    """The entries of a container are those of its attributes that are of its `_kind`: modules or parameters."""

    _kind: type = Module

    def _as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, self._kind)}

    def __len__(self) -> int:
        return len(self._as_dict())


class _Listing(_Container):
    """This container works as a list does, and names its entries by their places."""

    def _put(self, name: str, item: Any) -> None:
        if item is None:  # it would not count as an entry, and every later one would move up
            raise TypeError(f"{type(self).__name__} holds modules, got None; use nn.Identity() to fill a place")
        self.add_module(name, item)

    def _refill(self, items: list[Any]) -> None:
        checked = self._part([(str(place), item) for place, item in enumerate(items)])
        for name in self._as_dict():
            delattr(self, name)
        self.extend(checked)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._as_dict().values())

    def __getitem__(self, index: Any) -> Any:
        found = list(self._as_dict().items())[index]
        return self._part(found) if isinstance(index, slice) else found[1]

    def _part(self, entries: list[tuple[str, Any]]) -> "_Listing":
        items = [item for _, item in entries]
        return ParameterList(items) if self._kind is Parameter else ModuleList(items)

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(list(self._as_dict())[index], item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._refill(items)

    def __iadd__(self, items: Iterable[Any]) -> Self:
        return self.extend(items)

    def append(self, item: Any) -> Self:
        """Add an entry at the end."""
        return self.extend([item])

    def extend(self, items: Iterable[Any]) -> Self:
        """Add several entries at the end."""
        place = len(self)
        for item in list(items):
            while str(place) in vars(self):
                place += 1
            self._put(str(place), item)
        return self

    def insert(self, index: int, item: Any) -> Self:
        """Put an entry before the one at `index`. All entries are then named by their new places."""
        items = list(self)
        items.insert(index, item)
        self._refill(items)
        return self

    def pop(self, index: int = -1) -> Any:
        """Take out the entry at `index` and return it. The others are then named by their new places."""
        item = self[index]
        del self[index]
        return item


@register("layer")
class Sequential(_Listing):
    """Runs its layers one after another. Takes them as arguments, or as one dict by name."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            for name, layer in layers[0].items():
                self._put(name, layer)
        else:
            self.extend(layers)

    def _part(self, entries: list[tuple[str, Any]]) -> "Sequential":
        return Sequential(dict(entries))

    def __add__(self, other: "Sequential") -> "Sequential":
        return Sequential(*self, *other)

    def forward(self, x: Any) -> Any:
        return run_row(self._children(), x)


def run_children(module: Module, names: Iterable[str | Join], x: Any) -> Any:
    """Run the children of those names as a `Sequential` would, for a model whose keys allow none."""
    return run_row([(name, getattr(module, name)) if isinstance(name, str) else ("", name) for name in names], x)


def run_and_join(module: Module, name: str, x: Any, join: Join) -> Tensor:
    """Run the child of that name, then the join, which a `Sequential`'s last layers may take into their kernel."""
    child = getattr(module, name)
    if type(child) is not Sequential or observers.active or not is_plain(child):
        return join(child(x))
    return run_row([*((f"{name}.{inner}", layer) for inner, layer in child._children()), ("", join)], x)


def input_for(kind: Any, result: Any) -> Any:
    """Return what a layer of this class gets of the last one's result. Only the user's own can want a state too."""
    takes_a_tensor = kind_of(kind) == "layer" and kind not in (Sequential, Functional, Identity)
    return output_of(result) if takes_a_tensor else result


def run_row(row: Row, x: Any) -> Any:
    """Give each layer the result of the one before it, and return the last result. Neighbours may run fused."""
    kinds, place = fusable_kinds(row), 0
    while place < len(row):
        if type(x) is OutputAndMore:
            x = input_for(type(row[place][1]), x)
        leader, epilogue, place = next_step(row, kinds, place, x)
        name, layer = row[leader]
        try:
            x = layer(x) if epilogue is None else layer._forward_with(x, epilogue)
        except ShapeError as error:
            if name:  # the place, and not the module, names a layer that is used twice
                vars(error).pop("_module_id", None)
                error.inside(name)
            raise
    return x


@register("layer")
class Residual(Module):
    """Computes layers(x) + shortcut(x). Each is a module or a list of them, and the shortcut defaults to x."""

    def __init__(self, layers: Any, shortcut: Any = None) -> None:
        super().__init__()
        self.layers = layers if isinstance(layers, Module) else Sequential(*layers)
        self.shortcut = shortcut if isinstance(shortcut, Module | None) else Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        skipped = x if self.shortcut is None else self.shortcut(x)
        if self.join is not Residual.join:  # a kernel can only add, and a subclass may join in another way
            return self.join(self.layers(x), skipped)
        return run_and_join(self, "layers", x, Join(self.join, lambda: skipped))

    @staticmethod
    def join(main: Tensor, skipped: Tensor) -> Tensor:
        """Add the outputs of the layers and of the shortcut, which must have the same shape."""
        main, skipped = output_of(main), output_of(skipped)
        if main.shape != skipped.shape:
            raise ShapeError(
                f"Residual cannot add its layers' output, {main.shape}, to its shortcut's, {skipped.shape}; "
                "pad the layers, or give a shortcut that matches, such as a 1 x 1 Conv2d"
            )
        return main + skipped


@register("container")
class ModuleList(_Listing):
    """Holds modules as a list does, so that they count as the model's."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())


class _OfParameters(Module):
    _kind: type = Parameter

    def _put(self, name: str, item: Any) -> None:
        self.register_parameter(name, item if isinstance(item, Parameter) else Parameter(item))


@register("container")
class ParameterList(_OfParameters, _Listing):
    """Holds tensors as a list does, so that they count as the model's parameters."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(values or ())


class _Named(_Container):
    """This container works as a dict does."""

    def _put(self, name: str, item: Any) -> None:
        self.add_module(name, item)

    def __getitem__(self, key: str) -> Any:
        return self._as_dict()[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._as_dict())

    def keys(self) -> Iterable[str]:
        """Return the entries' names."""
        return self._as_dict().keys()

    def values(self) -> Iterable[Any]:
        """Return the entries."""
        return self._as_dict().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Return each entry with its name."""
        return self._as_dict().items()

    def update(self, items: Any) -> None:
        """Add or replace entries from a dict, or from pairs of a name and an entry."""
        for key, item in dict(items).items():
            self[key] = item

    def pop(self, key: str) -> Any:
        """Take out the entry of that name and return it."""
        item = self[key]
        delattr(self, key)
        return item

    def clear(self) -> None:
        """Take out every entry."""
        for key in self:
            delattr(self, key)


@register("container")
class ModuleDict(_Named):
    """Holds modules as a dict does, so that they count as the model's."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(modules or {})


@register("container")
class ParameterDict(_OfParameters, _Named):
    """Holds tensors as a dict does, so that they count as the model's parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or {})
