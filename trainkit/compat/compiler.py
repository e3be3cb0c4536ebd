"""`tk.compile` and its switches do nothing, since ops are compiled already and `Sequential` fuses what it can."""

from typing import Any

__all__ = ["compile", "disable", "is_compiling"]


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = None,
    mode: str | None = None,
    options: Any = None,
    disable: bool = False,
) -> Any:
    """Return the model or function itself, so its `state_dict` keeps its keys. It also works as a decorator."""
    return compile if model is None else model


def disable(fn: Any = None, recursive: bool = True) -> Any:
    """Leave the decorated function as it is. It works with or without brackets."""
    return disable if fn is None else fn


def is_compiling() -> bool:
    """Return False, since code always runs as Python."""
    return False
