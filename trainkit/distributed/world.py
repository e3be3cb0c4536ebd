"""The ranks of a run. This is the world of one; `MpiWorld` is that of many.

Every rank must make the same calls in the same order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from trainkit.support.notices import notify

if TYPE_CHECKING:
    from trainkit.core.tensor import Tensor
    from trainkit.distributed.gradient_sum import GradientSum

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

    def gradient_sum(self, parameters: list[Tensor], micro_batches: int) -> GradientSum:
        from trainkit.distributed.gradient_sum import GradientSum  # `trainkit --help` must not import Numba

        return GradientSum(parameters)

    def fail(self, message: str, code: int) -> int:
        notify(message)
        return code
