"""Describing what any object holds as plain data, and putting that back into the object. Neither runs the user's code.

A description is a number, text, array or tensor as it is, or else a dict with a "kind". It is file format.

| kind | other keys |
|---|---|
| items | `type`, `length`, and the items of a sequence or a set as `parts` |
| entries, object | `type`, and a dict's (key, value) or an object's (name, value) pairs as `parts` |
| generator | `type` and `state` |
| opaque | `text`, by which a change can be noticed but not undone, or None if not even that |
"""

import collections
import contextlib
import inspect
import io
import itertools
import random
import re
import sys
import threading
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xxhash

from trainkit.checkpoint.objects.arrays import is_storable
from trainkit.core.fingerprints import fingerprint
from trainkit.core.random import Generator
from trainkit.core.tensor import Parameter, Tensor
from trainkit.history.attributes import same_array
from trainkit.nn.module import Module
from trainkit.optim import Optimizer

_SCALARS = bool, int, float, str, bytes, type(None)
_SEQUENCES = list, tuple, set, frozenset, collections.deque
_DEEPEST = 16
_ITEMS_SAMPLED, _VALUES_SAMPLED = 64, 1 << 16

# A resume can make these where the object is missing. No other class is ever called on a file's word.
_MAKERS: dict[str, Any] = {
    cls.__name__: cls
    for cls in (*_SEQUENCES, dict, collections.Counter, collections.OrderedDict, collections.defaultdict)
} | {"SimpleNamespace": types.SimpleNamespace}
_FACTORIES: dict[str, Any] = {cls.__name__: cls for cls in (int, float, list, dict, set)} | {"NoneType": None}


class Unrestorable(Exception):
    """The object cannot be made what it was."""


def describe(value: Any, rough: bool = False) -> Any:
    """Return the description of a value, which shares its arrays.

    A `rough` one is only for noticing changes within this process. It samples whatever is long, and knows tensors and
    trainkit's generators by identity, as the journal hears of their changes.
    """
    return _Describer(rough).describe(value, 0)


class _Describer:
    def __init__(self, rough: bool) -> None:
        self._rough = rough
        self._open: set[int] = set()  # the containers around the present value, and all objects met so far

    def describe(self, value: Any, depth: int) -> Any:
        if type(value) in _SCALARS:
            return value
        if isinstance(value, np.ndarray | np.generic) and is_storable(value.dtype):
            if isinstance(value, np.generic):
                return value
            is_long = self._rough and value.size > _VALUES_SAMPLED
            return value.flat[:: value.size // _VALUES_SAMPLED] if is_long else np.asarray(value)
        if self._rough and isinstance(value, Tensor | Generator):
            return id(value)
        if isinstance(value, Tensor) and not isinstance(value, Parameter):
            return value
        if (state := _generator_state(value)) is not None:
            return {"kind": "generator", "type": _name(value), "state": state}
        if id(value) in self._open or depth > _DEEPEST or _is_mere_reference(value):
            return {"kind": "opaque", "text": getattr(value, "__qualname__", "") if inspect.isroutine(value) else ""}
        self._open.add(id(value))
        if isinstance(value, (dict, *_SEQUENCES)):
            described = self._container(value, depth + 1)
            self._open.remove(id(value))
            return described
        if (fields := fields_of(value)) or isinstance(value, types.SimpleNamespace):
            parts = [(name, self.describe(item, depth + 1)) for name, item in sorted(fields.items())]
            return {"kind": "object", "type": _name(value), "parts": parts}
        self._open.remove(id(value))
        return {"kind": "opaque", "text": _text_of(value)}

    def _container(self, value: Any, depth: int) -> dict[str, Any]:
        items: Iterable[Any] = value.items() if isinstance(value, dict) else value
        if self._rough and len(value) > 2 * _ITEMS_SAMPLED:
            last: Any = () if isinstance(value, set | frozenset) else reversed(items)  # type: ignore[call-overload]
            items = [*itertools.islice(items, _ITEMS_SAMPLED), *itertools.islice(last, _ITEMS_SAMPLED)]
        described: dict[str, Any] = {"kind": "items", "type": _name(value), "length": len(value)}
        if isinstance(value, dict):
            described["kind"] = "entries"
            parts = [(self.describe(key, depth), self.describe(item, depth)) for key, item in list(items)]
        else:
            parts = [self.describe(item, depth) for item in list(items)]
        if isinstance(value, collections.deque):
            described["maxlen"] = value.maxlen
        elif isinstance(value, collections.defaultdict):
            described["factory"] = getattr(value.default_factory, "__name__", _name(value.default_factory))
        if fields := getattr(value, "__dict__", None):  # those of the user's subclass
            described["fields"] = [(name, self.describe(item, depth)) for name, item in sorted(fields.items())]
        return described | {"parts": sorted(parts, key=digest) if isinstance(value, set | frozenset) else parts}


def _name(value: Any) -> str:
    return type(value).__name__


def _is_mere_reference(value: Any) -> bool:
    """Return whether the value is code, a thing of the system's, or something whose state is looked after elsewhere."""
    kinds = Module, Optimizer, Parameter, type, types.ModuleType, io.IOBase, threading.Thread
    modules = [base.__module__ for base in type(value).__mro__]
    is_ours = modules[0].startswith("trainkit.") or "trainkit.training.trainer" in modules
    return isinstance(value, kinds) or inspect.isroutine(value) or is_ours


def fields_of(value: Any) -> dict[str, Any]:
    """Return an object's attributes. One of Python's own that says how to copy it, such as a Path, shows none."""
    cls: Any = type(value)
    copies_itself = cls.__reduce__ is not object.__reduce__ or cls.__reduce_ex__ is not object.__reduce_ex__
    owner = next(base for base in cls.__mro__ if {"__reduce__", "__reduce_ex__"} & vars(base).keys())
    if copies_itself and owner.__module__.partition(".")[0] in sys.stdlib_module_names - {"types"}:
        return {}
    members = [item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items()]
    slots = [name for name, member in members if isinstance(member, types.MemberDescriptorType)]
    return {name: getattr(value, name) for name in slots if hasattr(value, name)} | getattr(value, "__dict__", {})


def _text_of(value: Any) -> str | None:
    """Return a short text that changes when the value does, or None for an iterator that hides its place."""
    text = repr(value)
    if re.search("0x[0-9a-fA-F]{6}", text):  # an address differs from process to process
        return None if isinstance(value, Iterator) else _name(value)
    return xxhash.xxh3_64_hexdigest(text.encode(errors="replace"))


def _generator_state(value: Any) -> Any:
    if isinstance(value, Generator):
        return value.state_dict()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return value.get_state(legacy=False)
    return value.getstate() if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom) else None


