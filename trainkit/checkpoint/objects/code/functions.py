"""This module stores the user's functions: their text, and the present values of globals, closures and defaults."""

import ast
import contextlib
import functools
import inspect
import io
import itertools
from collections.abc import Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from trainkit.checkpoint.objects.code import definitions
from trainkit.checkpoint.objects.code.definitions import Definition
from trainkit.checkpoint.objects.code.instances import describe_instance, rewrapping
from trainkit.checkpoint.objects.code.namespaces import OWN_NAMES, CodeReader, CodeWriter
from trainkit.checkpoint.objects.code.sources import WHOLE, Chains, chains_in
from trainkit.checkpoint.objects.description import Node, named, unstorable, without_empty
from trainkit.checkpoint.objects.origins import is_library, is_users, library_name
from trainkit.checkpoint.objects.user_files import plain_name
from trainkit.core.tensor import Tensor
from trainkit.nn.module import Module

_LEAVE_NO_WRAPPER = {"abstractmethod", "cached_property", "final", "override", "wraps"}
_LARGEST_SETTING = 65_536


def describe_function(writer: CodeWriter, function: FunctionType, path: str, builds_module: bool = False) -> Node:
    """Describe one of the user's functions. `builds_module` is true for the constructor of an `nn.Module`."""
    analysis, namespace = writer.code.analysis(function, path), function.__globals__
    definition, label = analysis.definition, writer.label(namespace)

    def is_needed(value: Any) -> bool:
        """Tell whether to store a value. A stored module is not built again, so its constructor's data is not."""
        return not builds_module or _is_setting(value)

    closure = []
    for name, cell in zip(definition.free, function.__closure__ or (), strict=True):
        content = _content(cell)
        if all(map(is_needed, content)):
            chains = analysis.chains.get(name, WHOLE) if content and isinstance(content[0], ModuleType) else WHOLE
            closure.append([name, writer.refer(cell, f"{path} > {name}", functools.partial(_cell, chains), chains)])
    usual = {"__name__": function.__code__.co_name, "__qualname__": definition.name, "__module__": label.split("~")[0]}
    labels = {"__name__": function.__name__, "__qualname__": function.__qualname__}
    labels["__module__"] = plain_name(function.__module__ or "__main__")
    attributes = {name: text for name, text in labels.items() if text != usual[name]} | vars(function)
    node = {
        "type": "function",
        "module": label,
        "source": writer.refer(definition, path, functools.partial(_source, label), label),
        "globals": [
            [name, writer.used(namespace[name], analysis.chains.get(name, WHOLE), f"{path} > {name}")]
            for name in analysis.globals
            if name in namespace and name not in OWN_NAMES and is_needed(namespace[name])
        ],
        "imports": writer.imports(analysis.imports, namespace, path),
        "closure": closure,
        "defaults": writer.items(function.__defaults__ or (), f"{path}.__defaults__"),
        "keyword_defaults": writer.attributes(function.__kwdefaults__ or {}, f"{path}.__kwdefaults__"),
        "attributes": writer.attributes(attributes, path),
    }
    return without_empty(node)


def _content(cell: CellType) -> list[Any]:
    with contextlib.suppress(ValueError):
        return [cell.cell_contents]
    return []


def _cell(chains: Chains, writer: CodeWriter, cell: CellType, path: str) -> Node:
    return {"type": "cell", "items": [writer.used(value, chains, path) for value in _content(cell)]}


def _source(label: str, writer: CodeWriter, definition: Definition, path: str) -> Node:
    return {"type": "source", "module": label, **definition._asdict(), "free": list(definition.free)}


def _is_setting(value: Any) -> bool:
    """Return whether `value` is code or a small configuration, as opposed to data, a file or another model."""
    waiting, seen, size = [value], set(), 0
    for item in waiting:
        if isinstance(item, type | ModuleType | FunctionType) or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, Module | io.IOBase | Iterator):
            return False
        inside = item.values() if isinstance(item, dict) else getattr(item, "__dict__", {}).values()
        parts = list(itertools.islice(item if isinstance(item, list | tuple | set) else inside, _LARGEST_SETTING))
        size += item.nbytes if isinstance(item, np.ndarray) else 8 * len(parts)
        if size > _LARGEST_SETTING:
            return False
        waiting += [vars(item).get("_array")] if isinstance(item, Tensor) else parts
    return True


