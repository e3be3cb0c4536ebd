"""This module stores components: modules, and the other registered classes such as transforms and callbacks.

A built-in one is stored as its name, its constructor's arguments and its public attributes. The private
ones are made again by the constructor, so they are free to change from one version to the next.
"""

import functools
import inspect
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from trainkit.checkpoint.objects.attachments import HOOKS, hook_fields, read_hooks
from trainkit.checkpoint.objects.description import Malformed, Node, expect, named, tag_of, unstorable, without_empty
from trainkit.checkpoint.objects.origins import registered_kind
from trainkit.checkpoint.objects.reader import Reader
from trainkit.checkpoint.objects.writer import Writer
from trainkit.core.memory_limit import shapes_only
from trainkit.core.random import Generator, drawing_from
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError, brief
from trainkit.nn.functional_module import Functional
from trainkit.nn.lazy import Lazy
from trainkit.nn.module import Module
from trainkit.support.arguments import Configured, Rule, parameters_of, problems_with, rules_of

_HAVE_FIELDS = {"training", "_buffer_names", *HOOKS.values()}


def is_component(value: Any) -> bool:
    """Return whether `value` is a module, or an instance of another registered class or of its subclass."""
    cls: Any = type(value)
    return issubclass(cls, Module) or (_built_in_base(cls) is not None and issubclass(cls, Configured))


@functools.lru_cache(512)
def _built_in_base(cls: type) -> Any:
    return next((base for base in cls.__mro__ if registered_kind(base)), None)


@functools.lru_cache(512)
def _private_names(cls: type) -> frozenset[str]:
    """Return the private names that a built-in class's code mentions. Any others on its instances are the user's."""
    members = [member for base in cls.__mro__[:-1] for member in vars(base).values()]
    functions = [inspect.unwrap(member) for member in members if isinstance(member, FunctionType)]
    return frozenset(name for function in functions for name in function.__code__.co_names if name.startswith("_"))


@functools.lru_cache(512)
def _rules(cls: Any) -> dict[str, Rule]:
    return rules_of(cls.__init__)


def _is_part(value: Any) -> bool:
    return isinstance(value, Module | Tensor)


def describe_component(writer: Writer, value: Any, path: str) -> Node:
    """Describe a component by its class, arguments and attributes, and a module also by its mode, buffers and hooks."""
    cls: Any = type(value)
    base = _built_in_base(cls)
    node: Node = {"type": "module" if isinstance(value, Module) else "component", "class": writer.value(cls, path)}
    state = vars(value) if cls is base else value.__getstate__() or {}
    if not isinstance(state, dict):
        raise unstorable(path, f"{cls.__name__} has __slots__, or a __getstate__ that gives no dict", "Use attributes.")
    is_module = isinstance(value, Module)
    attributes = {name: item for name, item in state.items() if not (is_module and name in _HAVE_FIELDS)}
    parts = {name for name, item in attributes.items() if is_module and _is_part(item)}
    ours = (attributes.keys() & _private_names(base)) - parts if base else set()
    if cls is base or ours:  # the user's subclass needs the constructor only for the sake of private attributes
        arguments = _arguments(base, value, path)
        node["arguments"] = writer.attributes(arguments, path)
        if cls is not base:
            node["base"] = writer.value(base, path)
        elif base is not Functional:
            ours |= arguments.keys() - parts
        if isinstance(value, Lazy):
            node["generator"] = [value._generator.seed, value._generator.draws, *value._generator.position]
    node["attributes"] = writer.attributes({name: item for name, item in attributes.items() if name not in ours}, path)
    if is_module:
        node["training"] = bool(value.training)
        node["buffers"] = [[name, bool(persistent)] for name, persistent in value._buffer_names.items()]
        node |= hook_fields(writer, value, path)
    return without_empty(node)


def _arguments(base: Any, value: Any, path: str) -> dict[str, Any]:
    """Return the arguments with which the built-in class `base` would build `value`, but for children and tensors."""
    if base is Functional:
        return {"fn": value._fn, "layout": value._paths}
    view = value
    if type(value) is not base:
        view = object.__new__(base)
        vars(view).update(vars(value))
    is_module, rules = isinstance(value, Module), _rules(base)
    arguments = {name: item for name, item in view.arguments().items() if not (is_module and _is_part(item))}
    # ModuleList keeps no argument `modules`, but has a method of that name.
    arguments = {name: item for name, item in arguments.items() if name in vars(view) or not inspect.ismethod(item)}
    if problems := problems_with(rules, arguments):
        raise unstorable(path, str(ArgumentError(base.__name__, problems)), "Give the attribute a valid value.")
    return {name: rules[name].convert(item) if name in rules else item for name, item in arguments.items()}


