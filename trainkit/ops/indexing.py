"""These ops read and write parts of a tensor. Indices work as they do in NumPy, but uint8 is a mask too."""

from typing import Any

import numpy as np

from trainkit.core import strides
from trainkit.core.dtypes import FLOATS, DType, NDArray, Shape, as_array, boolean, cast, float32, int64, uint8
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor, around, as_tensor
from trainkit.errors import InputError, ShapeError
from trainkit.kernels.layout import canonical_order, clone, contiguous, empty_in_order
from trainkit.kernels.scatter import scatter_rows
from trainkit.ops.declaration import public
from trainkit.ops.inputs import axis_of, operand
from trainkit.ops.views import in_place, is_plain_write, refuse_write, tied, writable


def _is_whole_number(part: Any) -> bool:
    """Return whether this part of a key is an int, or a tensor or an array with no dims that stands for one."""
    return type(part) is int or (isinstance(part, Tensor | np.ndarray) and not part.ndim and part.dtype.kind == "i")


def _is_basic(key: tuple[Any, ...]) -> bool:
    return all(part is None or part is Ellipsis or type(part) is slice or _is_whole_number(part) for part in key)


def _key_parts(key: Any, sizes: Shape) -> tuple[Any, ...]:
    return tuple([_key_part(part, sizes) for part in (key if isinstance(key, tuple) else (key,))])


def _key_part(part: Any, sizes: Shape) -> Any:
    """Return one part of a key as the ops take it. A view keeps its key, so a number in it must not change later."""
    if type(part) is int:
        return part
    if type(part) is slice:
        return slice(
            *[end.__index__() if isinstance(end, Tensor) else end for end in (part.start, part.stop, part.step)]
        )
    if isinstance(part, list) and part:
        return np.array(part)
    if isinstance(part, Tensor | np.ndarray) and part.dtype == uint8:
        if not set(part.shape) <= set(sizes):
            raise IndexError(
                f"a uint8 index is a mask, and one of shape {part.shape} does not fit a tensor of shape {sizes}; "
                "if it holds places, convert it with .long()"
            )
        return part != 0
    if isinstance(part, Tensor):
        return part.clone() if _is_whole_number(part) else part
    return int(part) if isinstance(part, np.integer) or _is_whole_number(part) else part


def _whole_numbers_first(parts: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[Any, ...]] | None:
    """Split a key that mixes ints with arrays into two keys. NumPy would take the ints for arrays, and move dims."""
    if _is_basic(parts) or not any(map(_is_whole_number, parts)):
        return None
    first: list[Any] = []
    for part in parts:
        if _is_whole_number(part) or part is Ellipsis:
            first.append(part)
        elif part is not None:
            first += [slice(None)] * (np.ndim(part) if _dtype_of(part) == boolean else 1)
    return tuple(first), tuple(part for part in parts if not _is_whole_number(part))


def _dtype_of(part: Any) -> DType:
    return part.dtype if isinstance(part, Tensor) else np.asarray(part).dtype


class Index(Op):
    def forward(self, x: NDArray, *key: Any) -> NDArray:
        self.input_shape = x.shape
        if _is_basic(key):  # NumPy would copy for a number that is an array
            key = tuple([int(part) if isinstance(part, np.ndarray) else part for part in key])
        else:
            self.saved = key
        self.key: Any = key if any(part is Ellipsis for part in key) else (*key, ...)  # so that one value is a view too
        return x[self.key]

    def backward(self, grad: NDArray) -> Gradients:
        out = empty_in_order(self.input_shape, canonical_order(len(self.input_shape)))
        out.fill(0)
        if self.saved:
            np.add.at(out, self.key, cast(grad, float32))  # one by one, in order
        else:
            out[self.key] = grad
        return (out,)


class Replace(Op):
    """This op gives a copy of x with `value` at the key."""

    def forward(self, x: NDArray, value: Any, *key: Any) -> NDArray:
        self.key, self.saved = key, () if _is_basic(key) else key
        self.value_ndim = np.ndim(value)
        return _assign(clone(x), key, value)

    def backward(self, grad: NDArray) -> Gradients:
        to_value = np.array(grad[self.key])
        to_value = to_value.reshape((1,) * (self.value_ndim - to_value.ndim) + to_value.shape)
        return _assign(clone(grad), self.key, 0) if self.needs[0] else None, to_value


def _assign(array: NDArray, key: tuple[Any, ...], value: Any) -> NDArray:
    try:
        with np.errstate(all="ignore"):
            array[key] = value
    except ValueError:
        raise ShapeError(f"values of shape {np.shape(value)} do not fit a part of shape {array[key].shape}") from None
    return array


