"""This module reads a recipe's `data` section: it opens the data and builds its transforms."""

import contextlib
import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.checkpoint.file import Checkpoint
from trainkit.core.tensor import Tensor
from trainkit.data import opening
from trainkit.data.archives import is_archive
from trainkit.data.kinds import DataKind, all_kinds
from trainkit.data.kinds.arrays.kind import BUILT_IN_NAMES
from trainkit.data.loader import Loader
from trainkit.data.sources import Source
from trainkit.data.sources.class_numbers import take_names_as_labels
from trainkit.data.splitting import split
from trainkit.data.transforms import Compose, RandomApply, RandomChoice, RandomOrder, Transform
from trainkit.data.transforms.applying import with_augmentation
from trainkit.data.transforms.base import refuse_channels_last
from trainkit.errors import InputError, brief
from trainkit.history.stored_reading import kind_as_run_did, open_as_run_did, validation_as_run_did
from trainkit.recipe.components import Component, Components
from trainkit.recipe.sections.held_out import apply_split_rule, check_test_data
from trainkit.recipe.sections.settings import Data
from trainkit.recipe.text.document import Document
from trainkit.recipe.text.hints import respelling
from trainkit.recipe.text.yaml_text import Key
from trainkit.support.web import hub
from trainkit.tasks.base import count_classes


@dataclass
class RecipeData:
    """This holds the recipe's open data. A part is empty or None if its settings had a mistake."""

    filled: dict[str, Any]  # the section, with every default written out
    sources: dict[str, Source] = field(default_factory=dict)  # "train", and perhaps "val"
    transforms: list[Any] = field(default_factory=list)
    augment: list[Any] = field(default_factory=list)
    example: Tensor | None = None  # a small batch of training inputs
    test: Source | None = None  # only to be checked; the run never gets it
    classes_in_all_folds: int = 0  # one fold's training part may lack the last of them

    @property
    def class_count(self) -> int | None:
        """This is the number of classes, or None if the targets are not classes."""
        train = self.sources.get("train")
        count = None if train is None else count_classes(train.targets, train.classes)
        return count and max(count, self.classes_in_all_folds)

    def loader(self, part: str, seed: int) -> Loader:
        """Return the loader of "train" or "val"."""
        transforms = with_augmentation(self.transforms, self.augment) if part == "train" else self.transforms
        return Loader(self.sources[part], transforms, seed)


def read_data(
    settings: Data,
    seed: int,
    components: Components,
    default_transforms: Callable[[Source], list[Any]] | None = None,
    resumed: Checkpoint | Path | None = None,
) -> RecipeData:
    """Open the data and try its transforms. `default_transforms` gives those for a recipe that has none."""
    document, data = components.document, RecipeData(dict(settings))
    kinds = _open_sources(data, document, resumed)
    if default_transforms is not None and data.sources and "transforms" not in document.data["data"]:
        data.filled["transforms"] = default_transforms(data.sources["train"])
    keys: dict[int, Key] = {}  # where the recipe has each transform
    data.transforms, data.filled["transforms"] = _read_transforms(
        data.filled["transforms"], ("data", "transforms"), components, keys
    )
    data.augment, data.filled["augment"] = _read_transforms(settings.augment, ("data", "augment"), components, keys)
    if not data.sources:
        return data
    if document.is_sound("data", "val"):
        with document.blaming(("data", "split")):
            apply_split_rule(data.sources["train"], data.filled)
    if (whole := data.sources["train"]).split is not None and whole.split.folds:
        data.classes_in_all_folds = count_classes(whole.targets, whole.classes) or 0
    if isinstance(settings.val, float):
        with document.blaming(("data", "val")):
            data.sources["train"], data.sources["val"] = split(data.sources["train"], settings.val, seed)
    if settings.test is not None:
        with document.blaming(("data", "test")):
            data.test = _open_test(data, document)
    _drop_keys_of_other_kinds(data, kinds, document)
    data.filled |= kinds[0].report_choices(data.sources["train"])
    if document.is_sound("data", "transforms") and document.is_sound("data", "augment"):
        with np.errstate(all="ignore"):
            data.example = _example(data, seed, keys, document)
        if data.example is not None and not np.isfinite(data.example.numpy()).all():
            key = "data", "transforms" if data.transforms else "augment"
            document.report(key, "make NaN or infinite values of the first samples; look for a division by 0")
            data.example = None
    return data


def proofread_data(settings: Data, components: Components) -> None:
    """Report wrong transforms and missing files, without opening the data."""
    for name in "transforms", "augment":
        _read_transforms(getattr(settings, name), ("data", name), components, {})
    for part in "train", "val", "test":
        if isinstance(text := getattr(settings, part), str):
            with components.document.blaming(("data", part)):
                path = _location(text, part, components.document)
                if isinstance(path, Path) and not any(map(is_archive, (path, *path.parents))):  # those are slow to open
                    opening.as_location(path)


