"""The objects that a Trainer gets as `state=`: checking, describing, saving and restoring them.

An object's setup keys and its attributes' keys begin with "state.NAME". That is file format.
"""

import contextlib
import copy
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from trainkit.checkpoint import objects
from trainkit.core.fingerprints import fingerprint
from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError, brief, listing, place_in_user_code
from trainkit.history import attributes, changes
from trainkit.nn.lazy import UninitializedParameter
from trainkit.nn.module import Module
from trainkit.optim import Optimizer
from trainkit.run.record import Run

Named = Mapping[str, Any]

_WHAT_FITS = (
    "It takes modules, optimizers, schedulers, tensors, tk.Generator (in place of NumPy's or Python's generators), "
    "and any object with both state_dict and load_state_dict"
)


def checked(state: Any) -> dict[str, Any]:
    """Return a copy of the dict `state`, or raise an InputError if something in it cannot be saved and restored."""
    if state is None:
        return {}
    if not isinstance(state, Mapping):
        raise InputError(f"state is a dict of objects by name, such as {{'teacher': teacher}}; got {brief(state)}")
    for name, item in state.items():
        if not isinstance(name, str) or not name or "." in name:
            raise InputError(f"each name in state is text with no dot; got {brief(name)}")
        has_methods = all(callable(getattr(item, method, None)) for method in ("state_dict", "load_state_dict"))
        if isinstance(item, type) or not (has_methods or isinstance(item, Tensor)):
            raise InputError(f"state[{name!r}] is {brief(item)}, which cannot be restored in place. {_WHAT_FITS}")
        objects.pack_state(f"state[{name!r}]", _value_of(item))
    return dict(state)


def modules(state: Named) -> dict[str, Module]:
    """Return the modules among the objects, as roots for `history.attributes`."""
    return {f"state.{name}": item for name, item in state.items() if isinstance(item, Module)}


def describe(state: Named) -> changes.Setup:
    """Describe each object by its type, a tensor also by its shape, and an optimizer also by its settings."""
    setup: changes.Setup = {}
    for name, item in state.items():
        kind = type(item).__name__
        if isinstance(item, Tensor):
            kind = f"a {item.dtype} tensor of shape {item.shape}"
        elif isinstance(item, Module):
            kind = kind.removeprefix("Lazy")  # a lazy layer changes its class when it first runs
        elif isinstance(item, Optimizer):
            setup |= changes._component(f"state.{name}", type(item), item.defaults)
            del setup[f"state.{name}.type"]
        setup[f"state.{name}"] = kind
    return setup


def digest(value: Any) -> str:
    """Return a hash of plain data, such as a state_dict."""
    packed = objects.pack_state("value", value)
    return fingerprint({f"description {packed.description}": Tensor().numpy(), **packed.arrays})[:12]


def trained_by_run(run: Run) -> set[Tensor]:
    """Return the parameters that a checkpoint holds anyway, and whose gradients each step clears."""
    return {*run.model.parameters(), *(item for update in run.updates for item in update.optimizer._parameters())}


def collect(state: Named, saved_elsewhere: Collection[Tensor] = ()) -> dict[str, Any]:
    """Return each object's state as plain data, in live memory. An optimizer's includes the parameters that it trains.

    Their gradients count too, since the user's code decides when they are cleared, and that may be steps later.
    """
    collected = {name: {"value": _value_of(item)} for name, item in state.items()}
    for name, item in state.items():
        if isinstance(item, Optimizer):
            own = _trained_parameters(item, saved_elsewhere)
            collected[name]["parameters"] = {place: parameter.detach() for place, parameter in own.items()}
            collected[name]["gradients"] = {place: parameter.grad for place, parameter in own.items()}
    return collected


def _trained_parameters(optimizer: Optimizer, left_out: Collection[Tensor] = ()) -> dict[int, Tensor]:
    numbered = enumerate(optimizer._parameters())
    return {place: item for place, item in numbered if _has_values(item) and item not in left_out}


def _has_values(item: Any) -> bool:
    return not isinstance(item, UninitializedParameter)


def _value_of(item: Any) -> Any:
    if isinstance(item, Tensor):
        return item.detach()
    if isinstance(item, Module) and not all(map(_has_values, item.parameters())):
        return {key: value.detach() for key, value in item.state_dict(keep_vars=True).items() if _has_values(value)}
    return item.state_dict()


def misfits(state: Named, stored: Named, changed: Collection[str]) -> dict[str, str]:
    """Return a text, by setup key, for each module or optimizer whose stored weights do not fit it.

    Shapes are compared here and not in the setup, since a lazy layer has none when its run begins.
    """
    found = {}
    for name, item in state.items():
        if name in stored and f"state.{name}" not in changed:
            problems = []
            if isinstance(item, Module):
                problems = _misfits_of_module(item, stored[name]["value"])
            elif isinstance(item, Optimizer):
                problems = _misfits_of_optimizer(item, stored[name])
            if problems:
                found[f"state.{name}"] = f"state.{name}: {listing(problems)}"
    return found


