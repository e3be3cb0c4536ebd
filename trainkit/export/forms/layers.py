"""These are the ONNX forms of products, convolution, pooling and normalisation."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import DType, NDArray, Shape, float32
from trainkit.export.forms.table import check_fixed, form_of, working_dtype
from trainkit.export.graph import Graph, Value
from trainkit.kernels.geometry import Axis
from trainkit.ops import conv, conv_transpose, linear, normalization, pooling

Taps = tuple[int, NDArray, NDArray]
"""An axis's input length, and for each output the positions that it reads and their weights."""


@form_of(linear.Linear)
def _linear(graph: Graph, dtype: DType, x: Any, weight: Any, bias: Any, _: Any) -> str:
    if len(x.shape) == 2:
        return graph.add("Gemm", x, weight, graph.floats(bias), transB=1)
    y = graph.add("MatMul", x, graph.add("Transpose", weight, perm=[1, 0]))
    return y if bias is None else graph.add("Add", y, graph.floats(bias))


@form_of(linear.MatMul)
def _matmul(graph: Graph, dtype: DType, a: Any, b: Any) -> str:
    working = working_dtype(a, b)
    return graph.cast(graph.add("MatMul", graph.name(a, working), graph.name(b, working)), working, dtype)


def _window(owner: str, axes: Sequence[Axis]) -> dict[str, Any]:
    check_fixed(owner, *(axis._replace(size=0) for axis in axes))
    return {
        "kernel_shape": [axis.kernel for axis in axes],
        "strides": [axis.stride for axis in axes],
        "dilations": [axis.dilation for axis in axes],
        "pads": [axis.before for axis in axes] + [axis.after for axis in axes],
    }


@form_of(conv.Conv)
def _conv(graph: Graph, dtype: DType, x: Any, weight: Any, bias: Any, plan: tuple[Any, ...], _: Any) -> str:
    groups, *axes = plan
    check_fixed("Conv2d's groups", groups)
    return graph.add("Conv", x, weight, graph.floats(bias), group=groups, **_window("Conv", axes))


@form_of(conv_transpose.ConvTranspose)
def _conv_transpose(
    graph: Graph, dtype: DType, x: Any, weight: Any, bias: Any, groups: int, axes: Sequence[Axis], _: DType
) -> str:
    check_fixed("ConvTranspose2d", groups, *axes)
    window = _window("ConvTranspose2d", axes)
    extra = [(axis.padded - axis.span) % axis.stride for axis in axes]
    return graph.add("ConvTranspose", x, weight, graph.floats(bias), group=groups, output_padding=extra, **window)


@form_of(pooling.MaxPool)
def _max_pool(graph: Graph, dtype: DType, x: Any, down: Axis, across: Axis, _: Any) -> str:
    check_fixed("MaxPool2d", down, across)
    # ceil_mode is padding at the end here, since runtimes disagree about its last window.
    axes = [
        axis._replace(after=max(0, (axis.outputs - 1) * axis.stride + axis.span - axis.size - axis.before))
        for axis in (down, across)
    ]
    if any(axis.after >= axis.kernel for axis in axes):  # more than runtimes take
        x = graph.add("Pad", x, [0, 0, 0, 0, 0, 0, axes[0].after, axes[1].after], -math.inf)
        axes = [axis._replace(after=0) for axis in axes]
    return graph.add("MaxPool", x, **_window("MaxPool2d", axes))


def _even_average(inputs: int, positions: NDArray, weights: NDArray) -> tuple[int, int] | None:
    """Return (kernel, stride) if the taps are the means of equal windows with no padding, and otherwise None."""
    outputs, kernel = positions.shape
    stride = int(positions[1, 0]) if outputs > 1 else kernel
    regular = np.array_equal(positions, np.arange(outputs)[:, None] * stride + np.arange(kernel))
    is_even = stride > 0 and regular and (inputs - kernel) // stride + 1 == outputs
    return (kernel, stride) if is_even and np.all(weights == np.float32(1 / kernel)) else None


