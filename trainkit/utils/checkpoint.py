"""Activation checkpointing trades time for memory: what ops save for backward is dropped, and computed again then.

The ops themselves stay on the tape, so gradients are added in the usual order and keep their bits.
"""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from trainkit.core.observers import Observer, observing
from trainkit.core.precision import autocast_as_now
from trainkit.core.random import drawing_from, rng
from trainkit.core.tape import Op, enable_grad, is_grad_enabled
from trainkit.core.tensor import Tensor
from trainkit.core.writes import tick, written_since
from trainkit.nn.containers import Sequential
from trainkit.nn.module import Module
from trainkit.support.arguments import Count, checked
from trainkit.support.nested import leaves

__all__ = ["checkpoint", "checkpoint_sequential"]


class _SavingOps(Observer):
    """This lists the recorded ops that keep arrays for backward."""

    needs_every_layer = False

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.leaves: list[Tensor] = []

    def after_forward(self, op: Any, args: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        if hasattr(op, "parents"):
            self.leaves += [parent for parent in op.parents if isinstance(parent, Tensor)]
            if isinstance(op.saved, _Dropped) or any(isinstance(item, np.ndarray) for item in op.saved):
                self.ops.append(op)

    def outline(self) -> list[Any]:
        return [(type(op), getattr(op, "shape", None)) for op in self.ops]


class _Saved(NamedTuple):
    items: Any
    time: int


class _Region:
    """This is one call of a function, which can be repeated with the same random numbers and precision."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._call = function, args, kwargs
        self._generator, self._precision = copy.copy(rng()), autocast_as_now()
        self._recomputed: dict[int, _Saved] | None = None

    def run(self) -> Any:
        function, args, kwargs = self._call
        inputs = [(item, tick()) for item in leaves((args, kwargs)) if isinstance(item, Tensor)]
        with observing(_SavingOps()) as seen:
            result = function(*args, **kwargs)
        self._unchanged_since = inputs + [(leaf, tick()) for leaf in seen.leaves]
        self._outline = seen.outline()
        for place, op in enumerate(seen.ops):
            op.saved = _Dropped(self, place)
        return result

    def take(self, place: int) -> _Saved:
        """Return what the op at this place saved. The region lets go of it, so that backward frees it as usual."""
        if self._recomputed is None:
            self._recomputed = self._repeat()
            del self._call, self._unchanged_since
        return self._recomputed.pop(place)

    def _repeat(self) -> dict[int, _Saved]:
        if any(written_since(tensor._values(), time) for tensor, time in self._unchanged_since):
            raise RuntimeError(
                "an input or a weight of a checkpointed function has changed in place, so it cannot run again. "
                "Do not start it with an inplace=True layer, and step the optimizer after backward."
            )
        function, args, kwargs = self._call
        with drawing_from(copy.copy(self._generator)), self._precision, enable_grad(), observing(_SavingOps()) as seen:
            function(*args, **kwargs)
        if seen.outline() != self._outline:
            raise RuntimeError("a checkpointed function ran other ops the second time; it must repeat itself exactly")
        return {place: _Saved(op.saved, getattr(op.saved, "time", op.time)) for place, op in enumerate(seen.ops)}


class _Dropped:
    """This stands in for an op's `saved`, and has the region computed again when it is first read."""

    def __init__(self, region: _Region, place: int) -> None:
        self._region, self._place = region, place
        self._found: _Saved | None = None

    def _saved(self) -> _Saved:
        self._found = self._found or self._region.take(self._place)
        return self._found

    @property
    def time(self) -> int:
        return self._saved().time

    def __getitem__(self, index: Any) -> Any:
        return self._saved().items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._saved().items)


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Return `function(*args, **kwargs)`, keep none of its activations, and run it again in backward.

    The result and the gradients have the bits of a plain call, whatever `use_reentrant` and `preserve_rng_state` are.
    As in PyTorch, the second run moves BatchNorm's running statistics a second time.
    """
    return _Region(function, args, kwargs).run() if is_grad_enabled() else function(*args, **kwargs)


@checked
def checkpoint_sequential(
    functions: Iterable[Module],
    segments: Count,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Run layers one after another, in `segments` equal parts. Each part but the last is a `checkpoint`."""
    layers = list(functions)
    length = max(len(layers) // segments, 1)
    last = min(length * (segments - 1), len(layers))
    for start in range(0, last, length):
        input = checkpoint(_in_turn, layers[start : start + length], input)
    return _in_turn(layers[last:], input)


def _in_turn(functions: list[Any], input: Any) -> Any:
    if all(isinstance(function, Module) for function in functions):
        return Sequential(*functions)(input)
    for function in functions:
        input = function(input)
    return input
