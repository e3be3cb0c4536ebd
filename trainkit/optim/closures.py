"""Optimizers whose `step` takes a closure, which they call to get the loss and the gradients again."""

import inspect
from collections.abc import Callable

from trainkit.core.fingerprints import fingerprint
from trainkit.core.tensor import Tensor
from trainkit.optim.optimizer import Optimizer


def takes_closure(optimizer: Optimizer) -> bool:
    """Say whether the optimizer is the user's own, with a `step` that takes an argument. Ours never need a closure."""
    return type(optimizer).step is not Optimizer.step and "closure" in inspect.signature(optimizer.step).parameters


def make_closure(parameters: list[Tensor], loss: Tensor, compute: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Return a closure for parameters whose gradients and `loss` are known already. `compute` works them out again.

    Most optimizers call their closure once, before they change anything. That call costs no second pass.
    """
    known = _digest(parameters)

    def closure() -> Tensor:
        return loss if _digest(parameters) == known else compute()

    return closure


def _digest(parameters: list[Tensor]) -> str:
    tensors = [tensor for parameter in parameters for tensor in (parameter, parameter.grad)]
    return fingerprint({str(place): tensor.numpy() for place, tensor in enumerate(tensors) if tensor is not None})
