"""This module finds the folders `images/` and `masks/`, and the mask of each image in them."""

import os
import unicodedata
from pathlib import Path

from trainkit.data.image_decoding import image_suffixes
from trainkit.data.kinds.images.search import entries, files_under
from trainkit.data.kinds.images.splits import splits_among
from trainkit.errors import InputError, listing
from trainkit.support.notices import notify, warn

_ENDINGS = "", "_mask", "_segmentation", "_seg", "_gt", "_label"  # that a mask's stem may add to its image's


def images_and_masks_in(folder: Path) -> tuple[Path, Path] | None:
    """Return the subfolders named images and masks, in any letter case, or None unless the folder has both."""
    try:
        named = {entry.name.lower(): entry for entry in entries(folder) if entry.name.lower() in ("images", "masks")}
    except InputError:  # it is no folder that can be read
        return None
    return (named["images"], named["masks"]) if len(named) == 2 and all(map(os.path.isdir, named.values())) else None


def pair_up(images: Path, masks: Path) -> tuple[dict[Path, Path], list[str]]:
    """Return the mask of each image, and a line for each file that has no partner or several."""
    problems: list[str] = []
    by_stem, unused = _by_stem(images, problems), _by_stem(masks, problems)
    if any(splits_among([entry for entry in entries(images) if entry.is_dir()])[1]):
        warn(
            f"{images} has subfolders that are named like splits, and all are read as one data set. To keep them "
            "apart, give each split an images/ and a masks/ of its own, as in train/images."
        )
    pairs: dict[Path, Path] = {}
    for ending in _ENDINGS:
        pairs |= {
            image: unused.pop(stem + ending)
            for stem, image in by_stem.items()
            if image not in pairs and stem + ending in unused
        }
    problems += [f"{image} has no mask" for image in by_stem.values() if image not in pairs]
    problems += [f"{mask} has no image" for mask in unused.values()]
    return {image: pairs[image] for image in by_stem.values() if image in pairs}, problems


def _by_stem(folder: Path, problems: list[str]) -> dict[str, Path]:
    found, others = dict[str, Path](), []
    for path in files_under(folder):
        stem = unicodedata.normalize("NFC", path.relative_to(folder).with_suffix("").as_posix())
        if path.suffix.lower() not in image_suffixes():
            others.append(path)
        elif found.setdefault(stem, path) != path:
            problems.append(f"{path} has the same stem as {found[stem].name}")
    if others:
        notify(f"Left out of {folder}, as they are not images: {listing(others, 3)}")
    return found