def _misfits_of_module(module: Module, stored: Named) -> list[str]:
    tensors, growing = Module.state_dict(module, keep_vars=True), attributes.users_buffers(module)
    if type(module).state_dict is not Module.state_dict:
        tensors = _value_of(module)
    own = {key: item for key, item in tensors.items() if key not in growing and isinstance(item, Tensor)}
    added = [f"{key} is new" for key, item in own.items() if key not in stored and _has_values(item)]
    is_lazy = not all(map(_has_values, own.values()))  # then its buffers have no true shapes either
    compared = {key: item for key, item in own.items() if not is_lazy or (item.requires_grad and _has_values(item))}
    gone = [f"{key} is gone" for key in stored if key not in tensors and key not in growing]
    return added + gone + _other_shapes(compared, stored, "{}")


def _misfits_of_optimizer(optimizer: Optimizer, stored: Named) -> list[str]:
    before = [len(group["params"]) for group in stored["value"]["param_groups"]]
    now = [len(group["params"]) for group in optimizer.param_groups]
    if before != now:
        return [f"groups of {before} -> {now} parameters"]
    return _other_shapes(_trained_parameters(optimizer), stored["parameters"], "parameter {}")


def _other_shapes(tensors: Mapping[Any, Tensor], stored: Mapping[Any, Tensor], label: str) -> list[str]:
    unlike = [key for key, item in tensors.items() if key in stored and item.shape != stored[key].shape]
    return [f"{label.format(key)} has shape {stored[key].shape} -> {tensors[key].shape}" for key in unlike]


def restore(state: Named, stored: Named, moved: Named, changed: Collection[str] = ()) -> None:
    """Load what `collect` returned, and the modules' `moved` attributes. Objects under `changed` keys are left out."""
    # Modules come first, as their lazy layers give an optimizer's parameters their shapes.
    for name, item in sorted(state.items(), key=lambda entry: not isinstance(entry[1], Module)):
        key = f"state.{name}"
        if name not in stored or key in changed:
            continue
        value = stored[name]["value"]
        if isinstance(item, Tensor):
            _load_tensor(item, value)
        elif isinstance(item, Module):
            attributes.reshape_buffers(item, value)
            if all(map(_has_values, item.parameters())):
                item.load_state_dict(value)
            else:
                item.load_state_dict(value, strict=False)  # a lazy layer may not have run yet
            attributes.restore(moved, {key: item})
        elif isinstance(item, Optimizer):
            _load_optimizer(item, stored[name], any(other.startswith(f"{key}.") for other in changed))
        else:
            _load_object(name, item, value)


def _load_tensor(tensor: Tensor, value: Tensor) -> None:
    if (tensor.shape, tensor.dtype) == (value.shape, value.dtype):
        with no_grad():
            tensor.data.copy_(value)
    else:  # the run has assigned to its `data`
        tensor.data = value


def _load_optimizer(optimizer: Optimizer, stored: Named, has_new_settings: bool) -> None:
    parameters, state = optimizer._parameters(), stored["value"]
    for place, value in stored["parameters"].items():
        parameter = parameters[place]
        if isinstance(parameter, UninitializedParameter):
            raise InputError("an optimizer in state trains a lazy layer; put that layer's module in state too")
        _load_tensor(parameter, value)
        parameter.grad = stored["gradients"][place]
    groups = optimizer.state_dict()["param_groups"]
    if not has_new_settings:  # a setting that is newer than the file keeps its default
        groups = [ours | theirs for ours, theirs in zip(groups, state["param_groups"], strict=True)]
    optimizer.load_state_dict(state | {"param_groups": groups})


def _load_object(name: str, item: Any, value: Any) -> None:
    try:
        item.load_state_dict(value)
    except (LookupError, TypeError, ValueError, AttributeError) as error:  # or the file would get the blame
        raise InputError(
            f"load_state_dict of state[{name!r}] failed on the stored state, {brief(value)}: "
            f"{error!r}{place_in_user_code(error)}"
        ) from error


@contextlib.contextmanager
def preserved(state: Named) -> Iterator[None]:
    """Put the objects back as they were after a block that may change them."""
    roots = modules(state)
    before, moved = copy.deepcopy((collect(state), attributes.changed_since({}, roots)))
    layers = [(layer, set(vars(layer))) for root in roots.values() for layer in root.modules()]
    tensors = [item for item in state.values() if isinstance(item, Tensor)]
    tensors += [parameter for root in roots.values() for parameter in root.parameters()]
    gradients = [(tensor, None if tensor.grad is None else tensor.grad.clone()) for tensor in tensors]
    try:
        yield
    finally:
        for layer, names in layers:
            attributes.drop_gained(layer, names)
        restore(state, before, moved)
        for tensor, gradient in gradients:
            tensor.grad = gradient
