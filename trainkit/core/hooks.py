"""A hook is a function that the user attaches to a tensor or a module."""

from typing import Any


class Handle:
    """A handle adds a hook to `hooks`. Its `remove()`, or the end of a `with` block, takes the hook out again."""

    def __init__(self, hooks: dict[object, Any], hook: Any) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        """Detach the hook. Doing so twice is harmless."""
        self._hooks.pop(self._key, None)

    def __enter__(self) -> "Handle":
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()
