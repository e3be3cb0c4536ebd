"""A description is the JSON form of stored objects. This module reads one that anybody may have written.

A *value* is a JSON scalar, or a JSON object whose one key says what it is. Whatever has an identity is a
*node* in the flat list "objects", and the value {"ref": n} stands for it.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from trainkit.core.dtypes import NDArray
from trainkit.errors import InputError, brief, printable, suggestion

Node: TypeAlias = dict[str, Any]
Kind = TypeVar("Kind")


class Packed(NamedTuple):
    """This is the stored form of some objects: a description in JSON, and the arrays that it names."""

    description: dict[str, Any]
    arrays: dict[str, NDArray]


class Malformed(InputError):
    """A description breaks the format."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"the stored objects are malformed: {printable(problem[:300])}")


def unstorable(path: str, problem: str, remedy: str) -> InputError:
    """Return the error for a value that cannot be stored. `path` says where it was found."""
    return InputError(f"cannot store {path}: {problem}. {remedy}")


@contextlib.contextmanager
def errors_as_malformed() -> Iterator[None]:
    """Turn any unexpected error in this block into `Malformed`, as the description is then at fault."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise Malformed(f"{type(error).__name__}: {error}") from error


def expect(value: Any, kind: type[Kind]) -> Kind:
    """Return `value` if it has exactly this type, and raise `Malformed` otherwise."""
    if type(value) is not kind:
        raise Malformed(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def tag_of(value: Any) -> tuple[str, Any]:
    """Return a value's tag, which says what it is, and its content. A JSON scalar has the tag ""."""
    if value is None or type(value) in (bool, int, float, str):
        return "", value
    if len(expect(value, dict)) != 1 or "" in value:
        raise Malformed("a value must have one key")
    return next(iter(value.items()))


def named(node: Node, field: str) -> dict[str, Any]:
    """Return as a dict a field that lists [name, value] pairs. Pairs keep their order where a JSON object may not."""
    return {expect(name, str): value for name, value in (expect(p, list) for p in expect(node.get(field, []), list))}


def without_empty(node: Node) -> Node:
    """Return the node without its fields that are empty lists."""
    return {field: content for field, content in node.items() if content != []}


def tagged_in(content: Any) -> Iterator[tuple[str, Any]]:
    """Yield the tag and content of every tagged value in a field, however deep, without following references."""
    waiting = [content]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting += item
        elif isinstance(item, dict):
            yield tag_of(item)
            waiting += item.values()


class Graph:
    """This gives checked access to a description's nodes, and to its roots, which are the stored values by name."""

    def __init__(self, description: Any) -> None:
        self.roots: dict[str, Any] = expect(expect(description, dict).get("roots"), dict)
        self.nodes: list[Node] = expect(description.get("objects"), list)

    def node(self, number: Any) -> Node:
        """Return the node with this number."""
        if not 0 <= expect(number, int) < len(self.nodes):
            raise Malformed(f"there is no object {brief(number)}")
        return expect(self.nodes[number], dict)

    def behind(self, value: Any) -> Node:
        """Return the node that a value refers to, or an empty node if it is no reference."""
        tag, content = tag_of(value)
        return self.node(content) if tag == "ref" else {}

    def chosen(self, names: Iterable[str] | None) -> dict[str, Any]:
        """Return the roots with these names, or all of them for None."""
        names = list(self.roots if names is None else names)
        for name in names:
            if name not in self.roots:
                raise InputError(f"nothing named {brief(name)} is stored. {printable(suggestion(name, self.roots))}")
        return {name: self.roots[name] for name in names}

    def reachable(self, values: Iterable[Any]) -> dict[int, Node]:
        """Return all nodes that these values lead to, by number."""
        found: dict[int, Node] = {}
        waiting = list(values)
        while waiting:
            for tag, number in tagged_in(waiting.pop()):
                if tag == "ref" and expect(number, int) not in found:
                    found[number] = self.node(number)
                    waiting += found[number].values()
        return found
