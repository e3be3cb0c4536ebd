"""Modules, and the other registered classes: transforms, callbacks and so on.

A built-in one is stored as its name, its constructor's arguments and its public attributes. The private
ones are made again by the constructor, so they are free to change from one version to the next.
"""

import functools
import inspect
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from trainkit.checkpoint.objects.description import Malformed, Node, expect, named, tag_of, unstorable, without_empty
from trainkit.checkpoint.objects.origins import is_ours, registered_kind
from trainkit.checkpoint.objects.reader import Reader, build_tensor
from trainkit.checkpoint.objects.writer import Writer, describe_tensor
from trainkit.core.arguments import Configured, Rule, parameters_of, problems_with, rules_of
from trainkit.core.capacity import shapes_only
from trainkit.core.hooks import Handle
from trainkit.core.random import Generator, drawing_from
from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import ArgumentError, brief
from trainkit.nn.functional_module import Functional
from trainkit.nn.lazy import Lazy, UninitializedParameter
from trainkit.nn.module import Module

_HOOKS = {"pre_hooks": "_pre_hooks", "hooks": "_hooks"}
_HAVE_FIELDS = {"training", "_buffer_names", *_HOOKS.values()}
_OF_EVERY_TENSOR = {"array", "grad", "grad_fn", "_requires_grad", "_view", "_hooks"}


def is_component(value: Any) -> bool:
    cls: Any = type(value)
    return issubclass(cls, Module) or (_built_in_base(cls) is not None and issubclass(cls, Configured))


@functools.lru_cache(512)
def _built_in_base(cls: type) -> Any:
    return next((base for base in cls.__mro__ if registered_kind(base)), None)


@functools.lru_cache(512)
def _private_names(cls: type) -> frozenset[str]:
    """The private names that a built-in class mentions. Any others on its instances are the user's."""
    members = [member for base in cls.__mro__[:-1] for member in vars(base).values()]
    functions = [inspect.unwrap(member) for member in members if isinstance(member, FunctionType)]
    return frozenset(name for function in functions for name in function.__code__.co_names if name.startswith("_"))


@functools.lru_cache(512)
def _rules(cls: Any) -> dict[str, Rule]:
    return rules_of(cls.__init__)


def _is_part(value: Any) -> bool:
    return isinstance(value, Module | Tensor)


def describe_component(writer: Writer, value: Any, path: str) -> Node:
    cls: Any = type(value)
    base = _built_in_base(cls)
    node: Node = {"type": "module" if isinstance(value, Module) else "component", "class": writer.value(cls, path)}
    state = vars(value) if cls is base else value.__getstate__() or {}
    if not isinstance(state, dict):
        raise unstorable(path, f"{cls.__name__} has __slots__, or a __getstate__ that gives no dict", "Use attributes.")
    attributes = {name: item for name, item in state.items() if name not in _HAVE_FIELDS or node["type"] != "module"}
    ours = {name for name in attributes.keys() & _private_names(base) if not _is_part(state[name])} if base else set()
    if cls is base or ours:  # the user's subclass needs the constructor only for the sake of private attributes
        arguments = _arguments(base, value, path)
        node["arguments"] = writer.attributes(arguments, path)
        if cls is not base:
            node["base"] = writer.value(base, path)
        ours |= {name for name in arguments if cls is base and not _is_part(state.get(name))}
        if isinstance(value, Lazy):
            node["generator"] = [value._generator.seed, value._generator.draws, *value._generator.position]
    node["attributes"] = writer.attributes({name: item for name, item in attributes.items() if name not in ours}, path)
    if isinstance(value, Module):
        node["training"] = bool(value.training)
        node["buffers"] = [[name, bool(persistent)] for name, persistent in value._buffer_names.items()]
        node |= _hook_fields(writer, value, path)
    return without_empty(node)


def _arguments(base: Any, value: Any, path: str) -> dict[str, Any]:
    """Those that are children or tensors are left to the attributes."""
    if base is Functional:
        return {"fn": value._fn, "layout": value._paths}
    view = value
    if type(value) is not base:
        view = object.__new__(base)
        vars(view).update(vars(value))
    is_module, rules = isinstance(value, Module), _rules(base)
    arguments = {name: item for name, item in view.arguments().items() if not (is_module and _is_part(item))}
    if problems := problems_with(rules, arguments):
        raise unstorable(path, str(ArgumentError(base.__name__, problems)), "Give the attribute a valid value.")
    return {name: rules[name].convert(item) if name in rules else item for name, item in arguments.items()}


def _hook_fields(writer: Writer, owner: Any, path: str) -> Node:
    tables = {field: getattr(owner, name, None) for field, name in _HOOKS.items()}
    return {
        field: writer.refer(table, f"{path}.{field}", _describe_hooks)
        for field, table in tables.items()
        if table and _users_hooks(table)
    }