def digest(description: Any) -> str:
    """Return a hash of a description. One with an iterator that hides its place has the digest ""."""
    state, waiting = xxhash.xxh3_64(), [description]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict | list | tuple):
            if isinstance(item, dict) and item.get("kind") == "opaque" and item["text"] is None:
                return ""
            waiting += [len(item), *(item.values() if isinstance(item, dict) else item)]
        elif isinstance(item, Tensor | np.ndarray):
            state.update(fingerprint({"": item.numpy() if isinstance(item, Tensor) else item}).encode())
        else:
            state.update(f"{item!a},".encode())
    return state.hexdigest()


def restored(held: Any, description: Any) -> Any:
    """Return the described value. That is `held`, changed in place, wherever it can be, as others may hold it too."""
    if not isinstance(description, dict):
        return held if same_array(held, description) else description
    kind = description["kind"]
    if kind == "opaque":
        is_reference = description["text"] == "" and type(held) not in _SCALARS  # such as the way back to a parent
        if description["text"] is None or not (is_reference or digest(describe(held)) == digest(description)):
            raise Unrestorable
        return held
    if kind == "generator":
        return _restored_generator(held, description["state"])
    if _name(held) != description["type"]:
        held = _made(description)
    if kind == "object":
        _restore_fields(held, description["parts"])
        return held
    if "fields" in description:
        _restore_fields(held, description["fields"])
    return _restored_entries(held, description["parts"]) if kind == "entries" else _restored_items(held, description)


def _made(description: dict[str, Any]) -> Any:
    if description["type"] not in _MAKERS or description.get("factory", "int") not in _FACTORIES:
        raise Unrestorable
    arguments = [_FACTORIES[description["factory"]]] if "factory" in description else []
    return _MAKERS[description["type"]](*arguments)


def _restored_generator(held: Any, state: Any) -> Any:
    try:
        if isinstance(held, Generator):
            held.load_state_dict(state)
        elif isinstance(held, np.random.Generator):
            held.bit_generator.state = state
        elif isinstance(held, np.random.RandomState):
            held.set_state(state)
        else:
            held.setstate(state)
    except (AttributeError, LookupError, TypeError, ValueError):  # it is missing, or of another kind
        raise Unrestorable from None
    return held


def _restore_fields(held: Any, parts: list[Any]) -> None:
    fields = fields_of(held) or getattr(held, "__dict__", {})
    values = {name: restored(fields.get(name), part) for name, part in parts}
    if _is_mere_reference(held) or any(name.startswith("__") for name in values.keys() - fields.keys()):
        raise Unrestorable
    for name in fields.keys() - values.keys():
        with contextlib.suppress(AttributeError):
            object.__delattr__(held, name)
    for name, value in values.items():
        if hasattr(held, "__dict__") and (name in vars(held) or name not in fields):
            vars(held)[name] = value
        else:
            object.__setattr__(held, name, value)


def _restored_entries(held: dict[Any, Any], parts: list[Any]) -> dict[Any, Any]:
    entries = {}
    for held_key, (key, part) in zip(itertools.chain(held, itertools.repeat(None)), parts, strict=False):
        key = restored(held_key, key)  # a key such as a parameter is known only by its place
        entries[key] = restored(held.get(key), part)
    held.clear()
    for key, value in entries.items():  # a Counter's `update` would add
        held[key] = value
    return held


def _restored_items(held: Any, description: dict[str, Any]) -> Any:
    pairs = zip(itertools.chain(held, itertools.repeat(None)), description["parts"], strict=False)
    items = [restored(item, part) for item, part in pairs]
    if isinstance(held, tuple):
        return tuple.__new__(type(held), items)
    if isinstance(held, frozenset):
        return frozenset(items)
    if isinstance(held, collections.deque) and held.maxlen != description["maxlen"]:
        return collections.deque(items, description["maxlen"])
    held.clear()
    (held.update if isinstance(held, set) else held.extend)(items)
    return held
