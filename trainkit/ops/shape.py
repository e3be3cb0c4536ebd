"""Rearranging values: reshaping, permuting, joining, splitting and padding."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from trainkit.core.dtypes import NDArray, Shape, promote
from trainkit.core.tape import Gradients, MultiOutputOp, Op
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.core.writes import share_memory
from trainkit.errors import ShapeError
from trainkit.kernels import layout
from trainkit.ops.indexing import view_at
from trainkit.ops.inputs import Dims, axes_of, axis_of, method, sizes_of
from trainkit.ops.views import refuse_write, tied
from trainkit.support.arguments import checked, one_of


class Reshape(Op):
    def forward(self, x: NDArray, shape: Shape) -> NDArray:
        self.input_shape = x.shape
        return reshaped(x, shape)

    def backward(self, grad: NDArray) -> Gradients:
        return (reshaped(grad, self.input_shape),)


def reshaped(x: NDArray, shape: Shape) -> NDArray:
    """In PyTorch's order of values: a view if the strides allow it."""
    if x.flags.c_contiguous:
        return x.reshape(shape)
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        return layout.contiguous(x).reshape(shape)


class Permute(Op):
    def forward(self, x: NDArray, order: Shape) -> NDArray:
        self.order = order
        return x.transpose(order)

    def backward(self, grad: NDArray) -> Gradients:
        return (grad.transpose(layout.inverse(self.order)),)


class Expand(Op):
    def forward(self, x: NDArray, shape: Shape) -> NDArray:
        return np.broadcast_to(x, shape)

    def backward(self, grad: NDArray) -> Gradients:
        return (grad,)


class Contiguous(Op):
    def forward(self, x: NDArray) -> NDArray:
        return layout.contiguous(x)

    def backward(self, grad: NDArray) -> Gradients:
        return (grad,)


class Concatenate(Op):
    def forward(self, axis: int, *parts: NDArray) -> NDArray:
        ends = list(itertools.accumulate(part.shape[axis] for part in parts))
        self.places = [(slice(None),) * axis + (slice(*span),) for span in itertools.pairwise([0, *ends])]
        shape = (*parts[0].shape[:axis], ends[-1], *parts[0].shape[axis + 1 :])
        out = layout.empty_in_order(shape, layout.canonical_order(len(shape)), promote(*parts))
        for place, part in zip(self.places, parts, strict=True):
            layout.copy_into(out[place], part)
        return out

    def backward(self, grad: NDArray) -> Gradients:
        return None, *(grad[place] for place in self.places)


class Split(MultiOutputOp):
    """The views x[key] for keys that do not overlap. Backward fills one array for all of them."""

    def forward(self, x: NDArray, keys: list[tuple[Any, ...]]) -> list[NDArray]:
        self.input_shape, self.keys = x.shape, [(*key, ...) for key in keys]  # so that one value is a view too
        return [x[key] for key in self.keys]

    def backward(self, grads: list[NDArray | None]) -> Gradients:
        out = layout.empty_in_order(self.input_shape, layout.canonical_order(len(self.input_shape)))
        out.fill(0)
        used = [(key, grad) for key, grad in zip(self.keys, grads, strict=True) if grad is not None]
        for key, grad in used:
            out[key] = grad
        if len(used) > 1:
            out += 0  # turns -0.0 into 0.0, for the same bits as the sum of each part's own `Index` gradient
        return (out,)


class Pad(Op):
    def forward(self, x: NDArray, widths: list[tuple[int, int]], value: float) -> NDArray:
        self.inside = tuple(slice(before, before + size) for size, (before, _) in zip(x.shape, widths, strict=True))
        shape = tuple(size + sum(width) for size, width in zip(x.shape, widths, strict=True))
        out = layout.empty_in_order(shape, layout.order_of(x), x.dtype)
        out.fill(value)
        layout.copy_into(out[self.inside], x)
        return out

    def backward(self, grad: NDArray) -> Gradients:
        return (grad[self.inside],)


