"""This module describes plain data: numbers, text, containers, arrays and tensors."""

import base64
import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from trainkit.checkpoint.objects.arrays import describe_order, is_storable
from trainkit.checkpoint.objects.description import Node, Packed, unstorable
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Device, Parameter, Size, Tensor
from trainkit.core.tied_array import TiedArray
from trainkit.nn.lazy import UninitializedParameter

Describe = Callable[[Any, Any, str], Node]  # (writer, object, path)


class Writer:
    """This turns values into a description and named arrays.

    In every method, `path` says where the value was found, for errors and for naming arrays.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.arrays: dict[str, NDArray] = {}
        self._array_names: dict[Hashable, str] = {}
        self._numbers: dict[Hashable, int] = {}
        self._held: list[Any] = []  # so that no id is used twice
        self._waiting: deque[tuple[Node, Describe, Any, str]] = deque()

    def write(self, roots: Mapping[str, Any]) -> Packed:
        """Describe the `roots` and everything that they hold."""
        try:
            described = {name: self.value(value, name) for name, value in roots.items()}
            while self._waiting:
                node, describe, value, path = self._waiting.popleft()
                node.update(describe(self, value, path))
        except RecursionError:
            raise unstorable(" or ".join(roots), "its tuples are nested too deeply", "Flatten them.") from None
        return Packed({"roots": described, "objects": self.nodes}, self.arrays)

    def refer(self, value: Any, path: str, describe: Describe, variant: Hashable = None) -> Any:
        """Give the object a number now and describe it later, so that cycles and long chains need no recursion."""
        key = id(value), variant
        if key not in self._numbers:
            self._numbers[key] = len(self.nodes)
            self.nodes.append({})
            self._held.append(value)
            self._waiting.append((self.nodes[-1], describe, value, path))
        return {"ref": self._numbers[key]}

    def seen(self, value: Any) -> Any:
        """Return a reference to the object if it has a number already, or else None."""
        return {"ref": self._numbers[id(value), None]} if (id(value), None) in self._numbers else None

    def value(self, value: Any, path: str) -> Any:
        """Describe one value. An object with an identity becomes a reference to its node."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind in (tuple, Size):
            return {"tuple" if kind is tuple else "size": self.items(value, path)}
        if kind in _CONTAINERS:
            return self.refer(value, path, _CONTAINERS[kind])
        if kind is frozenset:
            return {"frozenset": self.items(sorted(value, key=_sort_key), path)}
        if kind is bytes:
            return {"bytes": base64.b64encode(value).decode()}
        if kind in (np.ndarray, np.memmap, TiedArray) and is_storable(value.dtype):
            return self.array(value, path)
        if kind is np.str_:
            return str(value)
        if issubclass(kind, np.generic) and is_storable(value.dtype):
            return {"scalar": [value.dtype.name, self.value(value.item(), path)]}
        if issubclass(kind, np.dtype) and is_storable(value):
            return {"dtype": value.name}
        return self.other(value, path)

    def other(self, value: Any, path: str) -> Any:
        """Describe a value whose exact type is not plain. A container such as an OrderedDict becomes the plain one."""
        if isinstance(value, Tensor):
            return self.refer(value, path, describe_tensor)
        if isinstance(value, Device):
            return str(value)
        if isinstance(value, tuple):
            return self.value(tuple(value), path)
        for kind, describe in _CONTAINERS.items():
            if isinstance(value, kind):
                return self.refer(value, path, describe)
        kind_name = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
        remedy = (
            "A state holds numbers, text, bytes, numeric arrays, tensors, and lists, tuples, sets and dicts of them."
        )
        raise unstorable(path, f"it is {kind_name}", remedy)

    def items(self, values: Iterable[Any], path: str) -> list[Any]:
        """Describe the values as a list."""
        return [self.value(item, self.item_path(path, place)) for place, item in enumerate(values)]

    def entries(self, pairs: Iterable[tuple[Any, Any]], path: str) -> list[list[Any]]:
        """Describe the pairs as a list of [key, value]."""
        return [[self.value(key, path), self.value(item, self.item_path(path, key))] for key, item in pairs]

    def attributes(self, values: Mapping[str, Any], path: str) -> list[list[Any]]:
        """Describe the values as a list of [name, value]."""
        return [[name, self.value(item, f"{path}.{name}")] for name, item in values.items()]

    def item_path(self, path: str, key: Any) -> str:
        """Return the path of the item `key` in the container at `path`."""
        return f"{path}.{key if isinstance(key, str | int) else 'item'}"

    def array(self, array: NDArray, path: str) -> Any:
        """Describe an array by its name and memory order. Arrays that see the same memory get the same name."""
        name = self._array_names.get(memory_key(array))
        if name is None:
            name = wanted = self.array_name(path)
            while name in self.arrays:
                name = f"{wanted}#{len(self.arrays)}" if name == wanted else f"{name}#"
            self.add_array(name, array)
        order = describe_order(array)
        return {"array": [name] if order is None else [name, order]}

    def array_name(self, path: str) -> str:
        """Return the name to store the array at `path` under, if it is free."""
        return path

    def add_array(self, name: str, array: NDArray) -> None:
        """Store an array under `name`, in this machine's byte order."""
        self._array_names.setdefault(memory_key(array), name)
        self._held.append(array)
        self.arrays[name] = np.asarray(array) if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def memory_key(array: NDArray) -> Hashable:
    """Return a key that is equal for two arrays that see the same memory in the same way."""
    return (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype) if array.size else id(array)


def describe_tensor(writer: Writer, tensor: Tensor, path: str) -> Node:
    """Describe a tensor or a parameter by its data and `requires_grad`."""
    return {
        "type": "parameter" if isinstance(tensor, Parameter) else "tensor",
        "data": None if isinstance(tensor, UninitializedParameter) else writer.array(tensor.numpy(), path),
        "requires_grad": tensor.requires_grad and tensor.grad_fn is None,
    }


def _sort_key(item: Any) -> str:
    """Return a key that sorts a set in an order that does not depend on hashes or addresses."""
    if isinstance(item, tuple | frozenset):
        ranks = [_sort_key(part) for part in item]
        return str(ranks if isinstance(item, tuple) else sorted(ranks))
    text = getattr(item, "__qualname__", None) or repr(item)
    return f"{type(item).__name__} {'' if ' at 0x' in text else text}"


_CONTAINERS: dict[type, Describe] = {
    list: lambda writer, value, path: {"type": "list", "items": writer.items(value, path)},
    set: lambda writer, value, path: {"type": "set", "items": writer.items(sorted(value, key=_sort_key), path)},
    dict: lambda writer, value, path: {"type": "dict", "entries": writer.entries(value.items(), path)},
}
