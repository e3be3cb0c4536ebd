"""This module builds a JSON Schema of recipes for editors. It has names, keys and types; `fit` checks the rest."""

import re
from collections.abc import Iterable
from typing import Any

from trainkit.amp import GradientScaling
from trainkit.amp.policy import POLICIES
from trainkit.optim import Adam
from trainkit.recipe.reference.catalogue import Argument, Entry, arguments_of, entries
from trainkit.recipe.sections.model import MODEL_KEYS, MOST_LAYERS
from trainkit.recipe.sections.optimizer import SCHEDULE_KEYS
from trainkit.recipe.sections.settings import recipe_section
from trainkit.run.schedule import Schedule
from trainkit.support.arguments import Rule, parameters_of, rules_of
from trainkit.tasks.metrics import METRICS

Schema = dict[str, Any]

_OWN_CODE = {"type": "string", "pattern": r"\.py:\w+$"}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _any_case(*names: str) -> Schema:
    """Match any of `names` in any letter case. JSON Schema's patterns have no flag for that."""
    spelt = (re.sub("[a-z]", lambda letter: f"[{letter[0].upper()}{letter[0]}]", name.lower()) for name in names)
    return {"type": "string", "pattern": f"^({'|'.join(spelt)})$"}


def _one_of(names: list[str], *others: Schema) -> Schema:
    """Match any of `names` or of the `others`. The `enum` is there for editors to complete names from."""
    return {"anyOf": [{"enum": names}, _any_case(*names), *others]}


def _by_type(json_type: str | list[str], then: Schema, otherwise: Schema) -> Schema:
    """Apply `then` to a value of that JSON type, and `otherwise` to any other."""
    return {"if": {"type": json_type}, "then": then, "else": otherwise}


def _listed(item: Schema) -> Schema:
    """Match a list of items, or one item, which stands for a list of one."""
    return _by_type(["array", "null"], {"items": item}, item)


def _of_rule(rule: Rule) -> Schema:
    return {"description": rule.expected, **rule.schema}


def _properties(arguments: list[Argument]) -> dict[str, Schema]:
    return {item.name: _of_rule(item.rule) if item.rule else {} for item in arguments}


def _case(entry: Entry, kind: str, extras: Iterable[str], is_default: bool) -> Schema:
    """Match the arguments of `entry` if the component is of its type. `is_default` means that no type means it."""
    properties = _properties(entry.arguments)
    if kind == "loss" and "weight" in properties:
        properties["weight"] = _one_of(["balanced"], properties["weight"])
    then = {
        "description": entry.summary,
        "properties": properties | dict.fromkeys(("type", *extras), True),
        "required": [item.name for item in entry.arguments if item.is_required],
        "additionalProperties": False,
    }
    is_this_type = {"properties": {"type": _any_case(entry.name)}, "required": [] if is_default else ["type"]}
    return {"if": is_this_type, "then": then}


def _component(kind: str, extras: dict[str, Schema], default: str | None = None, needs_type: bool = True) -> Schema:
    listed = entries(kind)
    name = _one_of([entry.name for entry in listed], _OWN_CODE)
    cases = [_case(entry, kind, extras, entry.name == default) for entry in listed]
    mapping = {"properties": {"type": name, **extras}, "required": ["type"] if needs_type else [], "allOf": cases}
    return _by_type("object", mapping, name)


def _layer() -> Schema:
    """Match a layer or a model. The keys that only one of the two takes are allowed on both."""
    extras: dict[str, Schema] = {key: {} for key in MODEL_KEYS}
    extras["repeat"] = {"type": "integer", "minimum": 1, "maximum": MOST_LAYERS}
    extras["init"] = {"description": "`identity` starts each convolution in it by passing on its input."}
    listed = [*entries("layer"), *entries("model")]
    name = _one_of([*(entry.name for entry in listed), "Sequential", "Residual"], _OWN_CODE)
    is_block = {"properties": {"type": _any_case("Sequential", "Residual")}}
    parts = {"layers": _ref("layer"), "shortcut": _by_type("null", {}, _ref("layer"))}
    block = {"properties": parts | dict.fromkeys(("type", *extras), True), "additionalProperties": False}
    mapping = {
        "properties": {"type": name, **extras},
        "if": is_block,
        "then": block | {"required": ["layers"]},
        "else": {"allOf": [_case(entry, "layer", extras, False) for entry in listed]},
    }
    return _by_type("object", mapping, _by_type("array", {"items": _ref("layer")}, name))


def _precision() -> Schema:
    scaling = {"properties": _properties(arguments_of(GradientScaling, "precision")), "additionalProperties": False}
    policy = _one_of(list(POLICIES))
    mapping = {"properties": {"policy": policy, "loss_scale": scaling}, "additionalProperties": False}
    return _by_type("object", mapping, policy)


def _definitions() -> dict[str, Schema]:
    rules, groups = rules_of(Schedule), _listed({"type": "object", "required": ["match"]})
    metric = _one_of(sorted(METRICS), _OWN_CODE)
    return {
        "layer": _layer(),
        "transform": _component("transform", {}),
        "loss": _component("loss", {}, needs_type=False),
        "optimizer": _component("optimizer", {"groups": groups}, "Adam", needs_type=False),
        "namedOptimizer": _component("optimizer", {"groups": groups, "match": {}}, "Adam", needs_type=False),
        "schedule": _component("schedule", {key: _of_rule(rules[key]) for key in SCHEDULE_KEYS}, needs_type=False),
        "callback": _component("callback", {}),
        "metric": _by_type("object", {"properties": {"type": metric}}, metric),
        "precision": _precision(),
    }


def _one_or_several(one: Schema, each: Schema, own_keys: list[str]) -> Schema:
    """Return the schema of a component, or of a mapping of them by name, which has none of a component's own keys."""
    several = {"type": "object", "minProperties": 1, "propertyNames": {"not": {"enum": ["type", *own_keys]}}}
    return {"if": several, "then": {"additionalProperties": each}, "else": one}


def recipe_schema() -> Schema:
    """Return the content of docs/recipe.schema.json."""
    schema = recipe_section().model_json_schema()
    sections = schema["$defs"]
    shapes = {name: _by_type("null", {}, _ref(name)) for name in ("loss", "optimizer", "schedule", "precision")}
    shapes["optimizer"] = _one_or_several(shapes["optimizer"], _ref("namedOptimizer"), ["groups", *parameters_of(Adam)])
    shapes["schedule"] = _one_or_several(shapes["schedule"], shapes["schedule"], list(SCHEDULE_KEYS))
    shapes |= {"model": _ref("layer"), "metrics": _listed(_ref("metric")), "callbacks": _listed(_ref("callback"))}
    shapes |= dict.fromkeys(("transforms", "augment"), _listed(_ref("transform")))
    for section in schema, *sections.values():
        for name, given in section["properties"].items():
            given.pop("title", None)
            if name in shapes or given.get("type") == "array":
                section["properties"][name] = {"description": given["description"]} | shapes.get(name, {})
            elif "$ref" in given:
                given.pop("default", None)
    for section in sections.values():
        section["type"] = "object" if "required" in section else ["object", "null"]
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A trainkit recipe"}
    del schema["title"]
    return heading | schema | {"$defs": sections | _definitions()}
