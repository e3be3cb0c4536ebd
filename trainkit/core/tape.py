"""The tape records ops as they run, and computes their gradients in reverse.

The tape is not a list. Each result keeps the `Op` that made it in `grad_fn`, and that op keeps its `parents`: for each
argument, the op that made it, or the argument itself if it is a leaf, such as a parameter. Ops are also numbered as
they run, so `propagate` can follow the parents from the loss and visit the latest op first.
"""

import functools
import heapq
import inspect
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from trainkit.core import observers
from trainkit.core.dtypes import FLOATS, DType, NDArray, Shape, cast
from trainkit.core.strides import Layout, Strides
from trainkit.core.tensor import RETAINS_GRAD, Tensor, wrap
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
        self._wanted, self._outer = mode, _mode.recording
        _mode.recording = mode

    def __call__(self, function: Function) -> Function:
        _mode.recording = self._outer  # as a decorator, it must undo what the constructor did
        return _in_mode(function, self._wanted)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        _mode.recording = self._outer


def _in_mode(function: Callable[..., Any], wanted: bool) -> Any:
    """Wrap a function or a generator function, so that its own code runs with recording on or off as `wanted`."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with set_grad_enabled(wanted):
            return function(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        """Run the generator one step at a time, so that its caller has its own mode back between the steps."""
        steps, message = function(*args, **kwargs), None
        resume = steps.send
        while True:
            try:
                with set_grad_enabled(wanted):
                    item = resume(message)
            except StopIteration as end:
                return end.value
            try:
                message = yield item
                resume = steps.send
            except BaseException as error:
                resume, message = steps.throw, error

    return functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)


class _Recording:
    """This is the base of `no_grad` and `enable_grad`. As decorators they work with or without brackets."""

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
    """Record no ops in this `with` block or decorated function, so that its results require no gradient.

    It is `inference_mode` too, and so takes that one's flag: with False, it is `enable_grad`.
    """

    wanted = False

    def __new__(cls, function: Any = None, *, mode: bool = True) -> Any:
        if isinstance(function, bool):
            function, mode = None, function
        return super().__new__(cls, function) if mode else enable_grad(function)


class enable_grad(_Recording):
    """Record ops again in this `with` block or decorated function, inside `no_grad`."""

    wanted = True


class Op:
    """An op is a differentiable function of arrays. A subclass defines it, and `apply` calls it with tensors.

    `forward` puts the arrays that `backward` needs in `saved`; `needs[i]` says whether argument i wants a
    gradient. `backward` returns the gradients in the arguments' order, and may stop before the settings at the end.
    The tape sums a gradient over axes that were broadcast, and gives it its argument's dtype. A gradient is a new
    array or a view of `grad`.

    If PyTorch lays the result out as the arguments are, `stride_rule` is a rule from `core/strides.py`.
    """

    saved: Any = ()  # None once backward has freed it
    needs: list[bool]
    parents: list[Any]  # for each argument, the op that made it, the leaf itself, or None if it needs no gradient
    shape: Shape  # of the result, as is the dtype
    dtype: DType
    time: int  # when it ran, on the clock that also dates changes in place
    runs_user_code = False
    stride_rule: ClassVar[Callable[[Shape, Sequence[Layout]], Strides] | None] = None
    _hooks: dict[object, Callable[..., Any]] | None = None

    forward: Callable[..., Any]

    def backward(self, grad: Any) -> Gradients:
        """Given `grad`, the gradient of the result, return a gradient or None for each argument, in order."""
        raise NotImplementedError

    @classmethod
    def apply(cls, *args: Any) -> Tensor:
        """Run `forward` on the arguments' arrays, and return the result as a tensor, recorded if that is needed."""
        op, recording, strided = cls(), _mode.recording, None
        parents: list[Any] = [None] * len(args)
        values, op.needs = list(args), [False] * len(args)
        for place, arg in enumerate(args):
            if isinstance(arg, Tensor):
                values[place] = arg._array if arg._view is None else arg._values()
                strided = strided or arg._strides
                if recording and arg._requires_grad:
                    op.needs[place], parents[place] = True, arg.grad_fn or arg
        if observers.active:
            observers.send("before_forward", op, args)
        array = np.asarray(op.forward(*values))
        result = wrap(array)
        if strided and cls.stride_rule is not None:
            layouts = [(arg._array.shape, arg._strides) for arg in args if isinstance(arg, Tensor)]
            result._strides = cls.stride_rule(array.shape, layouts)
        if True in op.needs and array.dtype in FLOATS:
            op.parents, op.shape, op.dtype, op.time = parents, array.shape, array.dtype, tick()
            result.grad_fn, result._requires_grad = op, True
        if observers.active:
            observers.send("after_forward", op, args, (result,))
        return result


