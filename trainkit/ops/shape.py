"""These ops rearrange values: they reshape, permute, join, split and pad."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from trainkit.core import strides
from trainkit.core.dtypes import NDArray, Shape, promote
from trainkit.core.memory_format import check_memory_format
from trainkit.core.tape import Gradients, MultiOutputOp, Op, PassesGradient
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import ShapeError
from trainkit.kernels import layout
from trainkit.ops.declaration import public
from trainkit.ops.indexing import view_at
from trainkit.ops.inputs import Dims, axis_of, listed_axes, sizes_of
from trainkit.ops.views import become_view, refuse_write, tied, written_to
from trainkit.support.arguments import one_of


class Reshape(Op):
    def forward(self, x: NDArray, shape: Shape) -> NDArray:
        self.input_shape = x.shape
        return reshaped(x, shape)

    def backward(self, grad: NDArray) -> Gradients:
        return (reshaped(grad, self.input_shape),)


def reshaped(x: NDArray, shape: Shape) -> NDArray:
    """Reshape an array in PyTorch's order of values. The result is a view if the strides allow it."""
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


class Expand(PassesGradient):
    def forward(self, x: NDArray, shape: Shape) -> NDArray:
        return x.reshape(shape) if x.size == math.prod(shape) else np.broadcast_to(x, shape)


class Contiguous(PassesGradient):
    def forward(self, x: NDArray, copy: bool) -> NDArray:
        return layout.clone(x) if copy and x.flags.c_contiguous else layout.contiguous(x)


class Concatenate(Op):
    stride_rule = strides.like_images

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
    """This op gives the views x[key] for keys that do not overlap. Backward fills one array for all of them."""

    def forward(self, x: NDArray, keys: list[tuple[Any, ...]]) -> list[NDArray]:
        self.input_shape, self.keys = x.shape, [(*key, ...) for key in keys]  # so that one value is a view too
        return [x[key] for key in self.keys]

    def backward(self, grads: list[NDArray | None]) -> Gradients:
        out = layout.empty_in_order(self.input_shape, layout.canonical_order(len(self.input_shape)))
        used = [(key, grad) for key, grad in zip(self.keys, grads, strict=True) if grad is not None]
        if sum(grad.size for _, grad in used) < out.size:
            out.fill(0)
        for key, grad in used:
            layout.copy_into(out[key], grad)
        if len(used) > 1:
            out += 0  # turns -0.0 into 0.0, for the same bits as the sum of each part's own `Index` gradient
        return (out,)


class Pad(Op):
    stride_rule = strides.like_images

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


@public("Tensor")
def view(input: Tensor, *shape: Any) -> Tensor:
    """Return the same values in another shape. A change to either tensor shows in the other.

    Give the sizes one by one or as one sequence. One of them may be -1, which stands for whatever is left.
    """
    return _view(input, _full_shape(input, sizes_of(shape)))


def _view(input: Tensor, full: Shape) -> Tensor:
    _, nominal = strides.reshaped(input._array.shape, input._strides, full)
    return tied(input, lambda parent: Reshape.apply(parent, full), _in_shape_of, nominal)


def _in_shape_of(parent: Tensor, value: Tensor) -> Tensor:
    return Reshape.apply(value, parent._array.shape)


@public("tk", "Tensor")
def reshape(input: Tensor, shape: Any = (), *more: int) -> Tensor:
    """Return the values in another shape, as `view` does, or as a copy where PyTorch makes one: of a transpose, say."""
    input = as_tensor(input)
    return _view_or_copy(input, _full_shape(input, sizes_of((shape, *more))))


def _view_or_copy(input: Tensor, full: Shape) -> Tensor:
    is_view, _ = strides.reshaped(input._array.shape, input._strides, full)
    return _view(input, full) if is_view else Reshape.apply(contiguous(input), full)


@public("Tensor")
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """Return a `view` in the shape of `other`."""
    return view(input, other.shape)


