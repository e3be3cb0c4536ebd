"""These are the ONNX forms of arithmetic, comparisons and activations."""

import functools
import math
from typing import Any

import numpy as np

from trainkit.core.dtypes import DType, boolean, float32, int64
from trainkit.core.tape import Op
from trainkit.export.forms.table import FORMS, check_fixed, form_of, working_dtype
from trainkit.export.graph import Graph, Value
from trainkit.export.tracing import NotExportable
from trainkit.ops import activation, arithmetic, conversion, pointwise, special

_SAME_IN_ONNX: dict[type[Op], str] = {
    arithmetic.Add: "Add",
    arithmetic.Subtract: "Sub",
    arithmetic.Multiply: "Mul",
    arithmetic.Divide: "Div",
    pointwise.Exp: "Exp",
    pointwise.Log: "Log",
    pointwise.Sqrt: "Sqrt",
    pointwise.Power: "Pow",
    pointwise.Sin: "Sin",
    pointwise.Cos: "Cos",
    pointwise.Abs: "Abs",
    special.Erf: "Erf",
    activation.ReLU: "Relu",
    activation.Tanh: "Tanh",
    activation.Sigmoid: "Sigmoid",
}
_COMPARISONS = {
    "equal": "Equal",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
}
_LOGIC = {"and": "And", "or": "Or", "xor": "Xor", "not": "Not"}
_ROUNDING = {"floor": "Floor", "ceil": "Ceil", "rint": "Round"}


def _numeric(kind: str, graph: Graph, dtype: DType, *operands: Any) -> str:
    """Add a node that computes in float32 or int64, and convert its result to `dtype`."""
    working = float32 if dtype == float32 else int64
    return graph.cast(graph.add(kind, *(graph.name(operand, working) for operand in operands)), working, dtype)


FORMS.update({op: functools.partial(_numeric, kind) for op, kind in _SAME_IN_ONNX.items()})


@form_of(conversion.Cast)
def _cast(graph: Graph, dtype: DType, x: Value, _: DType) -> str:
    return graph.name(x, dtype)


@form_of(arithmetic.Remainder)
def _remainder(graph: Graph, dtype: DType, a: Any, b: Any) -> str:
    if dtype != float32:
        return _numeric("Mod", graph, dtype, a, b)
    b = graph.floats(b)
    rest = graph.add("Mod", graph.floats(a), b, fmod=1)  # has the sign of a, and ours that of b
    return graph.add("Where", graph.add("Less", graph.add("Mul", rest, b), 0.0), graph.add("Add", rest, b), rest)


@form_of(arithmetic.Stepwise)
def _stepwise(graph: Graph, dtype: DType, function: np.ufunc, _: bool, *operands: Any) -> str:
    name, working = function.__name__.replace("invert", "bitwise_not"), working_dtype(*operands)
    family, _separator, logic = name.partition("_")
    if family in ("logical", "bitwise"):
        if dtype == boolean:
            return graph.add(_LOGIC[logic], *(graph.name(operand, boolean) for operand in operands))
        return _numeric(f"Bitwise{_LOGIC[logic]}", graph, dtype, *operands)
    if name in ("isnan", "isinf", "isfinite"):
        x = graph.floats(operands[0])
        if name == "isfinite":
            return graph.add("Less", graph.add("Abs", x), math.inf)
        return graph.add("IsNaN" if name == "isnan" else "IsInf", x)
    names = [graph.name(operand, working) for operand in operands]
    if name in _COMPARISONS:
        return graph.add(_COMPARISONS[name], *names)
    if name == "not_equal":
        return graph.add("Not", graph.add("Equal", *names))
    if name in _ROUNDING:
        return graph.add(_ROUNDING[name], *names) if dtype == float32 else graph.name(operands[0])
    if name == "sign":
        return _numeric("Sign", graph, dtype, *names)
    if name == "floor_divide":
        whole = _numeric("Div", graph, dtype, graph.add("Sub", names[0], _remainder(graph, working, *names)), names[1])
        return graph.add("Round", whole) if dtype == float32 else whole
    raise NotExportable(f"it uses {name}")


