"""Opening what is given to `predict`."""

import glob
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from trainkit.core.tensor import Tensor
from trainkit.data.batch_form import BatchForm
from trainkit.data.kinds.base import Location, Preprocessing
from trainkit.data.kinds.images.in_memory import open_held_images
from trainkit.data.kinds.images.kind import preprocessing_for_shape
from trainkit.data.kinds.tables.text.strings import open_strings
from trainkit.data.opening import as_location, as_source_like, kind_for_model, not_empty
from trainkit.data.sources import Source
from trainkit.errors import InputError


def open_inputs(
    inputs: Any, preprocessing: Preprocessing | None, shape: tuple[int, ...], form: BatchForm | None = None
) -> list[Source]:
    """Open paths, images, rows or arrays for a trained model. `shape` is that of one sample in training, if known."""
    inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    inputs = list(inputs) if isinstance(inputs, Iterator) else inputs  # such as Path.glob's
    if (texts := open_strings(inputs, preprocessing)) is not None:
        return [not_empty(texts)]
    mode = (preprocessing or {}).get("mode") or (preprocessing_for_shape(shape) or {}).get("mode")
    if (images := open_held_images(inputs, mode)) is not None:
        return [images]
    if isinstance(inputs, np.ndarray | Tensor):
        inputs = np.asarray(inputs)
        if len(shape) == 3 and inputs.shape == (*shape[1:], shape[0]):  # a single image, with its channels last
            inputs = inputs[None]
        elif len(shape) == 3 and shape[0] == 1 and inputs.ndim == 3:  # grey images with no axis for the channel
            inputs = inputs[:, None]
        elif inputs.shape == shape:  # a single sample
            inputs = inputs[None]
    if not isinstance(inputs, list | tuple) or not all(isinstance(item, str | os.PathLike) for item in inputs):
        is_rows = isinstance(inputs, list) and not isinstance(inputs[0], tuple | dict)  # those are samples
        return [as_source_like((inputs,) if is_rows else inputs, preprocessing, with_targets=False, form=form)]
    if not inputs:
        raise InputError("there is nothing to predict: the list of inputs is empty")
    locations, sources = list(map(as_location, expand_wildcards(inputs))), []
    for kind, group in itertools.groupby(locations, lambda item: type(kind_for_model(item, preprocessing, True))):
        sources += kind().open_to_predict(list(group), preprocessing or {})
    return sources


def expand_wildcards(paths: Iterable[Location]) -> list[Location]:
    """Replace each pattern with the paths that match it, in order. Windows' shells leave that to the program."""
    expanded: list[Location] = []
    for path in paths:
        pattern = os.fspath(path)
        if os.path.lexists(pattern) or not {"*", "?"} & set(pattern):
            expanded.append(path)
            continue
        found = glob.glob(pattern.replace("[", "[[]"), recursive=True)  # brackets are common in folders' names
        if "**" in pattern:  # it has found the files in each folder already
            found = list(filter(os.path.isfile, found))
        if not found:
            raise InputError(f"no file matches {pattern}. Check the path")
        expanded += sorted(found)
    return expanded
