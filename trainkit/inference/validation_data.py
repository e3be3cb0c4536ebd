"""Scoring a checkpoint, by default on the validation data that its recipe named."""

import contextlib
import os
from typing import Any

from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import LAST, open_checkpoint
from trainkit.data.kinds.tables.table import Table
from trainkit.data.opening import NAMES, as_source_like
from trainkit.data.sources import Source, Subset
from trainkit.data.splitting import split_rows
from trainkit.errors import InputError
from trainkit.inference.assessment import Assessment, assess_on
from trainkit.inference.trained_model import Trained
from trainkit.support.notices import warn


def assess(checkpoint: Checkpoint, data: Any = None, trust_code: bool = False) -> Assessment:
    trained = Trained(checkpoint, trust_code, with_loss=True)
    source = _validation_data(checkpoint, trained) if data is None else _opened(data, trained)
    return assess_on(trained, source)


def _opened(data: Any, trained: Trained) -> Source:
    source = as_source_like(data, trained.preprocessing)
    if trained.classes:
        source.number_classes(trained.classes)
    return source


def _latest_data(checkpoint: Checkpoint, fingerprint: str) -> dict[str, Any] | None:
    """A resume may have followed the data to a new place since this checkpoint was written."""
    with contextlib.suppress(InputError, KeyError):
        parts: dict[str, Any] = open_checkpoint(checkpoint.path.parent.parent, LAST).metadata["run"]["data"]
        if checkpoint.path.parent.name == "checkpoints" and parts["val"]["fingerprint"] == fingerprint:
            return parts
    return None


def _validation_data(checkpoint: Checkpoint, trained: Trained) -> Source:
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
    if location not in NAMES and not os.path.exists(location):
        if share:  # all of it, given as DATA, would be scored with the samples that were trained on
            remedy = "Put it back to score its validation share, or name other data: trainkit evaluate RUN DATA"
        raise InputError(f"the run's data is no longer at {location}. {remedy}")
    source = _opened(location, trained)
    if share:
        held = split_rows(source, share, trained.seed)[1]
        source = source.part(held, source.preprocessing) if isinstance(source, Table) else Subset(source, held)
    if source.fingerprint() != fingerprint:
        if share:  # the share of other data would hold samples that were trained on
            raise InputError(f"{location} has changed since the run, so its validation share is unknown. {remedy}")
        warn(f"{location} has changed since the run.")
    return source
