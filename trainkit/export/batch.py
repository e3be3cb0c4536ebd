"""One trace for any batch size, from traces at several: what differs between them must follow the size."""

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
    """A number's value at each of SIZES."""

    values: tuple[Any, ...]

    def line(self) -> tuple[Any, Any] | None:
        """(slope, offset), if it is slope * batch size + offset."""
        slope = self.values[1] - self.values[0]
        offset = self.values[0] - slope * SIZES[0]
        on_line = [slope * size + offset for size in SIZES]
        return (slope, offset) if np.allclose(on_line, self.values, 1e-12, 0) else None


@dataclass(frozen=True)
class Stretched:
    """A constant sized by the batch: `first` broadcast to `shape`, plus its place along `counting_axis`, if any."""

    first: NDArray
    shape: tuple[Any, ...]
    counting_axis: int | None


def for_any_batch(traces: Sequence[Trace], single: Trace | None) -> Trace:
    """`traces` were taken at SIZES, and `single` on one sample, if the model takes that."""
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
        general, alone = _work(steps), _work(single.steps)
        if len(general) != len(alone) or not all(map(_holds_for_one, general, alone)):
            raise NotExportable(f"it runs other ops, or with other numbers, on a batch of one. {_REMEDY}")
    return Trace(steps, outputs)


def _work(steps: list[Step]) -> list[Step]:
    """Without the ops that come and go with a dim of 1."""
    return [step for step in steps if step.op not in (shape.Reshape, shape.Permute, conversion.Cast)]


def _holds_for_one(general: Step, alone: Step) -> bool:
    if general.op is not alone.op or len(general.shape) != len(alone.shape):
        return general.op is alone.op  # a squeeze has renumbered the axes
    for expected, found in zip(general.args, alone.args, strict=False):
        if isinstance(expected, Varying) and (line := expected.line()):
            expected = sum(line)
        if found is None or expected is found or not isinstance(expected, int | float | np.ndarray):
            continue  # None: on one sample, a GroupNorm looks like a BatchNorm
        if not isinstance(found, int | float | np.ndarray) or np.shape(expected) != np.shape(found):
            return False
        if not np.allclose(np.asarray(expected, float), np.asarray(found, float), 1e-9, 0, equal_nan=True):
            return False
    return True


def _merged(values: Sequence[Any], what: str) -> Any:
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
    sizes = _merged([array.shape for array in arrays], what)
    axes = [axis for axis, size in enumerate(sizes) if isinstance(size, Varying)]
    first = arrays[-1][(*(slice(1 if axis in axes else None) for axis in range(len(sizes))), ...)]

    def predicts(array: NDArray, counting_axis: int | None) -> bool:
        expected = first if counting_axis is None else first + np.indices(array.shape, sparse=True)[counting_axis]
        return bool(np.all((array == expected) | ((array != array) & (expected != expected))))

    for counting_axis in None, *axes:
        if all(predicts(array, counting_axis) for array in arrays):
            return Stretched(first, sizes, counting_axis) if axes else arrays[0]
    raise NotExportable(f"{what}, a tensor of shape {arrays[0].shape}, changes from one batch to the next. {_CAUSE}")
