"""`ArrayKind` opens a .npz file, .npy files, or a built-in data set by its name."""

import os
from pathlib import Path
from typing import ClassVar

import numpy as np

from trainkit.data.kinds.arrays import fashion_mnist
from trainkit.data.kinds.arrays.files import read_npy, read_npz
from trainkit.data.kinds.base import TASK_KEY, DataKind, Line, Location, Preprocessing, Settings, Starter
from trainkit.data.labels import are_few_whole_numbers, count_rows, look_like_classes
from trainkit.data.sources import Arrays, Source
from trainkit.data.splitting import are_labels
from trainkit.errors import InputError, listing
from trainkit.support.notices import warn
from trainkit.support.registry import register

_BUILT_IN = {"fashion-mnist": fashion_mnist.full, "fashion-mnist-mini": fashion_mnist.mini}
BUILT_IN_NAMES = [f"{name}:{part}" for name in _BUILT_IN for part in ("train", "test")]


@register("data kind")
class ArrayKind(DataKind):
    """Arrays go to the model as they are. Only a stated task is stored, since it decides how labels are read."""

    name = "arrays"
    plural = "arrays"
    encodes_inputs = False
    keys: ClassVar = {"task": TASK_KEY}

    def recognises(self, location: Location) -> bool:
        if os.path.isdir(location) and location not in BUILT_IN_NAMES:
            return os.path.isfile(Path(location, "x.npy"))
        return location in BUILT_IN_NAMES or Path(location).suffix.lower() in (".npz", ".npy")

    def open(self, location: Location, settings: Settings) -> Source:
        return _for_task(_read(location), settings.get("task"))

    def reopen(self, location: Location, preprocessing: Preprocessing, with_targets: bool) -> Source:
        return _for_task(_read(location), preprocessing.get("task") if with_targets else None)

    def starter(self, train: Location, val: Location | None, settings: Settings) -> Starter:
        source = _read(train)
        _warn_of_row_numbers(source)
        task = settings["task"] or ("classification" if _has_labels_to_name(source) else None)
        starter = Starter(_for_task(source, task))
        if task:
            names = f"the values of y name the classes: {listing(source.classes)}" if source.classes else ""
            starter.lines.append(Line("task", task, names))
        return starter


def _read(location: Location) -> Arrays:
    if location in BUILT_IN_NAMES:
        name, part = str(location).split(":")
        return _BUILT_IN[name](part)
    path = Path(location)
    return read_npy(path) if path.is_dir() or path.suffix.lower() == ".npy" else read_npz(path)


def _for_task(source: Arrays, task: str | None) -> Arrays:
    """Prepare arrays for a stated task. To classify, each number among the labels names a class, as in a table."""
    if task is None:
        return source
    targets = source.targets
    if task == "regression" and source.labels_are_names:
        raise InputError(f"{source.name} has text in y, and the task is regression; save y as numbers")
    if task == "multilabel" and (targets is None or targets.ndim < 2 or ((targets != 0) & (targets != 1)).any()):
        raise InputError(f"the task is multilabel, so {source.name} needs y of shape (N, labels), with 0 or 1 in each")
    if task == "segmentation" and (targets is None or targets.size == len(targets)):
        raise InputError(f"the task is segmentation, so {source.name} needs masks in y, of shape (N, H, W)")
    if task == "classification" and source.classes is None and targets is not None and targets.size == len(targets):
        source.check()  # or NaN would become a class
        source._name_labels(targets.astype(np.int64) if targets.dtype == bool else targets)
    source.preprocessing = {"kind": ArrayKind.name, "task": task}
    return source


def _has_labels_to_name(source: Arrays) -> bool:
    """Say whether the targets are classes, by a table's rule or for images, and are not numbered 0, 1, 2 and on."""
    labels = source.targets
    if source.classes or not len(source) or not are_labels(labels):
        return False
    distinct = np.unique(labels)
    if len(distinct) < 2 or (distinct[0] == 0 and distinct[-1] == len(distinct) - 1):
        return False
    return are_few_whole_numbers(labels) or look_like_classes(labels, of_images=source.arrays[0].ndim == 4)


def _warn_of_row_numbers(source: Arrays) -> None:
    x = source.arrays[0]
    if x.ndim != 2 or len(x) < 2 or x.dtype == bool:
        return
    for place in np.flatnonzero(x[1] - x[0] == 1).tolist():
        if count_rows(x[:, place]):
            warn(
                f"x[:, {place}] in {source.name} counts the rows. If the samples are sorted, a model learns their "
                "order from it and fails on new ones; save x without it, unless it is a real input."
            )
