"""`World`, through which the ranks of a run talk to each other."""

from collections.abc import Callable
from typing import TypeVar

from trainkit.support.notices import notify

Value = TypeVar("Value")


class World:
    """This is the world of one process, and the base of `MpiWorld`. All ranks must make the same calls in order."""

    rank, size = 0, 1
    processes = ""  # where the ranks run, as a launcher's own messages name them

    def gather(self, value: Value) -> list[Value]:
        """Return every rank's value, in the order of the ranks, on every rank."""
        return [value]

    def from_first(self, compute: Callable[[], Value]) -> Value:
        """Call `compute` on rank 0 alone. Every rank gets its result, or the InputError that it raised."""
        return compute()

    def fail(self, message: str, code: int) -> int:
        """Tell the user why this process is ending, and return its exit code."""
        notify(message)
        return code