@public("Tensor")
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """Return `reshape` to the shape of `other`."""
    return reshape(input, other.shape)


@public("tk", "F", "Tensor")
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dims from `start_dim` to `end_dim`, both included, into one, as `reshape` does."""
    shape = input._array.shape
    first, last = axis_of(start_dim, len(shape)), axis_of(end_dim, len(shape))
    if first > last:
        raise ShapeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim} in shape ", shape)
    if shape and first == last:
        return input
    return _view_or_copy(input, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


@public("tk", "Tensor")
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Return a view in which `dim` is split into dims of these `sizes`, of which one may be -1."""
    axis = existing_axis("unflatten", input, dim)
    if sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0:  # `view` cannot infer a size if another dim is empty
        sizes = [input.shape[axis] // known if size == -1 else size for size in sizes]
    return view(input, *input.shape[:axis], *sizes, *input.shape[axis + 1 :])


@public("tk", "Tensor")
def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    """Return a view without the dims of size 1: all of them, or only those that `dim` names."""
    axes = listed_axes(dim, input.ndim)
    return view(input, [size for axis, size in enumerate(input.shape) if size != 1 or axis not in axes])


@public("tk", "Tensor")
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Return a view with a new dim of size 1 at place `dim`."""
    axis = axis_of(dim, input.ndim + 1)
    return view(input, *input.shape[:axis], 1, *input.shape[axis:])


@public("Tensor")
def squeeze_(input: Tensor, dim: Dims = None) -> Tensor:
    """Give this tensor itself the shape that `squeeze` gives, and return it."""
    return become_view(input, lambda former: squeeze(former, dim))


@public("Tensor")
def unsqueeze_(input: Tensor, dim: int) -> Tensor:
    """Give this tensor itself a new dim of size 1 at place `dim`, and return it."""
    return become_view(input, lambda former: unsqueeze(former, dim))


@public("tk", "Tensor")
def permute(input: Tensor, dims: Any = (), *more: int) -> Tensor:
    """Return a view whose dims are the input's in the given order, one by one or as one sequence."""
    order = tuple(axis_of(dim, input.ndim) for dim in sizes_of((dims, *more)))
    if sorted(order) != list(range(input.ndim)):
        raise ShapeError(f"permute needs each of the {input.ndim} dims of shape {input.shape} once, got {order}")
    back, nominal = layout.inverse(order), strides.permuted(input._array.shape, input._strides, order)
    return tied(input, lambda parent: Permute.apply(parent, order), lambda _, new: Permute.apply(new, back), nominal)


@public("tk", "Tensor", "tk.swapaxes", "Tensor.swapaxes")
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Return a view with `dim0` and `dim1` swapped."""
    a, b = axis_of(dim0, input.ndim), axis_of(dim1, input.ndim)
    return permute(input, [{a: b, b: a}.get(axis, axis) for axis in range(input.ndim)])


@public("tk", "Tensor")
def t(input: Tensor) -> Tensor:
    """Return the transpose of a matrix, as a view. A vector or a single number stays as it is."""
    if input.ndim > 2:
        raise ShapeError(f"t() takes a matrix, got shape {input.shape}; use transpose or permute")
    return transpose(input, 0, -1)


@public("tk", "Tensor", "tk.moveaxis", "Tensor.moveaxis")
def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Return a view with the dim or dims `source` moved to the places `destination`. The others keep their order."""
    moved, places = ([axis_of(dim, input.ndim) for dim in sizes_of((dims,))] for dims in (source, destination))
    if not len(moved) == len(places) == len(set(moved)) == len(set(places)):
        raise ShapeError(f"movedim needs a place for each dim, and none twice, got {source} and {destination}")
    order = [axis for axis in range(input.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permute(input, order[: input.ndim])


@public("Tensor")
def contiguous(input: Tensor, memory_format: Any = None) -> Tensor:
    """Return a tensor whose `.numpy()` is C-contiguous. No op needs this.

    It is a copy where PyTorch makes one, as of a transpose, and otherwise the tensor itself or a view of it.
    """
    check_memory_format(memory_format)
    if memory_format is not None and "channels_last" in memory_format.name:
        return input  # images lie so already
    if input._strides is not None:
        return Contiguous.apply(input, True)
    if input._values().flags.c_contiguous:
        return input
    return tied(input, lambda parent: Contiguous.apply(parent, False), lambda _, value: value, None)


@public("Tensor")
def expand(input: Tensor, *sizes: Any) -> Tensor:
    """Return a view in which dims of size 1 are repeated to the given sizes, with no copy.

    A size of -1 keeps the dim as it is, and extra sizes add dims in front. A view that repeats a value is read-only.
    """
    wanted = sizes_of(sizes)
    present = (1,) * (len(wanted) - input.ndim) + input.shape
    shape = tuple(old if new == -1 else new for old, new in zip(present, wanted, strict=False))
    if len(wanted) < input.ndim or any(old not in (1, new) or new < 0 for old, new in zip(present, shape, strict=True)):
        raise ShapeError(f"shape {input.shape} cannot expand to {wanted}: only sizes of 1 can grow")
    merge: Any = _in_shape_of if math.prod(shape) == input.numel() else refuse_write
    nominal = strides.expanded(input._array.shape, input._strides, shape)
    return tied(input, lambda parent: Expand.apply(parent, shape), merge, nominal)


@public("Tensor")
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """Return `expand` to the shape of `other`."""
    return expand(input, other.shape)


@public("Tensor")
def repeat(input: Tensor, *counts: Any) -> Tensor:
    """Return a copy in which the whole tensor is tiled the given number of times along each dim."""
    times = sizes_of(counts)
    if len(times) < input.ndim:
        raise ShapeError(f"repeat needs a count for each dim of shape {input.shape}, got {times}")
    pairs = list(zip(times, (1,) * (len(times) - input.ndim) + input.shape, strict=True))
    spread = view(input, [size for _, length in pairs for size in (1, length)])
    tiles = Contiguous.apply(expand(spread, [size for pair in pairs for size in pair]), True)
    return Reshape.apply(tiles, tuple(map(math.prod, pairs)))


@public("tk", "tk.concat", "tk.concatenate")
def cat(tensors: Sequence[Any], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors end to end along `dim`. Their other sizes must be equal."""
    parts = [as_tensor(tensor) for tensor in tensors]
    parts = [part for part in parts if part.shape != (0,)] or parts
    if not parts or not parts[0].ndim:
        raise ShapeError("cat needs at least one tensor, with at least one dim; use stack for single numbers")
    axis = axis_of(dim, parts[0].ndim)
    if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        raise ShapeError(f"cat needs shapes that differ only in dim {dim}, got {[part.shape for part in parts]}")
    return written_to(out, Concatenate.apply(axis, *parts))


@public("tk")
def stack(tensors: Sequence[Any], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors of one shape along a new dim at place `dim`."""
    parts = [as_tensor(tensor) for tensor in tensors]
    if len({part.shape for part in parts}) != 1:
        raise ShapeError(f"stack needs tensors of one shape, got {sorted({part.shape for part in parts})}")
    return cat([unsqueeze(part, dim) for part in parts], dim, out=out)


def existing_axis(owner: str, input: Tensor, dim: int) -> int:
    """Return the axis that `dim` names, for an op that cannot treat a single number as a vector of one."""
    if not input.ndim:
        raise ShapeError(f"{owner} works along a dim, and a single number has none")
    return axis_of(dim, input.ndim)


@public("tk", "Tensor")
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """Return a view of `length` consecutive places along `dim`, from `start` on."""
    axis = existing_axis("narrow", input, dim)
    start, length = operator.index(start), operator.index(length)
    first = start + input.shape[axis] if start < 0 else start
    if not 0 <= first <= first + length <= input.shape[axis]:
        raise ShapeError(f"dim {dim} of shape {input.shape} has no {length} values from {start} on")
    return input[(slice(None),) * axis + (slice(first, first + length),)]


@public("tk", "Tensor")
def split(input: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Return views of consecutive parts along `dim`: all of one size but the last, or of the listed sizes."""
    axis = existing_axis("split", input, dim)
    total, sizes = input.shape[axis], split_size_or_sections
    if not isinstance(sizes, Sequence):
        sizes = [min(sizes, total - start) for start in range(0, total or 1, sizes or total or 1)]
    if sum(sizes) != total or min(sizes, default=0) < 0:
        raise ShapeError(f"dim {dim} of shape {input.shape} cannot be split into {split_size_or_sections}")
    spans = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return _views_at(input, [(slice(None),) * axis + (slice(*span),) for span in spans])


def _views_at(input: Tensor, keys: list[tuple[Any, ...]]) -> tuple[Tensor, ...]:
    return tuple([view_at(input, key, part) for key, part in zip(keys, Split.apply(input, keys), strict=True)])


@public("tk", "Tensor")
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Return views of up to `chunks` consecutive parts along `dim`, all of one size except perhaps the last."""
    if chunks < 1:
        raise ShapeError(f"chunks must be 1 or more, got {chunks}")
    total = input.shape[existing_axis("chunk", input, dim)]
    return split(input, -(-total // chunks) if total else [0] * chunks, dim)


@public("tk", "Tensor")
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Return a view of each slice along `dim`, without that dim."""
    rows = movedim(input, existing_axis("unbind", input, dim), 0)
    return _views_at(rows, [(row,) for row in range(len(rows))])


@public("tk", "Tensor")
def flip(input: Tensor, dims: Any = (), *more: int) -> Tensor:
    """Return a copy with the order of values reversed along each of `dims`."""
    axes = listed_axes(sizes_of((dims, *more)), input.ndim)
    return input[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(input.ndim))].clone()


PadMode = Annotated[str, one_of("constant", "reflect", "replicate", "circular")]


@public("F")
def pad(input: Tensor, pad: Sequence[int], mode: PadMode = "constant", value: float | None = None) -> Tensor:
    """Extend the last dims. `pad` is (before, after) for the last dim, then for the one before it, and so on.

    Negative widths cut. `mode` "constant" fills with `value`, or 0; "reflect" mirrors the values without repeating the
    edge; "replicate" repeats the edge; and "circular" wraps around.
    """
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise ShapeError(f"pad takes two widths for each of the last dims of shape {input.shape}, got {tuple(pad)}")
    widths = [(0, 0)] * input.ndim
    for place, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        axis = input.ndim - 1 - place
        widths[axis] = max(before, 0), max(after, 0)
        cuts_first = mode in ("constant", "circular")  # the other modes may mirror or repeat values that are cut
        input = _cut(input, axis, before, after) if cuts_first else input
        if mode != "constant":
            input = input[(slice(None),) * axis + (_padded_places(input.shape[axis], widths[axis], mode),)]
        input = input if cuts_first else contiguous(_cut(input, axis, before, after))
    return Pad.apply(input, widths, value or 0) if mode == "constant" else input


def _cut(input: Tensor, axis: int, before: int, after: int) -> Tensor:
    if before >= 0 and after >= 0:
        return input
    return narrow(input, axis, max(-before, 0), input.shape[axis] + min(before, 0) + min(after, 0))


def _padded_places(size: int, widths: tuple[int, int], mode: str) -> NDArray:
    if not size and any(widths):
        raise ShapeError(f"pad in mode {mode!r} needs values to repeat, and a dim has none")
    numpy_mode: Any = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return np.pad(np.arange(size), widths, numpy_mode)
