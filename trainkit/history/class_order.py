"""A resumed run keeps the order that its classes had, even where a new run would sort them in another way."""

import contextlib
from pathlib import Path
from typing import Any

from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import open_checkpoint
from trainkit.data.sources import Source
from trainkit.distributed import world
from trainkit.errors import InputError


def keep_stored_class_order(train: Source, resume: Any, out: Path | None) -> None:
    """Number the classes as the run that is resumed did. `resume` and `out` are as `Trainer` takes them.

    The first release put the class "10" before "2". Call this before a share is set aside, which goes by the labels.
    """
    place = out if resume is True else resume
    by_code_point = sorted(train.classes or ())
    if not place or not train.classes or train.classes == by_code_point:
        return
    if world().from_first(lambda: _stored_classes(place)) == by_code_point:
        train.number_classes(by_code_point)


def _stored_classes(place: Any) -> list[str] | None:
    with contextlib.suppress(InputError):  # there is no run yet, or else the resume itself will say what is wrong
        checkpoint = place if isinstance(place, Checkpoint) else open_checkpoint(place)
        with checkpoint.interpreting():
            return checkpoint.metadata["about"]["classes"]
    return None
