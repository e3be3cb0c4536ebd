"""This module stores objects of the user's classes and of libraries, through the protocol that `copy` uses."""

import ast
import copyreg
import enum
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from trainkit.checkpoint.objects.code.namespaces import CodeReader, CodeWriter
from trainkit.checkpoint.objects.description import Node, unstorable, without_empty
from trainkit.checkpoint.objects.origins import is_ours, is_users, library_name, public_name
from trainkit.core import tape

REMEDY = "Create it where it is used, or leave it out with a __getstate__ method on the object that holds it."

_REDUCERS: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    property: lambda value: (property, (value.fget, value.fset, value.fdel)),
    staticmethod: lambda value: (staticmethod, (value.__func__,)),
    classmethod: lambda value: (classmethod, (value.__func__,)),
    functools.cached_property: lambda value: (functools.cached_property, (value.func,)),
    types.MappingProxyType: lambda value: (types.MappingProxyType, (dict(value),)),
    np.ndarray: lambda value: (np.array, (value.tolist(), value.dtype)),  # text, objects, records, complex numbers
}
if sys.version_info >= (3, 14):  # from then on, only a counter's repr tells where it stands
    _REDUCERS[itertools.count] = lambda value: (itertools.count, _numbers_in_repr(value))


def _numbers_in_repr(counter: Any) -> tuple[Any, ...]:
    return tuple(ast.literal_eval(number) for number in repr(counter).removeprefix("count(")[:-1].split(", "))


def reduce(value: Any, path: str) -> Any:
    """Return how to make `value` again, as `__reduce__` does: a tuple, or the name of a library's single instance."""
    cls = type(value)
    if isinstance(value, enum.Enum):
        return cls, (value.value,)
    if is_ours(cls.__module__) and not (
        public_name(cls) and all(name[0] != "_" for name in getattr(value, "__dict__", ()))
    ):
        remedy = f"{REMEDY} To save its state, use its state_dict()." if hasattr(cls, "state_dict") else REMEDY
        raise unstorable(path, f"a {cls.__name__} belongs to the running program", remedy)
    try:
        reducer = _REDUCERS.get(cls) or copyreg.dispatch_table.get(cls)
        return reducer(value) if reducer else cls.__reduce_ex__(value, 4)  # type: ignore[call-arg]
    except Exception as error:
        raise unstorable(path, f"it is a {cls.__name__}, which cannot be copied", REMEDY) from error


def rewrapping(wrapper: Any) -> tuple[Any, ...] | None:
    """Return how to repeat `tk.no_grad()(function)` or `functools.lru_cache(function)` written with no @, or None."""
    if isinstance(wrapper, functools._lru_cache_wrapper):
        return functools.lru_cache, (wrapper.__wrapped__,)
    if isinstance(wrapper, types.FunctionType) and wrapper.__globals__ is vars(tape):
        records = inspect.getclosurevars(wrapper).nonlocals["wanted"]
        return tape.enable_grad if records else tape.no_grad, (vars(wrapper)["__wrapped__"],)
    return None


def describe_instance(reduced: tuple[Any, ...], writer: CodeWriter, value: Any, path: str) -> Node:
    """Describe an object by the tuple that `reduce` returned for it."""
    maker, arguments, state, items, entries = (reduced + (None,) * 3)[:5]
    node: Node = {"type": "object"}
    if maker is copyreg.__newobj__:  # type: ignore[attr-defined]
        node["class"], arguments = writer.value(arguments[0], path), arguments[1:]
    else:
        node["call"] = writer.value(maker, path)
    node["arguments"] = writer.items(arguments, path)
    node["items"], node["entries"] = writer.items(items or (), path), writer.entries(entries or (), path)
    setter = getattr(type(value), "__setstate__", None)
    if getattr(setter, "__module__", None) == "dataclasses":  # a stand-in for the default, which is not stored
        setter, state = None, object.__getstate__(value)
    if setter is None:
        state, slots = state if isinstance(state, tuple) else (state, None)
        node["attributes"], node["slots"] = writer.attributes(state or {}, path), writer.attributes(slots or {}, path)
    elif state is not None:
        node["state"] = writer.value(state, path)
    return without_empty(node)


def _is_users_class(value: Any) -> bool:
    return isinstance(value, type) and library_name(value) is None


def _runs_code(node: Node, cls: Any) -> bool:
    return "call" in node or is_users(cls.__new__)


def build_instance(reader: CodeReader, node: Node, number: int) -> Any:
    """Rebuild an object: create it, and restore its attributes, state and items."""
    maker = reader.value(node["class"] if "class" in node else node["call"])
    arguments = reader.items(node.get("arguments", []))
    if is_users(maker) or (_is_users_class(maker) and not issubclass(maker, enum.Enum) and _runs_code(node, maker)):
        reader.finish_deferred()
    if number in reader.built:  # its class or its arguments led back to it
        return reader.built[number]
    built = reader.remember(number, maker.__new__(maker, *arguments) if "class" in node else maker(*arguments))
    if "attributes" in node:
        vars(built).update(reader.attributes(node))
    for name, value in reader.attributes(node, "slots").items():
        object.__setattr__(built, name, value)
    state, items = reader.value(node.get("state")), reader.items(node.get("items", []))
    entries = reader.entries(node.get("entries", []))
    if ("state" in node or items or entries) and _is_users_class(type(built)):
        reader.finish_deferred()
    if "state" in node:
        built.__setstate__(state)
    for item in items:
        built.append(item)
    for key, item in entries:
        built[key] = item
    return built
