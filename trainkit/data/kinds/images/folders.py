"""These classes make data sets of image files."""

import collections
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from trainkit.core import fingerprints
from trainkit.core.dtypes import NDArray, int64
from trainkit.data.archives import on_disk
from trainkit.data.image_decoding import Facts, decode, examine, planes, stamp_of
from trainkit.data.kinds.images.cache import Cached, ImageCache
from trainkit.data.kinds.images.reading import ImageReader
from trainkit.data.kinds.images.search import entries, files_under, plain_name, readable
from trainkit.data.kinds.images.splits import check_classes, inside_repeats
from trainkit.data.sources import Column, Position, Source
from trainkit.data.sources.class_numbers import in_class_order, renumbered
from trainkit.data.transforms.base import Transform
from trainkit.data.transforms.colour import Normalize
from trainkit.data.transforms.resizing import Resize
from trainkit.errors import InputError, ShapeError, as_given, brief, listing
from trainkit.support.advice import advice, setting_name
from trainkit.support.arguments import Flag, NonNegative, checked, one_of
from trainkit.support.notices import notify, warn

CACHE_MB = 1024

Location = str | os.PathLike[str]
_Mode = Annotated[str | None, one_of("L", "RGB", None)]
_DIM, _FEW_LEVELS = 64, 16  # of 256. Data of up to 14 bits stays below the first
_NO_DRAWS = np.empty((1, 0))


