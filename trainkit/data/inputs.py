"""What is given to `predict`, as sources with a name for each sample."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trainkit.core.tensor import Tensor
from trainkit.data import opening
from trainkit.data.kinds.images.folders import ImageFiles
from trainkit.data.kinds.tables.reading import is_table
from trainkit.data.kinds.tables.table import Table
from trainkit.data.sources import Source
from trainkit.errors import InputError


def open_inputs(inputs: Any, preprocessing: dict[str, Any] | None, shape: tuple[int, ...]) -> list[Source]:
    """`shape` is that of one sample in training, if it is known."""
    inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    inputs = list(inputs) if isinstance(inputs, Iterator) else inputs  # such as Path.glob's
    if isinstance(inputs[0] if isinstance(inputs, list | tuple) and inputs else inputs, Image.Image):
        raise InputError("predict takes the paths of images, or arrays of shape (C, H, W), and not Pillow's objects")
    if isinstance(inputs, np.ndarray | Tensor):
        x = np.asarray(inputs)
        is_grey = len(shape) == 3 and shape[0] == 1 and x.ndim == 3
        inputs = x[:, None] if is_grey else x[None] if x.shape == shape else x
    if not isinstance(inputs, list | tuple) or not all(isinstance(item, str | os.PathLike) for item in inputs):
        is_rows = isinstance(inputs, list) and not isinstance(inputs[0], tuple)  # a tuple is a sample (x, y)
        return [opening.as_source_like((inputs,) if is_rows else inputs, preprocessing, with_targets=False)]
    if not inputs:
        raise InputError("there is nothing to predict: the list of inputs is empty")
    for location in inputs:
        opening.check_location(location)
    sources: list[Source] = []
    known = preprocessing or {}
    for are_images, group in itertools.groupby(inputs, _holds_images):
        if are_images and known.get("kind") != "table":
            sources.append(
                ImageFiles(list(group), mode=known.get("mode"), skip_damaged=bool(known.get("skip_damaged")))
            )
        else:
            sources += [opening.as_source_like(location, preprocessing, with_targets=False) for location in group]
    return sources


def _holds_images(location: str | os.PathLike[str]) -> bool:
    if location in opening.NAMES or os.path.isdir(location):
        return opening.is_image_folder(location)
    return not is_table(location) and Path(location).suffix.lower() not in (".npz", ".npy")


def sample_names(source: Source) -> Iterator[str]:
    """An image's path, a table's row as its file counts them, or a place in an array, from 0."""
    if isinstance(source, ImageFiles):
        return map(str, source.paths)
    if isinstance(source, Table):
        return (f"{source.name}:{line}" for line in source.lines.tolist())
    return (str(place) if source.name == Source.name else f"{source.name}[{place}]" for place in range(len(source)))
