"""Telling the objects that last from step to step from those that are made and dropped within one."""

import gc
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from trainkit.core.journal import ById
from trainkit.core.random import Generator
from trainkit.core.tensor import Parameter, Tensor
from trainkit.optim import Optimizer
from trainkit.optim.schedules import LRScheduler

_VALUES_SAMPLED, _STATE_VALUES_SAMPLED = 16, 4


def live_objects(*classes: type) -> list[Any]:
    """Return every object of the process that is an instance of one of these classes. Tensors must have values."""
    wanted, waiting = set(), list(classes)
    while waiting:
        wanted.add(cls := waiting.pop())
        waiting += type.__subclasses__(cls)
    found = [item for item in gc.get_objects() if type(item) in wanted]
    return [item for item in found if not isinstance(item, Tensor) or array_of(item) is not None]


def array_of(tensor: Tensor) -> Any:
    """Return the tensor's array with no effect on it, or None if it is lazy or its constructor has failed."""
    return vars(tensor).get("_array")


def state_values(optimizer: Optimizer) -> list[Any]:
    """Return the values in an optimizer's state. The user's own may lay it out in any way, or be half built."""
    state = vars(optimizer).get("state")
    values = list(state.values()) if isinstance(state, dict) else []
    return [value for entry in values for value in (entry.values() if isinstance(entry, dict) else [entry])]


class Census:
    """Knows which objects are older than the current step: those from before the run, and those that changed before.

    It also looks for the changes that reach no journal: those of a scheduler or of the user's own optimizer, and
    writes to a parameter through NumPy. `is_known` picks out the objects that need no such look.
    """

    def __init__(self, is_known: Callable[[Any], bool]) -> None:
        items = live_objects(Tensor, Optimizer, LRScheduler, Generator)
        arrays = [array_of(item) for item in items if isinstance(item, Tensor)]
        self._older = ById({id(item): item for item in (*items, *arrays)})
        self._first_states = {id(item): dict(vars(item)) for item in items if isinstance(item, Generator)}
        steppers = [item for item in items if isinstance(item, LRScheduler) or _has_own_step(item)]
        self._steppers = _Outlines(item for item in steppers if not is_known(item))
        self._parameters = _Outlines(item for item in items if isinstance(item, Parameter) and not is_known(item))

    def lasting(self, changed: ById) -> list[Any]:
        """Return those of the changed objects that are older than the step. The others are so from now on."""
        items = list(changed.values())
        moved = [item for item in items if isinstance(item, Generator) and self.has_moved(item)]
        others = {id(item): item for item in items if not isinstance(item, Generator)}
        older = [item for number, item in others.items() if number in self._older]
        self._older.update(others)
        return moved + older

    def has_moved(self, generator: Generator) -> bool:
        """Return whether the generator stands elsewhere than at the start. A DataLoader's is always put back."""
        return id(generator) not in self._older or vars(generator) != self._first_states[id(generator)]

    def changed_silently(self, thorough: bool) -> list[Any]:
        """Return the objects that have changed with no word to the journal. Parameters count only if `thorough`."""
        return self._steppers.changed() + (self._parameters.changed() if thorough else [])


def _has_own_step(item: Any) -> bool:
    return isinstance(item, Optimizer) and type(item).step is not Optimizer.step


class _Outlines:
    """Remembers a cheap outline of each object's state, to tell when it changes."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._outlines = [(weakref.ref(item), _outline(item)) for item in items]

    def changed(self) -> list[Any]:
        """Return the objects whose outline has changed since the last call."""
        if not self._outlines:
            return []
        living = [(item, outline) for reference, outline in self._outlines if (item := reference()) is not None]
        self._outlines = [(weakref.ref(item), _outline(item)) for item, _ in living]
        return [item for (item, before), (_, now) in zip(living, self._outlines, strict=True) if before != now]


def _outline(item: Any) -> Any:
    if isinstance(item, Tensor | np.ndarray):
        array = array_of(item) if isinstance(item, Tensor) else item
        return array.flat[:: array.size // _VALUES_SAMPLED + 1].tobytes()
    if isinstance(item, LRScheduler):
        return vars(item).get("last_epoch")
    if isinstance(item, Optimizer):
        return [_outline(value) for value in state_values(item)[:_STATE_VALUES_SAMPLED]]
    return item if isinstance(item, int) else None
