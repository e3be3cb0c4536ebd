"""This module shows what a description holds, without running any of it."""

import contextlib
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from trainkit._aliases import ALIASES
from trainkit.checkpoint.objects.description import Graph, Node, errors_as_malformed, expect, named, tag_of, tagged_in
from trainkit.checkpoint.objects.origins import is_ours
from trainkit.checkpoint.objects.trust import built_in
from trainkit.checkpoint.objects.writer import Writer
from trainkit.errors import InputError, one_line, printable
from trainkit.support.arguments import default_arguments
from trainkit.support.registry import classes_of

LIBRARY_USES = "(libraries)"
_DESCRIPTORS = {"builtins.property", "builtins.staticmethod", "builtins.classmethod", "functools.cached_property"}
_DEEPEST = 100
_ASSIGNED = re.compile(r"\bglobal ([\w, ]+)|(?<!\bself)\.(\w+) ?[-+*/|]?=(?!=)")  # `global n`, or `Net.calls += 1`


def libraries(description: Any) -> dict[str, str]:
    """Return the installed distributions that the stored code imports, with the versions it was saved under."""
    with errors_as_malformed():
        found = expect(expect(description, dict).get("libraries", {}), dict).values()
        return dict(sorted((expect(name, str), expect(version, str)) for name, version in found))


def without_our_paths(part: Any) -> Any:
    """Return a copy of a description that reads the same whichever release wrote it, to compare with another.

    trainkit's modules move between releases, and its classes may come to be registered.
    """
    match part:
        case {"library": [str(module), str(name)]} if is_ours(module):
            is_transform = name in (cls.__name__ for cls in classes_of("transform"))
            return {"builtin": ["transform", name]} if is_transform else {"library": ["trainkit", name]}
        case {"import": [str(module), *_]} if is_ours(module):
            path = module.removeprefix("trainkit.")
            return {"import": [f"trainkit.{ALIASES[path].split()[0]}" if path in ALIASES else module]}
        case dict():
            return {key: without_our_paths(item) for key, item in part.items()}
        case list():
            return list(map(without_our_paths, part))
    return part


def _name(graph: Graph, value: Any) -> str:
    """Return what the user would call a class, a function or a module."""
    (tag, content), node = tag_of(value), graph.behind(value)
    if tag in ("builtin", "library", "import"):
        return str(content[1] if tag == "builtin" else content[0] if tag == "import" else ".".join(content))
    for _ in range(_DEEPEST):
        if node.get("type") in ("function", "decorated"):
            node = graph.behind(node.get("source") or node["function"])
    return str(node.get("name", node.get("module", "")))


def _shown(graph: Graph, value: Any) -> str:
    """Show a constant in full. Show what can change during a run, such as a list, by its type alone."""
    (tag, content), node = tag_of(value), graph.behind(value)
    if tag in ("tuple", "size", "frozenset"):
        return "(" + ", ".join(_shown(graph, item) for item in content) + ("," if len(content) == 1 else "") + ")"
    if tag in ("", "bytes", "float", "dtype"):
        return repr(content) if tag in ("", "bytes") else str(content)
    if tag == "scalar":
        return _shown(graph, content[1])
    kind = _name(graph, node.get("class") or node.get("call")) or node.get("type", tag)
    return _name(graph, value) or f"<{kind}>"


def _global_line(graph: Graph, module: str, name: str, value: Any) -> str:
    tag, node, shown = tag_of(value)[0], graph.behind(value), _shown(graph, value)
    alias = "" if shown == name else f" as {name}"
    if tag == "import" or node.get("type") == "namespace":
        return f"import {shown}{alias}"
    home = node.get("module", module) if node.get("type") in ("class", "function", "decorated") else module
    if home.partition("~")[0] != module.partition("~")[0] and shown.isidentifier():
        return f"from {home} import {shown}{alias}"
    return f"{name} = {shown}" if alias else ""


def _class_text(graph: Graph, node: Node, variables: set[str]) -> str:
    bases = [_name(graph, base) for base in node.get("bases", ())]
    bases += ["NamedTuple"] if "named_tuple" in node else []
    bases += [f"metaclass={_name(graph, node['metaclass'])}"] if "metaclass" in node else []
    lines = [f"{name} = {_shown(graph, value)}" for name, value, _ in node.get("enum", ())]
    lines += [f"{name}: ..." for name in node.get("named_tuple", [()])[0]]
    for name, _, options in node.get("fields", ()):
        defaults = [f" = {_shown(graph, value)}" for key, value in options if key.startswith("default")]
        lines.append(f"{name}: ...{''.join(defaults)}")
    for name, value in named(node, "members").items():
        shown = "<variable>" if name in variables else _shown(graph, value)
        if shown != f"{node['name']}.{name}" and shown.strip("<>") not in _DESCRIPTORS:
            lines.append(f"{name} = {shown}")
    header = f"class {node['name'].rpartition('.')[2]}{'(' + ', '.join(bases) + ')' if bases else ''}:"
    return ("@dataclass\n" if "dataclass" in node else "") + "\n    ".join([header, *lines])