@public("Tensor.__getitem__")
def getitem(input: Tensor, key: Any) -> Tensor:
    """Return input[key]. Whole numbers, slices, None and ... give a view; masks and arrays of indices give a copy."""
    parts = _key_parts(key, input._array.shape)
    if keys := _whole_numbers_first(parts):
        return getitem(getitem(input, keys[0]), keys[1])
    if not _is_basic(parts):
        return Index.apply(input, *parts)
    return view_at(input, parts)


def view_at(input: Tensor, key: tuple[Any, ...], part: Tensor | None = None) -> Tensor:
    """Return input[key] as a view, for a key of numbers and slices. Pass it as `part` if it is computed already."""

    def derive(parent: Tensor) -> Tensor:
        return Index.apply(parent, *key)

    part = derive(input) if part is None else part
    nominal = strides.indexed(input._array.shape, input._strides, key, part._array.shape)
    return tied(input, derive, lambda parent, new: Replace.apply(parent, new, *key), nominal, part)


def tied_copy_at(input: Tensor, key: tuple[Any, ...], nominal: strides.Strides, repeats: bool = False) -> Tensor:
    """Return input[key], for a key with arrays, as a copy that acts as a view. One that `repeats` is read-only."""

    def derive(parent: Tensor) -> Tensor:
        part = Index.apply(parent, *key)
        part._array.flags.writeable = parent._array.flags.writeable and not repeats
        return part

    merge: Any = refuse_write if repeats else lambda parent, new: Replace.apply(parent, new, *key)
    return tied(input, derive, merge, nominal)


@public("Tensor.__setitem__")
def setitem(input: Tensor, key: Any, value: Any) -> None:
    """Set input[key] to `value`, a number or a tensor, which is broadcast."""
    parts = _key_parts(key, input._array.shape)
    value = as_tensor(value, input.dtype) if isinstance(value, np.ndarray | list) else operand(value)
    if keys := _whole_numbers_first(parts):
        setitem(getitem(input, keys[0]), keys[1], value)
    elif is_plain_write(input, value):
        value, *arrays = (item.numpy() if isinstance(item, Tensor) else item for item in (value, *parts))
        _assign(writable(input), tuple(arrays), value)
    else:
        in_place(input, lambda: Replace.apply(input, value, *parts))


class NotWholeNumbers(ShapeError):
    """Floats or booleans were given as indices or labels. `values` is the tensor that held them."""

    values: Tensor | None = None


def whole_numbers(owner: str, name: str, values: Any) -> Tensor:
    """Return the values as an int64 tensor. Floats and booleans are refused."""
    tensor = as_tensor(values)
    if tensor.dtype in FLOATS or tensor.dtype == boolean:
        error = NotWholeNumbers(
            f"{owner} takes {name} that are whole numbers, got {tensor.dtype}; convert with .long()"
        )
        error.values = tensor
        raise error
    return tensor if tensor.dtype == int64 else tensor.to(int64)


def first_outside(values: NDArray, limit: int, ignored: int | None = None) -> int | None:
    """Return the first of the int64 values that is not in range(limit) and not `ignored`, or None."""
    if not values.size or values.view(np.uint64).max() < limit:
        return None
    outside = values[((values < 0) | (values >= limit)) & (values != ignored)]
    return int(outside[0]) if outside.size else None


class Gather(Op):
    def forward(self, x: NDArray, index: NDArray, axis: int) -> NDArray:
        self.input_shape, self.axis, self.saved = x.shape, axis, (index,)
        return x[self._key(index)]

    def backward(self, grad: NDArray) -> Gradients:
        out = np.zeros(self.input_shape, float32)
        np.add.at(out, self._key(self.saved[0]), cast(grad, float32))
        return (out,)

    def _key(self, index: NDArray) -> tuple[NDArray, ...]:
        grids: tuple[NDArray, ...] = np.indices(index.shape, sparse=True)
        return tuple(index if axis == self.axis else grid for axis, grid in enumerate(grids))


def check_index(owner: str, shape: Shape, dim: int, index: NDArray) -> None:
    axis = axis_of(dim, len(shape))
    if index.ndim != len(shape) or any(index.shape[i] > shape[i] for i in range(len(shape)) if i != axis):
        raise ShapeError(f"{owner} along dim {dim} cannot use an index of shape {index.shape} on {shape}")
    if shape and (bad := first_outside(index, shape[axis])) is not None:
        raise IndexError(f"{owner}: index {bad} is outside dim {dim} of shape {shape}")


@public("tk", "Tensor")
def gather(input: Tensor, dim: int, index: Any) -> Tensor:
    """Pick a value along `dim` for each place of `index`, which has as many dims as the input.

    result[i, j] = input[i, index[i, j]]  # for a matrix and dim=1
    """
    index = whole_numbers("gather", "indices", index)
    if input.ndim + index.ndim < 2:  # a single number counts as a vector of one
        return gather(input.reshape(-1), dim, index.reshape(-1)).reshape(index.shape)
    check_index("gather", input.shape, dim, index._values())
    return Gather.apply(input, index, axis_of(dim, input.ndim))


