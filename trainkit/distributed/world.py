"""The ranks of a run. This is the world of one; `MpiWorld` is that of many.

Every rank must make the same calls in the same order.
"""

from collections.abc import Callable
from typing import TypeVar

from trainkit.support.notices import notify

Value = TypeVar("Value")


class World:
    rank, size = 0, 1
    processes = ""  # where the ranks run, as a launcher's own messages name them

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, on every rank."""
        return [value]

    def from_first(self, compute: Callable[[], Value]) -> Value:
        """Rank 0 alone computes it. Every rank gets the result, or the error about the user's input."""
        return compute()

    def fail(self, message: str, code: int) -> int:
        notify(message)
        return code
