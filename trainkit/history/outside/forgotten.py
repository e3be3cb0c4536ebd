"""Naming the plain Python state that a run changes and a resume would forget.

That is the attributes of transforms, of data sets and of callbacks with no `state_dict`, the model's layers with their
hooks and fixed settings, and the globals, class attributes and enclosed variables that the user's code works on. Much
of it only records, so none is stored or refused.
"""

import contextlib
import dis
import functools
import inspect
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from trainkit.core.determinism import name_of
from trainkit.data.sources import Source
from trainkit.data.transforms.base import Transform
from trainkit.data.transforms.composition import Compose
from trainkit.history.outside import contents
from trainkit.history.outside.own_state import helpers_of, our_names
from trainkit.nn.module import Module
from trainkit.optim.schedules import LRScheduler
from trainkit.run.record import Run

_DEEPEST, _LONGEST_SEARCHED = 6, 64
_LAYERS = 0  # stands for an owner's id, as a layer is known by its path
_FIXED_TYPES = bool, int, str, tuple
_SAVED_SETTINGS = {"training", "frozen", "p"}  # a dropout rate may start as the int 0, and go on as a float


class Forgotten:
    """Knows how that state stood when it was made, and finds each change once."""

    def __init__(self, run: Run, sources: Iterable[Source]) -> None:
        self._model, self._saved = run.model, {id(item) for item in run.outside.values()}
        saving = [item for item in run.callbacks.items if hasattr(item, "state_dict")] + list(run.outside.values())
        callbacks = [item for item in run.callbacks.items if _is_users(item) and not hasattr(item, "state_dict")]
        parts = _parts_in([run.transforms, run.augment, *sources])
        hooks = [hook for layer in run.model.modules() for hook in _hooks_with_results(layer)]
        hooks += [hook for weight in run.model.parameters() for hook in _hooks_with_results(weight)]
        self._holders = [("callback", item) for item in callbacks]
        self._holders += [("transform" if callable(item) else "data set", item) for item in parts]
        self._holders += [("hook", hook) for hook in hooks if _is_users(hook)]
        code = [*run.model.modules(), *run.callbacks.items, *helpers_of(run).values(), *parts, *hooks]
        code += [objective.loss_module for objective in run.objectives.values()]
        code += _parts_in([list(vars(item).values()) for item in code if isinstance(item, LRScheduler)])
        # Whatever a `state_dict` can reach is taken to be saved by it.
        reached = _variables([getattr(type(item), "state_dict", None) for item in saving])
        self._variables = {key: read for key, read in _variables(code).items() if key not in reached}
        self._first = {key: (value, _digest(value)) for key, value in self._values()}  # held, so that ids stay apart
        self._found: set[Any] = set()

    def _values(self) -> Iterator[tuple[tuple[int, str], Any]]:
        """Yield each value under a key whose second part is the words for it."""
        for kind, holder in self._holders:
            if id(holder) in self._saved or inspect.isfunction(holder):
                continue
            for name, value in contents.fields_of(holder).items():
                is_samples_or_cache = kind == "data set" and isinstance(value, list | tuple | dict | np.ndarray)
                is_no_setting_of_ours = not _is_users(holder) and (name.startswith("_") or name == "transforms")
                if not (is_samples_or_cache or is_no_setting_of_ours):
                    yield (id(holder), f"`{name}` of the {kind} {name_of(holder)}"), value
        for path, layer in self._model.named_modules("model"):
            yield (_LAYERS, f"the class, hooks or settings of the layer {path}"), _make_up_of(layer)
        for key, read in self._variables.items():
            with contextlib.suppress(KeyError, ValueError):  # it has no value at present
                yield key, read()

    def newly_changed(self) -> list[str]:
        """Return words for each thing that has changed and was not returned before."""
        changed = []
        for key, value in self._values():
            if key not in self._found and id(value) not in self._saved:
                first = self._first[key][1] if key in self._first else None
                if not first or _digest(value) != first:
                    self._found.add(key)
                    changed.append(key[1])
        return sorted(changed)

    def changed_settings(self, earlier: Iterable[str]) -> dict[str, str]:
        """Return a digest of each changed setting of a layer or of a built-in transform, by the words for it.

        These may change only once, so that a resumed run would not notice. `earlier` has those from before a resume.
        """
        owners = {_LAYERS, *(id(holder) for _, holder in self._holders if not _is_users(holder))}
        wanted = {*earlier, *(words for owner, words in self._found if owner in owners)}
        values: dict[str, list[Any]] = {words: [] for words in sorted(wanted)}  # two transforms may share their words
        for (_, words), value in self._values() if wanted else ():
            if words in wanted:
                values[words].append(value)
        return {words: contents.digest(contents.describe(found)) for words, found in values.items()}


