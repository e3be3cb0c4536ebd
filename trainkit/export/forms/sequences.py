"""These are the ONNX forms of attention and of recurrent layers."""

import math
from typing import Any

import numpy as np

from trainkit.core.dtypes import DType, boolean
from trainkit.export.forms.table import check_fixed, form_of
from trainkit.export.graph import Graph, dtype_of
from trainkit.export.tracing import NotExportable, Part
from trainkit.ops import attention, recurrent

# ONNX's name for each cell, the order in which it wants the gates, and its settings for one direction.
_CELLS: dict[str, tuple[str, list[int], list[str]]] = {
    "LSTM": ("LSTM", [0, 3, 1, 2], []),
    "GRU": ("GRU", [1, 0, 2], []),
    "RNN_TANH": ("RNN", [0], ["Tanh"]),
    "RNN_RELU": ("RNN", [0], ["Relu"]),
}


@form_of(attention.Attention)
def _attention(
    graph: Graph, dtype: DType, q: Any, k: Any, v: Any, mask: Any, scale: Any, is_causal: bool, dropout: float, _: DType
) -> str:
    if dropout:
        raise NotExportable("its attention has dropout even in eval mode; pass dropout_p=0 unless self.training")
    heads, key_heads = q.shape[1], k.shape[1]
    keys, values = graph.floats(k), graph.floats(v)
    if heads != key_heads:
        check_fixed("grouped attention", heads, key_heads)
        shared = np.arange(heads) // (heads // key_heads)
        keys, values = graph.add("Gather", keys, shared, axis=1), graph.add("Gather", values, shared, axis=1)
    scores = graph.add("MatMul", graph.add("Mul", q, scale), graph.add("Transpose", keys, perm=[0, 1, 3, 2]))
    if is_causal:
        rows, columns = (graph.add("Range", 0, graph.add("Gather", graph.add("Shape", scores), i), 1) for i in (2, 3))
        is_earlier = graph.add("LessOrEqual", columns, graph.add("Unsqueeze", rows, [1]))
        scores = graph.add("Where", is_earlier, scores, -math.inf)
    if mask is None:
        return graph.add("MatMul", graph.add("Softmax", scores, axis=-1), values)
    scores = (
        graph.add("Where", mask, scores, -math.inf) if dtype_of(mask) == boolean else graph.add("Add", scores, mask)
    )
    has_no_key = graph.add("Equal", graph.add("ReduceMax", scores, [-1]), -math.inf)
    return graph.add("MatMul", graph.add("Where", has_no_key, 0.0, graph.add("Softmax", scores, axis=-1)), values)


@form_of(recurrent.Recurrent)
def _recurrent(
    graph: Graph,
    dtype: DType,
    x: Any,
    hidden: Any,
    memory: Any,
    cell: str,
    batch_first: bool,
    batch_sizes: Any,
    _: DType,
    *parameters: Any,
) -> str:
    """Add one node for all directions, and return the name of its output. Its last states are that node's too."""
    if batch_sizes is not None:
        raise NotExportable("it runs a PackedSequence; give the layer the padded batch")
    kind, order, activations = _CELLS[cell]
    directions, size = len(parameters) // 4, parameters[1].shape[1]
    rows = np.arange(len(order) * size).reshape(-1, size)[order].ravel()

    def stacked(place: int) -> str:
        ordered = [graph.add("Gather", graph.floats(parameter), rows) for parameter in parameters[place::4]]
        return graph.add("Concat", *(graph.add("Unsqueeze", name, [0]) for name in ordered), axis=0)

    bias = None if parameters[2] is None else graph.add("Concat", stacked(2), stacked(3), axis=1)
    steps = graph.add("Transpose", x, perm=[1, 0, 2]) if batch_first else x
    settings: dict[str, Any] = {"hidden_size": size, "direction": "bidirectional" if directions == 2 else "forward"}
    if cell == "GRU":
        settings["linear_before_reset"] = 1
    if activations:
        settings["activations"] = activations * directions
    operands = steps, stacked(0), stacked(1), bias, None, hidden, memory
    graph.add(kind, *operands, outputs=3 if cell == "LSTM" else 2, **settings)
    output, *states = graph.nodes[-1].output
    by_step = graph.add("Transpose", output, perm=[2, 0, 1, 3] if batch_first else [0, 2, 1, 3])
    joined = graph.add("Reshape", by_step, [0, 0, directions * size])
    graph.later_outputs[joined] = states
    return joined


@form_of(Part)
def _part(graph: Graph, dtype: DType, first: Any, place: int) -> str:
    return graph.later_outputs[first.name][place - 1]