def _full_shape(input: Tensor, shape: Shape) -> Shape:
    known = math.prod(size for size in shape if size != -1)
    full = tuple([input.numel() // known if size == -1 and known else size for size in shape])
    if shape.count(-1) > 1 or min(full, default=0) < 0 or math.prod(full) != input.numel():
        raise ShapeError(f"the {input.numel():,} values of shape ", input.shape, f" cannot take the shape {shape}")
    return full


@method
def view(input: Tensor, *shape: Any) -> Tensor:
    """Another shape for the same values: a change to either tensor shows in the other."""
    return _view(input, _full_shape(input, sizes_of(shape)))


def _view(input: Tensor, full: Shape) -> Tensor:
    return tied(input, lambda parent: Reshape.apply(parent, full), lambda parent, value: value.reshape(parent.shape))


@method
def reshape(input: Tensor, shape: Any = (), *more: int) -> Tensor:
    """Like `view`, but the result may be a copy."""
    return _view_or_copy(view(as_tensor(input), shape, *more))


def _view_or_copy(result: Tensor) -> Tensor:
    if result._view is not None and not share_memory(result._array, result._view.parent._array):
        result._view = None
    return result


@method
def view_as(input: Tensor, other: Tensor) -> Tensor:
    return view(input, other.shape)


@method
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    shape = input._array.shape
    first, last = axis_of(start_dim, len(shape)), axis_of(end_dim, len(shape))
    if first > last:
        raise ShapeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim} in shape ", shape)
    return _view_or_copy(_view(input, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])))


@method
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    axis = axis_of(dim, input.ndim)
    return view(input, *input.shape[:axis], *sizes, *input.shape[axis + 1 :])


@method
def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    axes = axes_of(dim, input.ndim)
    return view(input, [size for axis, size in enumerate(input.shape) if size != 1 or axis not in axes])


@method
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    axis = axis_of(dim, input.ndim + 1)
    return view(input, *input.shape[:axis], 1, *input.shape[axis:])


@method
def permute(input: Tensor, dims: Any = (), *more: int) -> Tensor:
    order = tuple(axis_of(dim, input.ndim) for dim in sizes_of((dims, *more)))
    if sorted(order) != list(range(input.ndim)):
        raise ShapeError(f"permute needs each of the {input.ndim} dims of shape {input.shape} once, got {order}")
    back = layout.inverse(order)
    return tied(input, lambda parent: Permute.apply(parent, order), lambda _, value: Permute.apply(value, back))


@method
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    a, b = axis_of(dim0, input.ndim), axis_of(dim1, input.ndim)
    return permute(input, [{a: b, b: a}.get(axis, axis) for axis in range(input.ndim)])


@method
def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise ShapeError(f"t() takes a matrix, got shape {input.shape}; use transpose or permute")
    return transpose(input, 0, -1)


@method
def movedim(input: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(input.ndim))
    order.insert(axis_of(destination, input.ndim), order.pop(axis_of(source, input.ndim)))
    return permute(input, order)


@method
def contiguous(input: Tensor) -> Tensor:
    """A tensor whose `.numpy()` is C-contiguous. No op needs this."""
    return input if input._array.flags.c_contiguous else Contiguous.apply(input)


@method
def expand(input: Tensor, *sizes: Any) -> Tensor:
    wanted = sizes_of(sizes)
    present = (1,) * (len(wanted) - input.ndim) + input.shape
    shape = tuple(old if new == -1 else new for old, new in zip(present, wanted, strict=False))
    if len(wanted) < input.ndim or any(old not in (1, new) or new < 0 for old, new in zip(present, shape, strict=True)):
        raise ShapeError(f"shape {input.shape} cannot expand to {wanted}: only sizes of 1 can grow")
    return tied(input, lambda parent: Expand.apply(parent, shape), refuse_write)


@method
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    return expand(input, other.shape)


