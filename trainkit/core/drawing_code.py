"""Reading the user's code for uses of a global generator, when other threads may be the ones that draw from it."""

import contextlib
import dis
import functools
import inspect
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any

_ENTRIES = "forward", "backward", "__call__", "__getitem__", "__getitems__", "__iter__", "__next__"
_MOST_VISITED, _LONGEST_SEARCHED = 20_000, 256


def can_reach(owner: Any, generator: Any) -> bool:
    """Return whether running `owner` may run code that names the generator or one of its methods. Nothing is run."""
    waiting = [owner]
    seen: dict[Any, Any] = {}
    while waiting and len(seen) < _MOST_VISITED:
        item = waiting.pop()
        is_method = inspect.ismethod(item)
        if item is generator or ((is_method or inspect.isbuiltin(item)) and item.__self__ is generator):
            return True
        key = (id(item.__func__), id(item.__self__)) if is_method else id(item)
        if key not in seen:
            seen[key] = item  # held, so that its id is not used again
            waiting += _named_by(item)
    return False


def _is_ours(code: Any) -> bool:
    return (code.__module__ or "").startswith("trainkit.")


def _named_by(item: Any) -> list[Any]:
    if isinstance(item, list | tuple | dict):
        return list(item.values() if isinstance(item, dict) else item) if len(item) <= _LONGEST_SEARCHED else []
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, staticmethod | classmethod):
        return [item.__func__]
    if inspect.ismethod(item) and inspect.isfunction(item.__func__):
        return [item.__self__] if _is_ours(item.__func__) else list(_named_in(item.__func__, item.__self__))
    if inspect.isfunction(item):
        return [getattr(item, "__wrapped__", None)] if _is_ours(item) else list(_named_in(item))
    if isinstance(item, types.ModuleType | threading.Thread):
        return []
    if not inspect.isclass(item) and _is_ours(type(item)):  # such as a Sequential or a Compose
        return list(getattr(item, "__dict__", {}).values())
    return [_attribute(item, name) for name in _ENTRIES]


def _attribute(item: Any, name: str) -> Any:
    value = inspect.getattr_static(item, name, None)
    is_method = inspect.isfunction(value) and name not in getattr(item, "__dict__", {})
    return types.MethodType(value, item) if is_method and item is not None else value


def _named_in(function: Any, instance: Any = None) -> Iterator[Any]:
    """Yield the value of each name, or dotted name such as np.random.rand, in a function or `instance`'s method."""
    code, known = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            known[name] = cell.cell_contents
    if instance is not None and code.co_argcount:
        known[code.co_varnames[0]] = instance
    yield from function.__defaults__ or ()
    waiting = [code]
    while waiting:
        waiting += filter(inspect.iscode, (code := waiting.pop()).co_consts)
        value = imported = None
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                value = _attribute(value, step.argval)
            elif step.opname == "IMPORT_NAME":  # `import a.b` gives a, and `from a.b import c` looks in a.b
                imported, value = sys.modules.get(step.argval), sys.modules.get(step.argval.partition(".")[0])
            elif step.opname == "IMPORT_FROM":
                value = _attribute(imported, step.argval)
            elif step.opname in ("STORE_FAST", "STORE_DEREF") and value is not None:
                known[step.argval], value = value, None
                yield known[step.argval]
            elif step.opname != "EXTENDED_ARG":
                yield value
                value = _loaded(step, function.__globals__, known)


def _loaded(step: dis.Instruction, globals_: dict[str, Any], known: dict[str, Any]) -> Any:
    """Return the value that an instruction loads, if it is known. From Python 3.13 on, one may name two variables."""
    if step.opname == "LOAD_GLOBAL":
        return globals_.get(step.argval)
    if "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF":
        return known.get(step.argval[-1] if isinstance(step.argval, tuple) else step.argval)
    return None
