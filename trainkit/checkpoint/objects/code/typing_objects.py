"""This module stores the user's type variables and `type` aliases."""

import contextlib
import keyword
import typing
from typing import Any

from trainkit.checkpoint.objects.code.namespaces import CodeReader, CodeWriter
from trainkit.checkpoint.objects.description import Malformed, Node, without_empty

_STARS: dict[type, str] = {typing.TypeVar: "", typing.TypeVarTuple: "*", typing.ParamSpec: "**"}


def reduce_named_type(value: Any) -> tuple[Any, ...] | None:
    """Return how to make a type variable or a `NewType` again, or None for anything else. Bounds are left out."""
    if type(value) in _STARS:
        return type(value), (value.__name__,)
    return (typing.NewType, (value.__name__, value.__supertype__)) if type(value) is typing.NewType else None


def describe_parameters(parameters: tuple[Any, ...]) -> list[str]:
    """Describe type parameters as they are written in brackets, such as "T" and "*Shape"."""
    return [_STARS.get(type(item), "") + item.__name__ for item in parameters]


def build_parameters(written: list[str]) -> tuple[Any, ...]:
    """Return new type variables for what `describe_parameters` gave."""
    kinds = {len(stars): kind for kind, stars in _STARS.items()}
    return tuple(kinds[word.count("*")](word.lstrip("*")) for word in written)


def is_alias(value: Any) -> bool:
    """Return whether a `type` statement made this value. Python 3.11 has none."""
    return type(value) is getattr(typing, "TypeAliasType", None)


def describe_alias(writer: CodeWriter, alias: Any, path: str) -> Node:
    """Describe a `type` alias by its name, its parameters and, if Python can work it out, its value."""
    parameters = describe_parameters(alias.__type_params__)
    values = []
    with contextlib.suppress(NameError, AttributeError, TypeError):  # it is written for a type checker alone
        values.append(alias.__value__)
    node = {"type": "alias", "name": alias.__name__, "parameters": parameters, "items": writer.items(values, path)}
    return without_empty(node)


def build_alias(reader: CodeReader, node: Node, number: int) -> Any:
    """Rebuild a `type` alias. Only the statement makes one whose value can come later, and so lead back to it."""
    name, parameters = node["name"], node.get("parameters", [])
    if not all(word.lstrip("*").isidentifier() and not keyword.iskeyword(word) for word in (name, *parameters)):
        raise Malformed("a type alias and its parameters have names")
    namespace: dict[str, Any] = {}
    exec(f"type {name}{'[' + ', '.join(parameters) + ']' if parameters else ''} = __stored_value__", namespace)
    if "items" in node:
        reader.deferred.append(lambda: namespace.update(__stored_value__=reader.value(node["items"][0])))
    return reader.remember(number, namespace[name])
