"""A resumed run keeps its classes and their order, even where a new run would read the data in another way."""

import contextlib
from collections.abc import Callable
from typing import Any

from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import open_checkpoint
from trainkit.data.kinds.images.splits import SplitsAsClasses
from trainkit.data.sources import Source
from trainkit.distributed import world
from trainkit.errors import InputError


def open_with_stored_classes(open_source: Callable[[], Source], resumed: Any) -> Source:
    """Open the training data with the classes of the run at `resumed`, which is a folder, a checkpoint or None.

    The first release put the class "10" before "2", and took more kinds of splits for classes. Call this before a
    share is set aside, which goes by the labels.
    """

    def stored_classes() -> list[str] | None:
        return world().from_first(lambda: _stored_classes(resumed)) if resumed else None

    try:
        train = open_source()
    except SplitsAsClasses as error:
        train = error.open_for(stored_classes())
    by_code_point = sorted(train.classes or ())
    if train.classes and train.classes != by_code_point and stored_classes() == by_code_point:
        train.number_classes(by_code_point)
    return train


def _stored_classes(place: Any) -> list[str] | None:
    with contextlib.suppress(InputError):  # there is no run yet, or else the resume itself will say what is wrong
        checkpoint = place if isinstance(place, Checkpoint) else open_checkpoint(place)
        with checkpoint.interpreting():
            return checkpoint.metadata["about"]["classes"]
    return None
