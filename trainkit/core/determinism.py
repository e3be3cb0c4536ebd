"""The determinism switch. Our own ops always reproduce, so it guards the user's code."""

import contextlib
import ctypes
import functools
import random
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trainkit.core.drawing_code import can_reach
from trainkit.errors import RunError
from trainkit.support.advice import advice
from trainkit.support.arguments import Flag, checked
from trainkit.support.notices import notify

NUMERICS_VERSION = 3
"""Raised whenever a change to trainkit moves the bits of a run."""

_TWISTER_BYTES = 625 * 4
_GENERATORS = {"Python's `random`": vars(random)["_inst"], "NumPy's `np.random`": vars(np.random.mtrand)["_rand"]}


class NondeterministicError(RunError):
    """User code did something that another run would not repeat."""


class _Switch:
    enabled = warn_only = False


class _Reported(threading.local):
    state: Any = None


switch, _reported = _Switch(), _Reported()
_cleared: dict[str, weakref.WeakValueDictionary[int, Any]] = {}  # by library: code that names none of its functions


@checked
def use_deterministic_algorithms(mode: Flag, warn_only: Flag = False) -> None:
    """Raise `NondeterministicError`, or only warn, at user code that would not reproduce."""
    switch.enabled, switch.warn_only = mode, warn_only


def are_deterministic_algorithms_enabled() -> bool:
    """Return whether user code that would not reproduce is reported, by an error or by a warning."""
    return switch.enabled


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """Return whether the report of user code that would not reproduce is a warning instead of an error."""
    return switch.warn_only


@contextlib.contextmanager
def deterministic(mode: bool | str) -> Iterator[None]:
    """Set the switch to True, False or "warn" for a block."""
    outer = switch.enabled, switch.warn_only
    use_deterministic_algorithms(bool(mode), mode == "warn")
    try:
        yield
    finally:
        use_deterministic_algorithms(*outer)


def report(problem: str, remedy: str) -> None:
    """Raise or warn that `problem` keeps the run from reproducing, if the switch is on."""
    if not switch.enabled:
        return
    message = f"{problem}, so the run would not reproduce. {remedy}"
    if not switch.warn_only:
        way_out = advice(
            python="pass deterministic='warn' to fit, or call tk.use_deterministic_algorithms(False) in your own loop",
            command="set fit.deterministic to warn or false",
        )
        raise NondeterministicError(f"{message} To go on regardless, {way_out}.")
    warnings.warn(message, stacklevel=1)


def _python_state_reader() -> Callable[[], Any]:
    """Return a function that reads the state of Python's global generator.

    Reading the generator's memory is many times as fast as asking for its state, but works only if it lies as in
    CPython.
    """
    generator = vars(random)["_inst"]
    if type(generator).__basicsize__ < object.__basicsize__ + _TWISTER_BYTES:
        return random.getstate
    memory = memoryview((ctypes.c_char * _TWISTER_BYTES).from_address(id(generator) + object.__basicsize__))
    *words, position = random.getstate()[1]
    return memory.tobytes if memory.tobytes() == np.array([position, *words], np.uint32).tobytes() else random.getstate


@functools.lru_cache(1)
def _numpy_state_reader(source: Any) -> Callable[[], Any]:
    if not isinstance(source, np.random.MT19937):
        return lambda: repr(source.state)
    return memoryview((ctypes.c_char * _TWISTER_BYTES).from_address(source.ctypes.state_address)).tobytes


_python_state = _python_state_reader()


def global_generators() -> tuple[Any, Any]:
    """Return the states of Python's and NumPy's global generators, to compare with those of another moment."""
    return _python_state(), _numpy_state_reader(np.random.get_bit_generator())()  # type: ignore[attr-defined]


class guarding:
    """This context reports user code that draws from a global generator. `place` has {} for `owner`'s name."""

    def __init__(self, place: str, owner: Any) -> None:
        self._place, self._owner = place, owner

    def __enter__(self) -> None:
        self._before = global_generators() if switch.enabled else None
        self._threads = threading.active_count() if switch.enabled else 0

    def __exit__(self, error: object, *details: object) -> None:
        if self._before is None or error is not None:
            return
        after = global_generators()
        if after in (self._before, _reported.state):  # the innermost block alone reports a draw
            return
        for library, old, new in zip(_GENERATORS, self._before, after, strict=True):
            if old != new and self._has_drawn_itself(library):
                _reported.state = after if switch.warn_only else None
                report(
                    f"{self._place.format(name_of(self._owner))} drew from {library}, a global generator",
                    "Draw from tk.rng(), which has NumPy's method names and is keyed by the position in the run.",
                )
                return

    def _has_drawn_itself(self, library: str) -> bool:
        """Say who has moved the generator. If the program has other threads, only the owner's code can tell."""
        if threading.active_count() >= self._threads and not any(map(_may_draw, threading.enumerate())):
            return True
        if id(self._owner) in _cleared.get(library, ()):
            return False
        if can_reach(self._owner, _GENERATORS[library]):
            return True
        if library not in _cleared:
            notify(f"Another thread seems to draw from {library}. That is harmless unless training uses those numbers.")
        with contextlib.suppress(TypeError):  # not every object has weak references
            _cleared.setdefault(library, weakref.WeakValueDictionary())[id(self._owner)] = self._owner
        return False


def _may_draw(thread: threading.Thread) -> bool:
    """Return whether this is a thread of the program's other than the present one."""
    is_ours = thread.name.startswith(("trainkit-", "tqdm_monitor"))
    return thread is not threading.current_thread() and not is_ours


def name_of(code: Any) -> str:
    """Return the name by which a message refers to a function or an object."""
    return getattr(code, "__name__", None) or type(code).__name__
