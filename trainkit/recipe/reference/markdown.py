"""This module writes the recipe reference as Markdown."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from trainkit.amp import GradientScaling
from trainkit.amp.policy import POLICIES
from trainkit.recipe.reference.catalogue import KINDS, Argument, arguments_of, entries
from trainkit.recipe.sections.settings import Section, is_section, recipe_section
from trainkit.tasks.metrics import METRICS

_INTRODUCTION = """\
# Recipe reference

Every key of a recipe and every built-in component. [Recipes](recipes.md) explains the format, with the blocks
`Sequential` and `Residual`. `make reference` writes this page from the code.

For completion and checks in an editor that runs the YAML language server, save the [JSON Schema](recipe.schema.json)
with `trainkit schema > recipe.schema.json`, and start a recipe with
`# yaml-language-server: $schema=recipe.schema.json`. The schema knows names, keys and types; `trainkit fit` also
checks shapes, files and the finer limits on values."""

_HOW_TO_READ = "An argument in **bold** must be given, and one in *italics* follows from the data if it is left out."


def _value(value: Any) -> str:
    return json.dumps(value).replace('"', "")


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _keys(section: type[Section], prefix: str = "") -> Iterator[list[str]]:
    for name, field in section.model_fields.items():
        if is_section(field.annotation):
            yield from _keys(field.annotation, f"{name}.")  # type: ignore[arg-type]
        else:
            default = "required" if field.is_required() else f"`{_value(field.default)}`"
            yield [f"`{prefix}{name}`", default, field.description or ""]


def _argument(argument: Argument) -> str:
    if argument.is_inferred:
        return f"*`{argument.name}`*"
    return f"**`{argument.name}`**" if argument.is_required else f"`{argument.name}: {_value(argument.default)}`"


def _components(kind: str) -> str:
    rows = ([f"`{item.name}`", ", ".join(map(_argument, item.arguments)), item.summary] for item in entries(kind))
    title = "Losses" if kind == "loss" else f"{kind.capitalize()}s"
    return f"### {title}\n\n{_table(['type', 'arguments, with their defaults', ''], rows)}"


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def recipe_reference() -> str:
    """Return the text of docs/recipe-reference.md."""
    scaling = ", ".join(map(_argument, arguments_of(GradientScaling, "precision")))
    parts = [
        _INTRODUCTION,
        f"## Keys\n\n{_table(['key', 'default', ''], _keys(recipe_section()))}",
        f"## Components\n\n{_HOW_TO_READ}",
        *map(_components, KINDS),
        f"## Metrics\n\n{_names(sorted(METRICS))}.",
        f"## Precision\n\nThe [policies](precision.md) are {_names(POLICIES)}.\n`loss_scale` takes {scaling}.",
    ]
    return "\n\n".join(parts)
