"""Finding the state that the user's data sets and samplers hide: random generators, and open files."""

import contextlib
import inspect
import io
import pickle
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from trainkit.core.determinism import global_generators
from trainkit.core.random import Generator

_DEPTH = 5  # enough for a Subset of a data set with a Compose, whose transform holds a generator
_LONGEST_SEARCHED = 32  # a longer list or dict holds samples
_GENERATORS = Generator, np.random.Generator, np.random.RandomState, random.Random


def held_by(*roots: Any) -> list[Any]:
    """Return the objects, and what they refer to through attributes, short containers and their code's variables."""
    found: dict[int, Any] = {}
    level = list(roots)
    for _ in range(_DEPTH + 1):
        new = {id(item): item for item in level if id(item) not in found}
        found |= new
        level = [part for item in new.values() for part in _parts_of(item)]
    return list(found.values())


def _parts_of(item: Any) -> list[Any]:
    if inspect.ismodule(item) or inspect.isclass(item):
        return []
    if isinstance(item, list | tuple | dict):
        return [] if len(item) > _LONGEST_SEARCHED else list(item.values() if isinstance(item, dict) else item)
    if inspect.isfunction(item):
        return [] if (item.__module__ or "").startswith("trainkit.") else _variables_of(item)
    methods = [getattr(type(item), name, None) for name in ("__getitem__", "__iter__", "__call__")]
    return [*getattr(item, "__dict__", {}).values(), *filter(inspect.isfunction, methods)]


def _variables_of(function: Any) -> list[Any]:
    values = [function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            values.append(cell.cell_contents)
    return values


def torch_generator() -> bytes | None:
    """Return the state of PyTorch's global generator, or None if the program has not imported PyTorch."""
    read = getattr(sys.modules.get("torch"), "get_rng_state", None)
    return None if read is None else np.asarray(read()).tobytes()


def _generators_of(*owners: Any) -> list[Any]:
    held = held_by(*owners)
    return [item for item in held if isinstance(item, _GENERATORS) and not isinstance(item, random.SystemRandom)]


class DrawWatch:
    """Tells whether anything has drawn, since it was made, from a global generator or one that `owners` hold."""

    def __init__(self, *owners: Any) -> None:
        self._own = _generators_of(*owners)
        self._before = self._states()

    def _states(self) -> tuple[Any, ...]:
        return global_generators(), torch_generator(), pickle.dumps(self._own)

    def has_drawn(self) -> bool:
        """Say whether any of those generators has moved."""
        return self._states() != self._before


@contextlib.contextmanager
def undoing_draws(*owners: Any) -> Iterator[None]:
    """Undo what this block draws from the global generators, PyTorch's too, and from those that `owners` hold."""
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))
        if torch_generator() is not None:
            undo.callback(sys.modules["torch"].set_rng_state, sys.modules["torch"].get_rng_state())
        for generator in _generators_of(*owners):
            if isinstance(generator, Generator):
                undo.callback(setattr, generator, "draws", generator.draws)
            elif isinstance(generator, np.random.Generator):
                undo.callback(setattr, generator.bit_generator, "state", generator.bit_generator.state)
            elif isinstance(generator, np.random.RandomState):
                undo.callback(generator.set_state, generator.get_state(legacy=False))
            else:
                undo.callback(generator.setstate, generator.getstate())
        yield


def most_threads_for(*owners: Any) -> int | None:
    """Return how many other threads may use these objects at once, or None if nothing is known to limit that.

    Threads would move each other's place in an open file, and a connection to SQLite serves only its own thread.
    """
    held = held_by(*owners)
    if any(type(item).__module__ == "sqlite3" for item in held):
        return 0
    return 1 if any(isinstance(item, io.IOBase) and not item.closed and item.readable() for item in held) else None
