"""This module finds image files that are both trained and validated on."""

from pathlib import Path

import numpy as np

from trainkit.data.kinds.images.folders import ImageFiles
from trainkit.data.sources import Source, Subset
from trainkit.errors import listing
from trainkit.support.notices import warn


def warn_of_copies(train: Source, val: Source) -> None:
    """Name the validation files that have the same bytes as another file among those for training."""
    originals = dict(reversed(_digests_and_paths(train)))
    copies = [
        f"{path} is {originals[digest]}"
        for digest, path in _digests_and_paths(val)
        if digest in originals and originals[digest] != path
    ]
    if copies:
        warn(
            f"the training set has copies of {len(copies):,} of the {len(val):,} validation images, so validation "
            f"scores will look better than they are: {listing(copies, 5)}. Remove one of each pair."
        )


def _digests_and_paths(source: Source) -> list[tuple[int, Path]]:
    rows = np.arange(len(source))
    while isinstance(source, Subset):
        source, rows = source.source, source.indices[rows]
    if not isinstance(source, ImageFiles):
        return []
    return list(zip(source._digests[rows].tolist(), (source.paths[row] for row in rows.tolist()), strict=True))