@method
def repeat(input: Tensor, *counts: Any) -> Tensor:
    times = sizes_of(counts)
    if len(times) < input.ndim:
        raise ShapeError(f"repeat needs a count for each dim of shape {input.shape}, got {times}")
    pairs = list(zip(times, (1,) * (len(times) - input.ndim) + input.shape, strict=True))
    spread = reshape(input, [size for _, length in pairs for size in (1, length)])
    return reshape(expand(spread, [size for pair in pairs for size in pair]).clone(), list(map(math.prod, pairs)))


def cat(tensors: Sequence[Any], dim: int = 0) -> Tensor:
    parts = [as_tensor(tensor) for tensor in tensors]
    parts = [part for part in parts if part.shape != (0,)] or parts
    if not parts or not parts[0].ndim:
        raise ShapeError("cat needs at least one tensor, with at least one dim; use stack for single numbers")
    axis = axis_of(dim, parts[0].ndim)
    if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        raise ShapeError(f"cat needs shapes that differ only in dim {dim}, got {[part.shape for part in parts]}")
    return Concatenate.apply(axis, *parts)


def stack(tensors: Sequence[Any], dim: int = 0) -> Tensor:
    parts = [as_tensor(tensor) for tensor in tensors]
    if len({part.shape for part in parts}) != 1:
        raise ShapeError(f"stack needs tensors of one shape, got {sorted({part.shape for part in parts})}")
    return cat([unsqueeze(part, dim) for part in parts], dim)


@method
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    axis = axis_of(dim, input.ndim)
    first = start + input.shape[axis] if start < 0 else start
    if not 0 <= first <= first + length <= input.shape[axis]:
        raise ShapeError(f"dim {dim} of shape {input.shape} has no {length} values from {start} on")
    return input[(slice(None),) * axis + (slice(first, first + length),)]


@method
def split(input: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Return views of consecutive parts along `dim`: all of one size but the last, or of the listed sizes."""
    axis = axis_of(dim, input.ndim)
    total, sizes = input.shape[axis], split_size_or_sections
    if not isinstance(sizes, Sequence):
        sizes = [min(sizes, total - start) for start in range(0, total, sizes)] if sizes > 0 else []
    if sum(sizes) != total or min(sizes, default=0) < 0:
        raise ShapeError(f"dim {dim} of shape {input.shape} cannot be split into {split_size_or_sections}")
    spans = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return _views_at(input, [(slice(None),) * axis + (slice(*span),) for span in spans])


def _views_at(input: Tensor, keys: list[tuple[Any, ...]]) -> tuple[Tensor, ...]:
    return tuple([view_at(input, key, part) for key, part in zip(keys, Split.apply(input, keys), strict=True)])


@method
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    if chunks < 1:
        raise ShapeError(f"chunks must be 1 or more, got {chunks}")
    return split(input, -(-input.shape[dim] // chunks), dim)


@method
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Return a view of each slice along `dim`, without that dim."""
    rows = movedim(input, dim, 0)
    return _views_at(rows, [(row,) for row in range(len(rows))])


@method
def flip(input: Tensor, dims: Any = (), *more: int) -> Tensor:
    axes = axes_of(sizes_of((dims, *more)), input.ndim)
    return input[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(input.ndim))].clone()


PadMode = Annotated[str, one_of("constant", "reflect", "replicate", "circular")]


@checked
def pad(input: Tensor, pad: Sequence[int], mode: PadMode = "constant", value: float | None = None) -> Tensor:
    """`pad` is (before, after) for the last dim, then for the one before it, and so on. Negative widths cut."""
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise ShapeError(f"pad takes two widths for each of the last dims of shape {input.shape}, got {tuple(pad)}")
    widths = [(0, 0)] * input.ndim
    for place, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        axis = input.ndim - 1 - place
        if before < 0 or after < 0:
            input = narrow(input, axis, max(-before, 0), input.shape[axis] + min(before, 0) + min(after, 0))
        widths[axis] = max(before, 0), max(after, 0)
        if mode != "constant":
            numpy_mode: Any = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
            input = input[(slice(None),) * axis + (np.pad(np.arange(input.shape[axis]), widths[axis], numpy_mode),)]
    return Pad.apply(input, widths, value or 0) if mode == "constant" else input
