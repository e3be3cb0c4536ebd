"""These ops repeat, shift, join and cut tensors. They are composed of those in `shape.py`."""

import itertools
import operator
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from trainkit.core import strides
from trainkit.core.memory_format import check_memory_format
from trainkit.core.tensor import Size, Tensor, as_tensor
from trainkit.errors import InputError, ShapeError, brief
from trainkit.ops.creation import zeros
from trainkit.ops.declaration import public
from trainkit.ops.indexing import tied_copy_at, whole_numbers
from trainkit.ops.inputs import axis_of, broadcast_shape, sizes_of
from trainkit.ops.shape import Contiguous, cat, existing_axis, stack
from trainkit.support.arguments import one_of

Indexing = Annotated[str, one_of("ij", "xy")]


def _listed(tensors: tuple[Any, ...]) -> list[Tensor]:
    """Return the tensors that were given one by one, or as one list."""
    listed = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors
    return [as_tensor(item) for item in listed]


def _along(axis: int, part: Any) -> tuple[Any, ...]:
    """Return the key that applies `part` to one axis."""
    return (slice(None),) * axis + (part,)


@public("tk", "Tensor")
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """Return a view of the slice at `index` along `dim`, without that dim."""
    axis, index = existing_axis("select", input, dim), operator.index(index)
    if not -input.shape[axis] <= index < input.shape[axis]:
        raise IndexError(f"select: index {index} is outside dim {dim} of shape {input.shape}")
    return input[_along(axis, index)]


@public("Tensor")
def is_contiguous(input: Tensor, memory_format: Any = None) -> bool:
    """Return whether the tensor would be contiguous in PyTorch. The real order in memory may differ."""
    check_memory_format(memory_format)
    if memory_format is not None and "channels_last" in memory_format.name:
        return input.ndim == (5 if "3d" in memory_format.name else 4) and is_contiguous(input.detach().movedim(1, -1))
    return input._strides is None


@public("Tensor")
def stride(input: Tensor, dim: int | None = None) -> Any:
    """Return how many values apart neighbours along each dim, or along one, would lie in PyTorch."""
    steps = strides.spelt_out(input.shape, input._strides)
    return steps if dim is None else steps[existing_axis("stride", input, dim)]


@public("tk", "Tensor")
def ravel(input: Tensor) -> Tensor:
    """Return the values as one contiguous vector."""
    return input.contiguous().view(-1)


