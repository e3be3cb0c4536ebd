"""This module lets the user ask for gradients, and write ops of their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainkit.core.determinism import guarding, report
from trainkit.core.dtypes import FLOATS, NDArray
from trainkit.core.hooks import Handle
from trainkit.core.tape import Gradients, MultiOutputOp, accumulate, enable_grad, no_grad, propagate
from trainkit.core.tensor import RETAINS_GRAD, Tensor, as_tensor, wrap
from trainkit.errors import InputError, ShapeError
from trainkit.kernels.layout import clone
from trainkit.ops.declaration import public


def _start(root: Tensor, gradient: Any, create_graph: bool) -> NDArray:
    values = root.numpy()
    if create_graph:
        raise InputError("create_graph=True is not supported: trainkit has no gradients of gradients")
    if not root.requires_grad:
        raise RuntimeError(
            "this tensor has no gradient to compute: it was made under no_grad, or from nothing that requires one"
        )
    if gradient is None:
        if values.size != 1:
            raise ShapeError(f"backward starts from one number, got shape {root.shape}; take a .sum() or a .mean()")
        return np.ones(values.shape, values.dtype)
    if np.shape(gradient) != values.shape:
        raise ShapeError(f"the gradient must have the tensor's shape, {root.shape}, got {np.shape(gradient)}")
    return np.asarray(as_tensor(gradient))


@public("Tensor")
def backward(tensor: Tensor, gradient: Any = None, retain_graph: bool = False, create_graph: bool = False) -> None:
    """Add this tensor's gradient to `.grad` of every leaf that it depends on.

    A tensor of more than one value needs `gradient`, of its own shape, to start from. What the ops saved is freed
    afterwards, unless `retain_graph`. `create_graph` is not supported.
    """
    propagate(tensor, _start(tensor, gradient, create_graph), retain_graph, accumulate)


def _as_one(outputs: Sequence[Tensor], gradients: Any) -> Tensor:
    """Return one number whose gradient is the sum of those that start from each output."""
    gradients = [gradients] if isinstance(gradients, Tensor) else gradients or [None] * len(outputs)
    if not outputs or len(gradients) != len(outputs):
        raise InputError(f"grad needs a gradient or None for each output, got {len(gradients)} for {len(outputs)}")
    with enable_grad():
        pairs = zip(outputs, gradients, strict=True)
        terms = [(output * wrap(_start(output, gradient, False))).sum() for output, gradient in pairs]
        return sum(terms[1:], terms[0])


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Any = None,
    retain_graph: bool = False,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> tuple[Tensor | None, ...]:
    """Return the gradient of `outputs`, summed if there are several, with respect to each of `inputs`.

    `.grad` is left alone. `grad_outputs` is `backward`'s `gradient`. With `allow_unused`, an input that the output
    does not depend on gets None.
    """
    is_list_of_one = isinstance(grad_outputs, list | tuple) and [*map(type, grad_outputs)] == [Tensor]
    if not isinstance(outputs, Tensor) or is_list_of_one:
        outputs, grad_outputs = _as_one([outputs] if isinstance(outputs, Tensor) else outputs, grad_outputs), None
    wanted = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    found: dict[int, Tensor] = {}
    handles = [
        register_hook(item, lambda gradient, place=place: found.update({place: gradient.clone()}))
        for place, item in enumerate(wanted)
    ]
    try:
        propagate(outputs, _start(outputs, grad_outputs, create_graph), retain_graph, lambda *delivery: None)
    finally:
        for handle in handles:
            handle.remove()
    if len(found) < len(wanted) and not allow_unused:
        raise RuntimeError("the output does not depend on one of the inputs; pass allow_unused=True to get None for it")
    return tuple(map(found.get, range(len(wanted))))


@public("Tensor")
def register_hook(tensor: Tensor, hook: Callable[..., Any]) -> Handle:
    """Call hook(gradient) in backward. What it returns, unless None, takes the gradient's place."""
    if not tensor.requires_grad:
        raise RuntimeError("this tensor requires no gradient, so a hook on it would never run")
    return Handle(_hooks_of(tensor), hook)


@public("Tensor")
def retain_grad(tensor: Tensor) -> None:
    """Make `backward` fill `.grad` of this tensor too, although it is not a leaf."""
    if not tensor.is_leaf:
        _hooks_of(tensor)[RETAINS_GRAD] = lambda gradient: accumulate(tensor, gradient._array, False)


