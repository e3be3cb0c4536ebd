"""This module tells installed libraries, which a checkpoint names, from the user's code, which it copies."""

import functools
import importlib
import importlib.metadata
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from trainkit.checkpoint.objects.user_files import FOLDER_PREFIX
from trainkit.support import registry

Name = tuple[str, str]  # a module, and a dotted name inside it


def is_ours(module_name: Any) -> bool:
    """Return whether the module of this name is part of trainkit."""
    return isinstance(module_name, str) and module_name.partition(".")[0] == "trainkit"


@functools.cache
def _distributions() -> Any:
    return importlib.metadata.packages_distributions()


@functools.cache
def _is_installed(top: str, location: str) -> bool:
    path = Path(location).resolve()
    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    if location.endswith(tuple(EXTENSION_SUFFIXES)) or {"site-packages", "dist-packages"} & {*path.parts}:
        return True
    if any(path.is_relative_to(Path(folder).resolve()) for folder in folders if folder != sys.prefix):
        return True
    root = path.parent.parent if path.stem == "__init__" else path.parent  # as after pip install --target
    return any(root.glob("*.dist-info")) and top in _distributions()


def is_library_name(name: str) -> bool:
    """Return whether importing this name would give a library. Nothing is imported."""
    top = name.partition(".")[0]
    if top == "trainkit" or top in sys.builtin_module_names:
        return True
    if top in ("", "__main__") or top.startswith(FOLDER_PREFIX):
        return False
    if top in sys.modules:
        known = getattr(sys.modules[top], "__dict__", {})
        location, folders = known.get("__file__"), known.get("__path__")
    elif spec := importlib.util.find_spec(top):
        location, folders = spec.origin if spec.has_location else None, spec.submodule_search_locations
    else:
        return False
    location = location or next(iter(folders or ()), None)
    return top in sys.stdlib_module_names if location is None else _is_installed(top, location)


def is_library(namespace: dict[str, Any]) -> bool:
    """Return whether these are the globals of a library's module."""
    names = str(namespace.get("__name__")), getattr(namespace.get("__spec__"), "name", "")  # a few rename themselves
    return any(
        getattr(sys.modules.get(name), "__dict__", None) is namespace and is_library_name(name) for name in names
    )


def is_users(value: Any) -> bool:
    """Return whether `value` is a function that the user wrote."""
    return isinstance(value, FunctionType) and not is_library(value.__globals__)


@functools.cache
def distribution_of(top: str) -> tuple[str, str] | None:
    """Return the name and version of what provides a top-level module, or None if that is Python or trainkit."""
    if top in sys.stdlib_module_names or top == "trainkit":
        return None
    for name in _distribution_names(top):
        for found in importlib.metadata.distributions(name=name):
            return found.name, found.version
    return None


def _distribution_names(top: str) -> Iterator[str]:
    yield top  # the usual case, which spares reading every distribution's file list
    yield from sorted(_distributions().get(top, ()))


def look_up(module: Any, dotted: str) -> Any:
    """Return the attribute of `module` that a name such as "Class.method" leads to."""
    return functools.reduce(getattr, dotted.split("."), module)


@functools.cache
def _public_names() -> dict[int, tuple[Any, Name]]:
    """Map the ids of our functions and classes to the names that users type, which stay when modules move."""
    names: dict[int, tuple[Any, Name]] = {}
    modules = [importlib.import_module(name) for name in ("trainkit.nn.functional", "trainkit", "trainkit.data")]
    classes = []
    for module in modules:
        for name in sorted(getattr(module, "__all__", None) or vars(module)):
            value = None if name.startswith("_") else getattr(module, name)
            if isinstance(value, ModuleType):
                if is_ours(value.__name__) and value not in modules and hasattr(module, "__all__"):
                    modules.append(value)
            elif callable(value) and is_ours(getattr(value, "__module__", None)):
                known = names.get(id(value))
                if known is None or known[1][1] != getattr(value, "__name__", None) == name:  # not its alias
                    names[id(value)] = value, (module.__name__, name)
                if known is None and isinstance(value, type):
                    classes.append(value)
    for cls in sorted(classes, key=lambda cls: len(cls.__mro__)):
        module_name, name = names[id(cls)][1]
        for member, value in inspect.getmembers(cls, inspect.isfunction):
            names.setdefault(id(value), (value, (module_name, f"{name}.{member}")))
    return names


def public_name(value: Any) -> Name | None:
    """Return the name by which users know one of trainkit's functions or classes, or None."""
    found = _public_names().get(id(value))
    return found[1] if found else None


def library_name(value: Any, name: str | None = None) -> Name | None:
    """Return the name under which a library offers this very object, or None. Public modules are preferred."""
    if found := public_name(value):
        return found
    homes = getattr(value, "__module__", None), type(getattr(value, "__self__", value)).__module__
    names = [name] if name else [getattr(value, "__qualname__", None), getattr(value, "__name__", None)]
    for home in homes:
        for module in _ways_into(home) if isinstance(home, str) else ():
            for dotted in names:
                if isinstance(dotted, str) and _offers(module, dotted, value):
                    return module, dotted
    if isinstance(value, type):  # such as the class of functions
        return next((("types", key) for key, item in vars(sys.modules["types"]).items() if item is value), None)
    return None


def _ways_into(home: str) -> list[str]:
    public = home.partition("._")[0].lstrip("_")
    return [public, public.partition(".")[0], home] if public != home else [home, home.partition(".")[0]]


def _offers(module: str, dotted: str, value: Any) -> bool:
    try:
        return module in sys.modules and is_library_name(module) and look_up(sys.modules[module], dotted) is value
    except AttributeError:
        return False


def registered_kind(cls: type) -> str | None:
    """Return the kind of a built-in component's class, or None for any other class."""
    return registry.kind_of(cls) if is_ours(cls.__module__) else None


def registered_class(kind: str, name: str) -> Any:
    """Return the built-in class of this kind and name."""
    if not any(cls.__name__ == name for cls in registry.classes_of(kind)):
        _public_names()  # components register themselves on import
    return registry.find(name, kind)
