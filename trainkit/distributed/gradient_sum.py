"""`GradientSum` adds up the gradients of micro-batches, in the micro-batches' order."""

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor, wrap
from trainkit.ops.gradients import add_scaled


class GradientSum:
    """Adds up one update's gradients in rounds. In each, every rank computes one micro-batch, if one is left.

    Call `backward` and then `add` in each round, and `finish` after the last.
    """

    def __init__(self, parameters: list[Tensor]) -> None:
        self._parameters = parameters
        self._sums: list[NDArray | None] = [None] * len(parameters)

    def backward(self, loss: Tensor, share: float) -> None:
        """Compute this round's gradients. Ranks may start to add them meanwhile."""
        loss.backward()

    def add(self, share: float) -> None:
        """End the round: take the gradients out of `.grad`, and add them times `share`."""
        for place, parameter in enumerate(self._parameters):
            if parameter.grad is not None:
                self._sums[place] = add_scaled(self._sums[place], parameter.grad.numpy(), share)
                parameter.grad = None

    def finish(self) -> None:
        """Put the float32 sums in `.grad`, where any micro-batch had a gradient."""
        for parameter, total in zip(self._parameters, self._sums, strict=True):
            parameter.grad = None if total is None else wrap(total)
