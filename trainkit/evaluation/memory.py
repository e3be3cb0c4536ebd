"""How much memory training takes, and refusing a run that would not fit."""

from typing import Any

import numpy as np

from trainkit.core.memory_limit import TooLarge, in_units, memory_limit
from trainkit.core.tape import Op
from trainkit.core.tensor import Tensor
from trainkit.kernels.memory import owner_of
from trainkit.nn.lazy import UninitializedParameter
from trainkit.nn.module import Module
from trainkit.support.nested import Nested, leaves


def count_parameters(model: Module) -> int:
    """Return the number of values in the model's parameters."""
    return sum(parameter.numel() for parameter in built_parameters(model))


def built_parameters(model: Module) -> list[Any]:
    """Return the parameters, but for those of lazy layers that have seen no input yet."""
    return [parameter for parameter in model.parameters() if not isinstance(parameter, UninitializedParameter)]


def saved_bytes(output: Nested, model: Module) -> int:
    """Return the memory that the tape behind `output` holds for backward, beside the model's own."""
    own = {id(owner_of(tensor.array)) for tensor in (*built_parameters(model), *model.buffers())}
    sizes: dict[int, int] = {}
    waiting, seen = [leaf.grad_fn for leaf in leaves(output) if isinstance(leaf, Tensor)], set()
    while waiting:
        op = waiting.pop()
        if isinstance(op, Op) and op not in seen:
            seen.add(op)
            waiting += op.parents
            arrays = [item for item in op.saved if isinstance(item, np.ndarray) and id(owner_of(item)) not in own]
            sizes |= {id(owner_of(array)): array.nbytes for array in arrays}
    return sum(sizes.values())


def check_memory(parameters: int, activation_bytes: float = 0, state_copies: int = 0) -> None:
    """Refuse a run whose weights, gradients, activations and `state_copies` for the optimizer would not fit."""
    weights, limit = 4 * parameters * (2 + state_copies), memory_limit()
    if weights + activation_bytes > limit:
        remedy = "Make the model smaller" if weights > limit else "Set a smaller micro_batch_size or batch_size"
        activations = f", and a batch's activations {in_units(activation_bytes)}" if activation_bytes else ""
        raise TooLarge(
            f"training does not fit in this machine's {in_units(limit)} of memory: {parameters:,} parameters need "
            f"{in_units(weights)} with their gradients and state{activations}. {remedy}"
        )
