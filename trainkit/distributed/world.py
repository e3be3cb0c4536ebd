"""The ranks of a run talk to each other through a `World`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from trainkit.support.notices import notify

if TYPE_CHECKING:
    from trainkit.core.tensor import Tensor
    from trainkit.distributed.gradient_sum import GradientSum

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

    def gradient_sum(self, parameters: list[Tensor], micro_batches: int) -> GradientSum:
        """Return an empty sum of these parameters' gradients over a batch's micro-batches."""
        from trainkit.distributed.gradient_sum import GradientSum  # `trainkit --help` must not import NumPy

        return GradientSum(parameters)

    def fail(self, message: str, code: int) -> int:
        """Tell the user why this process is ending, and return its exit code."""
        notify(message)
        return code
