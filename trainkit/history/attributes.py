"""Saving and restoring what a run changes in a module beside its state_dict: counters, rates, modes and freezing.

The roots are the model, the losses and the modules of `state=`, by name. An attribute's key is its root's name and then
the dotted path to it, such as "model.dropout.p".
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import xxhash

from trainkit.checkpoint.objects.arrays import is_storable
from trainkit.core.random import Generator
from trainkit.core.tensor import Parameter, Tensor
from trainkit.core.tied_array import TiedArray
from trainkit.nn.module import Module
from trainkit.nn.normalization import BatchNorm
from trainkit.support.registry import kind_of

Roots = Mapping[str, Module]

_SCALARS = bool, int, float, str, type(None)
_DEEPEST, _LONGEST_SUMMARY = 8, 100
_GENERATOR = " (generator)"  # ends the key of a generator's state, which would otherwise pass for a dict


def _modules(roots: Roots) -> dict[str, Module]:
    return {path: module for name, root in roots.items() for path, module in root.named_modules(name)}


def _is_users(module: Module) -> bool:
    return kind_of(type(module)) is None


def _values(roots: Roots) -> Iterator[tuple[str, Any]]:
    """Yield the key and value of each attribute to follow. A built-in layer has only its floats, such as rates."""
    for path, module in _modules(roots).items():
        in_state = module._own_state()
        for name, value in vars(module).items():
            if isinstance(value, Parameter):
                yield f"{path}.{name}.requires_grad", value.requires_grad
            elif name not in in_state and not hasattr(Module, name) and (_is_users(module) or type(value) is float):
                yield f"{path}.{name}", value
        yield f"{path}.training", module.training
        if isinstance(module, BatchNorm):
            yield f"{path}.frozen", module.frozen


def _is_plain(value: Any, depth: int = 0) -> bool:
    if type(value) in (list, tuple, dict) and depth < _DEEPEST:
        return all(_is_plain(item, depth + 1) for item in (value.items() if type(value) is dict else value))
    return type(value) in _SCALARS or (isinstance(value, np.generic) and is_storable(value.dtype))


def _is_mutable(value: Any) -> bool:
    return isinstance(value, Tensor | Generator) or (
        type(value) in (np.ndarray, TiedArray) and is_storable(value.dtype)
    )


def mutable_values(roots: Roots) -> list[Any]:
    """Return the tensors, arrays and generators that are saved as attributes."""
    return [value for _, value in _values(roots) if _is_mutable(value)]


def followed_keys(roots: Roots) -> set[str]:
    """Return the keys of the attributes that are saved here, as they stand now."""
    return {key for key, value in _values(roots) if _is_mutable(value) or _is_plain(value)}


def _summary(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= _LONGEST_SUMMARY else f"{text[:40]}... ({xxhash.xxh3_64_hexdigest(text.encode())})"


def summaries(roots: Roots) -> dict[str, str]:
    """Return a short text for each attribute that is plain data, by its key."""
    return {key: _summary(value) for key, value in _values(roots) if _is_plain(value)}


def changed_since(first: Mapping[str, str], roots: Roots) -> dict[str, Any]:
    """Return the plain data that differs from its summary in `first`, and all that may change in place."""
    changed = {}
    for key, value in sorted(_values(roots), key=lambda item: item[0]):
        if isinstance(value, Generator):
            changed[key + _GENERATOR] = value.state_dict()
        elif _is_mutable(value) or (_is_plain(value) and first.get(key) != _summary(value)):
            changed[key] = value
    return changed


def restore(changed: Mapping[str, Any], roots: Roots) -> None:
    """Set the attributes that `changed_since` returned, also those that the user's modules gained during the run."""
    modules, present = _modules(roots), dict(_values(roots))
    for key, value in changed.items():
        if key.endswith(_GENERATOR):
            key = key.removesuffix(_GENERATOR)
            value = _loaded_generator(present.get(key), value)
        path, _, name = key.rpartition(".")
        module, held = modules.get(path), present.get(key)
        if module is None:
            if key in present:
                owner, _, parameter = path.rpartition(".")
                vars(modules[owner])[parameter].requires_grad = bool(value)
        elif not _is_users(module) or name == "training":
            if key in present and type(value) is type(held):
                setattr(module, name, value)
        elif type(held) is type(value) and type(held) in (list, dict):  # in place, as others may hold it too
            container: Any = held
            container.clear()
            (container.extend if type(held) is list else container.update)(value)
        elif (key in present or name not in vars(module)) and not (hasattr(Module, name) or same_array(held, value)):
            vars(module)[name] = value


def _loaded_generator(held: Any, state: Mapping[str, Any]) -> Generator:
    generator = held if isinstance(held, Generator) else Generator()
    generator.load_state_dict(state)
    return generator


def same_array(held: Any, value: Any) -> bool:
    """Return whether both are arrays with the same bytes. Then the held one stays, as it may be a view of a weight."""
    if not (isinstance(held, Tensor | np.ndarray) and isinstance(value, Tensor | np.ndarray)):
        return False
    ours, theirs = (item.numpy() if isinstance(item, Tensor) else item for item in (held, value))
    return (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape) and ours.tobytes() == theirs.tobytes()


def drop_gained(module: Module, names: Collection[str]) -> None:
    """Remove the attributes that one of the user's modules has gained since it had those with these names."""
    if _is_users(module):
        for name in vars(module).keys() - set(names):
            delattr(module, name)


def users_buffers(module: Module) -> set[str]:
    """Return the state_dict keys of the buffers in the user's own modules, which may be filled in or grow."""
    parts = [(path, part) for path, part in module.named_modules() if _is_users(part)]
    return {f"{path}.{name}" if path else name for path, part in parts for name in part._buffer_names}


def reshape_buffers(module: Module, arrays: Mapping[str, Any]) -> None:
    """Make room for the buffers of the user's modules that were filled in or grew during the run."""
    for path, part in module.named_modules():
        if not _is_users(part):
            continue
        for name, is_persistent in part._buffer_names.items():
            array, held = arrays.get(f"{path}.{name}" if path else name), vars(part).get(name)
            if is_persistent and array is not None and getattr(held, "shape", None) != array.shape:
                part.register_buffer(name, np.array(array))
