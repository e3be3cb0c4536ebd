"""These functions choose which part of a model trains, by patterns of its state_dict keys."""

import fnmatch
from collections.abc import Collection, Iterable
from typing import Any

from trainkit.errors import InputError, brief, listing
from trainkit.nn.module import Module
from trainkit.nn.normalization import BatchNorm

__all__ = ["freeze", "train_only", "unfreeze"]


def freeze(model: Module, *patterns: str) -> None:
    """Stop training what matches, or all of it. Unlike `requires_grad_`, this holds BatchNorm's statistics too."""
    _set_frozen(model, _matching_any(model, patterns or ["*"]), True)


def unfreeze(model: Module, *patterns: str) -> None:
    """Train what matches again, or all of it."""
    _set_frozen(model, _matching_any(model, patterns or ["*"]), False)


def train_only(model: Module, *patterns: str) -> None:
    """Train what matches and freeze the rest: train_only(model, "layer4", "fc.*")."""
    chosen = _matching_any(model, patterns)
    if not any(name in chosen for name, _ in model.named_parameters(remove_duplicate=False)):
        raise InputError('that leaves no parameter to train; give a pattern that matches one, such as "fc.*"')
    freeze(model)
    _set_frozen(model, chosen, False)


def matching(pattern: Any, names: Iterable[str]) -> list[str]:
    """Return the state_dict keys among `names` that a pattern matches, or that lie in a layer that it matches."""
    names = list(names)
    if not isinstance(pattern, str | int):
        raise InputError(f'must be a pattern of state_dict keys, such as "fc.*"; got {brief(pattern)}')
    found = [name for name in names if any(fnmatch.fnmatchcase(name, f"{pattern}{end}") for end in ("", ".*"))]
    if not found:
        layers = dict.fromkeys(f"{name.rpartition('.')[0]}.*" if "." in name else name for name in reversed(names))
        raise InputError(f"{brief(pattern)} matches no parameter. From the last one back, there are: {listing(layers)}")
    return found


def _matching_any(model: Module, patterns: Iterable[Any]) -> set[str]:
    keys = model.state_dict(keep_vars=True)
    listed = (item for given in patterns for item in (given if isinstance(given, list | tuple) else [given]))
    return {key for pattern in listed for key in matching(pattern, keys)}


def _set_frozen(model: Module, keys: Collection[str], frozen: bool) -> None:
    for name, parameter in model.named_parameters(remove_duplicate=False):
        if name in keys and parameter.is_floating_point():
            parameter.requires_grad = not frozen
            if frozen:
                parameter.grad = None  # an optimizer would go on applying it
    for path, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, BatchNorm) and f"{path}.running_mean".lstrip(".") in keys:
            module.frozen = frozen