class MultiOutputOp(Op):
    """This op's `forward` returns a sequence of arrays, and its `apply` returns a tuple of tensors.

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
    """This is the `grad_fn` of one output of a `MultiOutputOp`, which is its only parent.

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
    """Compute the gradient of every leaf that `root` depends on, given `grad`, the gradient of `root` itself.

    Each leaf gets one call of `deliver(leaf, gradient, unshared)`. `unshared` is true if nothing else refers to the
    gradient's memory, so that the leaf may keep it without a copy.

    Ops run from the latest to the earliest, so gradients are always added in the same order. The leaves in
    `last_uses[op]`, which must have no hooks, are delivered as soon as that op has run.
    """
    pending: dict[Op, Any] = {}  # a gradient, or a list of them for an op with several outputs
    queue: list[tuple[int, Op]] = []  # a heap of the pending ops, with the latest on top
    leaves: dict[int, tuple[Tensor, NDArray, bool]] = {}  # the arguments for `deliver`, by the leaf's id

    def send(target: Any, gradient: NDArray, incoming: Any) -> None:
        """Add `gradient` to what a leaf or an op has so far. It was computed from `incoming`, and may view it."""
        is_leaf = isinstance(target, Tensor)
        like = target._array if is_leaf else target
        unshared = is_leaf and type(incoming) is not list and not share_memory(gradient, incoming)
        if gradient.shape != like.shape or gradient.dtype is not like.dtype:
            gradient = _in_shape_and_dtype(gradient, like.shape, like.dtype)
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
    """Put one output's gradient in its place in the list that its `MultiOutputOp` will get."""
    (op,) = output.parents
    if op not in pending:
        pending[op] = [None] * op.output_count
        heapq.heappush(queue, (-op.time, op))
    pending[op][output.place] = grad


def accumulate(leaf: Tensor, gradient: NDArray, unshared: bool) -> None:
    """Add a gradient to `leaf.grad`. A first gradient is copied, unless it is `unshared` and laid out as the leaf."""
    if leaf.grad is not None:
        total = leaf.grad.numpy()
        if total.shape != gradient.shape:
            raise ShapeError(f"a tensor of shape {gradient.shape} has a .grad of shape {total.shape}; set it to None")
        if leaf.grad._is_tied_copy():  # a kernel's write would not reach the tensor that it views
            leaf.grad.detach().add_(wrap(gradient))
        elif total.flags.writeable and total.transpose(order_of(total)).flags.c_contiguous:
            note_write(elementwise.add(total, gradient, out=total))
        else:
            leaf.grad = wrap(elementwise.add(total, gradient))
    elif unshared and gradient.flags.writeable and gradient.transpose(order_of(leaf._array)).flags.c_contiguous:
        leaf.grad = wrap(gradient)
    else:
        leaf.grad = wrap(copy_into(empty_like(leaf._array), gradient))


def _in_shape_and_dtype(gradient: NDArray, shape: Shape, dtype: DType) -> NDArray:
    """Give a gradient its argument's shape and dtype, by summing over the axes that were broadcast."""
    if gradient.shape != shape:
        padded = (1,) * (gradient.ndim - len(shape)) + tuple(shape)
        axes = tuple(axis for axis, length in enumerate(padded) if length != gradient.shape[axis])
        gradient = (sum_over(gradient, axes) if axes else gradient).reshape(shape)
    return cast(gradient, dtype)


def _through_hooks(holder: Op | Tensor, grad: NDArray) -> NDArray:
    """Return the gradient as the holder's hooks leave it. `retain_grad` comes last, and so sees the final one."""
    for _, hook in sorted((holder._hooks or {}).items(), key=lambda entry: entry[0] == RETAINS_GRAD):
        replacement = hook(wrap(grad))
        if replacement is not None:
            grad = _in_shape_and_dtype(np.broadcast_to(replacement.numpy(), grad.shape), grad.shape, grad.dtype)
    return grad


def _check_saved(op: Op) -> None:
    """Refuse to run an op backward if the arrays that it saved have since been freed or changed."""
    if op.saved is None:
        raise RuntimeError(
            f"backward has already run through this {type(op).__name__} and freed what it saved. Pass "
            "retain_graph=True the first time, or .detach() values that you carry from one step to the next. "
            "A Trainer's step only returns its loss, and the Trainer calls backward."
        )
    time = getattr(op.saved, "time", op.time)  # `utils.checkpoint` computes them again, later than the op ran
    for array in op.saved:
        if isinstance(array, np.ndarray) and written_since(array, time):
            raise RuntimeError(
                f"a tensor of shape {array.shape} that {type(op).__name__} saved for its gradient was since changed "
                "in place. Write `x = x + y` for `x += y`, or change a .clone(), and step the optimizer after backward."
            )
