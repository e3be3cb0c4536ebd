"""A `Legend` says which class each value or colour of a mask stands for. `infer_legend` finds it in training masks."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import NDArray, uint8
from trainkit.data.kinds.masks.decoding import LARGEST_GREY, MOST_VALUES, MaskFacts, code_of, name_of, rgba_of
from trainkit.errors import InputError, listing
from trainkit.support.advice import advice

IGNORED = -100  # the label that losses and metrics leave out
NOTHING_IGNORED = "none"
USUAL_THRESHOLD = 128

_VOID_VALUE, _VOID_COLOUR = 255, code_of("#e0e0c0")  # as in PASCAL VOC
_LOW_NUMBERS = 64  # classes below this are numbered, and not spread out to be seen
_MOST_SHADES = 16
_NEAR_BLACK_OR_WHITE = 32


class SmoothedMasks(InputError):
    """Masks have been blurred by resizing or by JPEG. If they are `black_and_white`, a threshold restores them."""

    black_and_white = False


@dataclass
class Legend:
    """`values` has a code for each class. Where there is a `palette`, they are places in it."""

    values: list[int]
    palette: dict[int, int] = field(default_factory=dict)
    ignored: int | None = None
    threshold: int | None = None

    @property
    def classes(self) -> list[str]:
        """These are the names of the classes."""
        return list(map(name_of, self.values))

    def stored(self) -> dict[str, Any]:
        """Return the legend as JSON, for a checkpoint."""
        return {
            "values": self.classes,
            "palette": {str(place): name_of(code) for place, code in self.palette.items()},
            "ignored": None if self.ignored is None else name_of(self.ignored),
            "threshold": self.threshold,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Legend":
        """Read what `stored` wrote, or raise a LookupError, TypeError or ValueError."""
        values = [code_of(name) for name in stored["values"]]
        palette = {code_of(place): code_of(name) for place, name in dict(stored["palette"]).items()}
        if not 2 <= len(values) <= MOST_VALUES or (palette and not set(values) <= palette.keys() <= set(range(256))):
            raise ValueError("the masks' values are out of range")
        ignored, threshold = stored["ignored"], stored["threshold"]
        return cls(values, palette, None if ignored is None else code_of(ignored), threshold and int(threshold))

    def value_of(self, pixel: int, colour: int | None) -> int:
        """Return the value that a file's pixel stands for. `colour` is its code in that file's palette, if any."""
        shown = pixel if colour is None else colour
        if not self.palette:
            return shown
        if colour is not None and self.palette.get(pixel) == colour:
            return pixel
        places = [place for place, code in self.palette.items() if code == shown]  # programs reorder palettes
        if len(places) == 1:
            return places[0]
        return shown if pixel in self.palette and colour is not None else pixel

    def labels_for(self, facts: MaskFacts) -> dict[int, int | None]:
        """Return the label of each pixel value in a file. That is None for one which is no class."""
        labels: dict[int | None, int] = {value: label for label, value in enumerate(self.values)}
        labels[self.ignored] = IGNORED
        return {pixel: labels.get(self.value_of(pixel, facts.palette.get(pixel))) for pixel in facts.counts}

    def picture(self, labels: NDArray) -> Image.Image:
        """Return a mask of labels in the form that the training masks had."""
        if max(self.values) > LARGEST_GREY:
            return Image.fromarray(_colours(self.values)[labels])
        image = Image.fromarray(np.array(self.values, uint8 if max(self.values) < 256 else np.uint16)[labels])
        if self.palette:
            colours = _colours([self.palette.get(place, 0) for place in range(256)])
            image.putpalette(colours.tobytes(), "RGBA"[: colours.shape[1]])
        return image


def _colours(codes: list[int]) -> NDArray:
    """Return a row of red, green and blue for each code, and of alpha too unless all are opaque."""
    colours = np.array([rgba_of(code) for code in codes], uint8)
    return colours[:, :3] if (colours[:, 3] == 255).all() else colours


def infer_legend(masks: Mapping[Path, MaskFacts], ignore: int | str | None, threshold: int | None) -> Legend:
    """Find the classes of training masks. `ignore` is a value or a colour, or "none", or None to infer it."""
    legend = Legend([], _shared_palette(masks), threshold=threshold)
    by_file = {path: Counter[int]() for path in masks}
    pixels = Counter[int]()
    for path, facts in masks.items():
        for pixel, count in facts.counts.items():
            by_file[path][pixel if legend.palette else facts.palette.get(pixel, pixel)] += count
        pixels.update(by_file[path])
    _refuse_smoothed(masks, pixels)
    _refuse_numbers_among_colours(by_file)
    if ignore is None:
        legend.ignored = _likely_void(by_file, sorted(pixels))
    elif ignore != NOTHING_IGNORED:
        code = code_of(str(ignore))
        legend.ignored = code if code in pixels else legend.value_of(code, None)
    legend.values = sorted(pixels.keys() - {legend.ignored})
    if len(legend.values) < 2:
        besides = f", besides the ignored {name_of(legend.ignored)}" if legend.ignored is not None else ""
        raise InputError(
            f"the masks, such as {next(iter(masks))}, need two values to tell apart, and have "
            f"{f'only {legend.classes[0]}' if legend.values else 'none'}{besides}"
        )
    return legend


def _shared_palette(masks: Mapping[Path, MaskFacts]) -> dict[int, int]:
    """Return the colour of each place that is used, if all files have palettes and these agree."""
    entries = {entry for facts in masks.values() for entry in facts.palette.items()}
    palette = dict(sorted(entries))
    return palette if len(palette) == len(entries) and all(facts.palette for facts in masks.values()) else {}


def _refuse_smoothed(masks: Mapping[Path, MaskFacts], pixels: Counter[int]) -> None:
    dark = sum(count for value, count in pixels.items() if value < _NEAR_BLACK_OR_WHITE)
    bright = [count for value, count in pixels.items() if 255 - _NEAR_BLACK_OR_WHITE < value <= 255]
    is_black_and_white = max(pixels) <= 255 and pixels.total() - dark - sum(bright) < min(dark, sum(bright))
    has_soft_edges = is_black_and_white and len(pixels) > _MOST_SHADES and len(bright) > 1
    lossy = [path for path, facts in masks.items() if facts.is_lossy]
    if not (lossy or has_soft_edges or len(pixels) > MOST_VALUES):
        return
    example = lossy[0] if lossy else max(masks, key=lambda path: len(masks[path].counts))
    setting = advice(python="a recipe's data.mask_threshold", command="data.mask_threshold", init="--mask-threshold")
    error = SmoothedMasks(
        f"masks such as {example} have blended values, as JPEG or smooth resizing leaves them, or more than "
        f"{MOST_VALUES}. Save them as PNG with one value for each class. For two classes, {setting} parts them, "
        f"usually at {USUAL_THRESHOLD}"
    )
    error.black_and_white = is_black_and_white
    raise error


def _refuse_numbers_among_colours(by_file: Mapping[Path, Counter[int]]) -> None:
    """Refuse masks of which some show a class as a colour and others as a number, since each would be a class."""
    coloured = [path for path, values in by_file.items() if max(values) > LARGEST_GREY]
    shown = {value for path in coloured for value in by_file[path]} | {0}
    for path, values in by_file.items() if coloured else ():
        if numbers := [value for value in values.keys() - shown if not _LOW_NUMBERS <= value <= 255]:
            raise InputError(
                f"{coloured[0]} has colours, and {path} numbers such as {numbers[0]}; save all masks in one way"
            )


def _likely_void(by_file: Mapping[Path, Counter[int]], values: list[int]) -> int | None:
    """Return the value that marks unlabelled pixels by custom: 255 beside numbered classes, or VOC's colour for it."""
    if len(values) < 3:
        return None
    if _VOID_COLOUR in values:
        return _VOID_COLOUR
    *others, last = values
    if last != _VOID_VALUE or others[-1] >= max(_LOW_NUMBERS, 2 * len(others)):
        return None
    if others == [0, 1] and not any(1 in own and last in own for own in by_file.values()):
        examples = (next(path for path, own in by_file.items() if value in own) for value in (1, last))
        ignore = advice(python="a recipe's data.ignore_value", command="data.ignore_value", init="--ignore-value")
        raise InputError(
            f"some masks have 1 and others 255, and none has both: {listing(examples)}. If these mean the same, save "
            f"all in one way. If not, set {ignore} to 255 or to {NOTHING_IGNORED}"
        )
    return last
