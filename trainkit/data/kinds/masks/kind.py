"""`MaskKind` opens folders of images with masks, and chooses the size that `trainkit init` gives them."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

from annotated_types import Interval, MinLen

from trainkit.data.kinds.base import TASK_KEY, DataKind, Line, Location, Preprocessing, RecipeKey, Settings, Starter
from trainkit.data.kinds.images.copies import warn_of_copies
from trainkit.data.kinds.images.kind import ImageKind, stored_options
from trainkit.data.kinds.masks.decoding import LARGEST_GREY, name_of
from trainkit.data.kinds.masks.folder import KIND, MaskFolder
from trainkit.data.kinds.masks.legend import NOTHING_IGNORED, USUAL_THRESHOLD, Legend, SmoothedMasks
from trainkit.data.kinds.masks.pairs import images_and_masks_in
from trainkit.data.sources import Source
from trainkit.data.transforms import Resize
from trainkit.data.transforms.base import Size
from trainkit.errors import InputError, listing
from trainkit.support.notices import notify
from trainkit.support.registry import register

_LARGEST_KEPT_AREA, _REDUCED_AREA = 512 * 512, 256 * 256
_Value = Annotated[int, Interval(ge=0, le=LARGEST_GREY), "a mask's value"]
_Colour = Annotated[str, MinLen(1), "a colour such as '#e0e0c0' or none"]
_Threshold = Annotated[int, Interval(ge=1, le=LARGEST_GREY), "a whole number from 1 to 65,535"]


@register("data kind")
class MaskKind(DataKind):
    """A folder has images/ and masks/, whose files are matched by stem. To predict, any image files will do."""

    name, plural = KIND, "mask folders"
    encodes_inputs = False
    keys: ClassVar = ImageKind.keys | {
        "task": TASK_KEY,
        "ignore_value": RecipeKey(
            _Value | _Colour | None,
            None,
            "The masks' value or colour that is no class, or `none`. By default 255, beside numbered classes.",
        ),
        "mask_threshold": RecipeKey(
            _Threshold | None, None, "For masks with blurred edges: values from this one up count as 255, others as 0."
        ),
    }

    def recognises(self, location: Location) -> bool:
        return images_and_masks_in(Path(location)) is not None

    def stands_in_for(self, other: DataKind) -> bool:
        return isinstance(other, ImageKind)

    def open(self, location: Location, settings: Settings) -> MaskFolder:
        if settings["task"] not in (None, "segmentation"):
            raise InputError(f"{location} has images and masks, so its task is segmentation, not {settings['task']}")
        return MaskFolder(
            Path(location),
            ignore_value=settings["ignore_value"],
            threshold=settings["mask_threshold"],
            mode=settings["image_mode"],
            skip_damaged=settings["skip_damaged"],
            cache_mb=settings["cache_mb"],
        )

    def reopen(self, location: Location, preprocessing: Preprocessing, with_targets: bool) -> Source:
        if not with_targets:
            return self.open_to_predict([location], preprocessing)[0]
        if (legend := legend_of(preprocessing)) is None:
            raise InputError(f"the model was not trained on images and masks, so it cannot be scored on {location}")
        return MaskFolder(Path(location), legend, **stored_options(preprocessing))

    def open_validation(self, location: Location, settings: Settings, train: Source) -> Source:
        folder = super().open_validation(location, settings, train)
        if isinstance(folder, MaskFolder) and isinstance(train, MaskFolder):
            folder.share_cache_of(train)
        return folder

    def open_to_predict(self, locations: Sequence[Location], preprocessing: Preprocessing) -> list[Source]:
        without_masks = [(images_and_masks_in(Path(location)) or [location])[0] for location in locations]
        return ImageKind().open_to_predict(without_masks, preprocessing)

    def adapt(self, source: Source, preprocessing: Preprocessing) -> None:
        ImageKind().adapt(source, preprocessing)

    def check_stored(self, preprocessing: Preprocessing) -> None:
        Legend.from_stored(preprocessing["masks"])

    def report_choices(self, train: Source) -> Settings:
        legend = Legend.from_stored((train.preprocessing or {})["masks"])
        notify(f"The masks have {_describe(legend)}.")
        return {"task": "segmentation", "ignore_value": _ignore_setting(legend)}

    def starter(self, train: Location, val: Location | None, settings: Settings) -> Starter:
        try:
            folder = self.open(train, settings)
        except SmoothedMasks as error:
            if not error.black_and_white:
                raise
            notify(f"The masks are black and white with blended values between, so {USUAL_THRESHOLD} parts the two.")
            folder = self.open(train, settings | {"mask_threshold": USUAL_THRESHOLD})
        if val is not None:
            warn_of_copies(folder, self.open_validation(val, settings, folder))
        legend, colour = folder.legend, "grey" if folder.mode == "L" else "colour"
        lines = [Line("ignore_value", _ignore_setting(legend), "pixels with this value are neither learned nor scored")]
        if legend.threshold is not None:
            lines.append(Line("mask_threshold", legend.threshold, "values from this one up count as 255, others as 0"))
        resize = Resize(_common_size(list(folder.sizes.elements())))
        about = f"{len(folder):,} {colour} images with masks, which have {_describe(legend)}."
        return Starter(folder, about, lines, [(resize, "predicted masks are brought back to each image's own size")])


def legend_of(preprocessing: Preprocessing | None) -> Legend | None:
    """Return the legend of a model's training masks, or None if it was trained on other data."""
    return Legend.from_stored(preprocessing["masks"]) if preprocessing and preprocessing.get("kind") == KIND else None


def _describe(legend: Legend) -> str:
    ignored = "" if legend.ignored is None else f"; {name_of(legend.ignored)} is ignored"
    return f"{len(legend.values)} classes: {listing(legend.classes)}{ignored}"


def _ignore_setting(legend: Legend) -> Any:
    if legend.ignored is None:
        return NOTHING_IGNORED
    return legend.ignored if legend.ignored <= LARGEST_GREY else name_of(legend.ignored)


def _common_size(sizes: list[Size]) -> list[int]:
    """Keep the one size of images that are not large, as thin lines would suffer. Else reduce the usual size."""
    height, width = (statistics.median_low(lengths) for lengths in zip(*sizes, strict=True))
    area = _LARGEST_KEPT_AREA if len(set(sizes)) == 1 else _REDUCED_AREA
    scale = min(1, math.sqrt(area / (height * width)))
    return [max(round(length * scale), 1) for length in (height, width)]
