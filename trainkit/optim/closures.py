"""Optimizers whose `step` takes a closure, which they call to get the loss and the gradients again."""

from collections.abc import Callable

from trainkit.core.fingerprints import fingerprint
from trainkit.core.tensor import Tensor
from trainkit.optim.optimizer import Optimizer
from trainkit.support.signatures import signature_of


def closure_argument(optimizer: Optimizer) -> str | None:
    """Return the name of the argument by which the user's own optimizer takes a closure. Ours never need one."""
    if type(optimizer).step is Optimizer.step:
        return None
    parameters = signature_of(optimizer.step).parameters
    if "closure" in parameters:
        return "closure"
    plain = [item for item in parameters.values() if item.kind is item.POSITIONAL_OR_KEYWORD]
    return next((item.name for item in plain if item.default is item.empty), None)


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
