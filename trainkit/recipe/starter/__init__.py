"""This package is `trainkit init`, which writes a first recipe for some data. docs/commands.md lists its rules.

The data's kind gives the `data` section, its task gives the outputs and metrics, and its shape picks the network.
"""

import math
from pathlib import Path

import numpy as np

from trainkit.data.kinds import DataKind, ImageKind, MaskKind, all_kinds
from trainkit.data.kinds.base import Settings, Starter
from trainkit.data.kinds.images.folders import ImageFiles
from trainkit.data.kinds.masks.folder import MaskFolder
from trainkit.data.kinds.tables.text.table import holds_text
from trainkit.data.opening import kind_to_train_on
from trainkit.data.transforms.base import refuse_channels_last
from trainkit.errors import InputError
from trainkit.recipe.starter.draft import Draft, as_yaml, with_comment
from trainkit.recipe.starter.held_out import add_held_out, usual_share
from trainkit.recipe.starter.locations import can_validate_on, find_data
from trainkit.recipe.starter.mirroring import may_be_mirrored
from trainkit.recipe.starter.networks import add_convolutional_network, add_dense_network, add_table_ensemble
from trainkit.recipe.starter.pretrained import recommend_pretrained, use_pretrained
from trainkit.recipe.starter.segmentation import add_unet
from trainkit.recipe.starter.small_images import add_shifts_and_mirroring, add_whitened_network, suits_whitened_network
from trainkit.recipe.starter.text import add_text_model
from trainkit.recipe.starter.transforms import add_augmentation, add_transforms, resized
from trainkit.support.notices import notify
from trainkit.tasks import Classification, Evidence, Multilabel, Regression, Task, infer_task

_IMBALANCE = 3  # the commonest class's samples over the rarest one's


def starter_recipe(
    data: str, destination: Path, options: Settings, pretrained: bool = False, test: str | None = None
) -> str:
    """Return the text of a recipe to be saved at `destination`. `options` are data keys, or None if not given."""
    train, val, column_of_images = find_data(data, options)
    options = options if column_of_images is None else options | {"image": column_of_images}
    kind = kind_to_train_on(train, lists_images=column_of_images is not None)
    starter = kind.starter(train, val, _settings(kind, options, data))
    source = starter.source
    source.check()
    if isinstance(val, Path) and not isinstance(kind, ImageKind | MaskKind) and not can_validate_on(val, kind, source):
        val = None
    draft = Draft([], train, val or usual_share(source), reads_image_files=isinstance(source, ImageFiles))
    draft.data = [with_comment(key and f"{key}: {as_yaml(value)}", comment) for key, value, comment in starter.lines]
    add_held_out(draft, source, options.get("split"), test)
    shape = source._first_input().shape
    if not shape or len(source) < 2:
        raise InputError(
            f"{train} needs x of shape (N, features, ...) with N of 2 or more; save a column as x[:, None]"
        )
    if source.targets is not None and source.targets.ndim > 2:
        raise InputError(f"init has no model for targets of shape {source.targets.shape}; see docs/recipes.md")
    if not kind.encodes_inputs:
        if not starter.resizing:
            refuse_channels_last(shape)
        shape = add_transforms(draft, starter)
    if isinstance(source, MaskFolder):
        draft.about.append(str(starter.about))
        add_unet(draft, source, shape)
        return _finished(draft, destination, pretrained)
    stated = Regression.name if source.targets is None else (source.preprocessing or {}).get("task")
    task = infer_task(Evidence(source.targets, source.classes, source.preprocessing, shape, stated=stated))
    draft.about.append(starter.about or f"{len(source):,} samples of shape {shape}, {task.describe()}.")
    _add_model_and_scores(draft, task, starter, pretrained)
    if holds_text(source.preprocessing):
        add_text_model(draft, source, pretrained)
        return _finished(draft, destination, pretrained=False)  # the rest of that option is for images
    return _finished(draft, destination, pretrained)


def _finished(draft: Draft, destination: Path, pretrained: bool) -> str:
    if not pretrained:
        recommend_pretrained(draft)
    for sentence in draft.about:
        notify(sentence)
    if pretrained:
        use_pretrained(draft)
    return draft.text(destination.parent)


def _settings(kind: DataKind, options: Settings, data: str) -> Settings:
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - kind.keys.keys() - {"split"}:  # any kind takes its seed
        owner = next(other for other in all_kinds() if name in other.keys)
        raise InputError(
            f"--{name.replace('_', '-')} is for {owner.plural}, and {data} is not a {owner.name}; leave it out"
        )
    return kind.default_settings() | given


def _add_model_and_scores(draft: Draft, task: Task, starter: Starter, pretrained: bool) -> None:
    samples = len(starter.source)
    shape, targets, target_size = task.evidence.input_shape, task.evidence.targets, 1.0
    is_image = len(shape) == 3 and min(shape[1:]) >= 4 and targets is not None
    draft.metrics = list(task.report_metrics())
    if isinstance(task, Classification):
        counts = [count for count in task.samples_by_class() if count]
        _add_scores_for_classes(draft, counts)
        if is_image:
            draft.monitor = "val_accuracy"
            if not pretrained and suits_whitened_network(samples, shape, len(counts)):
                # Smoothing would give a rare class more of its targets from other classes' images than from its own.
                add_whitened_network(draft, task.outputs_needed(), smooths_labels=not _has_rare_classes(counts))
                add_shifts_and_mirroring(draft, shape, may_be_mirrored(resized(starter), task.sample_labels()))
                return
            add_augmentation(draft, shape)
    elif isinstance(task, Multilabel) and is_image and draft.reads_image_files:
        add_augmentation(draft, shape)
    elif isinstance(task, Regression) and targets is not None and "target" not in (task.evidence.preprocessing or {}):
        target_size = _add_loss_for_quantities(draft, np.asarray(targets, np.float64))
    if holds_text(task.evidence.preprocessing):
        return  # its model depends on --pretrained
    if is_image:
        add_convolutional_network(draft, samples, shape, task.outputs_needed())
        return
    if (table := task.evidence.preprocessing or {}).get("features") == "rich":
        add_table_ensemble(draft, samples, len(table["columns"]), has_classes=not isinstance(task, Regression))
        return
    add_dense_network(draft, samples, task.outputs_needed(), flatten=len(shape) > 1, size=target_size)
    if targets is None and len(shape) > 1:
        draft.model.append(f"  - {{type: Unflatten, dim: 1, unflattened_size: {list(shape)}}}")


def _add_scores_for_classes(draft: Draft, counts: list[int]) -> None:
    if len(counts) < 2:
        raise InputError(f"{draft.train} has one class only, so there is nothing to tell apart; it needs two")
    if _has_rare_classes(counts):
        draft.metrics.append("balanced_accuracy")
        draft.other.append("# loss: {weight: balanced}  # some classes are rare: this makes all count equally")


def _has_rare_classes(counts: list[int]) -> bool:
    return max(counts) >= _IMBALANCE * min(counts)


def _add_loss_for_quantities(draft: Draft, targets: np.ndarray) -> float:
    """Name the loss, since whole numbers could pass for classes. Return the targets' root mean square."""
    draft.other.append("loss: MSELoss  # for classes, run init again with --task classification")
    if not 0.1 <= (size := math.sqrt(np.square(targets).mean())) <= 10:
        draft.about.append(
            f"Warning: the targets' typical size is {size:.3g}, and a network learns best near 1. "
            "Scale y, or give the data as a CSV table, whose target is scaled for you."
        )
    return size
