"""What the inputs of training were like, and the ways in which new inputs differ: in scale, or in their axes' order."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from trainkit.core.dtypes import Shape, uint8
from trainkit.core.observers import Observer, observing
from trainkit.data.batch_form import INPUTS
from trainkit.data.kinds import kind_of_model
from trainkit.data.kinds.images.folders import ImageFiles
from trainkit.data.loader import Loader
from trainkit.data.sources import Arrays, Subset
from trainkit.data.transforms.applying import Rows
from trainkit.data.transforms.base import has_channels_last
from trainkit.data.transforms.composition import unwrapped
from trainkit.errors import ShapeError
from trainkit.support.nested import Path, leaves_by_path, name_of_path
from trainkit.support.notices import warn

# Checkpoints hold the names of these scales.
BYTES, _BITS, _UNIT, _BYTE_RANGE, _CENTRED, _OTHER = "bytes", "bits", "0-1", "0-255", "centred", "other"
_SCALE_WORDS = {
    BYTES: "uint8 pixels, which are divided by 255",
    _BITS: "uint8 values of 0 and 1, which are divided by 255",
    _UNIT: "values from 0 to 1, which are taken as they are",
    _BYTE_RANGE: "values from 0 up to 255 that are not uint8, and so are taken as they are",
    _CENTRED: "values around 0, as after Normalize",
    _OTHER: "values beyond 0 to 1, which are taken as they are",
}
_CLASHES = [{BYTES, _BYTE_RANGE}, {BYTES, _CENTRED}, {BYTES, _OTHER}]
_CLASHES += [{_BITS, scale} for scale in (_UNIT, _BYTE_RANGE, _CENTRED, _OTHER)]
_CLASHES_OF_PICTURES = [{_UNIT, _BYTE_RANGE}, {_CENTRED, _BYTE_RANGE}]  # a few features may differ so by chance
_SMALLEST_PICTURE = 64
_ROWS_LOOKED_AT = 16
_MOVE_CHANNELS = "If that is (H, W, C), move the channels to the front with x.transpose(0, 3, 1, 2)"


class InputFacts(NamedTuple):
    """What a few samples show about one of a model's inputs."""

    shape: Shape  # of one sample, after the transforms
    scale: str | None  # of its values before the transforms, if that shows
    stored_shape: Shape = ()  # before the transforms


Inputs = dict[Path, InputFacts]
"""The facts of each input. A lone one has the empty path."""


def describe_inputs(loader: Loader) -> Inputs:
    """Look at a few of the loader's samples."""
    origin = loader.source
    while isinstance(origin, Subset):
        origin = origin.source
    if isinstance(origin, ImageFiles) and type(origin).fetch is ImageFiles.fetch:
        return {(): InputFacts(loader.probe().inputs.shape[1:], BYTES)}
    indices = loader.probe_indices
    if isinstance(origin, Arrays):  # more of those cost next to nothing
        indices = np.unique(np.linspace(0, len(loader) - 1, _ROWS_LOOKED_AT).astype(np.int64))
    stored = {path[1:]: rows for path, rows in loader.untransformed(indices).items() if path[0] == INPUTS}
    shapes = (
        {path: x.shape[1:] for path, x in leaves_by_path(loader.probe().inputs).items()} if loader.transforms else {}
    )
    is_encoded = kind_of_model(loader.source.preprocessing).encodes_inputs  # then it is scaled as in training
    return {
        path: InputFacts(shapes.get(path, rows[0].shape), None if is_encoded else _scale_of(rows), rows[0].shape)
        for path, rows in stored.items()
        if len(rows)
    }


def _scale_of(rows: Rows) -> str | None:
    filled = [row for row in rows if row.size]
    low, high = (
        min((float(row.min()) for row in filled), default=0),
        max((float(row.max()) for row in filled), default=0),
    )
    if rows[0].dtype == uint8:
        return _BITS if high == 1 else BYTES
    if low == high == 0:
        return None
    if low >= -0.25 and high <= 1.25:  # bicubic resizing overshoots
        return _UNIT
    if low >= 0 and 32 <= high <= 255:
        return _BYTE_RANGE
    return _CENTRED if -16 < low < 0 and high < 16 else _OTHER


