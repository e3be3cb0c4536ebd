"""This module records the ops that lead from a model's inputs to its outputs.

Values are known by their arrays, so `detach` and `.data` lose nothing. What depends on no input is a constant.
How a constant was computed is kept too, for one that turns out to follow a size, as `positions[:length]` does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from trainkit.core.dtypes import DType, NDArray, Shape, boolean
from trainkit.core.observers import Observer
from trainkit.core.tape import Op
from trainkit.core.tensor import Tensor
from trainkit.core.writes import tick, written_since
from trainkit.errors import InputError
from trainkit.kernels.memory import owner_of
from trainkit.kernels.pooling import Windows
from trainkit.ops import autograd, conv, indexing, normalization, shape

_SAME_VALUES = {shape.Contiguous, normalization.ChannelsLast}


class NotExportable(InputError):
    """The model does something that an ONNX graph cannot repeat."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"the model has no ONNX form: {problem}")
        self.problem = problem


@dataclass(frozen=True)
class Result:
    """This stands for the result of the step with that number. A trace's first steps are its inputs."""

    step: int


class Step(NamedTuple):
    """This is one call of an op, with its arguments and the shape and dtype of its result."""

    op: type[Op]
    args: tuple[Any, ...]
    shape: Shape
    dtype: DType


@dataclass(frozen=True, eq=False)
class Computed:
    """This is a constant, with the step that computed it from other constants."""

    array: NDArray
    step: Step


class Part(Op):
    """In a trace, this op takes an op's first output and a place, and gives that op's output at that place."""


class Trace(NamedTuple):
    """This is one run of a model: its steps in order, and a `Result` or a constant for each output's name."""

    steps: list[Step]
    outputs: dict[str, Any]


class _Known(NamedTuple):
    array: NDArray  # held, so that its id and its memory are not reused
    result: Result
    time: int


class Recorder(Observer):
    """Records the ops that depend on the input, and refuses what a graph could not repeat.

    `weights` has the ids of the arrays that need no copy, as they never change.
    """

    needs_writes_as_ops = True

    def __init__(self, inputs: Sequence[NDArray], weights: Mapping[int, str]) -> None:
        self._steps, self._weights = [Step(Op, (), x.shape, x.dtype) for x in inputs], weights
        self._known: dict[int, _Known] = {}
        self._constants: dict[int, tuple[NDArray, Step, int]] = {}  # each with its step and its time
        self._memory: set[int] = set()
        self._refusal: NotExportable | None = None
        self._running: list[str] = []  # the modules and the user's Functions that have begun and not ended
        for number, x in enumerate(inputs):
            self.bind(x, Result(number))

    def refuse(self, problem: str) -> NoReturn:
        """Stop the trace with NotExportable. `finish` raises it again if the model has caught it."""
        self._refusal = NotExportable(problem)  # kept, in case the model catches it
        raise self._refusal

    def follows_input(self, value: Any) -> bool:
        """Return whether `value` is a tensor that was computed from an input."""
        return isinstance(value, Tensor) and id(owner_of(value._array)) in self._memory

    def bind(self, array: NDArray, result: Result) -> None:
        """Note that `array` now holds that step's result."""
        self._known[id(array)] = _Known(array, result, tick())
        self._memory.add(id(owner_of(array)))

    def result_of(self, tensor: Tensor) -> Result:
        """Return the step whose result a tensor holds, and refuse a tensor that was changed unseen."""
        known = self._known.get(id(tensor._array))
        if known is None or written_since(known.array, known.time):
            self.refuse("a tensor is changed in place through a detached alias; .clone() it first")
        return known.result

    def argument(self, value: Any) -> Any:
        """Return an op's argument as a trace keeps it: a `Result`, a constant array, or plain settings."""
        if self.follows_input(value):
            return self.result_of(value)
        if isinstance(value, Tensor | np.ndarray):
            array = value._array if isinstance(value, Tensor) else value
            if id(array) in self._weights:
                return array
            _, step, time = self._constants.get(id(array), (None, None, 0))
            return array.copy() if step is None or written_since(array, time) else Computed(array.copy(), step)
        if isinstance(value, Windows):
            return value.inputs, value.positions, value.values
        return (value.groups, *value.axes) if isinstance(value, conv.Plan) else value

    def module_entered(self, module: Any, args: tuple[Any, ...]) -> None:
        self._running.append(type(module).__name__)

    def module_left(self, module: Any, output: Any) -> None:
        self._running.pop()

    def before_forward(self, op: Op, args: tuple[Any, ...]) -> None:
        if isinstance(op, autograd.FunctionCall):
            self._running.append(args[-1].function.__name__)
        elif isinstance(op, indexing.Index) and any(self._is_computed_mask(part) for part in args[1:]):
            self.refuse("a boolean mask selects a number of values that depends on the data; use tk.where")

    def _is_computed_mask(self, part: Any) -> bool:
        return self.follows_input(part) and part.dtype == boolean

    def after_forward(self, op: Op, args: tuple[Any, ...], outputs: tuple[Tensor, ...]) -> None:
        if isinstance(op, autograd.FunctionCall):  # the ops inside it have been recorded
            self._running.pop()
        elif isinstance(op, shape.Split):
            for key, part in zip(args[1], outputs, strict=True):
                self._record(indexing.Index, (args[0], *key), part._array)
        else:
            self._record(type(op), args, outputs[0]._array)
            for place, output in enumerate(outputs[1:], start=1):
                self._record(Part, (outputs[0], place), output._array)

    def _record(self, op: type[Op], args: tuple[Any, ...], array: NDArray) -> None:
        recorded = tuple(map(self.argument, args))
        if op is normalization.ChannelNorm:  # measured statistics are no constants, and rows follow the batch
            x, weight, bias, grouping, statistics, measured, *rest = recorded
            group_size = grouping.group_size if grouping.outer > 1 else None
            recorded = x, weight, bias, group_size, None if measured else statistics, *rest
        if not any(map(self.follows_input, args)):
            self._constants[id(array)] = array, Step(op, recorded, array.shape, array.dtype), tick()
        elif op in _SAME_VALUES:
            self.bind(array, recorded[0])
        else:
            self.bind(array, Result(len(self._steps)))
            self._steps.append(Step(op, recorded, array.shape, array.dtype))

    def values_read(self, tensor: Tensor, how: str) -> None:
        if self.follows_input(tensor):
            reader = f"{self._running[-1]}.forward" if self._running else "a hook"
            self.refuse(
                f"{reader} reads values that depend on the input ({how}), and a graph would freeze them. "
                "Keep to tensor ops, with tk.where in place of `if`"
            )

    def changed_in_place(self, tensor: Tensor, source: Tensor) -> None:
        if self.follows_input(source):
            self.bind(tensor._array, self.result_of(source))
        elif id(source._array) in self._constants:
            self._constants[id(tensor._array)] = tensor._array, self._constants[id(source._array)][1], tick()

    def finish(self, outputs: dict[str, Tensor]) -> Trace:
        """Return the trace that ends in these named outputs."""
        if self._refusal is not None:
            raise self._refusal
        return Trace(self._steps, {name: self.argument(tensor) for name, tensor in outputs.items()})
