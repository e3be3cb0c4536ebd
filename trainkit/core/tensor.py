"""A `Tensor` is a NumPy array and its place on the tape. `trainkit.ops` declares its operators and most methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from trainkit._lacking import explanation
from trainkit.core import dtypes, observers, strides
from trainkit.core.dtypes import DType, NDArray, Shape
from trainkit.core.journal import note_change
from trainkit.core.tied_array import TiedArray
from trainkit.core.writes import lent_since, note_loan, share_memory, written_since
from trainkit.errors import InputError, ShapeError, brief

if TYPE_CHECKING:  # a generated stub, which lists the methods that `trainkit.ops` sets on `Tensor` when it is imported
    from trainkit.core.tensor_methods import TensorMethods
else:
    TensorMethods = object

RETAINS_GRAD = "retain_grad"
"""This is the key, among an op's hooks, of the one that fills `.grad` of a tensor that is no leaf."""


class Size(tuple[int, ...]):
    """A tensor's shape is this tuple of ints."""

    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return Size(found) if isinstance(index, slice) else found

    def numel(self) -> int:
        """Return the number of values in a tensor of this shape, which is the product of the sizes."""
        return int(np.prod(self, dtype=np.int64))


class Device(str):
    """A device is always the CPU. The class exists so that code written for PyTorch can say so."""

    type, index = "cpu", None  # type: ignore[assignment]

    def __new__(cls, name: str = "cpu", index: int | None = None) -> Self:
        if name not in ("cpu", "cpu:0") or index:
            raise InputError(f"trainkit runs on the CPU only; use 'cpu' in place of {brief(name)}")
        return super().__new__(cls, "cpu")


class View(NamedTuple):
    """This record says how a tensor was derived from `parent`, so that a change to either reaches the other.

    Most views lie in their parent's memory. Where the real strides do not allow that, as when a weight is flattened,
    the view is a tied copy: it is derived again once its root has changed, and a change to it is merged upwards.
    """

    parent: Tensor
    root: Tensor  # the first ancestor that is no view; every change in the family reaches its memory
    derive: Callable[[Tensor], Tensor]
    merge: Callable[[Tensor, Tensor], Tensor]  # (parent, the view's new value) -> the parent's new value
    time: int
    history: Any  # the parent's `grad_fn` at that time
    parent_shape: Shape

    def source(self) -> Tensor:
        """Return the parent in the shape that it had, which `unsqueeze_` or `squeeze_` may have changed since."""
        source = self.parent
        while source._array.shape != self.parent_shape and source._view is not None:
            source = source._view.parent
        return source


