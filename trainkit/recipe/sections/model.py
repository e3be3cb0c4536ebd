"""This module reads a recipe's `model` section and builds it.

Layers are built one at a time on a small example batch, whose shape gives each layer its input size.
"""

from dataclasses import dataclass, field
from typing import Any

from trainkit import nn
from trainkit.core.memory_limit import shapes_only
from trainkit.core.random import manual_seed
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError, ShapeError, brief
from trainkit.evaluation.memory import check_memory, count_parameters
from trainkit.kernels.memory import dry_run as building_shapes
from trainkit.nn.containers import input_for
from trainkit.nn.conv import Conv, ConvTranspose
from trainkit.nn.modes import dry_run
from trainkit.recipe.components import Component, Components
from trainkit.recipe.sections.sizes import inferred_sizes, with_n
from trainkit.recipe.text.document import Document, Reported, describe_failure
from trainkit.recipe.text.hints import nearest, respelling
from trainkit.recipe.text.yaml_text import Key
from trainkit.support.arguments import whole

MOST_LAYERS = 10_000
MODEL_KEYS: dict[str, Any] = {"weights": None, "trainable": ["*"]}
_REPEAT = whole(1, MOST_LAYERS)
_BLOCKS = {"sequential": ("layers",), "residual": ("layers", "shortcut")}


@dataclass
class Layer:
    """This is one entry of the section. A block, such as Residual, has lists of further entries in `parts`."""

    component: Component
    parts: dict[str, list["Layer"]] = field(default_factory=dict)

    @property
    def repeat(self) -> int:
        """The entry stands for this many copies, each with its own weights."""
        return int(self.component.extras.get("repeat", 1))

    def count(self) -> int:
        """Return how many layers and blocks the entry makes, with all repeats."""
        return self.repeat * (1 + sum(layer.count() for part in self.parts.values() for layer in part))

    def is_built_in(self) -> bool:
        """Say whether the entry is free of the user's own code at every depth."""
        return self.component.is_built_in and all(item.is_built_in() for part in self.parts.values() for item in part)

    def filled(self) -> dict[str, Any]:
        """Return the entry as a recipe would spell it, with every default filled in."""
        entries = self.component.filled()
        entries = {name: value for name, value in entries.items() if name != "repeat" or value != 1}
        return entries | {name: [layer.filled() for layer in part] for name, part in self.parts.items()}


def read_model(given: Any, components: Components) -> Layer | None:
    """Read the `model` section without building anything. Return None if it has mistakes, which are reported."""
    document = components.document
    if isinstance(given, dict) and not given.keys() & {"type", "layers"}:
        unknown = [name for name in given if name not in MODEL_KEYS]
        hint = f" It has {unknown[0]!r}. {nearest(unknown[0], ['layers', 'type'])}" if unknown else ""
        document.report(("model",), f"needs `layers: [...]`, or the `type` of a model.{hint}")
        return None
    layer = _read_layer(given, ("model",), components, ("model", "layer"), MODEL_KEYS)
    if layer is not None and layer.count() > MOST_LAYERS:
        document.report(("model",), f"has {layer.count():,} layers with its repeats; the limit is {MOST_LAYERS:,}")
    return layer if document.is_sound("model") else None


def _read_layer(given: Any, key: Key, components: Components, kinds: tuple[str, ...], extras: Any) -> Layer | None:
    given = {"layers": given} if isinstance(given, list) else given
    if isinstance(given, dict) and "layers" in given:
        given = {"type": "Sequential"} | given
    document, entries = components.document, {"type": given} if isinstance(given, str) else given
    parts = {}
    if isinstance(entries, dict) and (part_names := _BLOCKS.get(str(entries.get("type")).lower())):
        for name in part_names:
            listed = entries.get(name)
            listed = [listed] if isinstance(listed, str | dict) else listed
            if isinstance(listed, list) and listed:
                found = (
                    _read_layer(item, (*key, name, place), components, ("layer", "model"), {"repeat": 1})
                    for place, item in enumerate(listed)
                )
                parts[name] = [layer for layer in found if layer is not None]
            elif name == "layers" or listed not in (None, []):
                document.report((*key, name), f"must be a list of one layer or more, got {brief(listed)}")
        extras = extras | dict.fromkeys(part_names)
    # The user's own class may have an argument of this name.
    if isinstance(entries, dict) and "init" in entries and ":" not in str(entries.get("type")):
        extras = extras | {"init": None}
        if entries["init"] not in ("identity", None):
            document.report((*key, "init"), f"must be identity, got {brief(entries['init'])}")
    component = components.read(given, key, kinds, extras, supplied=extras)
    repeat = entries.get("repeat", 1) if isinstance(entries, dict) and "repeat" in extras else 1
    if not _REPEAT.accepts(repeat):
        document.report((*key, "repeat"), f"must be {_REPEAT.expected}, got {brief(repeat)}{respelling(repeat)}")
        return None
    return Layer(component, parts) if component else None


