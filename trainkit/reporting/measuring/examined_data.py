"""This module finds the samples that a report examines: the run's validation data, or what `--data` names."""

import contextlib
from collections.abc import Iterator

import numpy as np

from trainkit.checkpoint.file import Checkpoint
from trainkit.data.sources import Arrays, Source
from trainkit.errors import InputError
from trainkit.inference.trained_model import TrainedModel
from trainkit.inference.validation_data import Role, role_of, validation_data
from trainkit.support.notices import warn

_USAGE = "trainkit report RUN --data DATA"


def refuse_run_without_data(checkpoint: Checkpoint) -> None:
    """Raise if the run does not say where its validation data is."""
    with checkpoint.interpreting():
        parts = checkpoint.metadata["run"]["data"]
        if "val" not in parts:
            raise InputError(f"the run has no validation data. Name some that it was not trained on: {_USAGE}")
        if parts["val"]["location"] is None:
            raise InputError(f"the run was started from Python, which supplied its data. Name that data: {_USAGE}")


def examined_data(checkpoint: Checkpoint, trained: TrainedModel, data: str | None) -> tuple[Source, Role]:
    """Open `data`, or else the validation data. Given all the run's samples, take only those that it set aside."""
    if data is None:
        return validation_data(checkpoint, trained, f"{_USAGE}, where DATA may be the same data's new place")
    source = trained.open(data)
    with checkpoint.interpreting():
        parts = checkpoint.metadata["run"]["data"]
        may_be_share = "val" in parts and not isinstance(parts["val"]["location"], str)
        may_be_whole = may_be_share and len(source) == parts["train"]["samples"] + parts["val"]["samples"]
        # Such a fold uses none of the later rows, so its size says nothing of the whole data's.
        is_fold_of_time = may_be_share and parts["val"].get("split", {}).keys() >= {"time", "fold"}
    for whole in _as_python_may_have_had_it(source) if may_be_whole or is_fold_of_time else ():
        with contextlib.suppress(InputError):  # the share's fingerprint differs
            return validation_data(checkpoint, trained, whole=whole)
    role = role_of(source, data, checkpoint)
    if may_be_whole and role.split == "other":
        warn(
            f"{source.name} is as large as the data that the run was split from, but the run's validation samples "
            "were not found in it. If it is that data, these scores include samples that the model was trained on."
        )
    return source, role


def _as_python_may_have_had_it(source: Source) -> Iterator[Source]:
    """Yield the source, and then with floats as targets, since a file's whole numbers are always read as integers."""
    yield source
    if isinstance(source, Arrays) and source.classes is None and getattr(source.targets, "dtype", None) == np.int64:
        for dtype in np.float32, np.float64:
            yield Arrays(source.arrays[0], source.targets.astype(dtype), name=source.name)
