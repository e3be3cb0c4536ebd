"""This module rebuilds stored objects as instances of classes that the program has named, and runs no stored code.

A stored class counts by its name alone: the program's class of that name takes its place, as it would for a pickle.
"""

import argparse
import collections
import pathlib
import types
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from trainkit.checkpoint.objects import components
from trainkit.checkpoint.objects.code import instances
from trainkit.checkpoint.objects.description import Graph, Node, errors_as_malformed, named, tag_of, tagged_in
from trainkit.checkpoint.objects.origins import library_name
from trainkit.checkpoint.objects.packing import BuiltInReader
from trainkit.checkpoint.objects.reader import Build, Parse
from trainkit.checkpoint.objects.trust import UntrustedCode, is_code, is_tangled
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Device
from trainkit.errors import brief

# Scripts keep their settings in these, and making one has no effect on anything else.
_ALWAYS_ALLOWED = argparse.Namespace, types.SimpleNamespace, collections.OrderedDict, type(pathlib.Path()), Device


def _not_allowed(what: str) -> UntrustedCode:
    return UntrustedCode(f"the file needs {what}, which safe_globals does not allow, so it comes with Python code")


def _allowed_class(reader: "_AllowingReader", node: Node, number: int) -> Any:
    return reader.named(node["name"], reader.own_classes)


def _allowed_component(reader: "_AllowingReader", node: Node, number: int) -> Any:
    if tag_of(node["class"])[0] != "builtin":
        if replaced := components.overrides(reader.value(node["class"]), named(node, "attributes")):
            raise _not_allowed(f"another {brief(replaced[0])} for one of its modules")
    elif is_code(node):
        raise _not_allowed("a changed built-in layer")
    return components.build_component(reader, node, number)


def _allowed_instance(reader: Any, node: Node, number: int) -> Any:
    maker = reader.value(node["class"] if "class" in node else node["call"])
    if not isinstance(maker, type) or not any(maker is item for item in reader.allowed):
        raise _not_allowed(f"a call of {brief(maker)}")
    return instances.build_instance(reader, node, number)


class _AllowingReader(BuiltInReader):
    tags: ClassVar[dict[str, Parse]] = BuiltInReader.tags | {
        "library": lambda reader, content: reader.named(".".join(content), reader.of_libraries)
    }
    types: ClassVar[dict[str, Build]] = BuiltInReader.types | {
        "class": _allowed_class,
        "module": _allowed_component,
        "component": _allowed_component,
        "object": _allowed_instance,
    }

    def __init__(self, graph: Graph, arrays: Mapping[str, NDArray], allowed: Iterable[Any]) -> None:
        super().__init__(graph, arrays)
        self.allowed = [*_ALWAYS_ALLOWED, *allowed]
        self.of_libraries = {".".join(name): item for item in self.allowed if (name := library_name(item))}
        own = {item for item in self.allowed if isinstance(item, type) and not library_name(item)}
        namesakes = collections.Counter(cls.__qualname__ for cls in own)  # of two, either could be the wrong one
        self.own_classes = {cls.__qualname__: cls for cls in own if namesakes[cls.__qualname__] == 1}

    def named(self, name: str, found: Mapping[str, Any]) -> Any:
        if name not in found:
            raise _not_allowed(brief(name))
        return found[name]


def unpack_allowed(description: Any, arrays: Mapping[str, NDArray], name: str, allowed: Iterable[Any]) -> Any:
    """Rebuild the root `name` from plain data, built-in components and the `allowed` classes and functions."""
    with errors_as_malformed():
        graph = Graph(description)
        graph.nodes = [{"type": "class", "name": n["name"]} if n["type"] == "class" else n for n in graph.nodes]
        root = graph.chosen([name])[name]
        nodes, reader = graph.reachable([root]), _AllowingReader(graph, arrays, allowed)
        kinds = {node["type"] for node in nodes.values()} - reader.types.keys()
        tags = {tag for tag, _ in tagged_in([root, *(part for node in nodes.values() for part in node.values())])}
        has_hooks = any(node.keys() & {"hooks", "pre_hooks"} for node in nodes.values())
        odd_tensors = any(is_code(node) for node in nodes.values() if node["type"] in ("tensor", "parameter"))
        if kinds or tags - reader.tags.keys() or has_hooks or odd_tensors or is_tangled(root, nodes):
            raise _not_allowed("a function, a hook or a cycle")
        return reader.value(root)
