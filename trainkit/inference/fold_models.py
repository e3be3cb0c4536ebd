"""This module opens the models of a folder of folds, and averages their outputs."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import (
    BEST,
    FOLDS,
    PLANS,
    PathLike,
    checkpoints_in,
    fold_folder,
    kind_of_group,
    open_checkpoint,
)
from trainkit.core.dtypes import NDArray, float32
from trainkit.errors import InputError
from trainkit.history.snapshot import stored_progress
from trainkit.inference.trained_model import TrainedModel
from trainkit.support.nested import Nested, from_paths, leaves_by_path
from trainkit.tasks import Multilabel, Task
from trainkit.tasks.labelling import LabellingTask


def best_checkpoints(run: PathLike) -> list[Checkpoint]:
    """Open a run's best checkpoint, or that of each fold in a folder of folds, which must all be finished."""
    if kind_of_group(folder := Path(run)) != FOLDS:
        return [open_checkpoint(run, BEST)]
    try:
        count = int(json.loads((folder / PLANS[FOLDS]).read_bytes())["folds"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder / PLANS[FOLDS]} is damaged ({error}); name one fold's folder") from None
    checkpoints = []
    for fold in (fold_folder(folder, number) for number in range(1, max(count, 2) + 1)):
        if not _is_finished(fold):
            raise InputError(
                f"{fold} is not finished, so the folds cannot be averaged. Give their `trainkit fit` command again "
                "with --resume, or name one fold's folder"
            )
        checkpoints.append(open_checkpoint(fold, BEST))
    return checkpoints


def _is_finished(run: Path) -> bool:
    if not checkpoints_in(run):
        return False
    last = open_checkpoint(run)
    with last.interpreting():
        return stored_progress(last).is_finished(last.metadata["run"]["epochs"])


def in_own_units(trained: TrainedModel, outputs: Nested) -> Nested:
    """Undo the scale that this model's targets had in training, which differs from fold to fold."""
    by_path = leaves_by_path(outputs)
    return from_paths({path: trained.task(path, raw.shape[1:]).in_own_units(raw) for path, raw in by_path.items()})


def mean_of_folds(models: Sequence[TrainedModel], outputs: Sequence[Nested]) -> Nested:
    """Average each model's outputs, which are in the target's own units. One model's stay as they are."""
    if len(models) == 1:
        return outputs[0]
    each = [leaves_by_path(item) for item in outputs]
    shapes = [{path: rows.shape for path, rows in item.items()} for item in each]
    if any(model.classes != models[0].classes for model in models) or any(item != shapes[0] for item in shapes):
        raise InputError("the folds' models differ in their classes or outputs, so they cannot be averaged")
    tasks = {path: models[0].task(path, shape[1:]) for path, shape in shapes[0].items()}
    return from_paths({path: _mean(np.stack([item[path] for item in each]), task) for path, task in tasks.items()})


def _mean(outputs: NDArray, task: Task) -> NDArray:
    """Average over axis 0. Raw scores for classes become those whose probabilities are the mean of the folds'."""
    wide = outputs.astype(np.float64)
    if not isinstance(task, LabellingTask) or task.threshold:
        return np.asarray(wide.mean(0), np.result_type(outputs, float32))
    if isinstance(task, Multilabel) or task.evidence.output_width == 1:
        yes, no = (np.logaddexp.reduce(-np.logaddexp(0, sign * wide), 0) for sign in (-1, 1))
        return np.asarray(yes - no, float32)
    axis = -1 if task.evidence.class_axis == -1 else 2
    log_shares = wide - np.logaddexp.reduce(wide, axis, keepdims=True)
    return np.asarray(np.logaddexp.reduce(log_shares, 0) - np.log(len(wide)), float32)