@public("tk", "Tensor")
def roll(input: Tensor, shifts: Any, dims: Any = ()) -> Tensor:
    """Return a copy that is shifted along `dims`, or else as one vector. What leaves one end enters the other."""
    shifts, dims = sizes_of((shifts,)), sizes_of((() if dims is None else dims,))
    if len(shifts) != max(len(dims), 1):
        raise ShapeError(f"roll needs a shift for each dim, got shifts {shifts} and dims {dims}")
    if not dims:
        return roll(input.reshape(-1), shifts, 0).view(input.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        axis = existing_axis("roll", input, dim)
        size = input.shape[axis]
        cut = -shift if abs(shift) <= size else -shift % max(size, 1)
        input = cat([input[_along(axis, slice(cut, None))], input[_along(axis, slice(cut))]], axis)
    return input


@public("tk", "Tensor")
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Return a copy that is turned by `k` quarter turns, from the first of the two `dims` towards the second."""
    if len(dims) != 2 or len({axis_of(dim, input.ndim) for dim in dims}) != 2:
        raise ShapeError(f"rot90 takes two different dims, got {tuple(dims)} of shape {input.shape}")
    if k % 2:
        return input.flip(dims[1] if k % 4 == 1 else dims[0]).transpose(*dims)
    return input.flip(dims) if k % 4 else input.clone().contiguous()


@public("tk", "Tensor")
def fliplr(input: Tensor) -> Tensor:
    """Return a copy with the order of the columns, which are dim 1, reversed."""
    return input.flip(1)


@public("tk", "Tensor")
def flipud(input: Tensor) -> Tensor:
    """Return a copy with the order of the rows, which are dim 0, reversed."""
    return input.flip(0)


@public("tk", "Tensor")
def tile(input: Tensor, dims: Any = (), *more: int) -> Tensor:
    """Return `repeat` with these counts for the last dims, and 1 for any others."""
    counts = sizes_of((dims, *more))
    return input.repeat((1,) * (input.ndim - len(counts)) + counts)


@public("tk", "Tensor")
def repeat_interleave(
    input: Tensor, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Repeat each slice along `dim`, or each value, `repeats` times in a row. That is one count, or one for each.

    Given only a vector of counts, it repeats each one's index. `output_size` is the length that the result must have.
    """
    if repeats is None:
        input, repeats = as_tensor(np.arange(input.numel()), input.dtype), input
    input, axis = (input.reshape(-1), 0) if dim is None else (input, existing_axis("repeat_interleave", input, dim))
    counts, size = whole_numbers("repeat_interleave", "repeats", repeats)._read("repeat_interleave"), input.shape[axis]
    if counts.ndim > 1 or counts.size not in (1, size) or (counts < 0).any():
        raise ShapeError(f"repeat_interleave takes 1 or {size} counts that are not negative, got {brief(repeats)}")
    if counts.size == 1:
        before, after, count = input.shape[:axis], input.shape[axis + 1 :], counts.item()
        copies = input.unsqueeze(axis + 1).expand(*before, size, count, *after)
        result = Contiguous.apply(copies, True).view(*before, size * count, *after)
    else:
        result = input[_along(axis, np.repeat(np.arange(size), counts))]
    if output_size not in (None, result.shape[axis]):
        raise ShapeError(f"repeat_interleave gives {result.shape[axis]} slices, and output_size is {output_size}")
    return result


@public("Tensor")
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Return a view of the windows of `size` values, `step` apart, along a dim. A new last dim runs along each window.

    It takes memory of its own, and is read-only if the windows overlap.
    """
    axis, length = axis_of(dimension, input.ndim), (input.shape or (1,))[axis_of(dimension, input.ndim)]
    if not 0 <= size <= length or step < 1:
        raise ShapeError(f"dim {dimension} of shape {input.shape} has no windows of size {size}, {step} apart")
    if not input.ndim:
        return input.unsqueeze(0)[:size]
    lines, starts = input.movedim(axis, -1), np.arange(0, length - size + 1, step)
    nominal = strides.of_windows(lines.shape, lines._strides, len(starts), size, step)
    overlaps = step < size and len(starts) > 1
    return tied_copy_at(lines, (..., starts[:, None] + np.arange(size)), nominal, overlaps).movedim(-2, axis)


@public("tk", "Tensor")
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """Return the view that `expand` gives for this shape."""
    return input.expand(size)


@public("tk")
def broadcast_tensors(*tensors: Any) -> tuple[Tensor, ...]:
    """Return a view of each tensor in the shape that they all broadcast to."""
    listed = _listed(tensors)
    return tuple([tensor.expand(broadcast_shape(*listed)) for tensor in listed])


@public("tk")
def broadcast_shapes(*shapes: Any) -> Size:
    """Return the shape that tensors of these shapes would broadcast to."""
    return Size(broadcast_shape(*(zeros().expand(sizes_of((shape,))) for shape in shapes)))


@public("tk")
def meshgrid(*tensors: Any, indexing: Indexing = "ij") -> tuple[Tensor, ...]:
    """Return a view of each vector that is repeated over the grid of them all. Vector i runs along dim i.

    `indexing="xy"` swaps the first two dims, so that the first vector runs across and the second down.
    """
    vectors = _listed(tensors)
    if any(vector.ndim > 1 for vector in vectors):
        raise ShapeError(f"meshgrid takes vectors, got shapes {[vector.shape for vector in vectors]}")
    axes = list(range(len(vectors)))
    axes[:2] = axes[1::-1] if indexing == "xy" else axes[:2]
    shapes = (
        [vector.numel() if axis == own else 1 for axis in range(len(axes))]
        for vector, own in zip(vectors, axes, strict=True)
    )
    return broadcast_tensors([vector.view(shape) for vector, shape in zip(vectors, shapes, strict=True)])


@public("tk")
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Return a row for each way to take one value from each vector. A single vector is returned as it is."""
    return tensors[0] if len(tensors) == 1 else stack([grid.reshape(-1) for grid in meshgrid(*tensors)], 1)


def _at_least(rank: int, tensor: Any) -> Tensor:
    """Add dims of size 1 as NumPy does: the first two in front, and the third behind."""
    tensor = as_tensor(tensor)
    while tensor.ndim < rank:
        tensor = tensor.unsqueeze(0 if tensor.ndim < 2 else 2)
    return tensor


def _each_at_least(rank: int, tensors: tuple[Any, ...]) -> Any:
    if len(tensors) == 1 and isinstance(tensors[0], Tensor):
        return _at_least(rank, tensors[0])
    return tuple([_at_least(rank, tensor) for tensor in _listed(tensors)])


@public("tk")
def atleast_1d(*tensors: Any) -> Any:
    """Return a tensor, or a tuple of several, with a single number viewed as a vector of one."""
    return _each_at_least(1, tensors)


@public("tk")
def atleast_2d(*tensors: Any) -> Any:
    """Return a tensor, or a tuple of several, with a number or a vector viewed as a matrix of one row."""
    return _each_at_least(2, tensors)


@public("tk")
def hstack(tensors: Sequence[Any]) -> Tensor:
    """Join tensors side by side: vectors end to end, and all others along dim 1."""
    parts = [_at_least(1, tensor) for tensor in tensors]
    return cat(parts, 1 if parts and parts[0].ndim > 1 else 0)


@public("tk")
def vstack(tensors: Sequence[Any]) -> Tensor:
    """Join tensors along dim 0, with each vector as a row."""
    return cat([_at_least(2, tensor) for tensor in tensors])


@public("tk")
def dstack(tensors: Sequence[Any]) -> Tensor:
    """Join tensors along dim 2, with each vector as (1, n, 1) and each matrix as (m, n, 1)."""
    return cat([_at_least(3, tensor) for tensor in tensors], 2)


@public("tk")
def column_stack(tensors: Sequence[Any]) -> Tensor:
    """Join tensors along dim 1, with each vector as a column."""
    return cat([part if part.ndim > 1 else part.reshape(part.numel(), 1) for part in map(as_tensor, tensors)], 1)


@public("tk", "Tensor")
def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Return views of parts along `dim`: a number of parts whose sizes differ by 1 at most, or cut at listed places."""
    axis = existing_axis("tensor_split", input, dim)
    cuts = indices_or_sections.tolist() if isinstance(indices_or_sections, Tensor) else indices_or_sections
    if isinstance(cuts, Sequence):
        return tuple([input[_along(axis, slice(*span))] for span in itertools.pairwise([0, *cuts, None])])
    if cuts < 1:
        raise InputError(f"tensor_split needs 1 or more sections, got {cuts}")
    size, longer = divmod(input.shape[axis], cuts)
    return input.split([size + (part < longer) for part in range(cuts)], axis)


@public("tk", "Tensor")
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """Subtract from each value the one before it along `dim`, `n` times over, after joining `prepend` and `append`."""
    if n < 0:
        raise InputError(f"diff: n must be 0 or more, got {n}")
    axis = axis_of(dim, input.ndim)
    result = cat([part for part in (prepend, input, append) if part is not None], axis) if n else input.clone()
    for _ in range(n):
        later, earlier = result[_along(axis, slice(1, None))], result[_along(axis, slice(-1))]
        result = later != earlier if result.dtype == bool else later - earlier
    return result
