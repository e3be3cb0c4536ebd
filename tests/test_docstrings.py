"""Every public function, class, method and property says what it does."""

import functools
import importlib
import inspect

import trainkit as tk

# These are public, though `trainkit.__all__` does not lead to them.
OTHER_NAMESPACES = "trainkit.distributed", "trainkit.errors"


def is_ours(value):
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return (name or "").partition(".")[0] == "trainkit"


def public_items(roots):
    """Yield (path, value) for everything that the modules offer, and so on for the modules among those."""
    modules = list(roots)
    for module in modules:
        defined_here = [name for name, value in vars(module).items() if inspect.getmodule(value) is module]
        for name in getattr(module, "__all__", defined_here):
            value = getattr(module, name)
            if name.startswith("_") or not is_ours(value):
                continue
            if not inspect.ismodule(value):
                yield f"{module.__name__}.{name}", value
            elif value not in modules:
                modules.append(value)


def function_of(member):
    """Return the function behind a class's member, or None if the member is data."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, functools.cached_property):
        return member.func
    function = getattr(member, "__func__", member)
    return function if inspect.isfunction(function) else None


def undocumented_members(cls):
    """A method that overrides another may rely on that one's docstring, which is what `help` then shows."""
    documented, owners = set(), {}
    for base in filter(is_ours, cls.__mro__):
        for name, member in vars(base).items():
            if not name.startswith("_") and (function := function_of(member)):
                owners.setdefault(name, base)
                if function.__doc__:
                    documented.add(name)
    return {f"{base.__module__}.{base.__name__}.{name}" for name, base in owners.items() if name not in documented}


def has_docstring(value):
    """Dataclasses and named tuples make one up from their fields, which does not count."""
    return bool(value.__doc__) and not value.__doc__.startswith(f"{value.__name__}(")


def undocumented(items):
    missing = set()
    for path, value in items:
        if (inspect.isfunction(value) or inspect.isclass(value)) and not has_docstring(value):
            missing.add(path)
        if inspect.isclass(value):
            missing |= undocumented_members(value)
    return sorted(missing)


def test_everything_public_has_a_docstring():
    items = dict(public_items([tk, *map(importlib.import_module, OTHER_NAMESPACES)]))
    assert {"trainkit.zeros", "trainkit.nn.functional.conv2d", "trainkit.optim.lr_scheduler.StepLR"} <= set(items)
    assert undocumented(items.items()) == []


def test_a_missing_docstring_is_found():
    class Silent(tk.Generator):
        __module__ = "trainkit.example"

        def uniform(self):
            pass

        @property
        def size(self):
            pass

    assert undocumented([("Silent", Silent), ("f", lambda: None)]) == ["Silent", "f", "trainkit.example.Silent.size"]
