"""Every optimizer keeps groups of parameters, each group's settings, and a state for each parameter."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import numpy as np

from trainkit.core.dtypes import NDArray, bfloat16, cast, float32
from trainkit.core.journal import note_change
from trainkit.core.random import rng
from trainkit.core.tape import enable_grad
from trainkit.core.tensor import Tensor, as_tensor, wrap
from trainkit.core.writes import note_write
from trainkit.errors import ArgumentError, InputError, ShapeError, listing, suggestion
from trainkit.kernels.launch import tasks_for
from trainkit.kernels.layout import copy_into, empty_like, in_order, order_of, zeros_like
from trainkit.kernels.rounding import round_stochastically
from trainkit.support.arguments import FLAG, problems_with, rules_of

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[Group]
Hint = Annotated[bool | None, FLAG.or_none()]
"""`foreach` and `fused` choose among PyTorch's implementations of one formula. There is only one here."""
_HINTS = "foreach", "fused"
_OTHER_KEYS = "params", "name", "initial_lr", *_HINTS
required = object()
"""An optimizer of the user's own has this as the default of a setting that each group must then be given."""


class Optimizer:
    """This is the base of the optimizers. Your own subclass passes its settings as `defaults`, and defines `step`.

    `params` holds parameters, or groups: dicts with "params" and settings of their own, such as "lr".
    """

    # It always keeps this many arrays of each parameter's size, and one more for each of these settings that is on.
    _arrays_kept = 0
    _settings_with_array: tuple[str, ...] = ()
    _never_stored = _HINTS

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.param_groups: list[Group] = []
        self._given_settings: list[Group] = []  # each group's own, before any schedule moves them
        self.state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        if isinstance(params, Tensor | set) or callable(params):
            raise TypeError(f"an optimizer takes model.parameters() or a list, got {type(params).__name__}")
        items: list[Any] = list(params)
        if not items:
            raise InputError("the optimizer got no parameters; keep layers in attributes or an nn.ModuleList")
        for group in items if isinstance(items[0], Mapping) else [{"params": items}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Add a dict with "params" and any settings of its own. The other settings come from `defaults`."""
        owner, rules, given = type(self).__name__, rules_of(type(self).__init__), param_group.get("params")
        if given is None or isinstance(given, set) or callable(given):
            raise TypeError(f'a group needs "params": model.parameters() or a list, got {type(given).__name__}')
        problems = problems_with(rules, param_group)
        if rules:  # the user's own optimizer has none, and may read any key
            unknown = param_group.keys() - {*self.defaults, *_OTHER_KEYS}
            problems |= {key: f"is not a setting. {suggestion(key, self.defaults)}" for key in unknown}
        unset = (key for key, value in self.defaults.items() if value is required and key not in param_group)
        problems |= dict.fromkeys(unset, "must be given")
        if problems:
            raise ArgumentError(owner, problems)
        given = [given] if isinstance(given, Tensor) else given
        listed = [item[1] if isinstance(item, tuple) else item for item in given]  # named_parameters() gives pairs
        if not all(isinstance(item, Tensor) and item.is_leaf for item in listed):
            raise TypeError(f"{owner} updates parameters and other leaf tensors only")
        taken = {id(item) for item in self._parameters()}
        if any(id(item) in taken for item in listed):
            raise InputError("a parameter is in two groups; put each in one")
        settings = {key: rules[key].convert(value) if key in rules else value for key, value in param_group.items()}
        self._given_settings.append({key: value for key, value in settings.items() if key != "params"})
        self.param_groups.append({**self.defaults, **settings, "params": list(dict.fromkeys(listed))})

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or with `set_to_none=False` fill it with zeros."""
        for parameter in self._parameters():
            parameter.grad = None if set_to_none or parameter.grad is None else parameter.grad.zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. A `closure` is called first, and its loss is returned."""
        loss = None if closure is None else enable_grad()(closure)()
        note_change(self)
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(Update(parameter, self.state[parameter], group), group)
        return loss

    def _update(self, update: "Update", group: Group) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define step")

    def state_dict(self) -> dict[str, Any]:
        """Return the state and the groups' settings. As in PyTorch, parameters are known by their places."""
        places = {parameter: place for place, parameter in enumerate(self._parameters())}
        return {
            "state": {place: dict(self.state[item]) for item, place in places.items() if self.state.get(item)},
            "param_groups": [
                {**group, "params": [places[item] for item in group["params"]]} for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in what `state_dict` returned, for an optimizer of the same kind with groups of the same sizes."""
        saved, parameters = state_dict["param_groups"], self._parameters()
        sizes, saved_sizes = ([len(group["params"]) for group in groups] for groups in (self.param_groups, saved))
        if sizes != saved_sizes:
            raise InputError(f"this state is for groups of {saved_sizes} parameters, and the optimizer has {sizes}")
        if absent := sorted({key for group in saved for key in self.defaults if key not in group}):
            raise InputError(f"this state is from another kind of optimizer: it has no {listing(absent)}")
        state = {
            parameters[int(place)]: {name: _own_copy(value, parameters[int(place)]) for name, value in entries.items()}
            for place, entries in state_dict["state"].items()
        }
        self.state = defaultdict(dict, state)
        for group, settings in zip(self.param_groups, saved, strict=True):
            group.update({key: value for key, value in settings.items() if key != "params"})

    def __repr__(self) -> str:
        groups = [{key: value for key, value in group.items() if key != "params"} for group in self.param_groups]
        return f"{type(self).__name__}({', '.join(map(str, groups))})"


def _own_copy(value: Any, parameter: Tensor) -> Any:
    if not isinstance(value, Tensor | np.ndarray):
        return value
    array = as_tensor(value).numpy()
    like = parameter._array if array.shape == parameter.shape else array
    return wrap(copy_into(empty_like(like, array.dtype), array))


class Update:
    """This lays out one parameter's weights, gradient and state in one memory order, for an optimizer's kernel."""

    def __init__(self, parameter: Any, state: dict[str, Any], group: Group) -> None:
        self.parameter, self.state, self._sign = parameter, state, -1.0 if group.get("maximize") else 1.0
        stored = parameter._array
        self._weights = stored if stored.flags.forc else in_order(stored, order_of(stored))

    def buffer(self, name: str, wanted: bool = True) -> NDArray | None:
        """Return the state's float32 array of that name, which starts as zeros, or None if it is not `wanted`."""
        if not wanted:
            return None
        if (held := self.state.get(name)) is None:
            held = self.state[name] = wrap(zeros_like(self.parameter._array, float32))
        array = held._array = self._fitted(name, held._array)
        if array.ndim > 1:  # it may have a flattened view that is a tied copy, which must follow the update
            note_write(array)
        return array

    def count_step(self) -> int:
        """Count one more step for this parameter, and return the count."""
        self.state["step"] = int(self.state.get("step", 0)) + 1
        return self.state["step"]

    def run(self, kernel: Callable[..., Any], *settings: Any) -> None:
        """Update the weights in place with a kernel, which gets `settings` after the weights and the gradient."""
        size = self._weights.size
        self.run_on_arrays(
            lambda weights, grad: kernel(tasks_for(2 * size), weights, grad, size, self._sign, *settings)
        )

    def run_on_arrays(self, change: Callable[[NDArray, NDArray], Any]) -> None:
        """Update the weights with a function that gets them and the gradient, and changes them in place."""
        stored = self.parameter._array
        if not stored.flags.writeable:
            raise InputError("a parameter's memory is read-only; make the parameter from a copy of the array")
        weights, grad = self._weights, self._fitted("gradient", self.parameter.grad._values())
        exact = cast(weights, float32) if weights.itemsize == 2 and weights.dtype == bfloat16 else weights
        change(exact, grad)
        if exact is not weights:
            round_stochastically(exact, weights, rng().stream())
        note_write(stored if weights is stored else copy_into(stored, weights))

    def _fitted(self, name: str, array: NDArray) -> NDArray:
        weights = self._weights
        if array.shape != weights.shape:
            raise ShapeError(f"a parameter of shape {self.parameter.shape} has a {name} of shape {array.shape}")
        is_alike = array.strides == weights.strides and array.itemsize == weights.itemsize
        return array if is_alike else in_order(array, order_of(weights))
