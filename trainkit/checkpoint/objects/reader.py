"""This module rebuilds plain data. Nothing here imports or calls anything that a description names."""

import base64
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from trainkit.checkpoint.objects.arrays import DTYPES, copy_in_order
from trainkit.checkpoint.objects.description import Graph, Malformed, Node, expect, named, tag_of, tagged_in
from trainkit.core import dtypes
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Parameter, Size, Tensor
from trainkit.errors import brief
from trainkit.nn.lazy import UninitializedParameter

Build = Callable[[Any, Node, int], Any]  # (reader, node, its number)
Parse = Callable[[Any, Any], Any]  # (reader, a tagged value's content)


def _scalar(reader: "Reader", content: Any) -> Any:
    dtype, number = DTYPES[content[0]], reader.value(content[1])
    if type(number) not in (bool, int, float):
        raise Malformed("a scalar must be a number")
    with np.errstate(all="ignore"):
        return dtype.type(number)


def _list(reader: "Reader", node: Node, number: int) -> Any:
    built = reader.remember(number, [])
    built.extend(reader.items(node["items"]))
    return built


def _set(reader: "Reader", node: Node, number: int) -> Any:
    built = reader.remember(number, set())
    built.update(reader.keys(node["items"]))
    return built


def _dict(reader: "Reader", node: Node, number: int) -> Any:
    built = reader.remember(number, {})
    built.update(reader.entries(node["entries"]))
    return built


def build_tensor(reader: "Reader", node: Node, number: int) -> Any:
    """Rebuild a tensor or a parameter from its data and `requires_grad`."""
    tensor: Tensor
    if node["data"] is None and node["type"] == "parameter":
        tensor = UninitializedParameter()
    else:
        tensor = object.__new__(Parameter if node["type"] == "parameter" else Tensor)
        tensor.array = expect(reader.value(node["data"]), np.ndarray)
        if tensor.dtype not in dtypes.ALL:
            raise Malformed(f"a tensor cannot hold {tensor.dtype}")
    tensor.requires_grad = expect(node["requires_grad"], bool)
    return reader.remember(number, tensor)


class Reader:
    """This rebuilds values by two tables: `tags` for values and `types` for nodes.

    What is in neither cannot be rebuilt. Subclasses add to them.
    """

    trusted = False
    tags: ClassVar[dict[str, Parse]] = {
        "": lambda reader, content: content,
        "ref": lambda reader, content: reader.object(content),
        "float": lambda reader, content: float(expect(content, str)),
        "tuple": lambda reader, content: tuple(reader.items(content)),
        "size": lambda reader, content: Size(expect(length, int) for length in content),
        "frozenset": lambda reader, content: frozenset(reader.keys(content)),
        "bytes": lambda reader, content: base64.b64decode(expect(content, str), validate=True),
        "dtype": lambda reader, content: DTYPES[content],
        "scalar": _scalar,
        "array": lambda reader, content: reader.array(*expect(content, list)),
    }
    types: ClassVar[dict[str, Build]] = {
        "list": _list,
        "set": _set,
        "dict": _dict,
        "tensor": build_tensor,
        "parameter": build_tensor,
    }

    def __init__(self, graph: Graph, arrays: Mapping[str, NDArray]) -> None:
        self.graph, self._stored = graph, arrays
        self.built: dict[int, Any] = {}
        self._arrays: dict[str, NDArray] = {}

    def value(self, value: Any) -> Any:
        """Rebuild one value of the description."""
        tag, content = tag_of(value)
        if tag not in self.tags:
            raise Malformed(f"a value of kind {brief(tag)} does not belong here")
        return self.tags[tag](self, content)

    def object(self, number: Any) -> Any:
        """Rebuild the node with this number. Every reference to it gets the same object."""
        node = self.graph.node(number)
        if number in self.built:
            return self.built[number]
        if node["type"] not in self.types:
            raise Malformed(f"an object of type {brief(node['type'])} does not belong here")
        return self.types[node["type"]](self, node, number)

    def remember(self, number: int, built: Any) -> Any:
        """Record and return the object of a node. Call this before reading what it holds, which may lead back to it."""
        self.built[number] = built
        return built

    def items(self, values: Any) -> list[Any]:
        """Rebuild a list of values."""
        return [self.value(item) for item in expect(values, list)]

    def keys(self, values: Any) -> list[Any]:
        """Rebuild a list of values that are to be hashed, as a dict's keys or a set's members."""
        keys = self.items(values)
        if not all(type(key) is str for key in keys):
            if any(tag == "ref" for tag, _ in tagged_in(values)):
                self.finish_deferred()
            if len(set(map(hash, keys))) < len(keys) - 1000:  # filling a table with these takes quadratic time
                raise Malformed("too many keys have the same hash")
        return keys

    def entries(self, pairs: Any) -> list[tuple[Any, Any]]:
        """Rebuild a list of [key, value] pairs."""
        keys = self.keys([expect(pair, list)[0] for pair in expect(pairs, list)])
        return list(zip(keys, self.items([item for _, item in pairs]), strict=True))

    def attributes(self, node: Node, field: str = "attributes") -> dict[str, Any]:
        """Rebuild a node's field of [name, value] pairs, as a dict."""
        return {name: self.value(value) for name, value in named(node, field).items()}

    def array(self, name: Any, order: Any = None) -> NDArray:
        """Return a copy of a stored array. There is one for each name, so what shared memory shares it again."""
        if expect(name, str) not in self._arrays:
            if name not in self._stored:
                raise Malformed(f"the array {brief(name)} is missing")
            self._arrays[name] = copy_in_order(self._stored[name], order)
        return self._arrays[name]

    def finish_deferred(self) -> None:
        """Finish what was put off, because stored code may be about to run."""
