"""This module merges traces taken at several batch sizes into one that holds for any size.

Whatever differs between the traces must follow from the batch size, or the model is refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.export.tracing import NotExportable, Step, Trace
from trainkit.ops import conversion, shape

SIZES = 2, 3, 7  # two fix a line, and the third tests it. Not 1, which broadcasts and squeezes
_REMEDY = "Replace loops over samples, and branches on the batch size or on chance, with ops on the whole batch"
_CAUSE = "It may be random, carried over from an earlier call, or a function of the batch size other than a * size + b"


@dataclass(frozen=True)
class Varying:
    """This is a number that changes with the batch size. `values` has its value at each of SIZES."""

    values: tuple[Any, ...]

    def line(self) -> tuple[Any, Any] | None:
        """Return (slope, offset) if the number is slope * batch size + offset, and otherwise None."""
        slope = self.values[1] - self.values[0]
        offset = self.values[0] - slope * SIZES[0]
        on_line = [slope * size + offset for size in SIZES]
        return (slope, offset) if np.allclose(on_line, self.values, 1e-12, 0) else None


@dataclass(frozen=True)
class Stretched:
    """This is a constant tensor whose shape follows the batch size, such as zeros(n, 8) or arange(n).

    Its values are `first` broadcast to `shape`, plus each one's position along `counting_axis`, if there is one.
    """

    first: NDArray
    shape: tuple[Any, ...]
    counting_axis: int | None


def for_any_batch(traces: Sequence[Trace], single: Trace | None) -> Trace:
    """Merge the `traces` taken at SIZES, and check the result against `single`, the trace of one sample, if any."""
    routes = {(*(step.op for step in trace.steps), *trace.outputs) for trace in traces}
    if len(routes) > 1:
        raise NotExportable(f"it runs other ops from one batch to the next. {_REMEDY}")
    steps = []
    for same in zip(*(trace.steps for trace in traces), strict=True):
        what = f"an argument of {same[0].op.__name__}"
        args, sizes = _merged([step.args for step in same], what), _merged([step.shape for step in same], what)
        steps.append(Step(same[0].op, args, sizes, same[0].dtype))
    outputs = {name: _merged([trace.outputs[name] for trace in traces], name) for name in traces[0].outputs}
    if single is not None:
        general, alone = _computing_steps(steps), _computing_steps(single.steps)
        if len(general) != len(alone) or not all(map(_holds_for_one, general, alone)):
            raise NotExportable(f"it runs other ops, or with other numbers, on a batch of one. {_REMEDY}")
    return Trace(steps, outputs)


def _computing_steps(steps: list[Step]) -> list[Step]:
    """Return the steps without those that only appear or vanish because an axis has length 1."""
    return [step for step in steps if step.op not in (shape.Reshape, shape.Permute, conversion.Cast)]


def _holds_for_one(general: Step, alone: Step) -> bool:
    """Return whether a merged step, at a batch size of 1, is the step that the model ran on one sample."""
    if general.op is not alone.op or len(general.shape) != len(alone.shape):
        return general.op is alone.op  # a squeeze has renumbered the axes
    for expected, found in zip(general.args, alone.args, strict=False):
        if isinstance(expected, Varying) and (line := expected.line()):
            slope, offset = line
            expected = slope + offset
        if found is None or expected is found or not isinstance(expected, int | float | np.ndarray):
            continue  # None: on one sample, a GroupNorm looks like a BatchNorm
        if not isinstance(found, int | float | np.ndarray) or np.shape(expected) != np.shape(found):
            return False
        if not np.allclose(np.asarray(expected, float), np.asarray(found, float), 1e-9, 0, equal_nan=True):
            return False
    return True


def _merged(values: Sequence[Any], what: str) -> Any:
    """Return one value that stands for an argument's values at each of SIZES. `what` names it in a message."""
    first = values[0]
    if all(value is first for value in values):
        return first
    if all(isinstance(value, np.ndarray) for value in values):
        return _merged_constant(values, what)
    if all(isinstance(value, slice) for value in values):
        return slice(*_merged([(value.start, value.stop, value.step) for value in values], what))
    if all(isinstance(value, tuple | list) and len(value) == len(first) for value in values):
        parts = [_merged(same, what) for same in zip(*values, strict=True)]
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
    if len(set(map(type, values))) == 1:
        if all(value == first or (value != value and first != first) for value in values):
            return first
        if type(first) in (int, float):
            return Varying(tuple(values))
    raise NotExportable(f"{what} changes from one batch to the next. {_CAUSE}")


def _merged_constant(arrays: Sequence[NDArray], what: str) -> NDArray | Stretched:
    """Return the array if all are equal, or else the `Stretched` that gives each at its batch size."""
    sizes = _merged([array.shape for array in arrays], what)
    axes = [axis for axis, size in enumerate(sizes) if isinstance(size, Varying)]
    first_of_each = [slice(1) if axis in axes else slice(None) for axis in range(len(sizes))]
    first = arrays[-1][(*first_of_each, ...)]

    def predicts(array: NDArray, counting_axis: int | None) -> bool:
        expected = first if counting_axis is None else first + np.indices(array.shape, sparse=True)[counting_axis]
        both_are_nan = (array != array) & (expected != expected)
        return bool(np.all((array == expected) | both_are_nan))

    for counting_axis in None, *axes:
        if all(predicts(array, counting_axis) for array in arrays):
            return Stretched(first, sizes, counting_axis) if axes else arrays[0]
    raise NotExportable(f"{what}, a tensor of shape {arrays[0].shape}, changes from one batch to the next. {_CAUSE}")