def build_function(reader: CodeReader, node: Node, number: int) -> Any:
    """Rebuild a function. Its globals and defaults are filled in later, as they may lead back to it."""
    code, cells = reader.value(node["source"]), named(node, "closure")
    closure = tuple(reader.value(cells[name]) if name in cells else CellType() for name in code.co_freevars)
    function = FunctionType(code, vars(reader.module(node["module"])), closure=closure)

    def finish() -> None:
        function.__defaults__ = tuple(reader.items(node.get("defaults", []))) or None
        function.__kwdefaults__ = reader.attributes(node, "keyword_defaults") or None
        reader.fill_module(node)

    reader.deferred.append(finish)
    reader.remember(number, function)
    for name, value in reader.attributes(node).items():
        setattr(function, name, value)
    return function


def build_cell(reader: CodeReader, node: Node, number: int) -> Any:
    """Rebuild one variable of a closure. Its value is filled in later."""
    cell = CellType()
    if node["items"]:
        reader.deferred.append(lambda: setattr(cell, "cell_contents", reader.value(node["items"][0])))
    return reader.remember(number, cell)


def build_source(reader: CodeReader, node: Node, number: int) -> Any:
    """Compile a function's stored text."""
    definition = Definition(node["name"], node["text"], tuple(node["free"]), node["inside"], node["lazy_annotations"])
    return reader.remember(number, definitions.load(definition, node["module"]))


def wrapped_by_library(value: Any) -> Any:
    """Return the function that a library's decorator wrapped to make `value`, or None."""
    if not callable(value) or is_users(value) or not (inspect.isfunction(value) or _is_library_class(type(value))):
        return None
    return getattr(value, "__dict__", {}).get("__wrapped__")


def _is_library_class(cls: type) -> bool:
    return library_name(cls) is not None


def describe_decorated(writer: CodeWriter, wrapper: Any, path: str) -> Node:
    """Describe a library's wrapper by the decorator's text and the function inside, so that it can be applied again."""
    if len(vars(wrapper).get("registry", ())) > 1:
        raise unstorable(path, "singledispatch would forget its registered cases", "Choose the case with isinstance.")
    inner = function = wrapped_by_library(wrapper)
    wrappers_below = 0
    while hasattr(function, "__wrapped__"):
        wrappers_below += not is_users(function)
        function = function.__wrapped__
    written = writer.code.analysis(function, path).decorators if is_users(function) else []
    decorators = [tree for tree in reversed(written) if _wraps_in_library(tree, function.__globals__)]
    if wrappers_below >= len(decorators):
        if reduced := rewrapping(wrapper):
            return describe_instance(reduced, writer, None, path)
        problem = f"a library wrapped {getattr(function, '__name__', 'it')} in a way that cannot be repeated"
        raise unstorable(path, problem, "Apply the wrapper with @, above a function of your own.")
    tree, namespace = decorators[wrappers_below], function.__globals__
    used = {name: chains for name, chains in sorted(chains_in(tree).items()) if name not in function.__builtins__}
    if local_names := used.keys() - namespace.keys():
        problem = f"its decorator uses the local variable {min(local_names)}, which is gone"
        raise unstorable(path, problem, "Give the decorator constants or global names.")
    return {
        "type": "decorated",
        "module": writer.label(namespace),
        "decorator": ast.unparse(tree),
        "globals": [[name, writer.used(namespace[name], chains, f"{path} > {name}")] for name, chains in used.items()],
        "function": writer.value(inner, path),
    }


def _wraps_in_library(tree: ast.expr, namespace: dict[str, Any]) -> bool:
    first, *rest = ast.unparse(tree).partition("(")[0].split(".")
    found = functools.reduce(lambda owner, name: getattr(owner, name, None), rest, namespace.get(first))
    if found is None or getattr(found, "__name__", "") in _LEAVE_NO_WRAPPER:
        return False
    if isinstance(found, FunctionType):
        return is_library(found.__globals__)
    return _is_library_class(found if isinstance(found, type) else type(found))


def build_decorated(reader: CodeReader, node: Node, number: int) -> Any:
    """Rebuild a function, and apply its decorator again."""
    function, namespace = reader.value(node["function"]), reader.fill_module(node)
    if number not in reader.built:
        reader.remember(number, eval(node["decorator"], namespace)(function))
    return reader.built[number]
