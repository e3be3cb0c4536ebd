"""This module finds image files that are both trained on and scored."""

import contextlib
from pathlib import Path

import numpy as np
import xxhash

from trainkit.data.image_decoding import image_suffixes
from trainkit.data.kinds.images.folders import ImageFiles
from trainkit.data.kinds.images.search import files_under
from trainkit.data.sources import Samples, Source, Subset
from trainkit.errors import listing
from trainkit.support.notices import warn


def warn_of_copies(train: Source, val: Source) -> None:
    """Name the validation files that have the same bytes as another file among those for training."""
    originals = dict(reversed(_digests_and_paths(train)))
    copies = {
        path: originals[digest] for digest, path in _digests_and_paths(val) if originals.get(digest, path) != path
    }
    _warn(copies, f"the {len(val):,} validation images")


def warn_of_copied_files(train: Path, unopened: Path) -> None:
    """Do the same for a split that no run opens, such as a test set beside the validation set. Nothing is decoded."""
    originals = dict(reversed(_digests_under(train)))
    copies = {path: originals[digest] for digest, path in _digests_under(unopened) if digest in originals}
    _warn(copies, f"the images in {unopened}")


def _digests_under(folder: Path) -> list[tuple[int, Path]]:
    found = []
    for path in files_under(folder):
        if path.suffix.lower() in image_suffixes() and path.is_file():
            with contextlib.suppress(OSError):  # opening the folder names the files that cannot be read
                found.append((xxhash.xxh3_64_intdigest(path.read_bytes()), path))
    return found


def _warn(copies: dict[Path, Path], owner: str) -> None:
    if copies:
        pairs = listing((f"{copy} is {original}" for copy, original in copies.items()), 5)
        warn(
            f"the training set has copies of {len(copies):,} of {owner}, so their scores will look better than they "
            f"are: {pairs}. Remove one of each pair."
        )


def _digests_and_paths(source: Source) -> list[tuple[int, Path]]:
    rows = np.arange(len(source))
    while isinstance(source, Subset):
        rows, source = source.indices[rows], source.source
    if isinstance(source, Samples):  # `datasets.ImageFolder` keeps the files that it found
        files = getattr(source._dataset, "_files", None)
        source = files if isinstance(files, ImageFiles) and len(files) == len(source) else source
    if not isinstance(source, ImageFiles):
        return []
    return list(zip(source._digests[rows].tolist(), (source.paths[row] for row in rows.tolist()), strict=True))