def _definitions(graph: Graph, nodes: list[Node], variables: set[str]) -> Iterator[str]:
    """Yield the text of each definition, sorted by name so that the order in the file does not matter."""
    sources = {(node["name"], expect(node["text"], str)) for node in nodes if node["type"] == "source"}
    class_texts = {(node["name"], _class_text(graph, node, variables)) for node in nodes if node["type"] == "class"}
    class_names, outer_texts = {name for name, _ in class_texts}, defaultdict(list)
    for name, text in sources:
        outer_texts[name].append(text)
    for name, text in sorted(sources | class_texts, key=lambda item: (item[0].split("."), item[1])):
        if ".<locals>." in name and any(text in outer for outer in outer_texts[name.partition(".<locals>.")[0]][:20]):
            continue
        depth = 0
        while depth < _DEEPEST and (name := name.rpartition(".")[0]) in class_names:
            depth += 1
        yield textwrap.indent(textwrap.dedent(text), "    " * depth)


def _module_text(graph: Graph, module: str, nodes: list[Node], variables: set[str]) -> str:
    lines = {
        f"{name} = <variable>" if name in variables else _global_line(graph, module, name, value)
        for node in nodes
        for name, value in named(node, "globals").items()
    }
    texts = "\n".join(node["text"] for node in nodes if node["type"] == "source")
    written = set(re.findall(r"^\s*@(.*)", texts, re.MULTILINE))
    decorators = {node["decorator"] for node in nodes if node["type"] == "decorated"}
    lines |= {f"# applied on loading: @{decorator}" for decorator in decorators - written}
    top = sorted(lines - {""}, key=lambda line: (not line.startswith("import "), not line.startswith("from "), line))
    return "\n\n".join(filter(None, ["\n".join(top), *_definitions(graph, nodes, variables)]))


def stored_code(description: Any, names: Iterable[str] | None = None) -> dict[str, str]:
    """Return the stored code as text by module, to read or to compare. Values that a run may change are left out."""
    with errors_as_malformed():
        graph = Graph(description)
        by_module: dict[str, list[Node]] = defaultdict(list)
        variables: set[str] = set()
        held = list(graph.chosen(names).values())
        for node in graph.reachable(held).values():
            held += [content for field, content in node.items() if field not in ("globals", "bases", "metaclass")]
            if "module" in node:
                by_module[expect(node["module"], str)].append(node)
            if node["type"] == "source":
                for found in _ASSIGNED.finditer(node["text"]):
                    variables.update((found[1] or found[2]).replace(",", " ").split())
        texts = {name: _module_text(graph, name, nodes, variables) for name, nodes in sorted(by_module.items())}
        used = {_name(graph, {tag: content}) for tag, content in tagged_in(held) if tag in ("library", "import")}
        texts[LIBRARY_USES] = "\n".join(
            f"# objects hold, or are rebuilt by, {name}" for name in sorted(used - _DESCRIPTORS)
        )
        return {printable(name): printable(text) + "\n" for name, text in texts.items() if text}


def _chosen_arguments(node: Node) -> dict[str, Any]:
    """Return the arguments that are not the default, so that a model reads the same after its layers gain arguments."""
    tag, name = tag_of(node.get("base", node["class"]))
    usual: dict[str, Any] = {}
    with contextlib.suppress(InputError):  # a layer of a later release
        defaults = default_arguments(built_in(name)) if tag == "builtin" else {}
        usual = dict(Writer().attributes(defaults, ""))
    return {key: item for key, item in named(node, "arguments").items() if key not in usual or usual[key] != item}


def outline(description: Any, name: str) -> str:
    """Return the tree of modules under the root `name` as text. A shared module is opened in its first place only."""
    with errors_as_malformed():
        graph, lines = Graph(description), []
        opened: set[int] = set()
        waiting = [("", graph.chosen([name])[name], 0)]
        while waiting:
            label, value, depth = waiting.pop()
            node, start = graph.behind(value), "  " * min(depth, _DEEPEST) + label
            if id(node) in opened and depth:
                lines.append(f"{start}{_name(graph, node.get('class'))[:100]}, shared")
                continue
            if node.get("type") in ("module", "component"):
                arguments = [f"{key}={_shown(graph, item)[:100]}" for key, item in _chosen_arguments(node).items()]
                lines.append(f"{start}{_name(graph, node['class'])[:100]}({', '.join(arguments)})")
                inside = named(node, "attributes").items()
                children = [(key, item) for key, item in inside if graph.behind(item).get("type") == "module"]
            else:
                lines.append(start + _shown(graph, value)[:100])
                children = list(enumerate(node["items"])) if node.get("type") == "list" else []  # type: ignore[arg-type]
            if node:
                opened.add(id(node))
            waiting += [(f"({key}): ", item, depth + 1) for key, item in reversed(children)]
        return "\n".join(map(one_line, lines))