@form_of(pooling.Resample)
def _resample(graph: Graph, dtype: DType, x: Any, down: Taps, across: Taps) -> str:
    check_fixed("pooling or resizing", down, across)
    if (rows := _even_average(*down)) and (columns := _even_average(*across)):
        if (rows[0], columns[0]) == (down[0], across[0]):
            return graph.add("GlobalAveragePool", x)
        return graph.add("AveragePool", x, kernel_shape=[rows[0], columns[0]], strides=[rows[1], columns[1]])
    # Our own tables, since Resize and AveragePool round positions and count padding in other ways.
    for axis, (_, positions, weights) in (2, down), (3, across):
        if positions.shape[1] == 1 and np.all(weights == 1):
            x = graph.add("Gather", x, positions[:, 0], axis=axis)
        else:
            inside = np.where(positions < 0, positions.max(1, keepdims=True), positions)  # their weights are 0
            taps = graph.add("Gather", x, inside, axis=axis)
            weighted = graph.add("Mul", taps, weights[..., None] if axis == 2 else weights)
            x = graph.add("ReduceSum", weighted, [axis + 1], keepdims=0)
    return x


def _standardized(graph: Graph, x: Any, axes: list[int], eps: float) -> str:
    centered = graph.add("Sub", x, graph.add("ReduceMean", x, axes))
    variance = graph.add("ReduceMean", graph.add("Mul", centered, centered), axes)
    return graph.add("Div", centered, graph.add("Sqrt", graph.add("Add", variance, graph.floats(eps))))


@form_of(normalization.ChannelNorm)
def _channel_norm(
    graph: Graph, dtype: DType, x: Any, weight: Any, bias: Any, group: int | None, stored: Any, eps: float, _: Any
) -> str:
    channels, rank = x.shape[1], len(x.shape)
    check_fixed("a normalisation", channels, group, eps)
    if stored is not None:
        weight = graph.floats(np.ones(channels) if weight is None else weight)
        bias = graph.floats(np.zeros(channels) if bias is None else bias)
        return graph.add("BatchNormalization", x, weight, bias, *stored, epsilon=float(eps))
    if group is None:
        y = _standardized(graph, x, [0, *range(2, rank)], eps)
    else:
        groups = graph.add("Reshape", x, [0, channels // group, -1])
        y = graph.reshape(_standardized(graph, groups, [2], eps), x.shape)
    for kind, operand in ("Mul", weight), ("Add", bias):
        if operand is not None:
            y = graph.add(kind, y, graph.reshape(graph.floats(operand), [channels, *[1] * (rank - 2)]))
    return y


@form_of(normalization.LayerNorm)
def _layer_norm(graph: Graph, dtype: DType, x: Any, weight: Any, bias: Any, shape: Shape, eps: float) -> str:
    check_fixed("LayerNorm", shape, eps)
    weight = graph.floats(np.ones(shape, float32) if weight is None else weight)
    return graph.add("LayerNormalization", x, weight, graph.floats(bias), axis=-len(shape), epsilon=float(eps))


@form_of(normalization.RMSNorm)
def _rms_norm(graph: Graph, dtype: DType, x: Any, weight: Any, _: None, shape: Shape, eps: float) -> str:
    square = graph.add("ReduceMean", graph.add("Mul", x, x), list(range(-len(shape), 0)))
    y = graph.add("Div", x, graph.add("Sqrt", graph.add("Add", square, graph.floats(eps))))
    return y if weight is None else graph.add("Mul", y, graph.floats(weight))


@form_of(normalization.LocalResponseNorm)
def _local_response_norm(graph: Graph, dtype: DType, x: Value, size: int, alpha: float, beta: float, k: float) -> str:
    """Compute it from plain nodes: ONNX's LRN centres an even window on the other side, and takes only images."""
    check_fixed("LocalResponseNorm", x.shape[1], size, alpha, beta, k)
    widths = np.zeros((2, x.ndim), np.int64)
    widths[:, 1] = size // 2, (size - 1) // 2
    squares = graph.add("Pad", graph.add("Mul", x, x), widths.ravel())
    shifted = [graph.add("Slice", squares, [start], [start + x.shape[1]], [1]) for start in range(size)]
    total = functools.reduce(functools.partial(graph.add, "Add"), shifted)
    base = graph.add("Add", graph.add("Mul", total, alpha / size), float(k))
    return graph.add("Div", x, graph.add("Pow", base, float(beta)))
