"""These are the ONNX forms of rearranging, indexing and reducing."""

import functools
from typing import Any

import numpy as np

from trainkit.core.dtypes import DType, Shape, boolean, int64
from trainkit.export.forms.elementwise import where
from trainkit.export.forms.table import form_of, working_dtype
from trainkit.export.free_sizes import Stretched, Varying
from trainkit.export.graph import Graph, Value, dtype_of
from trainkit.export.tracing import NotExportable
from trainkit.ops import indexing, reduction, scattering, shape

_FAR = 2**62  # a slice's open end


@form_of(shape.Reshape)
def _reshape(graph: Graph, dtype: DType, x: Value, sizes: Shape) -> str:
    return graph.reshape(x, sizes)


@form_of(shape.Permute)
def _permute(graph: Graph, dtype: DType, x: Value, order: Shape) -> str:
    return graph.add("Transpose", x, perm=order) if order else graph.name(x)


@form_of(shape.Expand)
def _expand(graph: Graph, dtype: DType, x: Value, sizes: Shape) -> str:
    return graph.add("Expand", x, graph.integers(sizes))


@form_of(shape.Concatenate)
def _concatenate(graph: Graph, dtype: DType, axis: int, *parts: Any) -> str:
    return graph.add("Concat", *(graph.name(part, dtype) for part in parts), axis=axis)


@form_of(shape.Pad)
def _pad(graph: Graph, dtype: DType, x: Value, widths: list[tuple[int, int]], value: float) -> str:
    pads, working = [width[side] for side in (0, 1) for width in widths], working_dtype(x)
    padded = graph.add("Pad", graph.name(x, working), graph.integers(pads), graph.name(value, working))
    return graph.cast(padded, working, dtype)


def _is_array(part: Any) -> bool:
    return isinstance(part, Value | Stretched | np.ndarray | tuple | list)


def _is_mask(part: Any) -> bool:
    return isinstance(part, bool) or (_is_array(part) and dtype_of(part) == boolean)


def _rank(part: Any) -> int:
    return len(part.shape) if isinstance(part, Value | Stretched) else np.ndim(part)


def _plain_parts(key: tuple[Any, ...], rank: int) -> list[Any]:
    """Return the parts of an index, with positions in place of each mask and whole slices in place of `...`."""
    parts: list[Any] = []
    for part in key:
        if _is_mask(part) and not (isinstance(part, np.ndarray) and part.ndim):
            raise NotExportable("a boolean mask selects a number of values that is not fixed; use tk.where")
        parts += np.nonzero(part) if _is_mask(part) else [part]
    skipped = [slice(None)] * (rank - sum(part is not None and part is not Ellipsis for part in parts))
    return [each for part in parts for each in (skipped if part is Ellipsis else [part])]


def _select(graph: Graph, x: str, rank: int, key: tuple[Any, ...]) -> str:
    """Add the nodes for x[key], where x has `rank` axes."""
    axis, arrays = 0, {}
    for part in _plain_parts(key, rank):
        if part is None:
            x, rank = graph.add("Unsqueeze", x, [axis]), rank + 1
        elif _is_array(part):
            arrays[axis] = part
        elif not isinstance(part, slice):
            x, rank = graph.add("Gather", x, graph.name(part, int64), axis=axis), rank - 1
            continue
        elif part != slice(None):
            step = 1 if part.step is None else part.step
            rising = (step.values[0] if isinstance(step, Varying) else step) > 0
            open_start, open_stop = (0, _FAR) if rising else (-1, -_FAR)
            start = open_start if part.start is None else part.start
            stop = open_stop if part.stop is None else part.stop
            x = graph.add("Slice", x, *(graph.integers([number]) for number in (start, stop, axis, step)))
        axis += 1
    return _gather_at(graph, x, rank, arrays) if arrays else x


def _gather_at(graph: Graph, x: str, rank: int, arrays: dict[int, Any]) -> str:
    """Add the nodes that index x with an array for each of some axes.

    As in NumPy, the indices' dims replace their axes if those are neighbours, and come first otherwise.
    """
    axes, indices = list(arrays), [graph.name(index, int64) for index in arrays.values()]
    if len(axes) == 1:
        return graph.add("Gather", x, indices[0], axis=axes[0])
    common = graph.add("Shape", functools.reduce(functools.partial(graph.add, "Add"), indices))
    columns = [graph.add("Unsqueeze", graph.add("Expand", index, common), [-1]) for index in indices]
    others = [axis for axis in range(rank) if axis not in axes]
    y = graph.add("GatherND", graph.add("Transpose", x, perm=axes + others), graph.add("Concat", *columns, axis=-1))
    if axes[-1] - axes[0] >= len(axes):
        return y
    depth = max(map(_rank, arrays.values()))
    order = list(range(depth + len(others)))
    return graph.add("Transpose", y, perm=order[depth : depth + axes[0]] + order[:depth] + order[depth + axes[0] :])


