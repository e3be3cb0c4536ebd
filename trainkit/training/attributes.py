"""What a run changes in a model beside its state_dict: counters, rates, modes, and which parameters are frozen."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trainkit.core.registry import kind_of
from trainkit.core.tensor import Parameter, Tensor
from trainkit.nn.module import Module


def _slots(model: Module) -> Iterator[tuple[str, Any, str, Any]]:
    """(a dotted name, the holder, the attribute's name, its value)."""
    for path, module in model.named_modules():
        in_state, is_built_in = module._own_state(), kind_of(type(module)) is not None
        for name, value in vars(module).items():
            if isinstance(value, Parameter):
                yield f"{path}.{name}.requires_grad", value, "requires_grad", value.requires_grad
            elif name not in in_state and not hasattr(Module, name) and (not is_built_in or type(value) is float):
                yield f"{path}.{name}", module, name, value
        yield f"{path}.training", module, "training", module.training


def scalars(model: Module) -> dict[str, Any]:
    return {key: value for key, _, _, value in _slots(model) if type(value) in (bool, int, float, str, type(None))}


def changed_since(first: dict[str, Any], model: Module) -> dict[str, Any]:
    """The scalars that differ from `first`, and all arrays, which may have changed in place."""
    arrays = {key: value for key, _, _, value in _slots(model) if isinstance(value, Tensor | np.ndarray)}
    return arrays | {key: value for key, value in scalars(model).items() if key not in first or first[key] != value}


def restore(changed: dict[str, Any], model: Module) -> None:
    for key, holder, name, _ in list(_slots(model)):
        if key in changed:
            setattr(holder, name, changed[key])
