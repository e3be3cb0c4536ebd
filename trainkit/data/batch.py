"""`Batch`: the tensors of some samples, named for what they are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trainkit.core.tensor import Tensor
from trainkit.errors import InputError
from trainkit.support.nested import Nested, leaves


class MinorLabels(NamedTuple):
    """In blends of two samples, these are the targets and weights of the one with the smaller share."""

    share: float
    targets: Nested
    weights: Tensor | None


class Batch(NamedTuple):
    """The inputs and targets of some samples. Each is a tensor with a row for each, or a dict or tuple of them."""

    inputs: Nested
    targets: Nested = None
    weights: Tensor | None = None  # how much each sample counts in the loss
    extras: tuple[Nested, ...] = ()  # further columns, which only a step of the user's own can use
    samples: int | None = None  # their number, where a collate_fn need not have made a row for each
    collated: tuple[Any, ...] = ()  # for a step, it holds the one thing that a collate_fn returned
    only_step_can_read: bool = False  # then `inputs` are a guess, for the transforms alone
    minor: MinorLabels | None = None  # if the inputs are blends. The metrics see `targets` alone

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
        return self.samples or len(leaves(self.inputs)[0])

    def columns(self) -> tuple[Nested, ...]:
        """Return the columns as the data gave them."""
        return tuple(part for part in (self.inputs, self.targets, self.weights, *self.extras) if part is not None)

    def by_share(self) -> list[tuple[float, "Batch"]]:
        """Return the batch with each set of labels that it has, and their share in the loss."""
        if self.minor is None:
            return [(1.0, self)]
        share, targets, weights = self.minor
        return [(1 - share, self), (share, self._replace(targets=targets, weights=weights))]

    def inputs_for_metrics(self) -> Nested:
        """Return the inputs with which to call the model, for a step that does not say what its output was."""
        if self.only_step_can_read:
            raise InputError(
                "the metrics need the model's output and target, and only the step can read this batch. "
                "Let it return {'loss': loss, 'output': output, 'target': target}"
            )
        return self.inputs

    def as_given(self, inputs_alone: bool = False) -> Any:
        """Return what a step gets: what a collate_fn made, or else the columns, of which a lone one comes bare."""
        if self.collated:
            return self.collated[0]
        columns = self.columns()
        return columns[0] if inputs_alone or len(columns) == 1 else columns
