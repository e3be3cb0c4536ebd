"""A program names here the classes whose instances `tk.load` may rebuild, as it does in torch.serialization."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from trainkit.errors import InputError, brief

__all__ = ["add_safe_globals", "clear_safe_globals", "get_safe_globals", "safe_globals"]

_allowed: list[Any] = []


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `tk.load` use these classes of the program's in place of stored ones of their names, with no trust."""
    given = list(safe_globals)
    for item in given:
        if not callable(item):
            raise InputError(f"safe_globals takes a list of classes and functions, got {brief(item)} in it")
    _allowed.extend(given)


def get_safe_globals() -> list[Any]:
    """Return the classes and functions that are allowed at present."""
    return list(_allowed)


def clear_safe_globals() -> None:
    """Allow none of the program's classes any longer."""
    _allowed.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """Allow these classes as `add_safe_globals` does, for the length of a block."""
    before = get_safe_globals()
    add_safe_globals(safe_globals)
    try:
        yield
    finally:
        _allowed[:] = before
