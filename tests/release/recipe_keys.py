"""Listing a recipe's keys and choices from the output of `trainkit schema`.

A key is written `fit.epochs`, a choice `optimizer=Adam`, and a key that only one choice takes `optimizer=Adam.lr`.
"""

import json
import re

from .command import output_of


def _alternatives(node, definitions, followed):
    """Yield each part of the schema that may apply to one value, with the references that led to it."""
    if not isinstance(node, dict):
        return
    yield node, followed
    if (reference := node.get("$ref")) and reference not in followed:
        yield from _alternatives(definitions[reference.rpartition("/")[2]], definitions, {*followed, reference})
    branches = [node.get("else"), node.get("items"), *node.get("anyOf", ()), *node.get("allOf", ())]
    if _type_pattern(node) is None:
        branches.append(node.get("then"))
    for branch in branches:
        yield from _alternatives(branch, definitions, followed)


def _type_pattern(node):
    """Return the pattern of the component types that a node's `then` is for, if it is for some only."""
    return node.get("if", {}).get("properties", {}).get("type", {}).get("pattern")


def _describe(path, node, definitions, followed):
    parts = list(_alternatives(node, definitions, followed))
    types = [part["properties"]["type"] for part, _ in parts if "type" in part.get("properties", {})]
    naming = [part for part, _ in parts] + [part for item in types for part, _ in _alternatives(item, definitions, ())]
    choices = {choice for part in naming for choice in (*part.get("enum", ()), *part.get("examples", ()))}
    items = {f"{path}={choice}": "choice" for choice in choices}
    for part, references in parts:
        for key, inner in part.get("properties", {}).items():
            if key == "type" or inner is True:  # True repeats a key that every type takes
                continue
            name, traits = f"{path}.{key}".removeprefix("."), ["key"]
            if key in part.get("required", ()):
                traits.append("required")
            if "default" in inner:
                traits.append(f"default={json.dumps(inner['default'], separators=(',', ':'))}")
            items[name] = ", ".join(traits)
            items |= _describe(name, inner, definitions, references)
        if pattern := _type_pattern(part):
            for choice in choices:
                if re.search(pattern, choice):
                    items |= _describe(f"{path}={choice}", part["then"], definitions, references)
    return items


def describe_recipe():
    schema = json.loads(output_of("schema"))
    return dict(sorted(_describe("", schema, schema["$defs"], set()).items()))
