"""This module stores what users attach to modules and tensors: hooks, their handles, and a tensor's attributes."""

import functools
from typing import Any

from trainkit.checkpoint.objects.description import Node, without_empty
from trainkit.checkpoint.objects.origins import is_ours
from trainkit.checkpoint.objects.reader import Reader, build_tensor
from trainkit.checkpoint.objects.writer import Writer, describe_tensor
from trainkit.core.hooks import Handle
from trainkit.core.tensor import Parameter, Tensor
from trainkit.nn.lazy import UninitializedParameter

HOOKS = {"pre_hooks": "_pre_hooks", "hooks": "_hooks"}  # each field, and the attribute that it stands for


def hook_fields(writer: Writer, owner: Any, path: str) -> Node:
    """Return the fields of a node that hold the user's hooks on a module or tensor."""
    tables = {field: getattr(owner, name, None) for field, name in HOOKS.items()}
    return {
        field: writer.refer(table, f"{path}.{field}", _describe_hooks)
        for field, table in tables.items()
        if table and _users_hooks(table)
    }


def _users_hooks(table: dict[object, Any]) -> dict[object, Any]:
    """Return the user's hooks, which may change the result. trainkit's own only watch a run, and are not stored."""
    return {key: hook for key, hook in table.items() if not _is_our_hook(hook)}


def _is_our_hook(entry: Any) -> bool:
    hook = entry[0] if isinstance(entry, tuple) else entry
    return is_ours(getattr(hook.func if isinstance(hook, functools.partial) else hook, "__module__", None))


def _describe_hooks(writer: Writer, table: dict[object, Any], path: str) -> Node:
    return {"type": "hooks", "items": writer.items(_users_hooks(table).values(), path)}


def describe_handle(writer: Writer, handle: Handle, path: str) -> Node:
    """Describe a hook's handle by the table of hooks that it removes from, and its place there."""
    keys = list(_users_hooks(handle._hooks))
    if handle._key not in keys:
        return {"type": "handle"}
    return {
        "type": "handle",
        "hooks": writer.refer(handle._hooks, path, _describe_hooks),
        "at": keys.index(handle._key),
    }


def build_hooks(reader: Reader, node: Node, number: int) -> Any:
    """Rebuild a table of hooks, with their places as keys."""
    table = reader.remember(number, dict.fromkeys(range(len(node["items"]))))
    table.update(enumerate(reader.items(node["items"])))
    return table


def build_handle(reader: Reader, node: Node, number: int) -> Any:
    """Rebuild a handle, so that it can still remove its hook."""
    handle = reader.remember(number, object.__new__(Handle))
    handle._hooks, handle._key = reader.value(node.get("hooks")) or {}, node.get("at")
    return handle


def belongs_to_tensors(name: str) -> bool:
    """Return whether every tensor has this attribute, as opposed to one that the user added."""
    return name == "_array" or hasattr(Tensor, name)


def describe_whole_tensor(writer: Writer, tensor: Tensor, path: str) -> Node:
    """Describe a tensor with its hooks, its subclass and the attributes that the user added."""
    node = describe_tensor(writer, tensor, path) | hook_fields(writer, tensor, path)
    if type(tensor) not in (Tensor, Parameter, UninitializedParameter):
        node["class"] = writer.value(type(tensor), path)
    added = {name: item for name, item in vars(tensor).items() if not belongs_to_tensors(name)}
    return without_empty(node | {"attributes": writer.attributes(added, path)})


def build_whole_tensor(reader: Reader, node: Node, number: int) -> Any:
    """Rebuild what `describe_whole_tensor` described."""
    tensor = build_tensor(reader, node, number)
    if "class" in node:
        tensor.__class__ = reader.value(node["class"])
    vars(tensor).update(reader.attributes(node) | read_hooks(reader, node))
    return tensor


def read_hooks(reader: Reader, node: Node) -> dict[str, Any]:
    """Return the attributes that hold a node's hooks, by name."""
    return {name: reader.value(node[field]) for field, name in HOOKS.items() if field in node}
