"""The `data` section, and what the data says about the task."""

import contextlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.data import opening
from trainkit.data.kinds.images.folders import ImageFolder
from trainkit.data.kinds.tables.reading import is_table, read_table
from trainkit.data.kinds.tables.table import Table
from trainkit.data.loader import Loader, with_augmentation
from trainkit.data.sources import Source
from trainkit.data.splitting import are_labels, split
from trainkit.data.transforms.base import Transform
from trainkit.errors import InputError, ShapeError, brief
from trainkit.evaluation.checks import probe
from trainkit.recipe.components import Component, Components
from trainkit.recipe.sections.settings import Data
from trainkit.recipe.text.document import Document
from trainkit.recipe.text.hints import respelling
from trainkit.recipe.text.yaml_text import Key
from trainkit.support.notices import notify

_IMAGE_KEYS = "image_mode", "skip_damaged", "cache_mb"
_TABLE_KEYS = "target", "drop", "categorical", "task", "decimal", "encoding"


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
            return max(len(self.sources["train"].classes or ()), int(targets.max()) + 1, 1)
        return targets.shape[1] if targets is not None and _are_probabilities(targets) else None

    def loader(self, part: str, seed: int) -> Loader:
        transforms = with_augmentation(self.transforms, self.augment) if part == "train" else self.transforms
        return Loader(self.sources[part], transforms, seed)


def _are_probabilities(targets: NDArray) -> bool:
    return (
        targets.ndim == 2 and targets.shape[1] > 1 and targets.min() >= 0 and np.allclose(targets.sum(1), 1, atol=1e-3)
    )


def prepare_data(
    settings: Data, seed: int, components: Components, default_transforms: Callable[[Source], list[Any]] | None = None
) -> Prepared:
    document, prepared = components.document, Prepared(dict(settings))
    sources: dict[str, Source] = {}
    for part in "train", "val":
        if isinstance(text := getattr(settings, part), str):
            with document.blaming(("data", part)):
                location = _location(text, part, document)
                prepared.filled[part] = location if isinstance(location, str) else os.path.abspath(location)
                sources[part] = _checked(_opened(location, settings, sources), sources.get("train"))
    if default_transforms is not None and "train" in sources and "transforms" not in document.data["data"]:
        settings = settings.model_copy(update={"transforms": default_transforms(sources["train"])})
    keys: dict[int, Key] = {}
    for name in "transforms", "augment":
        found = components.read_list(getattr(settings, name), ("data", name), "transform")
        prepared.filled[name] = [component.filled() for component in found]
        setattr(prepared, name, build_all(found, document))
        keys |= {id(item): component.key for item, component in zip(getattr(prepared, name), found, strict=False)}
    if "train" not in sources:
        return prepared
    prepared.sources = sources
    _settle_image_keys(prepared, settings, document)
    if isinstance(settings.val, float):
        with document.blaming(("data", "val")):
            sources["train"], sources["val"] = split(sources["train"], settings.val, seed)
    _settle_table_keys(prepared, document)
    if document.is_sound("data", "transforms") and document.is_sound("data", "augment"):
        with np.errstate(all="ignore"):
            prepared.example = _example(prepared, seed, keys, document)
        if prepared.example is not None and not np.isfinite(prepared.example.numpy()).all():
            key = "data", "transforms" if prepared.transforms else "augment"
            document.report(key, "make NaN or infinite values of the first samples; look for a division by 0")
            prepared.example = None
    return prepared


def _location(text: str, part: str, document: Document) -> str | Path:
    if text.lower() in opening.NAMES:
        return text.lower()
    path = document.path(text, ("data", part))
    if part == "val" and not os.path.exists(path) and re.fullmatch(r"[0-9.,]+ ?%?|none|no", text.lower()):
        raise InputError(f"must be a data set, or a share such as 0.1, or null; got {brief(text)}{respelling(text)}")
    return path


def _opened(location: str | Path, settings: Data, sources: dict[str, Source]) -> Source:
    if opening.is_image_folder(location) and not isinstance(sources.get("train"), Table):
        return _image_folder(location, settings, sources.get("train"))
    if "train" in sources:
        return opening.as_source_like(location, sources["train"].preprocessing)
    if not is_table(location):
        return opening.as_source(location)
    opening.check_location(location)
    drop, categorical = ([str(name) for name in names] for names in (settings.drop, settings.categorical))
    return read_table(location, settings.target, drop, categorical, settings.task, settings.decimal, settings.encoding)


def _image_folder(location: str | Path, settings: Data, train: Source | None) -> ImageFolder:
    mode = train.mode if isinstance(train, ImageFolder) else settings.image_mode
    folder = ImageFolder(location, mode=mode, skip_damaged=settings.skip_damaged, cache_mb=settings.cache_mb)
    if isinstance(train, ImageFolder):
        folder.cache = train.cache  # one budget for the run
    return folder


def _settle_image_keys(prepared: Prepared, settings: Data, document: Document) -> None:
    if not any(isinstance(source, ImageFolder) for source in prepared.sources.values()):
        for name in _IMAGE_KEYS:
            if prepared.filled.pop(name) != type(settings).model_fields[name].default:
                document.report(("data", name), "is for image folders, and the data is not one; remove it")


def _settle_table_keys(prepared: Prepared, document: Document) -> None:
    train = prepared.sources["train"]
    if isinstance(train, Table):
        prepared.filled |= {"target": train.preprocessing["target"]["name"], "task": train.preprocessing["task"]}
        notify(train.describe())
        return
    for name in _TABLE_KEYS:
        if prepared.filled.pop(name):
            document.report(("data", name), f"is for tables, and {train.name} is not one; remove it")


def _checked(source: Source, train: Source | None) -> Source:
    source.check()
    if train is not None and train.classes:
        source.number_classes(train.classes)
    elif train is not None and source.labels_are_names:
        raise InputError(f"{source.name} names its classes and {train.name} numbers them; label both in one way")
    return source


def _example(data: Prepared, seed: int, keys: dict[int, Key], document: Document) -> Tensor | None:
    """If the transforms fail, they are tried one more at a time to find the one to blame."""
    source, chain = data.sources["train"], with_augmentation(data.transforms, data.augment)
    with document.blaming(("data", "train")):
        if chain and isinstance(chain[0], Transform):
            refuse_channels_last(source.fetch(np.arange(1), (seed, 0))[0][0].shape)
        with contextlib.suppress(Exception) if chain else contextlib.nullcontext():
            return probe(Loader(source, chain, seed))[0]
        for length, transform in enumerate(chain, start=1):
            with document.blaming(keys[id(transform)]):
                Loader(source, chain[:length], seed).load(np.arange(1))
                continue
            return None
        return probe(Loader(source, chain, seed))[0]
    return None


def refuse_channels_last(shape: tuple[int, ...]) -> None:
    """`shape` is one sample's."""
    if len(shape) == 3 and shape[2] in (1, 3, 4) and min(shape[:2]) > 4:
        raise ShapeError(
            f"the images have shape {shape}, with the channels last, and trainkit takes (C, H, W); "
            "save x.transpose(0, 3, 1, 2)"
        )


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
