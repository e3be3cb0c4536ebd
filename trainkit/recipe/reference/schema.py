"""A JSON Schema of recipes, for editors. It knows names, keys and types; `trainkit fit` checks the rest."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

from trainkit.amp import GradientScaling
from trainkit.amp.policy import POLICIES
from trainkit.recipe.reference.catalogue import Argument, Entry, arguments_of, entries
from trainkit.recipe.sections.model import MODEL_KEYS, MOST_LAYERS
from trainkit.recipe.sections.optimizer import SCHEDULE_KEYS
from trainkit.recipe.sections.settings import Recipe
from trainkit.run.schedule import Schedule
from trainkit.support.arguments import Rule, rules_of
from trainkit.tasks.metrics import METRICS

Schema = dict[str, Any]

_OWN_CODE = {"type": "string", "pattern": r"\.py:\w+$"}
_NUMBERS = -1.5, -1, 0, 0.001, 0.5, 1, 1.5, 2, 1000


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _any_case(*names: str) -> Schema:
    """JSON Schema's patterns have no flag for it."""
    spelt = (re.sub("[a-z]", lambda letter: f"[{letter[0].upper()}{letter[0]}]", name.lower()) for name in names)
    return {"type": "string", "pattern": f"^({'|'.join(spelt)})$"}


def _one_of(names: list[str], *others: Schema) -> Schema:
    """Editors complete names from the `enum`."""
    return {"anyOf": [{"enum": names}, _any_case(*names), *others]}


def _listed(item: Schema) -> Schema:
    """One item stands for a list of one."""
    return {"if": {"type": ["array", "null"]}, "then": {"items": item}, "else": item}


def _of_rule(rule: Rule) -> Schema:
    """A rule is a function, so its types and bounds are found by trying values."""

    def taken(values: Iterable[Any]) -> list[Any]:
        found = []
        for value in values:
            with contextlib.suppress(TypeError, ValueError):
                found += [value] if rule.accepts(value) else []
        return found

    numbers, words = taken(_NUMBERS), taken(re.findall(r"'([^']*)'", rule.expected))
    is_real = any(isinstance(number, float) for number in numbers)
    types = {
        "number" if is_real else "integer": numbers,
        "string": words or taken(["any text"]),
        "boolean": taken([True, False]),
        "array": taken([number] * length for number in _NUMBERS for length in range(1, 5)) or "list" in rule.expected,
        "null": taken([None]),
    }
    schema: Schema = {"description": rule.expected}
    if any(types.values()):
        schema["type"] = [name for name, found in types.items() if found]
    if numbers and min(numbers) >= 0:
        schema["minimum" if 0 in numbers else "exclusiveMinimum"] = 0
    if is_real and max(numbers) <= 1:
        schema["maximum"] = 1
    if words and not taken(["any text"]):
        schema |= {"pattern": f"^({'|'.join(map(re.escape, words))})$", "examples": words}
    return schema


def _properties(arguments: list[Argument]) -> dict[str, Schema]:
    return {item.name: _of_rule(item.rule) if item.rule else {} for item in arguments}


def _case(entry: Entry, kind: str, extras: Iterable[str], is_default: bool) -> Schema:
    """What holds if the component is of this type."""
    properties = _properties(entry.arguments)
    if kind == "loss" and "weight" in properties:
        properties["weight"] = _one_of(["balanced"], properties["weight"])
    then = {
        "description": entry.summary,
        "properties": properties | dict.fromkeys(("type", *extras), True),
        "required": [item.name for item in entry.arguments if item.is_required],
        "additionalProperties": False,
    }
    return {
        "if": {"properties": {"type": _any_case(entry.name)}, "required": ["type"] * (not is_default)},
        "then": then,
    }


def _component(kind: str, extras: dict[str, Schema], default: str | None = None, needs_type: bool = True) -> Schema:
    listed = entries(kind)
    name = _one_of([entry.name for entry in listed], _OWN_CODE)
    return {
        "if": {"type": "object"},
        "then": {
            "properties": {"type": name, **extras},
            "required": ["type"] * needs_type,
            "allOf": [_case(entry, kind, extras, entry.name == default) for entry in listed],
        },
        "else": name,
    }


def _layer() -> Schema:
    """The keys that only the whole model or only its layers take are allowed on both."""
    extras: dict[str, Schema] = {key: {} for key in MODEL_KEYS}
    extras["repeat"] = {"type": "integer", "minimum": 1, "maximum": MOST_LAYERS}
    listed = [*entries("layer"), *entries("model")]
    name = _one_of([*(entry.name for entry in listed), "Sequential", "Residual"], _OWN_CODE)
    is_block = {"properties": {"type": _any_case("Sequential", "Residual")}}
    parts = {"layers": _ref("layer"), "shortcut": {"if": {"type": "null"}, "else": _ref("layer")}}
    block = {"properties": parts | dict.fromkeys(("type", *extras), True), "additionalProperties": False}
    mapping = {
        "properties": {"type": name, **extras},
        "if": is_block,
        "then": block | {"required": ["layers"]},
        "else": {"allOf": [_case(entry, "layer", extras, False) for entry in listed]},
    }
    return {
        "if": {"type": "object"},
        "then": mapping,
        "else": _listed(_ref("layer")) | {"if": {"type": "array"}, "else": name},
    }


def _precision() -> Schema:
    scaling = {"properties": _properties(arguments_of(GradientScaling, "precision")), "additionalProperties": False}
    policy = _one_of(list(POLICIES))
    mapping = {"properties": {"policy": policy, "loss_scale": scaling}, "additionalProperties": False}
    return {"if": {"type": "object"}, "then": mapping, "else": policy}


def _definitions() -> dict[str, Schema]:
    rules, groups = rules_of(Schedule), _listed({"type": "object", "required": ["match"]})
    metric = _one_of(sorted(METRICS), _OWN_CODE)
    return {
        "layer": _layer(),
        "transform": _component("transform", {}),
        "loss": _component("loss", {}, needs_type=False),
        "optimizer": _component("optimizer", {"groups": groups}, "Adam", needs_type=False),
        "schedule": _component("schedule", {key: _of_rule(rules[key]) for key in SCHEDULE_KEYS}, needs_type=False),
        "callback": _component("callback", {}),
        "metric": {"if": {"type": "object"}, "then": {"properties": {"type": metric}}, "else": metric},
        "precision": _precision(),
    }


def recipe_schema() -> Schema:
    schema = Recipe.model_json_schema()
    sections = schema["$defs"]
    shapes = {
        name: {"if": {"type": "null"}, "else": _ref(name)} for name in ("loss", "optimizer", "schedule", "precision")
    }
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
    return heading | schema | heading | {"$defs": sections | _definitions()}