def _hooks_of(tensor: Tensor) -> dict[object, Callable[..., Any]]:
    holder = tensor.grad_fn or tensor
    if holder._hooks is None:
        holder._hooks = {}
    return holder._hooks


class Context:
    """A context carries what a `Function`'s forward leaves for its backward. It takes any attribute."""

    saved_tensors: tuple[Any, ...] = ()
    needs_input_grad: tuple[bool, ...]
    _without_gradient: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for backward, which finds them in `saved_tensors`."""
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Declare that these outputs have no gradient."""
        self._without_gradient = outputs


class Function:
    """Subclass this for your own op. Define static `forward(ctx, ...)` and `backward(ctx, *grads)`, and call `apply`.

    Set `deterministic = False` if it may give other bits in another run.
    """

    deterministic = True
    forward: Callable[..., Any]
    backward: Callable[..., Any]

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Run `forward` on the arguments, and record the call so that `backward` gives its gradients."""
        if not cls.deterministic:
            report(f"{cls.__name__} declares deterministic = False", "Use a form of it that does reproduce.")
        call = _Call(cls, args, [])
        on_tape = iter(FunctionCall.apply(*args, call))
        results = [next(on_tape) if has_gradient else output for output, has_gradient in call.outputs]
        return tuple(results) if call.returns_tuple else results[0]


@dataclass
class _Call:
    """This holds what `Function.apply` and its op exchange besides arrays. The tape does not keep it."""

    function: type[Function]
    args: tuple[Any, ...]
    outputs: list[tuple[Any, bool]]  # each with whether it has a gradient
    returns_tuple: bool = False


class FunctionCall(MultiOutputOp):
    """This op is one use of a `Function`. Its outputs are those of the function's that have a gradient."""

    runs_user_code = True

    def forward(self, *values: Any) -> list[NDArray]:
        call: _Call = values[-1]
        self.function, self.context = call.function, Context()
        self.context.needs_input_grad = tuple(self.needs[:-1])
        self.shapes = [arg.shape if isinstance(arg, Tensor) else None for arg in call.args]
        with no_grad(), guarding("{}.forward", self.function):
            if hasattr(self.function, "setup_context"):
                result = self.function.forward(*call.args)
                self.function.setup_context(self.context, call.args, result)
            else:
                result = self.function.forward(self.context, *call.args)
        call.returns_tuple = isinstance(result, tuple)
        for item in result if call.returns_tuple else (result,):
            output = as_tensor(item) if isinstance(item, np.ndarray) else item
            call.outputs.append((output, self._has_gradient(output)))
        self.kinds = [(item.shape, item.dtype) if isinstance(item, Tensor) else None for item, _ in call.outputs]
        self.places = [place for place, (_, has_gradient) in enumerate(call.outputs) if has_gradient]
        self.saved = [item._array for item in self.context.saved_tensors if isinstance(item, Tensor)]
        return [call.outputs[place][0]._values() for place in self.places]

    def _has_gradient(self, output: Any) -> bool:
        excluded = any(output is item for item in self.context._without_gradient)
        return isinstance(output, Tensor) and output.dtype in FLOATS and not excluded

    def backward(self, grads: list[NDArray | None]) -> Gradients:
        name = self.function.__name__
        given = {place: clone(grad) for place, grad in zip(self.places, grads, strict=True) if grad is not None}
        incoming = [
            wrap(given[place] if place in given else np.zeros(*kind)) if kind else None
            for place, kind in enumerate(self.kinds)
        ]
        with guarding("{}.backward", self.function):
            result = self.function.backward(self.context, *incoming)
        results = result if isinstance(result, tuple | list) else (result,)
        if len(results) < len(self.shapes) or any(item is not None for item in results[len(self.shapes) :]):
            raise RuntimeError(
                f"{name}.backward must return a gradient or None for each of forward's {len(self.shapes)} "
                f"arguments, and returned {len(results)}"
            )
        gradients = [None if item is None else clone(as_tensor(item).numpy()) for item in results]
        for gradient, shape in zip(gradients, self.shapes, strict=False):
            if gradient is not None and shape is not None and not _sums_to(gradient.shape, shape):
                raise ShapeError(f"{name}.backward returned shape {gradient.shape} for an argument of shape {shape}")
        return gradients


def _sums_to(shape: Sequence[int], wanted: Sequence[int]) -> bool:
    return len(shape) >= len(wanted) and all(
        new in (1, old) for old, new in zip(shape[::-1], wanted[::-1], strict=False)
    )
