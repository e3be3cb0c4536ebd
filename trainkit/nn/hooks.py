"""This module runs a module's hooks around its `forward`, and brings gradients to its backward hooks.

A module has two tables, of the hooks before `forward` and of those after it. An entry is the user's function, or a pair
of that and a word that says how to call it. Checkpoints store the tables as they are.
"""

from collections.abc import Callable
from typing import Any

from trainkit.core.hooks import Handle
from trainkit.core.tape import is_grad_enabled
from trainkit.core.tensor import Tensor
from trainkit.ops.autograd import Context, Function

Table = dict[object, Any]
Hook = Callable[..., Any]
Values = tuple[Any, ...]
Watch = Callable[[Values], Values]

PLAIN, WITH_KWARGS, BACKWARD, BEFORE_BACKWARD = "", "with kwargs", "backward", "before backward"


def add(table: Table, hook: Hook, kind: str, prepend: bool) -> Handle:
    """Put a hook at the table's end, or at its start."""
    earlier = list(table)
    handle = Handle(table, hook if kind == PLAIN else (hook, kind))
    for key in earlier if prepend else ():
        table[key] = table.pop(key)
    return handle


def _entries(table: Table | None, *kinds: str) -> list[tuple[Hook, str]]:
    entries = (entry if isinstance(entry, tuple) else (entry, PLAIN) for entry in (table or {}).values())
    return [(hook, kind) for hook, kind in entries if kind in kinds]


def call_with_hooks(module: Any, run: Callable[[Values, dict[str, Any]], Any], args: Values, kwargs: Any) -> Any:
    """Return what `run(args, kwargs)` gives, with the module's hooks around it."""
    for hook, kind in _entries(module._pre_hooks, PLAIN, WITH_KWARGS):
        changed = hook(module, args) if kind == PLAIN else hook(module, args, kwargs)
        if changed is not None and kind == PLAIN:
            args = changed if isinstance(changed, tuple) else (changed,)
        elif changed is not None:
            if not (isinstance(changed, tuple) and len(changed) == 2):
                raise TypeError("a pre-hook with kwargs returns None, or the pair (args, kwargs)")
            args, kwargs = changed
    watches_gradients = is_grad_enabled() and _entries(module._hooks, BACKWARD, BEFORE_BACKWARD)
    gradients = _GradientWatch(module) if watches_gradients else None
    args = gradients.enter(args) if gradients else args
    output = run(args, kwargs)
    for hook, kind in _entries(module._hooks, PLAIN, WITH_KWARGS):
        changed = hook(module, args, output) if kind == PLAIN else hook(module, args, kwargs, output)
        output = output if changed is None else changed
    return gradients.leave(output) if gradients else output


class _ShowGradients(Function):
    """This copies tensors, and in backward shows all their gradients at once to a function that may replace them."""

    @staticmethod
    def forward(ctx: Any, watch: Watch, *tensors: Tensor) -> Values:
        ctx.watch = watch
        return tuple(tensor.clone() for tensor in tensors)

    @staticmethod
    def backward(ctx: Context, *gradients: Tensor) -> Values:
        return None, *vars(ctx)["watch"](gradients)


def _watched(values: Values, watch: Watch) -> Values:
    """Return the values with copies of those that need a gradient. `watch` gets None for each of the others."""
    places = [place for place, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad]
    count = len(values)

    def watch_all(gradients: Values) -> Values:
        changed = watch(tuple(map(dict(zip(places, gradients, strict=True)).get, range(count))))
        return tuple(changed[place] for place in places)

    copies = _ShowGradients.apply(watch_all, *(values[place] for place in places)) if places else ()
    by_place = dict(zip(places, copies, strict=True))
    return tuple(by_place.get(place, value) for place, value in enumerate(values))


class _GradientWatch:
    """This follows one call of a module that has backward hooks."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self._of_outputs: Values | None = None

    def enter(self, args: Values) -> Values:
        watched = _watched(args, self._at_inputs)
        self._copies = [(old, new, new.grad_fn) for old, new in zip(args, watched, strict=True) if new is not old]
        self._input_count, self._inputs_have_gradients = len(args), bool(self._copies)
        return watched

    def leave(self, output: Any) -> Any:
        if not isinstance(output, Tensor | tuple):
            raise TypeError(f"a backward hook needs a module that returns a tensor or a tuple, not {type(output)}")
        outputs = output if isinstance(output, tuple) else (output,)
        watched = _watched(outputs, self._at_outputs)
        for original, copy, history in self._copies:
            if copy.grad_fn is not history:  # the module changed its input in place, and the caller may rely on that
                original.copy_(next((new for old, new in zip(outputs, watched, strict=True) if old is copy), copy))
        self._copies = []
        return getattr(type(output), "_make", tuple)(watched) if isinstance(output, tuple) else watched[0]

    def _at_outputs(self, gradients: Values) -> Values:
        self._of_outputs = gradients = self._through(BEFORE_BACKWARD, gradients)
        if not self._inputs_have_gradients:
            self._at_inputs((None,) * self._input_count)
        return gradients

    def _at_inputs(self, gradients: Values) -> Values:
        of_outputs, self._of_outputs = self._of_outputs, None
        return gradients if of_outputs is None else self._through(BACKWARD, gradients, of_outputs)

    def _through(self, kind: str, gradients: Values, *more: Values) -> Values:
        for hook, _ in _entries(self._module._hooks, kind):
            changed = hook(self._module, gradients, *more)
            if changed is not None and (isinstance(changed, Tensor) or len(changed) != len(gradients)):
                raise RuntimeError(f"a backward hook returns None, or a tuple of {len(gradients)} gradients")
            gradients = gradients if changed is None else tuple(changed)
        return gradients