def _users_hooks(table: dict[object, Any]) -> dict[object, Any]:
    """trainkit's own hooks only watch a run. The user's may change the result, so they travel."""
    return {key: hook for key, hook in table.items() if not _is_our_hook(hook)}


def _is_our_hook(hook: Any) -> bool:
    return is_ours(getattr(hook.func if isinstance(hook, functools.partial) else hook, "__module__", None))


def _describe_hooks(writer: Writer, table: dict[object, Any], path: str) -> Node:
    return {"type": "hooks", "items": writer.items(_users_hooks(table).values(), path)}


def describe_handle(writer: Writer, handle: Handle, path: str) -> Node:
    keys = list(_users_hooks(handle._hooks))
    if handle._key not in keys:
        return {"type": "handle"}
    return {
        "type": "handle",
        "hooks": writer.refer(handle._hooks, path, _describe_hooks),
        "at": keys.index(handle._key),
    }


def build_hooks(reader: Reader, node: Node, number: int) -> Any:
    table = reader.remember(number, dict.fromkeys(range(len(node["items"]))))
    table.update(enumerate(reader.items(node["items"])))
    return table


def build_handle(reader: Reader, node: Node, number: int) -> Any:
    handle = reader.remember(number, object.__new__(Handle))
    handle._hooks, handle._key = reader.value(node.get("hooks")) or {}, node.get("at")
    return handle


def describe_whole_tensor(writer: Writer, tensor: Tensor, path: str) -> Node:
    """With whatever the user attached to it."""
    node = describe_tensor(writer, tensor, path) | _hook_fields(writer, tensor, path)
    if type(tensor) not in (Tensor, Parameter, UninitializedParameter):
        node["class"] = writer.value(type(tensor), path)
    added = {name: item for name, item in vars(tensor).items() if name not in _OF_EVERY_TENSOR}
    return without_empty(node | {"attributes": writer.attributes(added, path)})


def build_whole_tensor(reader: Reader, node: Node, number: int) -> Any:
    tensor = build_tensor(reader, node, number)
    if "class" in node:
        tensor.__class__ = reader.value(node["class"])
    vars(tensor).update(reader.attributes(node) | _read_hooks(reader, node))
    return tensor


def _read_hooks(reader: Reader, node: Node) -> dict[str, Any]:
    return {name: reader.value(node[field]) for field, name in _HOOKS.items() if field in node}


def overrides(cls: type, names: Iterable[str]) -> list[str]:
    """The attributes that would change how a built-in class works, which only trusted files may do."""
    defaults = {name: inspect.getattr_static(cls, name, None) for name in names}
    return [name for name, default in defaults.items() if name.startswith("__") or hasattr(default, "__get__")]


def build_component(reader: Reader, node: Node, number: int) -> Any:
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
            _check_attributes(cls, fresh, arguments, attributes, whole=not reader.trusted)
        parts = {name for name, item in fresh.items() if _is_part(item) and isinstance(built, Module)}
        kept = {name: item for name, item in fresh.items() if name not in parts and name not in attributes}
        vars(built).update(kept if is_built_in else {name: item for name, item in kept.items() if name[0] == "_"})
    if isinstance(built, Module):
        buffers = {name: expect(persistent, bool) for name, persistent in named(node, "buffers").items()}
        vars(built).update(training=expect(node["training"], bool), _buffer_names=buffers, **_read_hooks(reader, node))
    if hasattr(cls, "__setstate__") and not is_built_in:
        reader.settle()
        built.__setstate__(vars(built) | attributes)
    else:
        vars(built).update(attributes)
    return built


def _construct(cls: Any, node: Node, arguments: dict[str, Any], attributes: dict[str, Any]) -> Any:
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
    cls: type, fresh: dict[str, Any], arguments: dict[str, Any], attributes: dict[str, Any], whole: bool
) -> None:
    """Attributes must not undo what the constructor has checked."""
    for name, item in attributes.items():
        usual = fresh.get(name)
        if name in _HAVE_FIELDS or name in _private_names(cls) or name in arguments or name in _rules(cls):
            fits = issubclass(cls, Module) and _is_part(item) and (usual is None or _is_part(usual))
        else:
            fits = not (whole and isinstance(usual, Tensor)) or isinstance(item, Tensor | None)
        if not fits or (whole and name in _private_names(cls)):
            raise Malformed(f"{cls.__name__} cannot have that as its {brief(name)}")
    for name, usual in fresh.items() if whole and issubclass(cls, Module) else ():
        if _is_part(usual) and name not in attributes:
            raise Malformed(f"{cls.__name__} lacks its {name}")
