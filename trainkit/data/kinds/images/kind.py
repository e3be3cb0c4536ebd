"""`ImageKind` opens image folders, and chooses the size that `trainkit init` gives their images."""

import math
import os
import statistics
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Interval

from trainkit.data.kinds.base import DataKind, Line, Location, Preprocessing, RecipeKey, Settings, Starter
from trainkit.data.kinds.images.copies import warn_of_copies
from trainkit.data.kinds.images.folders import CACHE_MB, ImageFiles, ImageFolder
from trainkit.data.sources import Source
from trainkit.data.transforms import CenterCrop, Resize
from trainkit.data.transforms.base import Size
from trainkit.errors import InputError, listing
from trainkit.support.registry import register

LARGEST_SMALL_SIDE = 64
_SMALLEST_SIDE, _PHOTO_SIDE = 4, 96
_Megabytes = Annotated[int, Interval(ge=0, le=2**31 - 1), "a whole number of megabytes, 0 or more"]


@register("data kind")
class ImageKind(DataKind):
    """A folder has a subfolder of images for each class. To predict, any image files and folders will do."""

    name = "images"
    plural = "image folders"
    encodes_inputs = False
    keys: ClassVar = {
        "image_mode": RecipeKey(
            Literal["L", "RGB"] | None,
            None,
            "For image folders: grey (`L`) or `RGB`; inferred from the training images.",
        ),
        "skip_damaged": RecipeKey(bool, False, "Leave out images that cannot be read, and name them."),
        "cache_mb": RecipeKey(_Megabytes, CACHE_MB, "Memory for resized images; the rest is read each epoch."),
    }

    def recognises(self, location: Location) -> bool:
        return os.path.isdir(location)

    def stands_in_for(self, other: DataKind) -> bool:
        return other.name == "mask folder"  # to a classifier, that is a folder of images like any other

    def open(self, location: Location, settings: Settings) -> ImageFolder:
        return ImageFolder(
            location, mode=settings["image_mode"], skip_damaged=settings["skip_damaged"], cache_mb=settings["cache_mb"]
        )

    def reopen(self, location: Location, preprocessing: Preprocessing, with_targets: bool) -> Source:
        return ImageFolder(location, **stored_options(preprocessing))

    def open_validation(self, location: Location, settings: Settings, train: Source) -> Source:
        if not isinstance(train, ImageFolder):
            return self.open(location, settings)
        folder = self.open(location, settings | {"image_mode": train.mode, "cache_mb": train.cache.free_megabytes})
        folder.share_cache_of(train)
        return folder

    def open_to_predict(self, locations: Sequence[Location], preprocessing: Preprocessing) -> list[Source]:
        return [ImageFiles(locations, **stored_options(preprocessing))]

    def adapt(self, source: Source, preprocessing: Preprocessing) -> None:
        if isinstance(source, ImageFiles) and "mode" in preprocessing:
            source.read_in(preprocessing["mode"])

    def starter(self, train: Location, val: Location | None, settings: Settings) -> Starter:
        folders = [_skipping_if_needed(part) for part in (train, val) if part is not None]
        folder, *others = folders
        for other in others:
            other.number_classes(folder.classes)
            warn_of_copies(folder, other)
        colour = "grey" if folder.mode == "L" else "colour"
        about = f"{len(folder):,} {colour} images in {len(folder.classes)} classes: {listing(folder.classes)}."
        starter = Starter(folder, about)
        if any(stored_options(item.preprocessing or {})["skip_damaged"] for item in folders):
            starter.lines.append(Line("skip_damaged", True, "some files cannot be read; each run names them"))
        starter.resizing = resizing_for(folders)
        return starter


def resizing_for(parts: Sequence[ImageFiles], crops: bool = True) -> list[tuple[Any, str]]:
    """Choose a first recipe's resizing for these images, of which the first are for training."""
    size, *other_sizes = {size for item in parts for size in item.sizes}
    if other_sizes or max(size) > LARGEST_SMALL_SIDE:
        return _resizing(list(parts[0].sizes.elements()), crops)
    return [(Resize(size), "only changes new images of another size")]


def preprocessing_for_shape(shape: tuple[int, ...]) -> Preprocessing | None:
    """Say how to read image files for a model that was trained on arrays of this shape: in grey or in colour."""
    return {"kind": ImageKind.name, "mode": "L" if shape[0] == 1 else "RGB"} if len(shape) == 3 else None


def stored_options(preprocessing: Preprocessing) -> dict[str, Any]:
    """Return the arguments with which image files are read as the training set's were."""
    return {"mode": preprocessing.get("mode"), "skip_damaged": bool(preprocessing.get("skip_damaged"))}


def _skipping_if_needed(path: Location) -> ImageFolder:
    """Open a folder, and skip damaged files if it has any. Any other fault comes up again in the second try."""
    try:
        return ImageFolder(path)
    except InputError:
        return ImageFolder(path, skip_damaged=True)


def _resizing(sizes: list[Size], crops: bool) -> list[tuple[Any, str]]:
    """Choose the transforms that bring images of these sizes to one small size."""
    height, width = (statistics.median_low(lengths) for lengths in zip(*sizes, strict=True))
    note = "larger sizes show more detail and take longer"
    are_strips = max(height, width) >= 2 * min(height, width)
    all_lie_one_way = len({tall > wide for tall, wide in sizes}) == 1
    if (are_strips and all_lie_one_way) or not crops:
        scale = min(1, _PHOTO_SIDE / math.sqrt(height * width))  # a square crop would miss half of such a strip
        return [(Resize([max(round(length * scale), _SMALLEST_SIDE) for length in (height, width)]), note)]
    usual_shorter_side = statistics.median_low(map(min, sizes))
    side = max(min(usual_shorter_side, _PHOTO_SIDE), _SMALLEST_SIDE)
    shorter = side * 8 // 7 if side > LARGEST_SMALL_SIDE else side  # photos get a margin, as 256 is for a crop of 224
    return [(Resize(shorter), f"the shorter side; {note}"), (CenterCrop(side), "")]