class Tensor(TensorMethods):
    """A tensor is an array that records what is done with it. See also `tk.tensor`.

    `Tensor(data)` is a float32 copy of the data, and `Tensor(2, 3)` holds zeros in that shape.

    Every public way to the values tells the observers, so that export can refuse a model that branches on them. Ops
    therefore look at `_array` for a shape or a dtype, and at `_values()` to check values that they do not compute with.
    """

    _array: NDArray
    grad: Tensor | None = None
    grad_fn: Any = None
    device, is_cpu = Device(), True
    is_cuda = is_mps = is_xpu = is_sparse = False
    _requires_grad = False
    _view: View | None = None
    _strides: strides.Strides = None  # those that PyTorch would give it, which are not the array's
    _hooks: dict[object, Callable[..., Any]] | None = None
    __array_priority__ = 1000  # so that `array * tensor` comes to us

    def __init__(self, data: Any = (), requires_grad: Any = False, *more: int) -> None:
        if isinstance(data, int | np.integer) and not isinstance(requires_grad, bool):  # a second size is in its place
            requires_grad, more = False, (requires_grad, *more)
        elif more:
            raise TypeError("Tensor takes either data or sizes; put the values in one list")
        self._array = values_or_zeros((data, *more), dtypes.float32)
        self.requires_grad = requires_grad

    @property
    def requires_grad(self) -> bool:
        """This is True if ops on the tensor are recorded, so that `backward` reaches it. Only a leaf's can be set."""
        self._catch_up()  # a view may have gained a history through its parent
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not self.is_leaf:
            if not wanted:
                raise RuntimeError("this tensor is the result of a recorded op; use .detach() to leave the tape")
            return
        if wanted and not self.is_floating_point():
            raise ShapeError(f"only floating-point tensors have gradients, not {self.dtype}; convert it with .float()")
        self._requires_grad = bool(wanted)
        if wanted:
            self._view = None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`, and return this tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        """This is True unless the tensor is the result of a recorded op. `backward` fills `.grad` of leaves only."""
        self._catch_up()
        return self.grad_fn is None

    @property
    def shape(self) -> Size:
        """The shape holds the size of each dim."""
        return Size(self._array.shape)

    @property
    def dtype(self) -> DType:
        """The dtype is the type of the values, such as `tk.float32`."""
        return self._array.dtype

    @property
    def ndim(self) -> int:
        """This is the number of dims."""
        return self._array.ndim

    @property
    def array(self) -> NDArray:
        """These are the values as a NumPy array, like `numpy()`."""
        return self._lend("array")

    @array.setter
    def array(self, array: NDArray) -> None:
        note_change(self)
        self._array = array

    @property
    def T(self) -> Tensor:
        """This view has all dims in reverse order."""
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        """This view has the last two dims swapped, which transposes each matrix of a batch."""
        return self.transpose(-2, -1)

    @property
    def data(self) -> Tensor:
        """Reading this is the same as `detach()`. Setting it makes the tensor use another tensor's memory."""
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        note_change(self)
        self._array, self._view, self._strides = value._read("data"), None, value._strides

    def size(self, dim: int | None = None) -> Any:
        """Return the shape, or the size of one dim."""
        return self.shape if dim is None else self._array.shape[dim]

    def dim(self) -> int:
        """Return the number of dims."""
        return self._array.ndim

    def numel(self) -> int:
        """Return the number of values."""
        return self._array.size

    def element_size(self) -> int:
        """Return the number of bytes that one value takes."""
        return self._array.itemsize

    def is_floating_point(self) -> bool:
        """Return whether the dtype is float32, float16 or bfloat16."""
        return self.dtype in dtypes.FLOATS

    def numpy(self) -> NDArray:
        """Return the values as a NumPy array, through which they can be changed. It may not be C-contiguous."""
        return self._lend("numpy")

    def _lend(self, how: str) -> NDArray:
        array = self._read(how) if observers.active or self._view is not None else self._array
        if self._view is not None and self._is_tied_copy() and array.flags.writeable:
            return TiedArray.of(self)
        note_loan(array)
        return array

    def detach(self) -> Tensor:
        """Return a tensor that is off the tape and shares the values: a change to either shows in the other."""
        self._catch_up()
        copies, tensor = [], self
        while (view := tensor._view) is not None and tensor._is_tied_copy():
            copies.append((tensor, view))
            tensor = view.source()
        twin = root = tensor._off_the_tape()
        for tensor, view in reversed(copies):  # the twins get ties of their own, which lead to no history
            parent, twin = twin, tensor._off_the_tape()
            twin._view = view._replace(parent=parent, root=root, history=None)
        return twin

    def detach_(self) -> Self:
        """Take this tensor itself off the tape, and return it. What was computed from it before keeps its history."""
        self._view = self.detach()._view
        self.grad_fn, self._requires_grad = None, False
        return self

    def _off_the_tape(self) -> Tensor:
        twin = wrap(self._array)
        twin._strides = self._strides
        return twin

    def _is_tied_copy(self) -> bool:
        return self._view is not None and not share_memory(self._array, self._view.root._array)

    def item(self) -> Any:
        """Return the only value as a Python number."""
        return self._number("item")

    def tolist(self) -> Any:
        """Return the values as nested lists of Python numbers."""
        return self._read("tolist").tolist()

    def _values(self) -> NDArray:
        """Return the up-to-date array without telling the observers."""
        if self._view is not None:
            self._catch_up()
        return self._array

    def _read(self, how: str) -> NDArray:
        """Return the up-to-date array, and tell the observers of every thread how it is being read."""
        if self._view is not None:
            self._catch_up()
        if observers.active:
            for _, observer in observers.active.copy():
                observer.values_read(self, how)
        return self._array

    def _number(self, how: str) -> Any:
        if self._array.size != 1:
            raise ShapeError(f"a tensor of shape {self._array.shape} is not one number; reduce it, or use .tolist()")
        return (self._read(how) if observers.active or self._view is not None else self._array).item()

    def _catch_up(self, always: bool = False) -> None:
        """Derive this view again if its root has changed since, and before it the views that it came from."""
        stale, tensor = [], self
        while (view := tensor._view) is not None and (always or tensor._may_be_stale(view)):
            stale.append((tensor, view))
            tensor = view.parent
        for tensor, view in reversed(stale):
            fresh = view.derive(source := view.source())
            tensor._array, tensor._view = fresh._array, fresh._view
            if source.grad_fn is not view.history or fresh._requires_grad != tensor._requires_grad:
                tensor._take_history(fresh)  # a write that was not recorded leaves the history and its hooks alone

    def _may_be_stale(self, view: View) -> bool:
        source = view.root._array
        return written_since(source, view.time) or (lent_since(source, view.time) and self._is_tied_copy())

    def _take_history(self, source: Tensor) -> None:
        """Take `source`'s place on the tape. As in PyTorch, `retain_grad` moves along and hooks stay behind."""
        old, new = self.grad_fn, source.grad_fn
        if old is not None and new is not None and RETAINS_GRAD in (old._hooks or ()):
            new._hooks = {**(new._hooks or {}), RETAINS_GRAD: old._hooks.pop(RETAINS_GRAD)}
        self.grad_fn, self._requires_grad = new, source._requires_grad

    if not TYPE_CHECKING:  # or type checkers would take any attribute for granted

        def __getattr__(self, name: str) -> Any:
            if not hasattr(type(self), name) and (message := explanation("Tensor", name)):
                raise AttributeError(message)
            return object.__getattribute__(self, name)  # it raises what Python would have

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.array(self._lend("NumPy"), dtype, copy=copy)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        # Indexing is lazy, but each index would cost backward a whole array of zeros.
        rows = range(len(self))
        return iter(self.unbind()) if self.requires_grad else (self[row] for row in rows)

    def __bool__(self) -> bool:
        return bool(self._number("`if` or bool"))

    def __float__(self) -> float:
        return float(self._number("float"))

    def __int__(self) -> int:
        return int(self._number("int"))

    def __index__(self) -> int:
        if self.is_floating_point() or self._array.size != 1:
            raise TypeError("only a tensor of one whole number can be an index")
        return int(self._number("as an index"))

    def __hash__(self) -> int:
        return id(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or not self.ndim else repr(self)

    def __repr__(self) -> str:
        values = self._values().astype(np.float32) if self.is_floating_point() else self._values()
        parts = [np.array2string(values, separator=", ", prefix="tensor(", precision=4)]
        if self.dtype not in (dtypes.float32, dtypes.int64, dtypes.boolean):
            parts.append(f"dtype={self.dtype}")
        if self.requires_grad:
            parts.append("requires_grad=True" if self.is_leaf else f"grad_fn={type(self.grad_fn).__name__}")
        return f"tensor({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle leaves the tape."""
        self._catch_up()
        return {name: value for name, value in vars(self).items() if name not in ("grad_fn", "_view", "_hooks")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles hold the values under "array"."""
        vars(self).update({"_array" if name == "array" else name: value for name, value in state.items()})


class Parameter(Tensor):
    """A parameter is a tensor that a module lists for training. It shares `data`'s memory."""

    def __init__(self, data: Any, requires_grad: bool = True) -> None:
        self._array = dtypes.as_array(data)
        if isinstance(data, Tensor) and data._strides is not None:
            self._strides = data._strides
        self.requires_grad = requires_grad


def listed_values(data: Any, dtype: DType | None) -> NDArray:
    """Return a constructor's data as an array. In a list, a tensor of one value counts as a number, as in PyTorch."""
    array, first, depth = dtypes.as_array(data, dtype), data, 0
    while isinstance(first, list | tuple) and first:
        first, depth = first[0], depth + 1
    return array.reshape(array.shape[:depth]) if depth and isinstance(first, Tensor) and first.numel() == 1 else array


def values_or_zeros(given: tuple[Any, ...], dtype: DType) -> NDArray:
    """Return a copy of the data, if that is what a constructor was given, or else zeros of the given sizes."""
    if len(given) == 1 and not isinstance(given[0], int | np.integer):
        if not isinstance(given[0], Size):
            return listed_values(given[0], dtype).astype(dtype)
        given = given[0]
    if min(given, default=0) < 0:
        raise ShapeError(f"a shape has no negative sizes, got {given}")
    return np.zeros(given or 0, dtype)


def wrap(array: NDArray) -> Tensor:
    """Return a tensor around an array, without checking that its dtype and alignment are fit for one."""
    tensor = Tensor.__new__(Tensor)
    tensor._array = array
    return tensor


def around(array: NDArray) -> Tensor:
    """Return a tensor around an array whose strides the user chose, so that they count as they do in PyTorch."""
    tensor = wrap(array)
    tensor._strides = strides.of_array(array)
    return tensor


def as_tensor(data: Any, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """Return the data as a tensor, in `dtype` if that is given, without a copy where that is possible."""
    if device is not None:
        Device(device)
    tensor = data if isinstance(data, Tensor) else around(dtypes.as_array(data, dtype))
    return tensor if dtype is None else tensor.to(dtype)
