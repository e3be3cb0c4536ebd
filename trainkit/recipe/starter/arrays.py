"""A first recipe for a .npz file or a built-in data set."""

import math

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data import opening
from trainkit.data.splitting import are_labels
from trainkit.errors import InputError
from trainkit.recipe.sections.data import Prepared, refuse_channels_last
from trainkit.recipe.starter.draft import Draft, Location, validation_share
from trainkit.recipe.starter.images import add_augmentation, add_convolutional_network, add_transforms
from trainkit.recipe.starter.tables import add_dense_network
from trainkit.support.notices import notify

_FEW_CLASSES = 20


def draft_for_arrays(train: Location, val: Location | None) -> Draft:
    source = opening.as_source(train)
    source.check()
    shape, targets = source.fetch(np.arange(1), (0,))[0][0].shape, source.targets
    refuse_channels_last(shape)
    if not shape or len(source) < 2:
        raise InputError(
            f"{train} needs x of shape (N, features, ...) with N of 2 or more; save a column as x[:, None]"
        )
    if targets is not None and targets.ndim > 2:
        raise InputError(f"init has no model for targets of shape {targets.shape}; write one as docs/recipes.md shows")
    draft = Draft([], train, val or validation_share(len(source)))
    add_transforms(draft, source)
    is_image = len(shape) == 3 and min(shape[1:]) >= 4
    outputs = math.prod(shape if targets is None else targets.shape[1:])
    classes, size = Prepared({}, {"train": source}).class_count, 1.0
    if targets is None:
        task = "with no targets, so the model learns to reconstruct them"
    elif classes and (source.classes or not are_labels(targets) or _are_classes(targets, is_image)):
        task, outputs = f"in {classes} classes", classes
        labels = targets.reshape(-1) if are_labels(targets) else targets.argmax(1)
        draft.score_classes(np.bincount(labels.astype(np.int64)).tolist())
        if is_image:
            draft.monitor = "val_accuracy"
            add_augmentation(draft, shape)
    elif outputs > 1 and np.isin(targets, (0, 1)).all():
        task = f"with {outputs} yes-or-no labels each"
    else:
        task = "with quantities to predict"
        size = _score_quantities(draft, targets)
    if is_image and targets is not None:
        add_convolutional_network(draft, len(source), shape, outputs)
    else:
        add_dense_network(draft, len(source), outputs, flatten=len(shape) > 1, size=size)
        if targets is None and len(shape) > 1:
            draft.model.append(f"  - {{type: Unflatten, dim: 1, unflattened_size: {list(shape)}}}")
    draft.about.insert(0, f"{len(source):,} samples of shape {shape}, {task}.")
    notify("\n".join(draft.about))
    return draft


def _are_classes(labels: NDArray, of_images: bool) -> bool:
    """Whole numbers may be counts or prices too."""
    distinct = len(np.unique(labels))
    is_dense = labels.min() >= 0 and labels.max() <= distinct
    return bool(is_dense and (of_images or distinct <= max(_FEW_CLASSES, len(labels) // 20)))


def _score_quantities(draft: Draft, targets: NDArray) -> float:
    """Returns their root mean square."""
    draft.metrics = ["mae", "rmse", "r2"]
    draft.other.append("loss: MSELoss  # for classes, number them from 0 and run init again")
    values = targets.astype(np.float64)
    if not 0.1 <= (size := math.sqrt(np.square(values).mean())) <= 10:
        draft.about.append(
            f"Warning: the targets' typical size is {size:.3g}, and a network learns best near 1. "
            "Scale y, or give the data as a CSV table, whose target is scaled for you."
        )
    return size