def _open_sources(data: RecipeData, document: Document, resumed: Checkpoint | Path | None) -> list[DataKind]:
    """Open `train` and `val` into `data.sources`, and return their kinds. If `train` has a mistake, neither is kept."""
    kinds, train = [], None
    for part in ("train", "val"):
        if not isinstance(text := data.filled[part], str):
            continue
        with document.blaming(("data", part)):
            given = _location(text, part, document)
            data.filled[part] = given if isinstance(given, str) else os.path.abspath(given)
            location = opening.as_location(given)
            if train is None:
                kind = opening.kind_to_train_on(location, lists_images=data.filled["image"] is not None)
                kind = kind_as_run_did(kind, resumed)
            else:
                kind = opening.kind_for_model(location, train.preprocessing)
            if (tokenizer := data.filled["tokenizer"]) and not hub.is_on_hub(tokenizer):
                data.filled["tokenizer"] = os.path.abspath(document.path(tokenizer, ("data", "tokenizer")))
            own = {name: data.filled[name] for name in kind.keys}
            if root := own.get("image_root"):  # a path from the table's folder, or from the recipe's
                own["image_root"] = [root, document.path(root, ("data", "image_root"))]
            if train is None:
                source = open_as_run_did(functools.partial(kind.open, location, own), resumed)
            else:
                source = validation_as_run_did(kind.open_validation(location, own, train), resumed)
            _check(opening.not_empty(source), train)
            train = source if part == "train" else train
            if train is not None:
                data.sources[part] = source
                kinds.append(kind)
    return kinds


def _open_test(data: RecipeData, document: Document) -> Source:
    """Open the test data as `evaluate` will, so that its mistakes show before the run and not after it."""
    given, train = _location(data.filled["test"], "test", document), data.sources["train"]
    data.filled["test"] = given if isinstance(given, str) else os.path.abspath(given)
    test = opening.as_source_like(given, train.preprocessing)
    _check(test, train)
    if test.targets is None and train.targets is not None:
        raise InputError(f"{test.name} has no targets to score; leave it out, and use `trainkit predict` on it")
    check_test_data(test, data.filled, data.sources.get("val", train).set_aside_by)
    return test


def _location(text: str, part: str, document: Document) -> str | Path:
    if text.lower() in BUILT_IN_NAMES:
        return text.lower()
    path = document.path(text, ("data", part))
    if part == "val" and not os.path.exists(path) and re.fullmatch(r"[0-9.,]+ ?%?|none|no", text.lower()):
        raise InputError(f"must be a data set, or a share such as 0.1, or null; got {brief(text)}{respelling(text)}")
    return path


def _check(source: Source, train: Source | None) -> None:
    """Check a source, and number its classes as the training set does."""
    source.check()
    if train is None:
        return
    if train.classes:
        source.number_classes(train.classes)
    elif source.labels_are_names and not take_names_as_labels(source, count_classes(train.targets, None) or 0):
        raise InputError(f"{source.name} names its classes and {train.name} numbers them; label both in one way")


def _drop_keys_of_other_kinds(data: RecipeData, kinds: list[DataKind], document: Document) -> None:
    in_use = {name for kind in kinds for name in kind.keys} | {"split"}  # any kind takes its seed
    for kind in all_kinds():
        for name, default in kind.default_settings().items():
            if name not in in_use and data.filled.pop(name, default) != default:
                problem = f"is for {kind.plural}, and {data.sources['train'].name} is not one; remove it"
                document.report(("data", name), problem)


def _read_transforms(
    given: list[Any], key: Key, components: Components, keys: dict[int, Key]
) -> tuple[list[Any], list[Any]]:
    """Return the transforms, and their section filled in. Each one's place in the recipe is noted in `keys`."""
    built, filled = [], []
    for component in components.read_list(given, key, "transform"):
        filled.append(component.filled())
        if component.target in (Compose, RandomApply, RandomChoice, RandomOrder):
            inner = component.arguments["transforms"]
            inner, filled[-1]["transforms"] = _read_transforms(
                inner if isinstance(inner, list) else [inner], (*component.key, "transforms"), components, keys
            )
            component = replace(component, arguments=component.arguments | {"transforms": inner})
        for transform in build_all([component], components.document):
            built.append(transform)
            keys[id(transform)] = component.key
    return built, filled


def _example(data: RecipeData, seed: int, keys: dict[int, Key], document: Document) -> Tensor | None:
    """Return a small batch of inputs. If the transforms fail, they are added one at a time to find the one to blame."""
    source, chain = data.sources["train"], with_augmentation(data.transforms, data.augment)
    with document.blaming(("data", "train")):
        if chain and isinstance(chain[0], Transform):
            refuse_channels_last(source._first_input().shape)
        with contextlib.suppress(Exception) if chain else contextlib.nullcontext():
            return Loader(source, chain, seed).probe().inputs
        for length, transform in enumerate(chain, start=1):
            with document.blaming(keys[id(transform)]):
                Loader(source, chain[:length], seed).load(np.arange(1))
            if not document.is_sound(*keys[id(transform)]):
                return None
        return (
            Loader(source, chain, seed).probe().inputs
        )  # each sample gets through, so it is their stacking that fails
    return None


def build_all(components: list[Component], document: Document) -> list[Any]:
    """Build the components, and report and leave out those that fail."""
    built = []
    for component in components:
        with document.blaming(component.key):
            built.append(component.build())
    return built
