"""Finding the validation data of a finished run again."""

import contextlib
import os
from pathlib import Path
from typing import Any

from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import LAST, open_checkpoint
from trainkit.data.archives import on_disk
from trainkit.data.kinds.arrays.kind import BUILT_IN_NAMES
from trainkit.data.sources import Source
from trainkit.data.splitting import split_rows
from trainkit.errors import InputError
from trainkit.inference.trained_model import TrainedModel
from trainkit.support.notices import warn


def _latest_data(checkpoint: Checkpoint, fingerprint: str) -> dict[str, Any] | None:
    """Return what the run's last checkpoint says of the same data, which a resume may have followed to a new place."""
    with contextlib.suppress(InputError, KeyError):
        parts: dict[str, Any] = open_checkpoint(checkpoint.path.parent.parent, LAST).metadata["run"]["data"]
        if checkpoint.path.parent.name == "checkpoints" and parts["val"]["fingerprint"] == fingerprint:
            return parts
    return None


def validation_data(checkpoint: Checkpoint, trained: TrainedModel) -> Source:
    """Open the data that the run's recipe named for validation, or its share of the training data."""
    remedy = "Name the data: trainkit evaluate RUN DATA"
    with checkpoint.interpreting():
        parts = checkpoint.metadata.get("run", {}).get("data", {})
        if "val" not in parts:
            raise InputError(f"{checkpoint.path} names no validation data. {remedy}")
        fingerprint = parts["val"]["fingerprint"]
        parts = _latest_data(checkpoint, fingerprint) or parts
        location = parts["val"]["location"]
        share = location if isinstance(location, float) else None
        location = parts["train"]["location"] if share else location
    if not isinstance(location, str):
        raise InputError(f"{checkpoint.path} was started from Python, which supplied its data. {remedy}")
    if location not in BUILT_IN_NAMES and not os.path.exists(on_disk(Path(location))):
        if share:  # all of it, given as DATA, would be scored with the samples that were trained on
            remedy = "Put it back to score its validation share, or name other data: trainkit evaluate RUN DATA"
        raise InputError(f"the run's data is no longer at {location}. {remedy}")
    source = trained.open(location)
    if share:
        source = source._subset(split_rows(source, share, trained.seed)[1])
    if source.fingerprint() != fingerprint:
        if share:  # the share of other data would hold samples that were trained on
            raise InputError(f"{location} has changed since the run, so its validation share is unknown. {remedy}")
        warn(f"{location} has changed since the run.")
    return source
