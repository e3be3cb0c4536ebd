"""A resumed run keeps the kind, columns and classes that it began with, even where a new run would infer others."""

import contextlib
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import checkpoints_in
from trainkit.data.batch_form import BatchForm
from trainkit.data.kinds import DataKind, ImageKind, MaskKind, kind_of_model
from trainkit.data.kinds.images.splits import SplitsAsClasses
from trainkit.data.kinds.tables.interpreting import NothingToLearnFrom
from trainkit.data.kinds.tables.table import Table
from trainkit.data.opening import as_location, as_source, kind_to_train_on, not_empty
from trainkit.data.sources import Source
from trainkit.data.sources.samples import named_sources_in
from trainkit.distributed import world
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import warn


def kind_as_run_did(kind: DataKind, resumed: Any) -> DataKind:
    """Return the kind that the run at `resumed` took its data for. The first release knew no masks."""
    if not (resumed and isinstance(kind, MaskKind)):
        return kind
    stored = world().from_first(lambda: _stored_facts(resumed))
    if not isinstance(kind_of_model(stored.get("preprocessing")), ImageKind):
        return kind
    warn("this run takes the folders images and masks for classes. To learn the masks, start anew with `init`.")
    return ImageKind()


def as_source_of_run(data: Any, form: BatchForm, resumed: Any) -> Source:
    """Open what a Python caller gives to train on, as the run at `resumed` did."""
    if not isinstance(data, str | os.PathLike):
        return open_as_run_did(lambda: as_source(data, form), resumed)
    location = as_location(data)
    kind = kind_as_run_did(kind_to_train_on(location), resumed)
    return open_as_run_did(lambda: not_empty(kind.open(location, kind.default_settings())), resumed)


def open_as_run_did(open_source: Callable[[], Source], resumed: Any) -> Source:
    """Open the training data as the run at `resumed` did, which is a folder, a checkpoint or None.

    The first release put the class "10" before "2", took more kinds of splits for classes, and took some row numbers
    for inputs. Call this before a share is set aside, which goes by the labels.
    """

    @functools.cache
    def stored() -> dict[str, Any]:
        return world().from_first(lambda: _stored_facts(resumed)) if resumed else {}

    try:
        train = open_source()
    except SplitsAsClasses as error:
        train = error.open_for(stored().get("classes"))
    except NothingToLearnFrom as error:
        train = error.open_for(stored().get("preprocessing"))
    if isinstance(train, Table):
        return train.following(stored().get("preprocessing"))
    by_code_point = sorted(train.classes or ())
    if train.classes and train.classes != by_code_point and stored().get("classes") == by_code_point:
        train.number_classes(by_code_point)
    by_value = [source for source in named_sources_in(train) if source.classes != sorted(source.classes or ())]
    if train.classes is None and by_value and (fingerprint := stored().get("fingerprint")):
        _number_to_match(fingerprint, train, by_value)
    return train


def validation_as_run_did(val: Source, resumed: Any) -> Source:
    """Return the validation data as the run at `resumed` read it, so that its epochs' scores stay comparable."""
    if not (resumed and isinstance(val, Table) and val.unmatched_truths):
        return val
    earlier, stored = val.without_matched_truths(), world().from_first(lambda: _stored_facts(resumed))
    if earlier.fingerprint() != stored.get("val_fingerprint") or earlier.fingerprint() == val.fingerprint():
        return val
    warn(
        f"{val.name} spells yes and no in {listing(map(brief, val.unmatched_truths))} unlike the training table, and "
        "this run validates as if they were unknown values. A new run, and `evaluate`, match them."
    )
    return earlier


def _number_to_match(fingerprint: str, train: Source, inside: list[Source]) -> None:
    """Put "10" before "2" in the sources inside `train`, if that is what gives it the stored fingerprint.

    A run on a random split stores no classes, so nothing else tells in which order it had them.
    """
    if train.fingerprint() == fingerprint:
        return
    orders = [list(source.classes or ()) for source in inside]
    for source, order in zip(inside, orders, strict=True):
        source.number_classes(sorted(order))
    if train.fingerprint() != fingerprint:
        for source, order in zip(inside, orders, strict=True):
            source.number_classes(order)


def _stored_facts(run: Any) -> dict[str, Any]:
    """Return a run's `about` and its data's fingerprints. The resume itself reports a run that won't open."""
    files = [run] if isinstance(run, Checkpoint) or not Path(run).is_dir() else checkpoints_in(Path(run))
    for file in files:
        with contextlib.suppress(InputError, OSError):
            checkpoint = file if isinstance(file, Checkpoint) else Checkpoint(Path(file))
            with checkpoint.interpreting():
                about: dict[str, Any] = checkpoint.metadata["about"]
                kind_of_model(about.get("preprocessing")).check_stored(about.get("preprocessing") or {})
                parts = {part: facts["fingerprint"] for part, facts in dict(checkpoint.metadata["run"]["data"]).items()}
                return about | {"fingerprint": parts["train"], "val_fingerprint": parts.get("val")}
    return {}
