"""This module merges traces taken at several batch sizes and lengths into one that holds for any.

Whatever differs between the traces must follow from those sizes, or the model is refused.
"""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.export.tracing import Computed, NotExportable, Step, Trace
from trainkit.ops import conversion, shape

Case = tuple[int, ...]
"""The sizes of one trace: the batch size, and then each free length."""

BATCH_SIZES = 2, 3, 7  # two fix a line, and the third tests it. Not 1, which broadcasts and squeezes
_DIAGONALS = 0, -1, 1, -2
_REMEDY = "Replace loops over samples, and branches on the batch size or on chance, with ops on the whole batch"
_CAUSE = "It may be random, come from an earlier call, or follow the batch size or a length other than as a * size + b"


@dataclass(frozen=True)
class Varying:
    """This is a number that changes with the batch size or a length. `values` has its value in each of the `cases`."""

    values: tuple[Any, ...]
    cases: tuple[Case, ...]

    @functools.cached_property
    def terms(self) -> dict[tuple[int, ...], Any] | None:
        """This is the number as a sum: each term has the places in a case of the sizes to multiply, and a factor.

        It is None unless the number is a line in the batch size whose slope and offset are lines in the lengths.
        """
        lengths: list[tuple[int, ...]] = [(), *((place,) for place in range(1, len(self.cases[0])))]
        places = [*((0, *length) for length in lengths), *lengths]
        products = np.array([[_product(case, term) for term in places] for case in self.cases])
        factors = np.linalg.lstsq(products, np.array(self.values, float))[0]
        if isinstance(self.values[0], int):
            factors = np.rint(factors).astype(np.int64)
        else:
            factors[np.abs(factors) < 1e-10 * np.abs(factors).max()] = 0
        if not np.allclose(products @ factors, self.values, 1e-10, 0):
            return None
        return {term: factor for term, factor in zip(places, factors.tolist(), strict=True) if factor}

    def at(self, case: Case) -> Any:
        """Return the number in another case, or the `Varying` itself if it follows no rule."""
        if self.terms is None:
            return self
        return sum(factor * _product(case, term) for term, factor in self.terms.items())

    @property
    def place(self) -> int | None:
        """This is the place in a case of the size that the number equals, if there is one."""
        return next((place for place, sizes in enumerate(zip(*self.cases, strict=True)) if sizes == self.values), None)


def _product(case: Case, places: tuple[int, ...]) -> int:
    return math.prod(case[place] for place in places)


@dataclass(frozen=True)
class Stretched:
    """This is a constant tensor whose shape follows the sizes, such as zeros(n, 8), arange(n) or a causal mask.

    Its values are `first` broadcast to `shape`, plus each one's position along `counting_axis`, if there is one.
    With a `diagonal`, the values above that diagonal of the last two axes are `above` instead.
    """

    first: NDArray
    shape: tuple[Any, ...]
    counting_axis: int | None = None
    diagonal: int | None = None
    above: NDArray | None = None

    def predicts(self, array: NDArray) -> bool:
        """Return whether the array holds what this constant would in its shape."""
        expected, positions = self.first, np.indices(array.shape, sparse=True)
        if self.counting_axis is not None:
            expected = expected + positions[self.counting_axis]
        if self.diagonal is not None:
            rows, columns = np.indices(array.shape[-2:])
            expected = np.where(columns - rows > self.diagonal, np.asarray(self.above), expected)
        both_are_nan = (array != array) & (expected != expected)
        return bool(np.all((array == expected) | both_are_nan))


def for_any_size(by_case: Mapping[Case, Trace], single: Trace | None) -> Trace:
    """Merge the traces, and check the result against `single`, the trace of one sample of the first case, if any."""
    traces, cases = list(by_case.values()), tuple(by_case)
    routes = {(*(step.op for step in trace.steps), *trace.outputs) for trace in traces}
    if len(routes) > 1:
        raise NotExportable(f"it runs other ops from one batch to the next. {_REMEDY}")
    steps = [_merged_step(same, cases) for same in zip(*(trace.steps for trace in traces), strict=True)]
    outputs = {name: _merged([trace.outputs[name] for trace in traces], cases, name) for name in traces[0].outputs}
    if single is not None:
        general, alone = _computing_steps(steps), _computing_steps(single.steps)
        holds = functools.partial(_holds_for_one, (1, *cases[0][1:]))
        if len(general) != len(alone) or not all(map(holds, general, alone)):
            raise NotExportable(f"it runs other ops, or with other numbers, on a batch of one. {_REMEDY}")
    return Trace(steps, outputs)


