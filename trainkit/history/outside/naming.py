"""Finding the objects that changed memory belongs to, and the names by which the user knows them."""

import gc
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from trainkit.core.random import Generator
from trainkit.core.tensor import Parameter, Tensor
from trainkit.history.outside.holding import identity
from trainkit.history.outside.lasting import live_objects, state_values
from trainkit.nn.module import Module
from trainkit.optim import Optimizer
from trainkit.optim.schedules import LRScheduler
from trainkit.run.record import Run

_KINDS = {
    Module: "the module",
    Optimizer: "the optimizer",
    LRScheduler: "the scheduler",
    Generator: "the generator",
    Parameter: "the parameter",
    Tensor: "the tensor",
}


class Owner(NamedTuple):
    """An object that the user could put into `state=`, and the parts of it that have changed."""

    item: Any
    parts: list[Any]


def owners(changed: list[Any], run: Run) -> list[Owner]:
    """Group the changed objects: a module's tensors under that module, and all else under itself.

    Gradients are left out, and so is an optimizer's state, for which the optimizer stands.
    """
    found = {id(item): Owner(item, [item]) for item in changed if not isinstance(item, Tensor | np.ndarray)}
    memory = {identity(item): item for item in changed if id(item) not in found}
    if not memory:
        return list(found.values())
    everything = live_objects(Module, Tensor, Optimizer)
    tensors = [item for item in everything if isinstance(item, Tensor)]
    for tensor in tensors:
        if tensor.grad is not None:
            memory.pop(identity(tensor.grad), None)
    for module in _outermost_first([item for item in everything if isinstance(item, Module)], run):
        own = [value for layer in module.modules() for value in vars(layer).values() if isinstance(value, Tensor)]
        if parts := _take(memory, own):
            found[id(module)] = Owner(module, parts)
    for optimizer in (item for item in everything if isinstance(item, Optimizer)):
        if _take(memory, state_values(optimizer)):
            found[id(optimizer)] = Owner(optimizer, [optimizer])
    for tensor in sorted(tensors, key=lambda item: not isinstance(item, Parameter)):
        if _take(memory, [tensor]):
            found[id(tensor)] = Owner(tensor, [tensor])
    return list(found.values())


def _take(memory: dict[int, Any], candidates: list[Any]) -> list[Any]:
    """Remove the candidates' memory from `memory`, and return those whose memory was there."""
    return [item for item in candidates if memory.pop(identity(item), None) is not None]


def _outermost_first(modules: list[Module], run: Run) -> list[Module]:
    """Sort the modules so that a tensor goes to the largest that has it. One that holds the model too comes last."""

    def order(module: Module) -> tuple[bool, bool, int]:
        layers = list(module.modules())
        is_given = any(module is item for item in run.outside.values())
        return not is_given, any(layer is run.model for layer in layers), -len(layers)

    return sorted(modules, key=order)


def describe(item: Any, run: Run) -> str:
    """Return words such as "the optimizer `critic_adam` (Adam)"."""
    kind = next((words for cls, words in _KINDS.items() if isinstance(item, cls)), "the object")
    detail = f"shape {item.shape}" if isinstance(item, Tensor) else type(item).__name__
    given = [f"state[{name!r}]" for name, value in run.outside.items() if value is item]
    names = given or sorted(set(_variables(item)), key=lambda name: (name.startswith("_"), -len(name), name))
    return f"{kind} `{names[0]}` ({detail})" if names else f"{kind} ({detail})"


def _variables(item: Any) -> Iterator[str]:
    """Yield the names of the globals, attributes and enclosed variables that refer to the object."""
    referrers = gc.get_referrers(item)
    cells = {id(referrer) for referrer in referrers if isinstance(referrer, types.CellType)}
    for function in live_objects(types.FunctionType) if cells else ():
        if function.__closure__ and not (function.__module__ or "").startswith("trainkit."):
            enclosed = zip(function.__code__.co_freevars, function.__closure__, strict=True)
            yield from (name for name, cell in enclosed if id(cell) in cells)
    for referrer in referrers:
        if not isinstance(referrer, LRScheduler):  # which calls every optimizer "optimizer"
            names = referrer if isinstance(referrer, dict) else getattr(referrer, "__dict__", {})
            matching = [name for name, value in list(names.items()) if value is item]
            yield from (name for name in matching if isinstance(name, str) and name.isidentifier())