class ImageFiles(Source):
    """This data set has images without labels, from files and from folders at any depth.

    `paths` has each sample's file, `mode` is "L" or "RGB", and `sizes` counts the images of each (height, width).
    """

    _most_bytes_to_keep = 0  # of an image that has just been checked, so that it need not be decoded again

    @property
    def _remedy(self) -> str:
        """What the user can do about damaged files."""
        return "Repair or remove them"

    @checked
    def __init__(
        self,
        paths: Location | Iterable[Location],
        *,
        mode: _Mode = None,
        skip_damaged: Flag = False,
        cache_mb: NonNegative = 0,
    ) -> None:
        given = [on_disk(Path(path)) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        if missing := [path for path in given if not os.path.exists(path)]:
            raise InputError(f"there is no file or folder {listing(missing)}. Check the path")
        self.name = as_given(listing(given, 3)) or "the list of images"
        found = [file for path in given for file in (files_under(path) if path.is_dir() else [path])]
        self._take(found, mode, skip_damaged, cache_mb)
        kept = set(self.paths)
        if not skip_damaged and (others := [path for path in given if path not in kept and not path.is_dir()]):
            raise InputError(f"these are not images that Pillow reads: {listing(others)}")

    def _take(self, candidates: list[Path], mode: str | None, skip_damaged: bool, cache_mb: float) -> None:
        self.cache, self._folder = ImageCache(cache_mb), Path.cwd()
        bytes_to_keep = min(self.cache.room_for_each(len(candidates)), self._most_bytes_to_keep)
        found = readable(candidates, self.name, skip_damaged, self._remedy, bytes_to_keep)
        if not found:
            raise InputError(f"{self.name} holds no images that can be read")
        self.paths = [path for path in candidates if path in found]
        facts = [found[path] for path in self.paths]
        self.mode = mode or ("L" if _are_grey(found) else "RGB")
        how = self._way_of_reading([])
        for path, item in found.items():
            if item.pixels is not None and len(item.pixels) == len(self.mode):
                self.cache.offer((how, path), Cached(item.pixels, os.path.join(self._folder, path), item.stamp))
        self.preprocessing = {"kind": "images", "mode": self.mode, "skip_damaged": skip_damaged}
        self.sizes = collections.Counter(item.size for item in facts)
        self.first_of_size = {found[path].size: path for path in reversed(self.paths)}
        self._digests = np.array([item.digest for item in facts], np.uint64)
        self._shapes = np.array([item.size for item in facts], int64)
        _warn_of_lost_bits(facts, self.name)

    def __len__(self) -> int:
        return len(self.paths)

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        return [[planes(decode(self._folder / self.paths[i], self.mode)) for i in indices], *self.labels(indices)]

    def _drop_outdated(self) -> None:
        self.cache.drop_outdated()

    def read_in(self, mode: str) -> None:
        """Read the images in this mode from now on, which is the training set's."""
        self.mode, self.preprocessing = mode, (self.preprocessing or {}) | {"mode": mode}

    def labels(self, indices: NDArray) -> list[Column]:
        """Return the columns that follow the images: their labels, or none."""
        return [] if self.targets is None else [self.targets[indices]]

    def resized(self, indices: NDArray, steps: Sequence[Transform]) -> Iterable[NDArray]:
        """Yield each image after `steps`, which draw nothing. The arrays may be the cache's own: never change them."""
        how = self._way_of_reading(steps)
        for index in indices.tolist():
            key = how, self.paths[index]
            if (image := self.cache.get(key)) is None:
                read = self._read(self.paths[index], steps)
                self.cache.offer(key, read)
                image = read.pixels
            yield image

    def are_cached(self, indices: NDArray, steps: Sequence[Transform]) -> bool:
        """Say whether `resized` has nothing to read or compute for these samples."""
        how = self._way_of_reading(steps)
        return all(self.cache.get((how, self.paths[index])) is not None for index in indices.tolist())

    def share_cache_of(self, other: "ImageFiles") -> None:
        """Use the other data set's cache from now on, so that both have one budget."""
        self.cache.offer_all_to(other.cache)
        self.cache = other.cache

    def _way_of_reading(self, steps: Sequence[Transform]) -> str:
        return f"{self.mode} {list(steps)} {self._folder}"

    def _read(self, path: Path, steps: Sequence[Transform]) -> Cached:
        if whole := self.cache.take((self._way_of_reading([]), path)):  # the resized image gets its room
            image, file, stamp = whole
        else:
            file = os.path.join(self._folder, path)
            stamp, decoded = stamp_of(file), decode(Path(file), self.mode)
            if steps and isinstance(steps[0], Resize):
                image, steps = steps[0]._apply_to_decoded(decoded), steps[1:]
            else:
                image = planes(decoded)
        for step in steps:
            image = step._apply(image[None], _NO_DRAWS)[0]
        return Cached(image, file, stamp)

    def sample_names(self) -> Iterator[str]:
        return (as_given(str(path)) for path in self.paths)

    def _reader(self, transforms: Sequence[Any], rows: NDArray | None = None) -> ImageReader | None:
        return ImageReader(self, rows, transforms) if type(self).fetch is ImageFiles.fetch else None

    def _check_against_training(self, input_shape: tuple[int, ...], transforms: Sequence[Any]) -> None:
        """If no transform resizes, refuse images of mixed sizes, and warn of one size that is not the model's."""
        may_resize = any(not isinstance(step, Normalize) for step in transforms)
        others = [(size, path) for size, path in self.first_of_size.items() if size != input_shape[1:]]
        if others and len(input_shape) == 3 and not may_resize:
            (height, width), path = others[0]
            problem = (
                f"{path} is {height} x {width}, and the model was trained on {input_shape[1]} x {input_shape[2]} with "
                f"no Resize. Resize the files, or train with Resize in {setting_name('data.transforms')}"
            )
            if len(self.sizes) > 1:
                raise ShapeError(problem)
            warn(f"{problem}.")

    def fingerprint(self) -> str:
        """Return a hash of the files' contents and their labels, so that the folder may move."""
        return fingerprints.fingerprint(
            {self.mode: self._digests} | ({} if self.targets is None else {"y": self.targets})
        )


class ImageFolder(ImageFiles):
    """This data set is a folder with a subfolder of images for each class. `classes` has their names, sorted.

    Names that are all whole numbers are sorted by value.
    """

    labels_are_names = True
    _most_bytes_to_keep = 3 * 128 * 128  # larger images are likely to be shrunk
    classes: list[str]
    targets: NDArray

    @checked
    def __init__(
        self, path: Location, *, mode: _Mode = None, skip_damaged: Flag = False, cache_mb: NonNegative = CACHE_MB
    ) -> None:
        root, self.name = inside_repeats(on_disk(Path(path))), as_given(str(path))
        folders = [entry for entry in entries(root) if os.path.isdir(entry)]
        if not folders:
            raise InputError(f"{root} has no subfolders. Put the images of each class in one, such as {root / 'cats'}")
        read = functools.partial(self._read_classes, root, folders, mode, skip_damaged, cache_mb)
        check_classes(root, folders, read)
        read()

    def _read_classes(
        self, root: Path, folders: list[Path], mode: str | None, skip_damaged: bool, cache_mb: float
    ) -> "ImageFolder":
        above = (os.path.realpath(root),)
        names = {file: plain_name(folder) for folder in folders for file in files_under(folder, above)}
        self._take(list(names), mode, skip_damaged, cache_mb)
        self.classes = in_class_order({names[file] for file in self.paths})
        places = {name: place for place, name in enumerate(self.classes)}
        self.targets = np.array([places[names[file]] for file in self.paths], int64)
        if empty := [brief(folder.name) for folder in folders if plain_name(folder) not in places]:
            notify(f"Left out of {root}, as they hold no images: the folders {listing(empty)}")
        if loose := [entry.name for entry in entries(root) if not os.path.isdir(entry)]:
            notify(f"Left out of {root}, as they are in no class's folder: {listing(loose, 3)}")
        return self

    @property
    def _remedy(self) -> str:
        skip = advice(python="use tk.data.ImageFolder(path, skip_damaged=True)", command="set data.skip_damaged=true")
        return f"Repair or remove them, or {skip}"

    def number_classes(self, classes: list[str]) -> None:
        self.targets, self.classes = renumbered(self.targets, self.classes, classes, self.name), list(classes)


def _are_grey(found: dict[Path, Facts]) -> bool:
    """Say whether every image looks grey, and one is stored so."""

    def looks_grey(path: Path, facts: Facts | str | None) -> bool:
        if isinstance(facts, Facts) and facts.looks_grey is None:
            facts = examine(path)
        return isinstance(facts, Facts) and bool(facts.looks_grey)

    return any(item.is_stored_grey for item in found.values()) and all(map(looks_grey, found, found.values()))


def _warn_of_lost_bits(facts: list[Facts], owner: str) -> None:
    """Warn if 16-bit images use so little of their range that 8 bits keep few of their levels."""
    if not (levels := [item.levels for item in facts if item.levels is not None]):
        return
    darkest, brightest = (sorted(values) for values in zip(*levels, strict=True))
    outliers = len(levels) // 10  # a few images with a dead or a hot pixel must not hide the rest
    low, high = darkest[outliers], brightest[-1 - outliers]
    if high <= _DIM or 0 < high - low < _FEW_LEVELS:
        warn(
            f"the 16-bit images of {owner} use little of their range: scaled to 8 bits, their values go from {low} to "
            f"{high} of 255, and finer detail is lost. Stretch them to 0-65535, or save them as floats in a .npy file."
        )