def _digest(value: Any) -> str:
    return contents.digest(contents.describe(value, rough=True))


def _make_up_of(layer: Module) -> str:
    """Spell out what a resume takes from the script's model and not from the checkpoint."""
    # A checkpoint has all attributes of the user's layers, and a built-in one's floats, such as a rate, and its modes.
    ours = {name: value for name, value in vars(layer).items() if name in our_names(layer) and name[0] != "_"}
    settings = {name: ours[name] for name in sorted(ours.keys() - _SAVED_SETTINGS) if type(ours[name]) in _FIXED_TYPES}
    return repr((type(layer).__name__, list(map(name_of, _hooks_with_results(layer))), settings))


def _hooks_with_results(owner: Any) -> list[Any]:
    """Return the hooks of a layer or a weight, without the functions that return nothing and so only look on."""
    hooks = [hook for name in ("_pre_hooks", "_hooks") for hook in (getattr(owner, name, None) or {}).values()]
    return [hook for hook in hooks if not inspect.isfunction(hook) or _returns_something(hook.__code__)]


@functools.lru_cache(256)
def _returns_something(code: Any) -> bool:
    for before, step in itertools.pairwise(dis.get_instructions(code)):
        given = step if step.opname == "RETURN_CONST" else before
        if step.opname.startswith("RETURN") and not (given.opname.endswith("_CONST") and given.argval is None):
            return True
    return False


def _is_users(item: Any) -> bool:
    module = (item if inspect.isfunction(item) or inspect.isclass(item) else type(item)).__module__ or ""
    return module.partition(".")[0] not in {"trainkit", "numpy", *sys.stdlib_module_names} - {"__main__"}


def _parts_in(item: Any, depth: int = 0) -> list[Any]:
    """Return the transforms and the user's data sets in an object, such as a Compose or a source, at any depth."""
    is_part = callable(item) or hasattr(type(item), "__getitem__")
    if depth > _DEEPEST or isinstance(item, Module | type):
        return []
    if isinstance(item, list | tuple):
        inside = item if len(item) <= _LONGEST_SEARCHED else ()
    else:
        inside = list(getattr(item, "__dict__", {}).values()) if is_part else []
    own = [item] if is_part and (_is_users(item) or isinstance(item, functools.partial | Transform | Compose)) else []
    return own + [part for inner in inside for part in _parts_in(inner, depth + 1)]


def _is_installed(code: Any) -> bool:
    """Return whether a function or class is a library's, whose globals are caches and the like."""
    return not _is_users(code) or "site-packages" in (getattr(sys.modules.get(code.__module__), "__file__", "") or "")


def _variables(code: list[Any]) -> dict[tuple[int, str], Any]:
    """Return a function to read each variable that this code uses, and that the code which it names uses."""
    found: dict[tuple[int, str], Any] = {}
    seen: set[int] = set()
    while code:
        item = code.pop()
        if id(item) in seen or item is None:
            continue
        seen.add(id(item))
        readers: dict[tuple[int, str], Any] = {}
        if isinstance(item, functools.partial):
            code.append(item.func)
            readers[id(item), f"the arguments of {name_of(item.func)}"] = lambda item=item: (item.args, item.keywords)
        elif inspect.ismethod(item):
            code.append(item.__func__)
        elif not (inspect.isfunction(item) or inspect.isclass(item)):
            code += type(item).__mro__
        elif _is_installed(item):
            code.append(getattr(item, "__wrapped__", None))
        else:
            readers = _variables_of_class(item) if inspect.isclass(item) else _variables_of_function(item)
        for key, read in readers.items():
            with contextlib.suppress(KeyError, ValueError):
                if inspect.isfunction(read()):
                    code.append(read())
                    continue
            found[key] = read
    return found


def _variables_of_class(cls: type) -> dict[tuple[int, str], Any]:
    names = [name for name, value in vars(cls).items() if not name.startswith("_") or inspect.isfunction(value)]
    read = vars(cls).__getitem__
    return {
        (id(cls), f"`{cls.__name__}.{name}`"): functools.partial(read, name) for name in names if name != "__init__"
    }


def _variables_of_function(function: Any) -> dict[tuple[int, str], Any]:
    space, inner = function.__globals__, filter(inspect.iscode, function.__code__.co_consts)
    names = {name for code in (function.__code__, *inner) for name in code.co_names if name in space}
    found = {(id(space), f"the global `{name}`"): functools.partial(space.__getitem__, name) for name in names}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        found[id(cell), f"the variable `{name}`"] = functools.partial(getattr, cell, "cell_contents")
    own = vars(function), function.__defaults__
    return found | {(id(function), f"an attribute or default of {name_of(function)}"): lambda: own}