@public("Tensor")
def scatter_(input: Tensor, dim: int, index: Any, src: Any = None, *, value: Any = None) -> Tensor:
    """Write `src`, a tensor or a number, at `index` along `dim`, in place. This is the reverse of `gather`.

    input[i, index[i, j]] = src[i, j]  # for a matrix and dim=1
    """
    if not input.ndim:
        scatter_(input.unsqueeze(0), dim, index, src, value=value)
        return input
    index, axis = whole_numbers("scatter_", "indices", index), axis_of(dim, input.ndim)
    index = index if index.ndim else index.unsqueeze(0)
    if (src is None) == (value is None):
        raise TypeError("scatter_ takes either src or value")
    check_index("scatter_", input.shape, dim, index._values())
    places: list[Any] = list(np.indices(index.shape, sparse=True))
    places[axis] = index
    if isinstance(src, Tensor) and src.ndim:
        src = src[tuple(map(slice, index.shape))]
    input[tuple(places)] = value if src is None else src
    return input


@public("tk", "Tensor")
def index_select(input: Tensor, dim: int, index: Any) -> Tensor:
    """Return a copy of the slices along `dim` that the vector `index` lists."""
    index = whole_numbers("index_select", "indices", index)
    if not input.ndim:
        return index_select(input.unsqueeze(0), dim, index).reshape(())
    return input[(slice(None),) * axis_of(dim, input.ndim) + (index if index.ndim else index.unsqueeze(0),)]


@public("tk", "Tensor")
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """Return the indices of the nonzero values as (count, ndim), or with `as_tuple` as one vector for each dim."""
    values = input._read("nonzero")
    places = around(as_array(np.argwhere(np.atleast_1d(values) if as_tuple else values)))
    return places.unbind(1) if as_tuple else places


class Embedding(Op):
    def forward(self, weight: NDArray, indices: NDArray, padding_idx: int | None) -> NDArray:
        self.weight_shape, self.padding_idx, self.saved = weight.shape, padding_idx, (indices,)
        return weight.take(indices, axis=0)

    def backward(self, grad: NDArray) -> Gradients:
        out = scatter_rows(contiguous(grad), contiguous(self.saved[0]), *self.weight_shape)
        if self.padding_idx is not None:
            out[self.padding_idx] = 0
        return (out,)


class IndexOutOfRange(InputError, IndexError):
    """An index in the data is too large or negative."""


@public("F")
def embedding(input: Any, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """Look up rows of `weight` (rows, length) for indices of any shape, giving (*shape, length).

    Row `padding_idx` gets no gradient.
    """
    indices = whole_numbers("embedding", "indices", input)
    if weight.ndim != 2:
        raise ShapeError(f"embedding takes a weight of shape (rows, length), got {weight.shape}")
    if (bad := first_outside(indices._values(), len(weight))) is not None:
        raise IndexOutOfRange(f"embedding has rows 0 to {len(weight) - 1}, got index {bad}; raise num_embeddings")
    if padding_idx is not None and not -len(weight) <= padding_idx < len(weight):
        raise IndexOutOfRange(f"embedding has rows 0 to {len(weight) - 1}, got padding_idx {padding_idx}")
    return Embedding.apply(weight, indices, padding_idx)


@public("F")
def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """Turn labels of any shape into (*shape, num_classes), with a 1 at each label and zeros elsewhere, as int64.

    By default `num_classes` is one more than the largest label.
    """
    labels = whole_numbers("one_hot", "labels", tensor)
    count = labels.max()._number("one_hot without num_classes") + 1 if num_classes == -1 else num_classes
    if (bad := first_outside(labels._values(), count)) is not None:
        raise IndexOutOfRange(f"one_hot has classes 0 to {count - 1}, got label {bad}")
    return labels.unsqueeze(-1).eq(np.arange(count)).to(int64)


def _lower_triangle(owner: str, input: Tensor, diagonal: int) -> NDArray:
    if input.ndim < 2:
        raise ShapeError(f"{owner} takes a matrix or a batch of them, got shape {input.shape}")
    return np.tri(input.shape[-2], input.shape[-1], diagonal, boolean)


@public("tk", "Tensor", in_place=True)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Return a copy of the matrices (..., m, n) with zeros above a diagonal. 0 is the main one, and 1 the next up."""
    return input.masked_fill(~_lower_triangle("tril", input, diagonal), 0)


@public("tk", "Tensor", in_place=True)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Return a copy of the matrices (..., m, n) with zeros below a diagonal. 0 is the main one, and 1 the next up."""
    return input.masked_fill(_lower_triangle("triu", input, diagonal - 1), 0)
