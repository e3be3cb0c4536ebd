"""This module decides, from a description alone, whether loading it takes the user's trust."""

from collections.abc import Iterable
from typing import Any

from trainkit.checkpoint.objects.attachments import belongs_to_tensors
from trainkit.checkpoint.objects.components import overrides
from trainkit.checkpoint.objects.description import (
    Graph,
    Malformed,
    Node,
    errors_as_malformed,
    expect,
    named,
    tag_of,
    tagged_in,
)
from trainkit.checkpoint.objects.origins import registered_class
from trainkit.errors import InputError, brief
from trainkit.nn.functional_module import Functional
from trainkit.support.advice import advice

_CODE_TAGS = {"library", "import", "method"}
_CODE_TYPES = {"class", "function", "source", "cell", "decorated", "namespace", "object", "hooks", "handle", "alias"}
_DEEPEST = 100


class UntrustedCode(InputError):
    """Loading would run code from the file, and the user has not said that it may."""

    def __init__(self, reason: str) -> None:
        remedy = advice(
            python="docs/stored-code.md says how to read the code first. If you trust the file, pass trust_code=True",
            command="`trainkit inspect --code` shows the code without running it. "
            "If you trust the file, pass --trust-code",
        )
        super().__init__(f"{reason}, and loading it can do anything that a program can. {remedy}")


def needs_trust(description: Any, names: Iterable[str] | None = None) -> bool:
    """Return whether `unpack` would refuse these roots without `trust_code`."""
    with errors_as_malformed():
        graph = Graph(description)
        return reason_for_trust(graph, graph.chosen(names)) is not None


def reason_for_trust(graph: Graph, roots: dict[str, Any]) -> str | None:
    """Return why loading these roots takes trust, or None if it does not."""
    for name, root in roots.items():
        nodes = graph.reachable([root])
        contents = [root, *(content for node in nodes.values() for content in node.values())]
        if any(tag in _CODE_TAGS for tag, _ in tagged_in(contents)) or any(map(is_code, nodes.values())):
            return f"the stored {brief(name)} comes with Python code"
        if is_tangled(root, nodes):
            return f"the stored {brief(name)} contains itself, or is nested or repeated beyond any usual model"
    return None


def is_code(node: Node) -> bool:
    """Return whether rebuilding this node would run code, or change how a built-in class works."""
    kind = expect(node["type"], str)
    if kind in ("tensor", "parameter"):
        replaced = [name for name in named(node, "attributes") if belongs_to_tensors(name)]
        return bool(replaced or node.keys() & {"class", "hooks", "pre_hooks"})
    if kind not in ("module", "component"):
        return kind in _CODE_TYPES
    tag, name = tag_of(node["class"])
    if tag != "builtin" or node.keys() & {"base", "hooks", "pre_hooks"}:
        return True
    cls = built_in(name)
    return cls is Functional or bool(overrides(cls, named(node, "attributes")))


def built_in(name: Any) -> Any:
    """Return the built-in class that a description names as [kind, name]."""
    if len(expect(name, list)) != 2:
        raise Malformed("a built-in class is a kind and a name")
    return registered_class(expect(name[0], str), expect(name[1], str))


def _size(content: Any) -> int:
    waiting, size = [content], 0
    while waiting:
        item = waiting.pop()
        size += 1 + (len(item) // 16 if isinstance(item, str) else 0)
        waiting += item if isinstance(item, list) else item.values() if isinstance(item, dict) else ()
    return size


def is_tangled(root: Any, nodes: dict[int, Node]) -> bool:
    """Return whether a value contains itself, is very deep, or has far more paths through it than nodes.

    `repr`, `parameters` and `eval` follow every path, and a few shared nodes can make billions of those.
    """
    sizes = {number: _size(node) for number, node in nodes.items()}
    inside = {number: [n for tag, n in tagged_in([*node.values()]) if tag == "ref"] for number, node in nodes.items()}
    budget = 1_000_000 + 10 * sum(sizes.values())
    waiting: list[tuple[int, tuple[int, ...]]] = [(n, ()) for tag, n in tagged_in(root) if tag == "ref"]
    while waiting:
        number, above = waiting.pop()
        if number not in above:
            budget -= sizes[number]
            path = (*above, number)
            waiting += [(inner, path) for inner in inside[number]]
        elif all(nodes[member]["type"] in ("module", "component") for member in above[above.index(number) :]):
            return True
        if budget < 0 or len(above) > _DEEPEST:
            return True
    return False
