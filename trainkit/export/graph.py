"""This module builds an ONNX graph node by node. All the graph's floats are float32."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper

from trainkit.core.dtypes import FLOATS, DType, NDArray, float32, int64
from trainkit.export.free_sizes import Stretched, Varying
from trainkit.export.tracing import NotExportable


@dataclass(frozen=True)
class Value:
    """This is a tensor that the graph takes or computes. Sizes that are not fixed are `Varying`."""

    name: str
    shape: tuple[Any, ...]
    dtype: DType

    @property
    def ndim(self) -> int:
        """This is the number of axes."""
        return len(self.shape)


def stored_dtype(dtype: DType) -> DType:
    """Return the dtype that stands for this one in a graph, where every float is float32."""
    return float32 if dtype in FLOATS else dtype


def dtype_of(operand: Any) -> DType:
    """Return the dtype that an operand has in a graph."""
    if isinstance(operand, Varying):
        operand = operand.values[0]
    found = operand.first if isinstance(operand, Stretched) else operand
    dtype = found.dtype if isinstance(found, Value) else np.asarray(found).dtype
    return float32 if dtype.kind == "f" else stored_dtype(dtype)


def code_of(dtype: DType) -> int:
    """Return ONNX's number for a dtype."""
    return helper.np_dtype_to_tensor_dtype(stored_dtype(dtype))


class Graph:
    """A graph collects nodes and constants. Its methods return the name of the tensor that they add.

    An operand is such a name, a `Value`, an array, a number, a `Varying` or a `Stretched`.
    """

    def __init__(self, inputs: Sequence[Value], weight_names: Mapping[int, str]) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[str, NDArray] = {}
        self.later_outputs: dict[str, list[str]] = {}  # those of an op with several, by the name of its first
        self._inputs, self._input_names, self._weight_names = inputs, [value.name for value in inputs], weight_names
        self._sizes: dict[int, str] = {}

    def add(self, kind: str, *operands: Any, outputs: int = 1, **attributes: Any) -> str:
        """Add a node of that kind, and return its last output. None stands for an optional operand left out."""
        inputs = ["" if operand is None else self.name(operand) for operand in operands]
        while inputs and not inputs[-1]:
            inputs.pop()
        node = f"{kind}_{len(self.nodes)}"
        names = [f"{node}:{place}" for place in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, node, **attributes))
        return names[-1]

    def name(self, operand: Any, dtype: DType | None = None) -> str:
        """Return the name of the operand in `dtype`, or else in its own. A name is returned as it is."""
        if isinstance(operand, str):
            return operand
        own = dtype_of(operand)
        dtype = stored_dtype(dtype or own)
        if isinstance(operand, Value):
            return self.cast(operand.name, own, dtype)
        if isinstance(operand, Varying):
            return self.cast(self._number(operand, own), own, dtype)
        if isinstance(operand, Stretched):
            return self._stretched(operand, dtype)
        key = self._weight_names.get(id(operand)) if dtype == own else None
        name = f"model.{key}" if key else f"constant_{len(self.constants)}"
        if name in self._input_names:
            name = f"model.{name}"
        with np.errstate(over="ignore"):
            self.constants[name] = np.asarray(operand).astype(dtype, copy=False)
        return name

    def floats(self, operand: Any) -> str | None:
        """Return the name of the operand as float32, or None for an operand that is left out."""
        return None if operand is None else self.name(operand, float32)

    def cast(self, name: str, old: DType, new: DType) -> str:
        """Convert a tensor to the `new` dtype, unless a graph stores both dtypes alike."""
        return name if stored_dtype(old) == stored_dtype(new) else self.add("Cast", name, to=code_of(new))

    def integers(self, numbers: Sequence[Any]) -> str:
        """Add a list of whole numbers, such as a shape. Some of them may be `Varying`."""
        if not any(isinstance(number, Varying) for number in numbers):
            return self.name(np.array(numbers, int64))
        return self.add("Concat", *(self.add("Unsqueeze", number, [0]) for number in numbers), axis=0)

    def reshape(self, operand: Any, shape: Sequence[Any]) -> str:
        """Give the operand another shape, whose sizes may be `Varying`."""
        if sum(isinstance(size, Varying) for size in shape) == 1 and 0 not in shape:
            shape = [-1 if isinstance(size, Varying) else size for size in shape]
        return self.add("Reshape", operand, self.integers(shape), **({"allowzero": 1} if 0 in shape else {}))

    def _number(self, number: Varying, dtype: DType) -> str:
        if number.terms is None:
            raise NotExportable(
                f"a number in it changes from one batch to the next {number.values}, and not as a * size + b"
            )
        terms = []
        for places, factor in number.terms.items():
            factors = [self.cast(self._size(place), int64, dtype) for place in places]
            if factor != 1 or not places:
                factors.append(self.name(factor, dtype))
            terms.append(functools.reduce(functools.partial(self.add, "Mul"), factors))
        return functools.reduce(functools.partial(self.add, "Add"), terms)

    def _size(self, place: int) -> str:
        """Return the name of the batch size or of a length, as read off the first input that has it."""
        if place not in self._sizes:
            name, axis = next(
                (value.name, axis)
                for value in self._inputs
                for axis, size in enumerate(value.shape)
                if isinstance(size, Varying) and size.place == place
            )
            self._sizes[place] = self.add("Gather", self.add("Shape", name), axis)
        return self._sizes[place]

    def _stretched(self, constant: Stretched, dtype: DType) -> str:
        def positions(axis: int) -> str:
            later_axes = len(constant.shape[axis:]) - 1
            return self.reshape(self.add("Range", 0, constant.shape[axis], 1), [-1, *[1] * later_axes])

        values = self.name(constant.first, dtype)
        if constant.counting_axis is not None:
            values = self.add("Add", values, self.cast(positions(constant.counting_axis), int64, dtype))
        if constant.diagonal is not None:
            is_above = self.add("Greater", self.add("Sub", positions(-1), positions(-2)), constant.diagonal)
            working = float32 if dtype == float32 else int64
            choices = self.name(constant.above, working), self.name(constant.first, working)
            values = self.cast(self.add("Where", is_above, *choices), working, dtype)
        return self.add("Expand", values, self.integers(constant.shape))

    def used_constants(self) -> dict[str, NDArray]:
        """Return the constants that some node reads, by name."""
        used = {name for node in self.nodes for name in node.input}
        return {name: array for name, array in self.constants.items() if name in used}
