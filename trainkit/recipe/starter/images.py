"""A first recipe for images: a small convolutional network, trained from scratch."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainkit import data
from trainkit.data.kinds.images.folders import ImageFolder
from trainkit.data.loader import Loader, pieces
from trainkit.data.sources import Source
from trainkit.errors import InputError, listing
from trainkit.recipe.starter.draft import Draft, Images, Location, validation_share
from trainkit.support.notices import notify

_LARGEST_SMALL_SIDE = 64
_SMALLEST_SIDE, _PHOTO_SIDE = 4, 96
_SAMPLES_FOR_STATISTICS = 512
_SAMPLES_TO_SEE = 60_000


def draft_for_folder(train: Path, val: Location | None) -> Draft:
    folder, has_damaged = _opened(train)
    sizes = set(folder.sizes)
    if val is not None:
        other, other_has_damaged = _opened(val)
        other.number_classes(folder.classes)
        sizes, has_damaged = sizes | set(other.sizes), has_damaged or other_has_damaged
    colour = "grey" if folder.mode == "L" else "colour"
    about = f"{len(folder):,} {colour} images in {len(folder.classes)} classes: {listing(folder.classes)}."
    notify(about)
    draft = Draft([about], train, val or validation_share(len(folder)), monitor="val_accuracy")
    if has_damaged:
        draft.data.append("skip_damaged: true  # some files cannot be read; each run names them")
    draft.score_classes(np.bincount(folder.targets).tolist())
    fit_as_they_are = len(sizes) == 1 and max(map(max, sizes)) <= _LARGEST_SMALL_SIDE
    resizing = _keeping(*sizes) if fit_as_they_are else _resizing(list(folder.sizes.elements()))
    shape = add_transforms(draft, folder, *resizing)
    add_augmentation(draft, shape)
    add_convolutional_network(draft, len(folder), shape, len(folder.classes))
    return draft


def _opened(path: Location) -> tuple[ImageFolder, bool]:
    """Also whether damaged files had to be skipped. Any other fault comes up again in the second try."""
    try:
        return ImageFolder(path), False
    except InputError:
        return ImageFolder(path, skip_damaged=True), True


def _keeping(size: tuple[int, int]) -> tuple[list[Any], list[str]]:
    return [data.Resize(size)], [f"{{type: Resize, size: {list(size)}}}  # only changes new images of another size"]


def _resizing(sizes: list[tuple[int, int]]) -> tuple[list[Any], list[str]]:
    """As objects and as YAML."""
    height, width = (statistics.median_low(lengths) for lengths in zip(*sizes, strict=True))
    note = "larger sizes show more detail and take longer"
    if max(height, width) >= 2 * min(height, width) and len({tall > wide for tall, wide in sizes}) == 1:
        scale = min(1, _PHOTO_SIDE / math.sqrt(height * width))  # a square crop would miss half of such a strip
        size = [max(round(length * scale), _SMALLEST_SIDE) for length in (height, width)]
        return [data.Resize(size)], [f"{{type: Resize, size: {size}}}  # {note}"]
    side = max(min(statistics.median_low(map(min, sizes)), _PHOTO_SIDE), _SMALLEST_SIDE)
    shorter = side * 8 // 7 if side > _LARGEST_SMALL_SIDE else side
    lines = [f"{{type: Resize, size: {shorter}}}  # the shorter side; {note}", f"{{type: CenterCrop, size: {side}}}"]
    return [data.Resize(shorter), data.CenterCrop(side)], lines


def add_transforms(
    draft: Draft, source: Source, steps: Sequence[Any] = (), lines: Sequence[str] = ()
) -> tuple[int, ...]:
    """`steps` and `lines` are the resizing, as objects and as YAML. Returns one sample's shape after it."""
    loader = Loader(source, steps, 0)
    chosen = np.sort(loader.order(0, shuffle=True)[:_SAMPLES_FOR_STATISTICS])
    x = np.concatenate([loader.load(indices)[0].numpy() for indices in pieces(chosen, 32)])
    axes = (0, *range(2, x.ndim))
    mean, std = x.mean(axes, np.float64), x.std(axes, np.float64)
    std = np.where(std > 1e-6 * np.abs(mean), std, 1)
    places = np.maximum(2 - np.floor(np.log10(std)).astype(int), 0).tolist()  # three digits of the spread
    means, stds = (
        [round(value, digits) for value, digits in zip(row.tolist(), places, strict=True)] for row in (mean, std)
    )
    lines = [*lines, f"{{type: Normalize, mean: {means}, std: {stds}}}"]
    draft.data += ["transforms:  # for every input; stored with the model", *(f"  - {line}" for line in lines)]
    return tuple(x.shape[1:])


def add_augmentation(draft: Draft, shape: tuple[int, ...]) -> None:
    height, width = shape[1:]
    size = height if height == width else [height, width]
    if height == width > _LARGEST_SMALL_SIDE:
        lines = [
            f"- {{type: RandomResizedCrop, size: {size}, scale: [0.5, 1.0]}}",
            "- RandomHorizontalFlip  # remove it if a mirror image may be of another class, as with text",
        ]
    elif padding := min(height, width) // 16:
        lines = [
            f"- {{type: RandomCrop, size: {size}, padding: {padding}}}  # small shifts",
            "# - RandomHorizontalFlip  # helps if a mirror image is of the same class",
        ]
    else:
        return
    draft.data += ["augment:  # in training only", *(f"  {line}" for line in lines)]


def add_convolutional_network(draft: Draft, samples: int, shape: tuple[int, ...], outputs: int) -> None:
    """Each stage halves the picture and doubles the channels, until the shorter side is below 8."""
    side, is_large = min(shape[1:]), max(shape[1:]) > _LARGEST_SMALL_SIDE
    layers: list[str] = []
    channels = 32
    while True:
        stride = 2 if is_large and not layers else 1
        settings = f"out_channels: {channels}, kernel_size: 3, {'stride: 2, ' * (stride == 2)}padding: 1, bias: false"
        layers += [f"{{type: Conv2d, {settings}}}", "BatchNorm2d", "ReLU"]
        if side < 8:
            break
        layers += ["{type: MaxPool2d, kernel_size: 2}"] * (stride == 1)
        side, channels = side // 2, min(2 * channels, 256)
    layers += ["{type: AdaptiveAvgPool2d, output_size: 1}"] * is_large
    layers += ["Flatten", "{type: Dropout, p: 0.3}", f"{{type: Linear, out_features: {outputs}}}"]
    draft.images = Images(samples, shape, outputs)
    draft.model = ["layers:", *(f"  - {layer}" for layer in layers)]
    draft.batch_size = 16 if samples < 500 else 32 if samples < 2_000 else 64
    draft.epochs = min(max(_SAMPLES_TO_SEE // samples, 10), 40)