def _start_as_identity(module: nn.Module) -> None:
    layers = [layer for layer in module.modules() if isinstance(layer, Conv) and not isinstance(layer, ConvTranspose)]
    if not layers:
        raise InputError("is for a Conv1d, Conv2d or Conv3d, or a block or model that has one; leave it out")
    if not building_shapes.active:
        for layer in layers:
            nn.init.identity_filters_(layer.weight, layer.groups)


class ModelBuilder:
    """This builds a model for the batch `example`. `classes` is the number of classes in the labels, if any."""

    def __init__(
        self, document: Document, example: Tensor, classes: int | None, preprocessing: dict[str, Any] | None = None
    ) -> None:
        self._document, self._example, self._classes, self._preprocessing = document, example, classes, preprocessing

    def build(self, layer: Layer, seed: int, state_copies: int) -> nn.Module | None:
        """Build the model, or report its first mistake and return None.

        A built-in one is first built for its shapes alone, so that one that is too large takes no memory.
        `state_copies` is how many arrays of the weights' size the optimizer will add.
        """
        try:
            with self._document.blaming(("model",)):
                if layer.is_built_in():
                    with shapes_only():
                        check_memory(count_parameters(self._one(layer, self._example)[0]), state_copies=state_copies)
                manual_seed(seed)
                return self._one(layer, self._example)[0]
        except Reported:
            pass
        return None

    def _chain(self, layers: list[Layer], x: Any) -> tuple[nn.Module, Any]:
        """Build entries one after another, and return them as a Sequential with its output for `x`."""
        modules = []
        for layer in layers:
            for _ in range(layer.repeat):
                module, x = self._one(layer, x)
                modules.append(module)
        return nn.Sequential(*modules), x

    def _one(self, layer: Layer, x: Any) -> tuple[nn.Module, Any]:
        """Build one copy of an entry with its initial weights, and return it with its output for `x`."""
        module, output = self._construct(layer, x)
        if not layer.component.extras.get("init"):
            return module, output
        with self._document.blaming((*layer.component.key, "init")):
            _start_as_identity(module)
            return module, output
        raise Reported

    def _construct(self, layer: Layer, x: Any) -> tuple[nn.Module, Any]:
        component = layer.component
        if component.target is nn.Sequential:
            return self._chain(layer.parts["layers"], x)
        x = input_for(component.target, x)
        with self._document.blaming(component.key):
            if component.target is nn.Residual:
                main, y = self._chain(layer.parts["layers"], x)
                shortcut, skipped = self._chain(layer.parts["shortcut"], x) if "shortcut" in layer.parts else (None, x)
                return nn.Residual(main, shortcut), nn.Residual.join(y, skipped)
            try:
                return self._leaf(component, x)
            except ShapeError as error:  # the example's number of samples would only confuse
                input_shape = getattr(x, "shape", None)
                error.args = tuple(with_n(piece) if piece == input_shape else piece for piece in error.args)
                raise
            except InputError:
                raise
            except Exception as error:
                if isinstance(error, MemoryError):
                    raise InputError(f"does not fit in this machine's memory: {error}. Make it smaller") from None
                shape = f" on an input of shape {with_n(x.shape)}" if isinstance(x, Tensor) else ""
                raise InputError(f"{component.label} failed{shape}: {describe_failure(error)}") from error
        raise Reported

    def _leaf(self, component: Component, x: Any) -> tuple[nn.Module, Any]:
        sizes = {}
        if isinstance(x, Tensor):
            sizes = inferred_sizes(component, x, self._classes, x is self._example, self._preprocessing)
        module = component.build(**sizes)
        if not isinstance(module, nn.Module):
            raise InputError(
                f"{component.label} must give an nn.Module, and gave an object of type {type(module).__name__}"
            )
        if component.key == ("model",) and self._document.data.get("step"):
            return module, None  # only the step knows how to call it
        with dry_run(module):
            return module, module(x)
