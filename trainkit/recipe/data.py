"""The `data` section, and what the data says about the task."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.data import opening
from trainkit.data.loader import Loader, with_augmentation
from trainkit.data.sources import Source
from trainkit.data.splitting import are_labels, split
from trainkit.errors import InputError, ShapeError
from trainkit.recipe.components import Component, Components
from trainkit.recipe.document import Document
from trainkit.recipe.settings import Data
from trainkit.training.preflight import probe


@dataclass
class Prepared:
    """Whatever has a mistake is missing."""

    filled: dict[str, Any]
    sources: dict[str, Source] = field(default_factory=dict)
    transforms: list[Any] = field(default_factory=list)
    augment: list[Any] = field(default_factory=list)
    example: Tensor | None = None  # a small batch of training inputs

    @property
    def targets(self) -> NDArray | None:
        return self.sources["train"].targets if self.sources else None

    @property
    def class_count(self) -> int | None:
        """None unless the targets are classes."""
        targets = self.targets
        if targets is not None and are_labels(targets):
            return max(len(self.sources["train"].classes or ()), int(targets.max()) + 1)
        return targets.shape[1] if targets is not None and _are_probabilities(targets) else None

    def loader(self, part: str, seed: int) -> Loader:
        transforms = with_augmentation(self.transforms, self.augment) if part == "train" else self.transforms
        return Loader(self.sources[part], transforms, seed)


def _are_probabilities(targets: NDArray) -> bool:
    return (
        targets.ndim == 2 and targets.shape[1] > 1 and targets.min() >= 0 and np.allclose(targets.sum(1), 1, atol=1e-3)
    )


def prepare_data(settings: Data, seed: int, components: Components) -> Prepared:
    document, prepared = components.document, Prepared(dict(settings))
    for name in "transforms", "augment":
        found = components.read_list(getattr(settings, name), ("data", name), "transform")
        prepared.filled[name] = [component.filled() for component in found]
        setattr(prepared, name, build_all(found, document))
    sources: dict[str, Source] = {}
    for part in "train", "val":
        if isinstance(text := getattr(settings, part), str):
            with document.blaming(("data", part)):
                location = text if text in opening.NAMES else document.path(text, ("data", part))
                prepared.filled[part] = text if text in opening.NAMES else os.path.abspath(location)
                source = opening.as_source(location)
                source.check()
                if part == "val" and "train" in sources and (classes := sources["train"].classes):
                    source.number_classes(classes)
                sources[part] = source
    if "train" not in sources:
        return prepared
    if isinstance(settings.val, float):
        with document.blaming(("data", "val")):
            sources["train"], sources["val"] = split(sources["train"], settings.val, seed)
    prepared.sources = sources
    if document.is_sound("data", "transforms") and document.is_sound("data", "augment"):
        with document.blaming(("data", "transforms") if prepared.transforms or prepared.augment else ("data", "train")):
            prepared.example = _channels_first(probe(prepared.loader("train", seed))[0])
    return prepared


def _channels_first(x: Tensor) -> Tensor:
    if x.ndim == 4 and x.shape[3] in (1, 3) and x.shape[1] > 4 and x.shape[2] > 4:
        raise ShapeError(
            f"the images have shape {x.shape[1:]}, with the channels last, and trainkit takes (C, H, W); "
            "save x.transpose(0, 3, 1, 2)"
        )
    return x


def build_all(components: list[Component], document: Document) -> list[Any]:
    built = []
    for component in components:
        with document.blaming(component.key):
            built.append(component.build())
    return built


def balanced_weights(data: Prepared, classes: int) -> list[float]:
    """samples / (classes * the class's samples), so that every class counts equally."""
    targets = data.targets
    if targets is None or not are_labels(targets):
        raise InputError("`balanced` weighs classes, so it needs one whole-number label for each sample")
    counts = np.bincount(targets[(targets >= 0) & (targets < classes)].astype(np.int64), minlength=classes)
    present = np.count_nonzero(counts)
    return [int(counts.sum()) / (present * int(count)) if count else 1.0 for count in counts]