@form_of(indexing.Index)
def _index(graph: Graph, dtype: DType, x: Any, *key: Any) -> str:
    return _select(graph, graph.name(x), _rank(x), key)


@form_of(indexing.Replace)
def _replace(graph: Graph, dtype: DType, x: Any, value: Any, *key: Any) -> str:
    if len(key) == 1 and isinstance(mask := key[0], Value) and _is_mask(mask) and not _rank(value):
        return where(graph, dtype, graph.reshape(mask, [*mask.shape, *[1] * (_rank(x) - mask.ndim)]), value, x)
    # Indexing an array of positions says where the values go, whatever the key.
    rank, x = _rank(x), graph.name(x)
    sizes = graph.add("Shape", x)
    places = _select(graph, graph.add("Reshape", graph.add("Range", 0, graph.add("Size", x), 1), sizes), rank, key)
    values = graph.add("Expand", graph.name(value, dtype), graph.add("Shape", places))
    flat = graph.add("ScatterND", graph.reshape(x, [-1]), graph.reshape(places, [-1, 1]), graph.reshape(values, [-1]))
    return graph.add("Reshape", flat, sizes)


@form_of(indexing.Gather)
def _gather(graph: Graph, dtype: DType, x: Any, index: Any, axis: int) -> str:
    if any(size != x.shape[place] for place, size in enumerate(index.shape) if place != axis):
        ends = [_FAR if place == axis else size for place, size in enumerate(index.shape)]
        x = graph.add("Slice", x, [0] * len(ends), graph.integers(ends))
    return graph.add("GatherElements", x, index, axis=axis)


@form_of(indexing.Embedding)
def _embedding(graph: Graph, dtype: DType, weight: Any, indices: Any, _: int | None) -> str:
    return graph.add("Gather", weight, indices)


@form_of(scattering.SumAtRows)
def _sum_at_rows(graph: Graph, dtype: DType, values: Any, places: Any, rows: Any) -> str:
    zeros = graph.add("Expand", graph.name(0, dtype), graph.integers([rows, values.shape[1]]))
    return graph.add("ScatterND", zeros, graph.add("Unsqueeze", places, [1]), values, reduction="add")


def _reduce(kind: str, graph: Graph, dtype: DType, x: Value, axes: Shape, keepdim: bool) -> str:
    working = working_dtype(x)
    y = graph.add(kind, graph.name(x, working), graph.integers(axes) if axes else None, keepdims=int(keepdim))
    return graph.cast(y, working, dtype)


@form_of(reduction.Sum)
def _sum(graph: Graph, dtype: DType, x: Value, axes: Shape, keepdim: bool, average: bool) -> str:
    return _reduce("ReduceMean" if average else "ReduceSum", graph, dtype, x, axes, keepdim)


@form_of(reduction.Peak)
def _peak(graph: Graph, dtype: DType, x: Value, axes: Shape, keepdim: bool, largest: bool) -> str:
    return _reduce("ReduceMax" if largest else "ReduceMin", graph, dtype, x, axes, keepdim)


@form_of(reduction.Truth)
def _truth(graph: Graph, dtype: DType, x: Value, axes: Shape, keepdim: bool, of_all: bool) -> str:
    return _peak(graph, dtype, Value(graph.name(x, boolean), x.shape, boolean), axes, keepdim, not of_all)


@form_of(reduction.ArgPeak)
def _arg_peak(graph: Graph, dtype: DType, x: Value, axis: int | None, keepdim: bool, largest: bool) -> str:
    kind, values = "ArgMax" if largest else "ArgMin", graph.name(x, working_dtype(x))
    if axis is None or not x.ndim:
        return graph.reshape(graph.add(kind, graph.reshape(values, [-1]), axis=0), [1] * x.ndim if keepdim else [])
    return graph.add(kind, values, axis=axis, keepdims=int(keepdim))


@form_of(reduction.RunningSum)
def _running_sum(graph: Graph, dtype: DType, x: Value, axis: int) -> str:
    return graph.add("CumSum", graph.name(x, dtype), axis)


@form_of(reduction.Ranking)
def _ranking(graph: Graph, dtype: DType, x: Value, axis: int, descending: bool) -> str:
    values, count = graph.name(x, working_dtype(x)), graph.integers([x.shape[axis]])
    return graph.add("TopK", values, count, outputs=2, axis=axis, largest=int(descending))
