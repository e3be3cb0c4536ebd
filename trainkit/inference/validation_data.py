"""Finding the validation data of a finished run again, and telling which of the run's data some samples are."""

import contextlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import LAST, open_checkpoint
from trainkit.core.dtypes import NDArray
from trainkit.data.archives import on_disk
from trainkit.data.kinds.arrays.kind import BUILT_IN_NAMES
from trainkit.data.kinds.tables.split_columns import with_keys
from trainkit.data.sources import Source
from trainkit.data.sources.split_rule import SplitRule
from trainkit.data.splitting import split_rows
from trainkit.errors import InputError
from trainkit.inference.trained_model import TrainedModel
from trainkit.support.notices import warn

_USAGE = "trainkit evaluate RUN DATA"


class Role(NamedTuple):
    """This says what some data was to the run."""

    split: str  # "train", "validation", "test" or "other"
    description: str


def _latest_data(checkpoint: Checkpoint, fingerprint: str) -> dict[str, Any] | None:
    """Return what the run's last checkpoint says of the same data, which a resume may have followed to a new place."""
    with contextlib.suppress(InputError, KeyError):
        parts: dict[str, Any] = open_checkpoint(checkpoint.path.parent.parent, LAST).metadata["run"]["data"]
        if checkpoint.path.parent.name == "checkpoints" and parts["val"]["fingerprint"] == fingerprint:
            return parts
    return None


def validation_data(
    checkpoint: Checkpoint, trained: TrainedModel, usage: str = _USAGE, whole: Source | None = None
) -> tuple[Source, Role]:
    """Open the data that the run's recipe named for validation, or its share of the training data.

    `usage` is the command that messages offer. `whole` is the data that the share was taken from, if it is open.
    """
    source, rows, role = _find_validation_data(checkpoint, trained, usage, whole)
    return source if rows is None else share_of(source, rows), role


def share_of(source: Source, rows: NDArray) -> Source:
    """Return some of a source's samples, with their cells if it is a table."""
    share = source._subset(rows)
    share.cells = None if source.cells is None else source.cells.only(rows)
    return share


def validation_share(checkpoint: Checkpoint, trained: TrainedModel, place: str | None = None) -> tuple[Source, NDArray]:
    """Open all the data of a run that set a share aside, and return it with the numbers of that share's samples.

    `place` is where that data is now, which may not be where the run read it.
    """
    source, rows, _ = _find_validation_data(checkpoint, trained, _USAGE, None if place is None else trained.open(place))
    if rows is None:
        raise InputError(f"{checkpoint.path} is no fold, as it set no share of its training data aside")
    return source, rows


def _find_validation_data(
    checkpoint: Checkpoint, trained: TrainedModel, usage: str, whole: Source | None
) -> tuple[Source, NDArray | None, Role]:
    remedy = f"Name the data: {usage}"
    with checkpoint.interpreting():
        parts = checkpoint.metadata.get("run", {}).get("data", {})
        if "val" not in parts:
            raise InputError(f"{checkpoint.path} names no validation data. {remedy}")
        fingerprint = parts["val"]["fingerprint"]
        parts = _latest_data(checkpoint, fingerprint) or parts
        location = parts["val"]["location"]
        rule = SplitRule.from_json(parts["val"].get("split", {}))
        share = location if isinstance(location, float) else None
        location = parts["train"]["location"] if share else location
        if whole is not None:  # a run from Python has stored the sizes of its parts, and no share
            held = parts["val"]["samples"]
            location, share = whole.name, share or held / (held + parts["train"]["samples"])
    if not isinstance(location, str):
        raise InputError(f"{checkpoint.path} was started from Python, which supplied its data. {remedy}")
    if whole is None and location not in BUILT_IN_NAMES and not os.path.exists(on_disk(Path(location))):
        if share:  # all of it, given as DATA, would be scored with the samples that were trained on
            remedy = f"Put it back to score its validation share, or name other data: {usage}"
        raise InputError(f"the run's data is no longer at {location}. {remedy}")
    source, rows = trained.open(location) if whole is None else whole, None
    if share:
        source.split = with_keys(rule, source.cells, (trained.preprocessing or {}).get("decimal") or None)
        rows = split_rows(source, share, trained.seed)[1]
    if (source if rows is None else source._subset(rows)).fingerprint() != fingerprint:
        if share:  # the share of other data would hold samples that were trained on
            raise InputError(f"{location} has changed since the run, so its validation share is unknown. {remedy}")
        warn(f"{location} has changed since the run.")
    how = f": a share of {share:g}, {rule.describe()}" if share else ""
    if rule.fold:
        how = f": {rule.describe()}"
    return source, rows, Role("validation", f"the run's validation data{how}")


def role_of(source: Source, given: Any, checkpoint: Checkpoint) -> Role:
    """Say which of the run's data this is, by its place or its contents. Warn if the model was trained on it."""
    with checkpoint.interpreting():
        run = checkpoint.metadata.get("run", {})
        parts = {"test": {"location": run.get("test")}, **run.get("data", {})}
        same = [part for part, facts in parts.items() if _is_same(source, given, facts)]
    if "train" in same:
        warn(f"the model was trained on samples of {source.name}, so these scores say little of new data.")
        return Role("train", "the run's training data")
    if "val" in same:
        return Role("validation", "the run's validation data")
    return Role("test", "the run's test data") if same else Role("other", "data that the run does not name")


def _is_same(source: Source, given: Any, facts: dict[str, Any]) -> bool:
    location = facts["location"]
    are_paths = isinstance(given, str | os.PathLike) and isinstance(location, str)
    if are_paths and os.path.realpath(given) == os.path.realpath(location):
        return True
    return facts.get("samples") == len(source) and facts["fingerprint"] == source.fingerprint()
