"""`Batch`: the tensors of some samples, named for what they are."""

from collections.abc import Sequence
from typing import NamedTuple

from trainkit.core.tensor import Tensor
from trainkit.support.nested import Nested, leaves


class Batch(NamedTuple):
    """The inputs and targets of some samples. Each is a tensor with a row for each, or a dict or tuple of them."""

    inputs: Nested
    targets: Nested = None
    weights: Tensor | None = None  # how much each sample counts in the loss
    extras: tuple[Nested, ...] = ()  # further columns, which only a step of the user's own can use

    @classmethod
    def from_columns(cls, columns: Sequence[Nested]) -> "Batch":
        """Name the columns of data such as (x, y, w). A third one holds weights if it has one float for each sample."""
        if len(columns) < 3:
            return cls(*columns)
        inputs, targets, third, *rest = columns
        if isinstance(third, Tensor) and third.is_floating_point() and third.numel() == len(third):
            return cls(inputs, targets, third, tuple(rest))
        return cls(inputs, targets, None, (third, *rest))

    @property
    def size(self) -> int:
        """The number of samples."""
        return len(leaves(self.inputs)[0])

    def columns(self) -> tuple[Nested, ...]:
        """Return the columns as the data gave them."""
        return tuple(part for part in (self.inputs, self.targets, self.weights, *self.extras) if part is not None)