def overrides(cls: type, names: Iterable[str]) -> list[str]:
    """Return those attribute names that would change how a built-in class works, which only trusted files may do."""
    defaults = {name: inspect.getattr_static(cls, name, None) for name in names}
    return [name for name, default in defaults.items() if name.startswith("__") or hasattr(default, "__get__")]


def build_component(reader: Reader, node: Node, number: int) -> Any:
    """Rebuild a component. A built-in constructor runs again, and the user's own does not."""
    cls = reader.value(node["class"])
    if number in reader.built:  # its class led back to it
        return reader.built[number]
    if not issubclass(cls, Configured) or issubclass(cls, Module) != (node["type"] == "module"):
        raise Malformed(f"{cls.__name__} cannot be stored as a {node['type']}")
    built = reader.remember(number, object.__new__(cls))
    attributes, is_built_in = reader.attributes(node), tag_of(node["class"])[0] == "builtin"
    if is_built_in or "base" in node:
        arguments = reader.attributes(node, "arguments")
        fresh = vars(_construct(cls if is_built_in else reader.value(node["base"]), node, arguments, attributes))
        if is_built_in:
            _check_attributes(cls, fresh, arguments, attributes, strict=not reader.trusted)
        parts = {name for name, item in fresh.items() if _is_part(item) and isinstance(built, Module)}
        kept = {name: item for name, item in fresh.items() if name not in parts and name not in attributes}
        vars(built).update(kept if is_built_in else {name: item for name, item in kept.items() if name[0] == "_"})
    if isinstance(built, Module):
        buffers = {name: expect(persistent, bool) for name, persistent in named(node, "buffers").items()}
        vars(built).update(training=expect(node["training"], bool), _buffer_names=buffers, **read_hooks(reader, node))
    if hasattr(cls, "__setstate__") and not is_built_in:
        reader.finish_deferred()
        built.__setstate__(vars(built) | attributes)
    else:
        vars(built).update(attributes)
    return built


def _construct(cls: Any, node: Node, arguments: dict[str, Any], attributes: dict[str, Any]) -> Any:
    if forbidden := arguments.keys() & set(cls._never_stored):
        raise Malformed(f"{cls.__name__} does not take {min(forbidden)} from a file")
    if cls is Functional:
        functional = Functional(arguments["fn"], {})
        functional._paths = arguments["layout"]
        return functional
    seed, draws, *position = node.get("generator", (0, 0))
    generator = Generator(expect(seed, int), *(part if type(part) is int else expect(part, str) for part in position))
    generator.draws = expect(draws, int)
    with drawing_from(generator):
        if not issubclass(cls, Module):
            return cls(**arguments)
        required = [name for name, item in parameters_of(cls).items() if item.default is item.empty]
        with shapes_only():
            return cls(**{name: attributes[name] for name in required if name in attributes} | arguments)


def _check_attributes(
    cls: type, fresh: dict[str, Any], arguments: dict[str, Any], attributes: dict[str, Any], strict: bool
) -> None:
    """Refuse stored attributes that undo what the constructor has checked.

    `fresh` has the attributes that the constructor set. `strict` is for files that are not trusted.
    """
    for name, item in attributes.items():
        usual = fresh.get(name)
        if name in _private_names(cls) or (name in arguments and cls is not Functional) or name in _rules(cls):
            is_a_layer_for_a_function = isinstance(item, Module) and isinstance(usual, FunctionType)
            may_be_a_part = usual is None or _is_part(usual) or is_a_layer_for_a_function
            fits = issubclass(cls, Module) and _is_part(item) and may_be_a_part
        else:
            fits = not (strict and isinstance(usual, Tensor)) or isinstance(item, Tensor | None)
        if not fits or (strict and name in _private_names(cls)) or (issubclass(cls, Module) and name in _HAVE_FIELDS):
            raise Malformed(f"{cls.__name__} cannot have that as its {brief(name)}")
    present = {*attributes, *expect(attributes.get("reparametrized", {}), dict)}
    missing = [name for name, usual in fresh.items() if _is_part(usual) and name not in present]
    if missing and strict and issubclass(cls, Module):
        raise Malformed(f"{cls.__name__} lacks its {missing[0]}")