def compare_with_training(loader: Loader, trained: Inputs) -> None:
    """Refuse inputs whose channels are on another axis than in training, and warn of those on another scale."""
    if not trained:
        return
    with explaining_channels_last(loader):
        found = describe_inputs(loader)
    for path in (path for path in found if path in trained):
        new, old = found[path], trained[path]
        owner = f"the input {name_of_path(path, 'input')!r} of {loader.source.name}" if path else loader.source.name
        _compare_layouts(new, old.shape, owner)
        scales, is_picture = {new.scale, old.scale}, math.prod(new.shape) >= _SMALLEST_PICTURE
        if scales in _CLASHES or (is_picture and scales in _CLASHES_OF_PICTURES):
            warn(
                f"{owner} has {_SCALE_WORDS[str(new.scale)]}, but the model was trained on "
                f"{_SCALE_WORDS[str(old.scale)]}. For right results, give it the training data's dtype and scale."
            )


def _compare_layouts(new: InputFacts, trained: Shape, owner: str) -> None:
    shape, stored = new.shape, new.stored_shape or new.shape
    if len(shape) != len(trained) or len(shape) < 2 or shape[0] == trained[0]:
        return
    if [length for length in shape if length != 1] == [length for length in trained if length != 1]:
        return  # the values come in the same order
    problem = f"{owner} has samples of shape {stored}, and the model was trained on {trained}"
    if len(shape) == 2:
        if shape == trained[::-1]:
            warn(f"{problem}. If the axes are swapped, give x.transpose(0, 2, 1).")
    elif stored == (*trained[1:], trained[0]) or (has_channels_last(stored) and stored[-1] == trained[0]):
        raise ShapeError(f"{problem}. Move the channels to the front with x.transpose{_order(len(shape), True)}")
    elif stored == (trained[-1], *trained[:-1]):
        raise ShapeError(f"{problem}. Move the channels to the end with x.transpose{_order(len(shape), False)}")


def _order(axes: int, to_front: bool) -> Shape:
    return (0, axes, *range(1, axes)) if to_front else (0, *range(2, axes + 1), 1)


def _shapes_with_channels_last(loader: Loader) -> list[Shape]:
    parts = loader.untransformed_probe()
    shapes = [rows[0].shape for path, rows in parts.items() if path[0] == INPUTS and len(rows)]
    return list(filter(has_channels_last, shapes))


@contextlib.contextmanager
def explaining_channels_last(loader: Loader) -> Iterator[None]:
    """Add the likely cause to this block's ShapeError, if the loader's images seem to have their channels last."""
    try:
        yield
    except ShapeError as error:
        with contextlib.suppress(ShapeError):  # the samples themselves may be what fails
            if shapes := _shapes_with_channels_last(loader):
                error.args += (f". The images have shape {shapes[0]}. {_MOVE_CHANNELS}",)
        raise


class _PictureWatch(Observer):
    """Collects the shapes of the samples that reach a layer for (N, C, H, W)."""

    needs_every_layer = False

    def __init__(self) -> None:
        self.shapes: set[Shape] = set()

    def module_entered(self, module: Any, args: tuple[Any, ...]) -> None:
        if args and "N, C, H, W" in getattr(getattr(module, "input_spec", None), "layouts", ()):
            self.shapes.add(np.shape(args[0])[1:])


@contextlib.contextmanager
def noticing_channels_last(loader: Loader) -> Iterator[None]:
    """Warn if images with their channels last are read as (C, H, W), by the transforms or by a layer in this block."""
    with explaining_channels_last(loader), observing(_PictureWatch()) as watch:
        yield
    first = next(iter(unwrapped(loader.transforms)), None)
    moves_pixels = getattr(first, "_moves_pixels", False)
    if not moves_pixels and not any(map(has_channels_last, watch.shapes)):
        return
    for shape in _shapes_with_channels_last(loader):
        if moves_pixels or shape in watch.shapes:
            warn(
                f"the images have shape {shape}, which is read as {shape[0]} channels of {shape[1]} x {shape[2]} "
                f"pixels. {_MOVE_CHANNELS}."
            )
