"""This module stores the user's classes by their present bases and members. A class's body never runs again."""

import abc
import collections
import contextlib
import dataclasses
import enum
import functools
import inspect
import types
import typing
import weakref
from collections.abc import Iterator
from typing import Any

from trainkit.checkpoint.objects.code.functions import describe_function
from trainkit.checkpoint.objects.code.namespaces import CodeReader, CodeWriter
from trainkit.checkpoint.objects.code.typing_objects import build_parameters, describe_parameters
from trainkit.checkpoint.objects.description import Node, unstorable, without_empty
from trainkit.checkpoint.objects.origins import is_users, library_name
from trainkit.checkpoint.objects.user_files import plain_name
from trainkit.nn.module import Module

LOADED_CLASSES: weakref.WeakSet[type] = weakref.WeakSet()  # those that were rebuilt from a description

_MADE_BY_PYTHON = {
    *("__module__", "__doc__", "__dict__", "__weakref__", "__slots__", "__slotnames__", "__abstractmethods__"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__firstlineno__", "__static_attributes__"),
    *("__orig_bases__", "__parameters__", "__type_params__", "__protocol_attrs__", "__non_callable_proto_members__"),
    *("_abc_impl", "_is_protocol", "_is_runtime_protocol", "__dataclass_fields__", "__dataclass_params__"),
}
_OF_NAMED_TUPLES = {"_fields", "_field_defaults", "_make", "_replace", "_asdict"}
_DATACLASS_OPTIONS = "init", "repr", "eq", "order", "unsafe_hash", "frozen"
_FIELD_OPTIONS = "default", "default_factory", "init", "repr", "hash", "compare", "kw_only"
_FIELD_KINDS = {"_FIELD": object, "_FIELD_CLASSVAR": typing.ClassVar, "_FIELD_INITVAR": dataclasses.InitVar}
_KNOWN_METACLASSES = type, abc.ABCMeta, enum.EnumType, type(typing.Protocol)


def _library_metaclass(metaclass: type) -> Any:
    return next(base for base in metaclass.__mro__ if library_name(base))


def describe_class(writer: CodeWriter, cls: type, path: str) -> Node:
    """Describe one of the user's classes by its bases and members, but for the members that Python generates."""
    if _library_metaclass(type(cls)) not in _KNOWN_METACLASSES:
        problem = f"the class {cls.__name__} is built by a library's metaclass, {type(cls).__name__}"
        raise unstorable(path, problem, "Use a dataclass, or keep its values in a dict.")
    own, path = vars(cls), f"{path} > {cls.__name__}"
    module = plain_name(cls.__module__)
    node: Node = {
        "type": "class",
        "module": "__main__" if module == "builtins" else module,  # as in a cell whose globals have no __name__
        "name": cls.__qualname__,
        "bases": writer.items([base for base in cls.__bases__ if base not in _NOT_BASES], path),
    }
    if type(cls) is abc.ABCMeta or not library_name(type(cls)):
        node["metaclass"] = writer.value(type(cls), path)
    if issubclass(cls, typing.Generic) and own.get("__parameters__") and not _is_named_tuple(cls):
        node["generic"] = describe_parameters(own["__parameters__"])
    if isinstance(own.get("__doc__"), str) and not own["__doc__"].startswith(f"{cls.__name__}("):  # not generated
        node["doc"] = own["__doc__"]
    if "__slots__" in own:
        node["slots"] = writer.value(
            (own["__slots__"],) if isinstance(own["__slots__"], str) else (*own["__slots__"],), path
        )
    generated = _describe_generated(writer, cls, node, path)
    node["members"] = []
    for name, member in own.items():
        if name == "__init__" and issubclass(cls, Module) and _is_handwritten(member) and is_users(member):
            describe = functools.partial(describe_function, builds_module=True)
            node["members"].append([name, writer.refer(member, f"{path}.{name}", describe)])
        elif _is_handwritten(member) or not (name in _MADE_BY_PYTHON or name in generated or _is_slot(member)):
            node["members"].append([name, writer.value(member, f"{path}.{name}")])
    return without_empty(node)


_NOT_BASES: tuple[Any, ...] = object, typing.Generic, typing.Protocol  # a node's `generic` stands for the last two


def _is_named_tuple(cls: type) -> bool:
    return cls.__bases__ in ((tuple,), (tuple, typing.Generic)) and "_fields" in vars(cls)


def _is_slot(member: Any) -> bool:
    return isinstance(member, types.MemberDescriptorType)


def _is_handwritten(member: Any) -> bool:
    function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
    function = inspect.unwrap(function) if isinstance(function, types.FunctionType) else None
    if function is None or not is_users(function) or function.__code__.co_name == "__annotate__":
        return False
    made_by_named_tuple = str(function.__globals__.get("__name__")).startswith("namedtuple_")
    return not (made_by_named_tuple or function.__code__.co_qualname.startswith("__create_fn__"))


def _describe_generated(writer: CodeWriter, cls: Any, node: Node, path: str) -> set[str]:
    """Add to `node` what it takes to make an enum, named tuple or dataclass again. Return its generated members."""
    own = vars(cls)
    special = {name for name in own if name.startswith("__") and name.endswith("__")}
    if issubclass(cls, enum.Enum):
        node["enum"] = [
            [name, writer.value(member.value, f"{path}.{name}"), writer.attributes(_extras(member), f"{path}.{name}")]
            for name, member in cls.__members__.items()
        ]
        return {*special, *cls.__members__, *(name for name in own if name.startswith("_") and name.endswith("_"))}
    if _is_named_tuple(cls):
        node["named_tuple"] = [list(cls._fields), writer.items(cls._field_defaults.values(), path)]
        return {*special, *cls._fields, *_OF_NAMED_TUPLES}
    if "__dataclass_fields__" in own:
        inherited = [field for base in cls.__mro__[1:] for field in getattr(base, "__dataclass_fields__", {}).values()]
        fields = [field for field in cls.__dataclass_fields__.values() if field not in inherited]
        node["dataclass"] = [[name, getattr(cls.__dataclass_params__, name)] for name in _DATACLASS_OPTIONS]
        node["fields"] = [
            [field.name, field._field_type.name.lower()[1:], writer.attributes(_options(field), f"{path}.{field.name}")]
            for field in fields
        ]
        return special | {field.name for field in fields if field._field_type.name != "_FIELD_CLASSVAR"}
    return special & {"__init__", "__subclasshook__"} if type(cls) is type(typing.Protocol) else set()


def _extras(member: enum.Enum) -> dict[str, Any]:
    return {name: value for name, value in vars(member).items() if not (name.startswith("_") and name.endswith("_"))}


def _options(field: dataclasses.Field[Any]) -> dict[str, Any]:
    options = {name: getattr(field, name) for name in _FIELD_OPTIONS} | {"metadata": dict(field.metadata) or None}
    return {name: value for name, value in options.items() if value is not dataclasses.MISSING}


def build_class(reader: CodeReader, node: Node, number: int) -> Any:
    """Rebuild a class: make an empty one, and then set its members."""
    reader.open_classes += 1
    bases, metaclass = tuple(reader.items(node.get("bases", []))), reader.value(node.get("metaclass"))
    if number not in reader.built:  # a base's members may have led here already
        with _without_subclass_hooks(bases):
            cls = reader.remember(number, _bare_class(reader, node, bases, metaclass))
        LOADED_CLASSES.add(cls)
        cls.__module__, cls.__qualname__ = node["module"], node["name"]
        if "doc" in node:
            cls.__doc__ = node["doc"]
        for name, member in reader.attributes(node, "members").items():
            type.__setattr__(cls, name, member)
            if isinstance(member, functools.cached_property):
                member.__set_name__(cls, name)
        if "dataclass" in node:
            _make_dataclass(reader, node, cls)
        abc.update_abstractmethods(cls)
    reader.open_classes -= 1
    return reader.built[number]


@contextlib.contextmanager
def _without_subclass_hooks(bases: tuple[type, ...]) -> Iterator[None]:
    """Switch off the user's `__init_subclass__` inside this block, since what it did is stored already."""
    hooks = {cls: vars(cls).get("__init_subclass__") for base in bases for cls in base.__mro__}
    hooks = {cls: hook for cls, hook in hooks.items() if _is_handwritten(hook)}
    for cls in hooks:
        type.__setattr__(cls, "__init_subclass__", classmethod(lambda cls: None))
    yield
    for cls, hook in hooks.items():
        type.__setattr__(cls, "__init_subclass__", hook)


def _bare_class(reader: CodeReader, node: Node, bases: tuple[type, ...], metaclass: Any) -> Any:
    name = node["name"].rpartition(".")[2]
    if "named_tuple" in node:
        fields, defaults = node["named_tuple"]
        return collections.namedtuple(name, fields, rename=True, defaults=reader.items(defaults))
    metaclass = max([metaclass or type, *map(type, bases)], key=lambda cls: len(cls.__mro__))
    maker = _library_metaclass(metaclass)  # the user's own metaclass has done its work too
    body = maker.__prepare__(name, bases)
    if "slots" in node:
        body["__slots__"] = reader.value(node["slots"])
    for member, value, _ in node.get("enum", ()):
        body[member] = reader.value(value)
    if parameters := build_parameters(node.get("generic", [])):  # so that code can still write Box[int]
        generic: Any = typing.Generic
        body["__orig_bases__"], bases = (), (*bases, generic)  # with no such key, it refuses to be a plain base
    cls = maker.__new__(metaclass, name, bases, body)
    if parameters:
        cls.__parameters__ = parameters  # which Generic has just worked out from the bases
    for member, _, extras in node.get("enum", ()):
        vars(cls[member]).update({key: reader.value(value) for key, value in extras})
    return cls


def _make_dataclass(reader: CodeReader, node: Node, cls: Any) -> None:
    fields, before = node.get("fields", ()), dict(vars(cls))
    cls.__annotations__ = {name: _FIELD_KINDS[f"_{kind.upper()}"] for name, kind, _ in fields}
    for name, _, options in fields:
        setattr(cls, name, dataclasses.field(**{key: reader.value(value) for key, value in options}))
    dataclasses.dataclass(cls, **dict(node["dataclass"]))
    for name, _, _ in fields:
        if name in before:  # a slot, or a class variable's present value
            setattr(cls, name, before[name])