def _merged_step(same: Sequence[Step], cases: tuple[Case, ...]) -> Step:
    what = f"an argument of {same[0].op.__name__}"
    args, sizes = (
        _merged([step.args for step in same], cases, what),
        _merged([step.shape for step in same], cases, what),
    )
    return Step(same[0].op, args, sizes, same[0].dtype)


def _computing_steps(steps: list[Step]) -> list[Step]:
    """Return the steps without those that only appear or vanish because an axis has length 1."""
    return [step for step in steps if step.op not in (shape.Reshape, shape.Permute, conversion.Cast)]


def _holds_for_one(case: Case, general: Step, alone: Step) -> bool:
    """Return whether a merged step, at a batch size of 1, is the step that the model ran on one sample."""
    if general.op is not alone.op or len(general.shape) != len(alone.shape):
        return general.op is alone.op  # a squeeze has renumbered the axes
    for expected, found in zip(general.args, alone.args, strict=False):
        expected = expected.at(case) if isinstance(expected, Varying) else expected
        found = _plain(found)
        if found is None or expected is found or not isinstance(expected, int | float | np.ndarray):
            continue  # None: on one sample, a GroupNorm looks like a BatchNorm
        if not isinstance(found, int | float | np.ndarray) or np.shape(expected) != np.shape(found):
            return False
        if not np.allclose(np.asarray(expected, float), np.asarray(found, float), 1e-9, 0, equal_nan=True):
            return False
    return True


def _plain(value: Any) -> Any:
    return value.array if isinstance(value, Computed) else value


def _merged(values: Sequence[Any], cases: tuple[Case, ...], what: str) -> Any:
    """Return one value that stands for an argument's values in each of the cases. `what` names it in a message."""
    first = values[0]
    if all(isinstance(value, np.ndarray | Computed) for value in values):
        return _merged_constant(values, cases, what)
    if all(value is first for value in values):
        return first
    if all(isinstance(value, slice) for value in values):
        return slice(*_merged([(value.start, value.stop, value.step) for value in values], cases, what))
    if all(isinstance(value, tuple | list) and len(value) == len(first) for value in values):
        parts = [_merged(same, cases, what) for same in zip(*values, strict=True)]
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
    if len(set(map(type, values))) == 1:
        if all(value == first or (value != value and first != first) for value in values):
            return first
        if type(first) in (int, float):
            return Varying(tuple(values), cases)
    raise NotExportable(f"{what} changes from one batch to the next. {_CAUSE}")


def _merged_constant(values: Sequence[Any], cases: tuple[Case, ...], what: str) -> NDArray | Stretched | Step:
    """Return the array if all are equal. Otherwise return the step that computed each, or a `Stretched` for them."""
    arrays = [_plain(value) for value in values]
    if all(array is arrays[0] for array in arrays):
        return arrays[0]
    sizes = _merged([array.shape for array in arrays], cases, what)
    axes = [axis for axis, size in enumerate(sizes) if isinstance(size, Varying)]
    if not axes and all(map(Stretched(arrays[0], sizes).predicts, arrays)):
        return arrays[0]
    # The step comes first, since the start of a learned table may look like a rule that its end does not follow.
    if all(isinstance(value, Computed) and value.step.op is values[0].step.op for value in values):
        with contextlib.suppress(NotExportable):
            return _merged_step([value.step for value in values], cases)
    for rule in _rules(max(arrays, key=np.size), sizes, axes):
        if all(map(rule.predicts, arrays)):
            return rule
    raise NotExportable(f"{what}, a tensor of shape {arrays[0].shape}, changes from one batch to the next. {_CAUSE}")


def _rules(example: NDArray, sizes: tuple[Any, ...], axes: list[int]) -> Iterator[Stretched]:
    """Yield the constants that might hold `example`, whose `axes` follow the sizes."""
    corner = [slice(1) if axis in axes else slice(None) for axis in range(len(sizes))]
    for counting_axis in None, *axes:
        yield Stretched(example[(*corner, ...)], sizes, counting_axis)
    if axes[-2:] == [len(sizes) - 2, len(sizes) - 1]:
        matrices = example[(*corner[:-2], ...)]
        for diagonal in _DIAGONALS:
            yield Stretched(matrices[..., -1:, :1], sizes, diagonal=diagonal, above=matrices[..., :1, -1:])
