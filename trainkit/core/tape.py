"""Recording ops as they run, and running their gradients in reverse."""

import functools
import heapq
import inspect
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from trainkit.core import observers
from trainkit.core.dtypes import FLOATS, DType, NDArray, Shape, cast
from trainkit.core.tensor import Tensor, wrap
from trainkit.core.writes import any_written_since, note_write, share_memory, tick, written_since
from trainkit.errors import ShapeError
from trainkit.kernels import elementwise
from trainkit.kernels.layout import copy_into, empty_like, order_of
from trainkit.kernels.reduce import sum_over

Gradients = Sequence[NDArray | None]
Function = TypeVar("Function", bound=Callable[..., Any])


class _Mode(threading.local):
    recording = True


_mode = _Mode()


def is_grad_enabled() -> bool:
    """Return whether this thread records ops for `backward`, which it does except under `no_grad`."""
    return _mode.recording


class set_grad_enabled:
    """Turn recording on or off: at once, for a `with` block, or for a decorated function."""

    def __init__(self, mode: bool) -> None:
        self._wanted, self._outer, _mode.recording = mode, _mode.recording, mode

    def __call__(self, function: Function) -> Function:
        _mode.recording = self._outer
        return _in_mode(function, self._wanted)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        _mode.recording = self._outer


def _in_mode(function: Callable[..., Any], wanted: bool) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        with set_grad_enabled(wanted):
            return function(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        """Between a generator's steps, its caller has its own mode back."""
        steps, message = function(*args, **kwargs), None
        resume = steps.send
        while True:
            try:
                with set_grad_enabled(wanted):
                    item = resume(message)
            except StopIteration as end:
                return end.value
            try:
                resume, message = steps.send, (yield item)
            except BaseException as error:
                resume, message = steps.throw, error

    return functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)


class _Recording:
    wanted: bool

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if function is None else _in_mode(function, cls.wanted)

    def __call__(self, function: Function) -> Function:
        return _in_mode(function, self.wanted)

    def __enter__(self) -> None:
        self._outer, _mode.recording = _mode.recording, self.wanted

    def __exit__(self, *error: object) -> None:
        _mode.recording = self._outer


class no_grad(_Recording):
    """Record no ops in this `with` block or decorated function, so that its results require no gradient."""

    wanted = False


class enable_grad(_Recording):
    """Record ops again in this `with` block or decorated function, inside `no_grad`."""

    wanted = True


class Op:
    """A differentiable function of arrays. `apply` calls it with tensors.

    `forward` puts the arrays that `backward` needs in `saved`; `needs[i]` says whether argument i wants a
    gradient. `backward` returns one for each leading argument. The tape sums a gradient over axes that were
    broadcast, and gives it its argument's dtype. A gradient is a new array or a view of `grad`.
    """

    saved: Any = ()
    needs: list[bool]
    parents: list[Any]
    shape: Shape
    dtype: DType
    time: int
    runs_user_code = False
    _hooks: dict[object, Callable[..., Any]] | None = None

    forward: Callable[..., Any]

    def backward(self, grad: Any) -> Gradients:
        """Return the gradient of each leading argument, or None, from `grad`, the gradient of the result."""
        raise NotImplementedError

    @classmethod
    def apply(cls, *args: Any) -> Tensor:
        """Run `forward` on the arguments' arrays, and return the result as a tensor, recorded if that is needed."""
        op, recording = cls(), _mode.recording
        parents: list[Any] = [None] * len(args)
        values, op.needs = list(args), [False] * len(args)
        for place, arg in enumerate(args):
            if isinstance(arg, Tensor):
                values[place] = arg._array if arg._view is None else arg._values()
                if recording and arg._requires_grad:
                    op.needs[place], parents[place] = True, arg.grad_fn or arg
        if observers.active:
            observers.send("before_forward", op, args)
        array = np.asarray(op.forward(*values))
        result = wrap(array)
        if True in op.needs and array.dtype in FLOATS:
            op.parents, op.shape, op.dtype, op.time = parents, array.shape, array.dtype, tick()
            result.grad_fn, result._requires_grad = op, True
        if observers.active:
            observers.send("after_forward", op, args, (result,))
        return result


class MultiOutputOp(Op):
    """An op whose `forward` returns a sequence of arrays, and whose `apply` returns a tuple of tensors.

    `backward` runs once, and gets a list with each output's gradient, or None where an output was not used.
    """

    output_count: int

    @classmethod
    def apply(cls, *args: Any) -> tuple[Tensor, ...]:  # type: ignore[override]
        op = cls()
        values = [arg._values() if isinstance(arg, Tensor) else arg for arg in args]
        op.needs = [_mode.recording and isinstance(arg, Tensor) and arg._requires_grad for arg in args]
        parents = [(arg.grad_fn or arg) if needed else None for arg, needed in zip(args, op.needs, strict=True)]
        if observers.active:
            observers.send("before_forward", op, args)
        results = tuple([wrap(np.asarray(array)) for array in op.forward(*values)])
        if True in op.needs:
            op.parents, op.output_count, op.time = parents, len(results), tick()
            for place, result in enumerate(results):
                if result.dtype in FLOATS:
                    result.grad_fn, result._requires_grad = Output(op, place, result._array), True
        if observers.active:
            observers.send("after_forward", op, args, results)
        return results


class Output(Op):
    """The `grad_fn` of one output of a `MultiOutputOp`, which is its only parent.

    It gives that output its own sum of gradients and its own hooks. It is later on the tape than its parent, so all
    outputs have their gradients by the time the parent runs backward.
    """

    def __init__(self, op: MultiOutputOp, place: int, array: NDArray) -> None:
        self.parents, self.place = [op], place
        self.shape, self.dtype, self.time = array.shape, array.dtype, tick()


