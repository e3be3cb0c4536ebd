"""Values that may be nested in dicts, tuples and lists, as a model's inputs, outputs and targets are.

Anything that is not one of those containers is a leaf. A bare tensor is the simplest nest: one leaf with an empty path.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

Nested: TypeAlias = Any
Path: TypeAlias = tuple[str | int, ...]
"""The keys and positions that lead to a leaf, such as ("image",) or (0, "mask")."""


def is_container(value: Nested) -> bool:
    """Return whether `value` is a dict, a list, a tuple or a named tuple, as opposed to a leaf."""
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_make")
    return isinstance(value, dict) or type(value) in (tuple, list) or is_named_tuple


def map_leaves(change: Callable[..., Any], nest: Nested, *others: Nested) -> Nested:
    """Return a nest of the same form that holds change(leaf, the leaves at the same place in `others`)."""
    if not is_container(nest):
        return change(nest, *others)
    keys = nest if isinstance(nest, dict) else range(len(nest))
    changed = {key: map_leaves(change, nest[key], *(other[key] for other in others)) for key in keys}
    if isinstance(nest, dict):
        result = copy.copy(nest)  # keeps a subclass, such as OrderedDict
        result.update(changed)
        return result
    return getattr(nest, "_make", type(nest))(changed.values())


def leaves_by_path(nest: Nested, path: Path = ()) -> dict[Path, Any]:
    """Return each leaf under its path, in the nest's own order."""
    if not is_container(nest):
        return {path: nest}
    found: dict[Path, Any] = {}
    for key, item in nest.items() if isinstance(nest, dict) else enumerate(nest):
        found |= leaves_by_path(item, (*path, key))
    return found


def leaves(nest: Nested) -> list[Any]:
    """Return the leaves, in the nest's own order."""
    return list(leaves_by_path(nest).values())


def from_paths(by_path: dict[Path, Any]) -> Nested:
    """Build the nest that has these leaves. Text keys make dicts, and positions make tuples."""
    if () in by_path:
        return by_path[()]
    keys = dict.fromkeys(path[0] for path in by_path)
    parts = {key: from_paths({path[1:]: leaf for path, leaf in by_path.items() if path[0] == key}) for key in keys}
    return tuple(parts.values()) if all(isinstance(key, int) for key in keys) else parts


def name_of_path(path: Iterable[str | int], bare_name: str) -> str:
    """Name a leaf for people and files: "image", "boxes_0", or with the bare name "input", "input" and "input_1"."""
    parts = list(path)
    if not parts or isinstance(parts[0], int):
        parts.insert(0, bare_name)
    return "_".join(map(str, parts))


def call_with(function: Callable[..., Any], inputs: Nested) -> Any:
    """Call a function with a dict as its keyword arguments, a tuple as its positional ones, or else one argument."""
    if isinstance(inputs, dict):
        return function(**inputs)
    return function(*inputs) if isinstance(inputs, tuple) else function(inputs)
