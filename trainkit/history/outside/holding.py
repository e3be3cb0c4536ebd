"""Finding out whether a run's checkpoints hold an object that the run has changed."""

import contextlib
import copy
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from trainkit.checkpoint import objects
from trainkit.core.random import Generator
from trainkit.core.tensor import Tensor
from trainkit.history import attributes
from trainkit.history.outside import state as outside
from trainkit.history.outside.lasting import array_of, state_values
from trainkit.kernels.memory import owner_of
from trainkit.nn.module import Module
from trainkit.optim import Optimizer
from trainkit.optim.schedules import LRScheduler
from trainkit.run.record import Run


def identity(item: Any) -> int:
    """Return a number that is the same for an object and for its aliases, such as all views of a tensor's memory."""
    if isinstance(item, Tensor) and array_of(item) is not None:
        item = array_of(item)
    return id(owner_of(item) if isinstance(item, np.ndarray) else item)


class Holdings:
    """What a checkpoint of the run would hold at this moment. Make a new one once the run has moved on."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def belongs_to_trainer(self, item: Any) -> bool:
        """Return whether this is a tensor of the model or a loss, or an optimizer or a schedule of the trainer's."""
        return identity(item) in self._of_trainer and not isinstance(item, Generator)

    def holds_directly(self, item: Any) -> bool:
        """Return whether a checkpoint has this very object, or this very memory."""
        return identity(item) in self._of_trainer or identity(item) in self._of_others

    def holds_copy_of(self, items: Iterable[Any]) -> bool:
        """Return whether some `state_dict` reflects these objects, be it through copies, lists or single numbers.

        Only the user's code knows that, so the objects are altered for a moment, to see whether the state follows.
        """
        before = self._digest
        with contextlib.ExitStack() as alterations:
            for item in items:
                alterations.enter_context(_altered(item))
            return outside.digest(self._state_dicts()) != before

    @cached_property
    def _digest(self) -> str:
        return outside.digest(self._state_dicts())

    def _state_dicts(self) -> list[Any]:
        run = self._run
        updates = [part.state_dict() for update in run.updates for part in (update.optimizer, update.schedule)]
        return [updates, run.callbacks.state_dict(), outside.collect(run.outside)]

    @cached_property
    def _of_trainer(self) -> set[int]:
        run, items = self._run, []
        for update in run.updates:
            step = update.objective.step if run.origin else None  # only a recipe's is stored
            items += _contents([run.model, update.objective.loss_module, step])
            items += [update.optimizer, update.schedule.scheduler, *update.optimizer._parameters()]
            items += state_values(update.optimizer)
        return set(map(identity, items))

    @cached_property
    def _of_others(self) -> set[int]:
        given = list(self._run.outside.values())
        self._packed = objects.pack_state("state", self._state_dicts())  # kept, so that no id is used again
        return set(map(identity, [*given, *_contents(given), *self._packed.arrays.values()]))


def _contents(candidates: list[Any]) -> list[Any]:
    """Return the tensors and generators that are saved for the modules among the candidates."""
    roots = {str(place): item for place, item in enumerate(candidates) if isinstance(item, Module)}
    tensors = [item for root in roots.values() for item in Module.state_dict(root, keep_vars=True).values()]
    return [*tensors, *attributes.mutable_values(roots)]


@contextlib.contextmanager
def _altered(item: Any) -> Iterator[None]:
    """Give the object another state for the length of a block."""
    if isinstance(item, Generator | LRScheduler):
        counter = "draws" if isinstance(item, Generator) else "last_epoch"
        vars(item)[counter] += 1
        try:
            yield
        finally:
            vars(item)[counter] -= 1
    elif isinstance(item, Optimizer):
        state, first = item.state, item._parameters()[0]
        item.state, entries = copy.copy(state), state.get(first, {})
        item.state[first] = entries | {"altered": True} if isinstance(entries, dict) else entries
        try:
            yield
        finally:
            item.state = state
    else:
        array = item.numpy() if isinstance(item, Tensor) else item
        if not (array.size and array.flags.writeable):
            yield
            return
        value = array.flat[0]
        array.flat[0] = not value
        try:
            yield
        finally:
            array.flat[0] = value