class PassesGradient(Op):
    """This is the base of ops that only copy, convert or broadcast their first argument."""

    def backward(self, grad: NDArray) -> Gradients:
        return (grad,)


def propagate(
    root: Tensor,
    grad: NDArray,
    retain_graph: bool,
    deliver: Callable[[Tensor, NDArray, bool], None],
    last_uses: Mapping[Op, Sequence[Tensor]] | None = None,
) -> None:
    """Send `grad` back from `root`, then call deliver(leaf, its whole gradient, whether nothing else holds that).

    Ops run from the latest to the earliest, so gradients are always added in the same order. The leaves in
    `last_uses[op]`, which must have no hooks, are delivered as soon as that op has run.
    """
    pending: dict[Op, Any] = {}  # a gradient, or a list of them for an op with several outputs
    queue: list[tuple[int, Op]] = []
    leaves: dict[int, tuple[Tensor, NDArray, bool]] = {}

    def send(target: Any, gradient: NDArray, incoming: Any) -> None:
        is_leaf = isinstance(target, Tensor)
        like = target._array if is_leaf else target
        unshared = is_leaf and type(incoming) is not list and not share_memory(gradient, incoming)
        if gradient.shape != like.shape or gradient.dtype is not like.dtype:
            gradient = _fitted(gradient, like.shape, like.dtype)
        if is_leaf:
            if id(target) in leaves:
                gradient, unshared = elementwise.add(leaves[id(target)][1], gradient), True
            leaves[id(target)] = target, gradient, unshared
        elif target in pending:
            pending[target] = elementwise.add(pending[target], gradient)
        else:
            pending[target] = gradient
            heapq.heappush(queue, (-target.time, target))

    send(root.grad_fn or root, grad, grad)
    with set_grad_enabled(False), np.errstate(all="ignore"):
        while queue:
            op = heapq.heappop(queue)[1]
            grad = _through_hooks(op, pending.pop(op)) if op._hooks else pending.pop(op)
            if op.saved is None or any_written_since(op.time):
                _check_saved(op)
            if observers.active:
                observers.send("before_backward", op, grad)
            if type(op) is Output:
                _hand_to_parent(op, grad, pending, queue)
            else:
                for parent, gradient in zip(op.parents, op.backward(grad), strict=False):
                    if parent is not None and gradient is not None:
                        send(parent, np.asarray(gradient), grad)
            if observers.active:
                observers.send("after_backward", op)
            if not retain_graph and op.saved:
                op.saved = None
            for leaf in last_uses.get(op, ()) if last_uses else ():
                if id(leaf) in leaves:
                    deliver(*leaves.pop(id(leaf)))
        for leaf, gradient, unshared in leaves.values():
            if leaf._hooks:
                gradient, unshared = _through_hooks(leaf, gradient), False
            deliver(leaf, gradient, unshared)


def _hand_to_parent(output: Output, grad: NDArray, pending: dict[Op, Any], queue: list[tuple[int, Op]]) -> None:
    (op,) = output.parents
    if op not in pending:
        pending[op] = [None] * op.output_count
        heapq.heappush(queue, (-op.time, op))
    pending[op][output.place] = grad


def accumulate(leaf: Tensor, gradient: NDArray, unshared: bool) -> None:
    """Add to `leaf.grad`, which lies in memory as the leaf does and is nobody else's."""
    if leaf.grad is not None:
        total = leaf.grad.numpy()
        if total.shape != gradient.shape:
            raise ShapeError(f"a tensor of shape {gradient.shape} has a .grad of shape {total.shape}; set it to None")
        if total.flags.writeable and total.transpose(order_of(total)).flags.c_contiguous:
            note_write(elementwise.add(total, gradient, out=total))
        else:
            leaf.grad = wrap(elementwise.add(total, gradient))
    elif unshared and gradient.flags.writeable and gradient.transpose(order_of(leaf._array)).flags.c_contiguous:
        leaf.grad = wrap(gradient)
    else:
        leaf.grad = wrap(copy_into(empty_like(leaf._array), gradient))


def _fitted(gradient: NDArray, shape: Shape, dtype: DType) -> NDArray:
    if gradient.shape != shape:
        padded = (1,) * (gradient.ndim - len(shape)) + tuple(shape)
        axes = tuple(axis for axis, length in enumerate(padded) if length != gradient.shape[axis])
        gradient = (sum_over(gradient, axes) if axes else gradient).reshape(shape)
    return cast(gradient, dtype)


def _through_hooks(holder: Op | Tensor, grad: NDArray) -> NDArray:
    for hook in list(holder._hooks.values()) if holder._hooks else ():
        replacement = hook(wrap(grad))
        if replacement is not None:
            grad = _fitted(np.broadcast_to(replacement.numpy(), grad.shape), grad.shape, grad.dtype)
    return grad


def _check_saved(op: Op) -> None:
    if op.saved is None:
        raise RuntimeError(
            f"backward has already run through this {type(op).__name__} and freed what it saved. Pass "
            "retain_graph=True the first time, or .detach() values that you carry from one step to the next."
        )
    for array in op.saved:
        if isinstance(array, np.ndarray) and written_since(array, op.time):
            raise RuntimeError(
                f"a tensor of shape {array.shape} that {type(op).__name__} saved for its gradient was since changed "
                "in place. Write `x = x + y` for `x += y`, or change a .clone(), and step the optimizer after backward."
            )