@form_of(pointwise.Log1p)
def _log1p(graph: Graph, dtype: DType, x: Value) -> str:
    return graph.add("Log", graph.add("Add", x, 1.0))


@form_of(special.Expm1)
def _expm1(graph: Graph, dtype: DType, x: Value) -> str:
    return graph.add("Sub", graph.add("Exp", x), 1.0)


@form_of(special.Erfc)
def _erfc(graph: Graph, dtype: DType, x: Value) -> str:
    return graph.add("Sub", 1.0, graph.add("Erf", x))


@form_of(special.ScaledLog2)
def _scaled_log2(graph: Graph, dtype: DType, x: Value, factor: float) -> str:
    return graph.add("Div", graph.add("Log", x), math.log(2) / factor)


def _has_minus_sign(graph: Graph, x: Any) -> str:
    """Add x < 0, where -0.0 counts too, as its reciprocal does."""
    return graph.add("Less", graph.add("Add", x, graph.add("Div", 1.0, x)), 0.0)


@form_of(special.Atan2)
def _atan2(graph: Graph, dtype: DType, y: Any, x: Any) -> str:
    y, x = graph.floats(y), graph.floats(x)
    slope = graph.add("Where", graph.add("Equal", y, 0.0), 0.0, graph.add("Div", y, x))
    half_turn = graph.add("Where", _has_minus_sign(graph, y), -math.pi, math.pi)
    return graph.add("Add", graph.add("Atan", slope), graph.add("Where", _has_minus_sign(graph, x), half_turn, 0.0))


@form_of(pointwise.Where)
def where(graph: Graph, dtype: DType, condition: Any, yes: Any, no: Any) -> str:
    """Add a choice of `yes` where the condition holds, and of `no` elsewhere."""
    return _numeric("Where", graph, dtype, graph.name(condition), yes, no)


@form_of(pointwise.Extreme)
def _extreme(graph: Graph, dtype: DType, a: Any, b: Any, beats: np.ufunc) -> str:
    return _numeric("Max" if beats is np.greater else "Min", graph, dtype, a, b)


@form_of(activation.Hardtanh)
def _hardtanh(graph: Graph, dtype: DType, x: Value, low: float, high: float) -> str:
    return _numeric("Clip", graph, dtype, x, low, high)


@form_of(activation.LeakyReLU)
def _leaky_relu(graph: Graph, dtype: DType, x: Value, slope: float) -> str:
    check_fixed("LeakyReLU", slope)
    return graph.add("LeakyRelu", x, alpha=float(slope))


@form_of(activation.SiLU)
def _silu(graph: Graph, dtype: DType, x: Value) -> str:
    return graph.add("Mul", x, graph.add("Sigmoid", x))


def _gated(graph: Graph, x: Value, gate: str) -> str:
    """Add x * (gate + 1) / 2, for a gate from -1 to 1."""
    return graph.add("Mul", graph.add("Mul", x, graph.add("Add", gate, 1.0)), 0.5)


@form_of(activation.GELU)
def _gelu(graph: Graph, dtype: DType, x: Value) -> str:
    return _gated(graph, x, graph.add("Erf", graph.add("Div", x, math.sqrt(2))))


@form_of(activation.TanhGELU)
def _tanh_gelu(graph: Graph, dtype: DType, x: Value) -> str:
    inner = graph.add("Add", x, graph.add("Mul", graph.add("Pow", x, 3.0), 0.044715))
    return _gated(graph, x, graph.add("Tanh", graph.add("Mul", inner, math.sqrt(2 / math.pi))))


@form_of(activation.Softmax)
def _softmax(graph: Graph, dtype: DType, x: Value, axis: int, logarithm: bool) -> str:
    return graph.add("LogSoftmax" if logarithm else "Softmax", x, axis=axis)
