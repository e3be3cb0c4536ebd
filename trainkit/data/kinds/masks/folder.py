"""`MaskFolder` is a data set of image files, each with a mask that has a class for every pixel."""

import functools
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.core import fingerprints
from trainkit.core.dtypes import NDArray
from trainkit.data.image_decoding import stamp_of
from trainkit.data.kinds.images.cache import Cached
from trainkit.data.kinds.images.folders import CACHE_MB, ImageFiles
from trainkit.data.kinds.images.reading import ImageReader
from trainkit.data.kinds.masks.decoding import MaskFacts, examine_mask, name_of, read_mask
from trainkit.data.kinds.masks.legend import Legend, infer_legend
from trainkit.data.kinds.masks.pairs import images_and_masks_in, pair_up
from trainkit.data.sources import Column, Position
from trainkit.data.transforms.base import Transform
from trainkit.errors import InputError, as_given, lines, listing, one_line
from trainkit.kernels.workers import get_num_threads
from trainkit.support.notices import notify

KIND = "mask folder"


class MaskFolder(ImageFiles):
    """This data set is a folder with images/ and masks/. Its `legend` is inferred, unless that of training is given."""

    classes: list[str]

    def __init__(
        self,
        folder: Path,
        legend: Legend | None = None,
        *,
        ignore_value: int | str | None = None,
        threshold: int | None = None,
        mode: str | None = None,
        skip_damaged: bool = False,
        cache_mb: float = CACHE_MB,
    ) -> None:
        self.name = as_given(str(folder))
        if (subfolders := images_and_masks_in(folder)) is None:
            raise InputError(f"{folder} needs the subfolders images and masks, as the model's training data had")
        threshold = legend.threshold if legend else threshold
        self._mask_of, problems = pair_up(*subfolders)
        masks = self._examine_masks(threshold, skip_damaged, problems)
        if not masks:
            self._refuse(problems)
        self._take([image for image, mask in self._mask_of.items() if mask in masks], mode, skip_damaged, cache_mb)
        masks = {self._mask_of[image]: masks[self._mask_of[image]] for image in self.paths}
        for (mask, facts), (height, width) in zip(masks.items(), self._shapes.tolist(), strict=True):
            if facts.size != (height, width):
                problems.append(f"{mask} is {facts.size[0]} x {facts.size[1]}, and its image {height} x {width}")
        self._refuse(problems + ([] if legend is None else _unknown_values(masks, legend)))
        self.legend = legend or infer_legend(masks, ignore_value, threshold)
        self.classes, self._facts = self.legend.classes, list(masks.values())
        self._labels = [self.legend.labels_for(facts) for facts in self._facts]
        own = {"kind": KIND, "task": "segmentation", "masks": self.legend.stored()}
        self.preprocessing = (self.preprocessing or {}) | own

    def _examine_masks(self, threshold: int | None, skip_damaged: bool, problems: list[str]) -> dict[Path, MaskFacts]:
        paths = list(self._mask_of.values())
        with ThreadPoolExecutor(get_num_threads()) as pool:
            found = dict(zip(paths, pool.map(functools.partial(examine_mask, threshold=threshold), paths), strict=True))
        damaged = [facts for facts in found.values() if isinstance(facts, str)]
        if damaged and skip_damaged:
            notify(lines(f"Skipping the images of these masks in {self.name}:", *(f"  {one_line(x)}" for x in damaged)))
        else:
            problems += damaged
        return {path: facts for path, facts in found.items() if isinstance(facts, MaskFacts)}

    def _refuse(self, problems: list[str]) -> None:
        if problems:
            rule = f"each image in {self.name} needs a mask with its stem, its size, and the training set's values:"
            raise InputError(lines(rule, *(f"  {one_line(problem)}" for problem in problems)))

    @property
    def pixels_by_class(self) -> list[int]:
        """This counts each class's pixels in all the masks."""
        counted = Counter[int | None]()
        for facts, labels in zip(self._facts, self._labels, strict=True):
            for pixel, count in facts.counts.items():
                counted[labels[pixel]] += count
        return [counted[label] for label in range(len(self.classes))]

    def mask(self, index: int, steps: Sequence[Transform] = ()) -> NDArray:
        """Return a sample's labels (H, W) after `steps`, which draw nothing. Never change them: they may be cached."""
        path = self._folder / self._mask_of[self.paths[index]]
        key = "mask", str(steps), path
        if (labels := self.cache.get(key)) is None:
            stamp = stamp_of(path)
            known, (pixels, _, _) = self._labels[index], read_mask(path, self.legend.threshold)
            values = np.array(sorted(known))
            places = np.searchsorted(values, pixels).clip(max=len(values) - 1)
            if pixels.shape != self._facts[index].size or (values[places] != pixels).any():
                raise InputError(f"{path} has changed since it was checked; start again")
            labels = np.array([known[value] for value in values.tolist()], np.int16)[places]
            for step in steps:
                labels = step._apply_to_masks(labels[None], np.empty((1, 0)))[0]
            self.cache.offer(key, Cached(labels, str(path), stamp))
        return labels

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        return [*super().fetch(indices, position), [self.mask(index).copy() for index in indices.tolist()]]

    def _reader(self, transforms: Sequence[Any], rows: NDArray | None = None) -> ImageReader:
        return _PairReader(self, rows, transforms)

    def number_classes(self, classes: list[str]) -> None:
        if classes != self.classes:
            raise InputError(f"{self.name} has the classes {listing(self.classes)}, and the model {listing(classes)}")

    def fingerprint(self) -> str:
        digests = np.array([facts.digest for facts in self._facts], np.uint64)
        return fingerprints.fingerprint({f"{super().fingerprint()} {self.legend.stored()}": digests})


class _PairReader(ImageReader):
    """This reader moves each mask with the same draws as its image."""

    _images: MaskFolder

    def gains_from_threads(self) -> bool:
        return True  # the masks may not all be in the cache, though their images are

    def read(self, indices: NDArray, draws: list[NDArray]) -> list[Column]:
        masks = []
        for row, index in enumerate((indices if self._rows is None else self._rows[indices]).tolist()):
            mask = self._images.mask(index, self.steps[: self._cached])
            for step, drawn in zip(self.steps[self._cached :], draws[self._cached :], strict=True):
                mask = step._apply_to_masks(mask[None], drawn[row : row + 1])[0] if step._moves_pixels else mask
            masks.append(mask)
        return [*super().read(indices, draws), np.stack(masks) if self._stacks else masks]


def _unknown_values(masks: dict[Path, MaskFacts], legend: Legend) -> list[str]:
    problems = []
    for path, facts in masks.items():
        unknown = [pixel for pixel, label in legend.labels_for(facts).items() if label is None]
        if unknown:
            names = listing((name_of(legend.value_of(pixel, facts.palette.get(pixel))) for pixel in unknown), 4)
            problems.append(f"{path} has {names}, where the classes are {listing(legend.classes)}")
    return problems
