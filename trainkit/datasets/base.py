"""This module has what the data sets of labelled images share: transforms, whole batches and downloads."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, int64
from trainkit.data.kinds.images.folders import Location
from trainkit.data.sources import Arrays, Column, Position, Source
from trainkit.data.transforms.base import Transform
from trainkit.data.transforms.composition import Compose, Step
from trainkit.data.transforms.conversion import ToTensor
from trainkit.data.transforms.fusing import apply_fused
from trainkit.errors import InputError
from trainkit.support.files import write_bytes
from trainkit.utils.data import Dataset


class LabelledImages(Dataset[tuple[Any, Any]]):
    """Each sample of such a data set is a Pillow image and a label, after their transforms."""

    targets: Any
    classes: list[str]

    def __init__(self, root: Location, transform: Step | None, target_transform: Step | None) -> None:
        for name, step in ("transform", transform), ("target_transform", target_transform):
            if step is not None and (isinstance(step, type) or not callable(step)):
                raise InputError(f"{name} must be something to call, such as ToTensor() or Compose([...])")
        self.root, self.transform, self.target_transform = os.path.expanduser(root), transform, target_transform

    def _sample(self, image: Any, label: int) -> tuple[Any, Any]:
        image = image if self.transform is None else self.transform(image)
        return image, label if self.target_transform is None else self.target_transform(label)

    def _source_of_arrays(self, pixels: NDArray, name: str) -> Source | None:
        """Return a source that transforms whole batches, or None if the transforms only work on single images."""
        steps = _steps_for_batches(self.transform) or []
        if self.target_transform is not None or not any(isinstance(step, ToTensor) for step in steps):
            return None
        source = _TransformedArrays(pixels, np.asarray(self.targets, int64), name=name, classes=self.classes)
        source.steps = steps
        return source


class _TransformedArrays(Arrays):
    """This source applies a data set's transforms to whole batches, which is faster than image by image."""

    steps: list[Transform]

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        """Return the transformed images (N, C, H, W) and the labels (N,) of these samples."""
        pixels, labels = (column[indices] for column in self.arrays)
        draws = [step._draws_for(indices, (*position, "sample", place)) for place, step in enumerate(self.steps)]
        return [apply_fused(self.steps, pixels, draws, as_floats=False), labels]

    def fingerprint(self) -> str:
        """Return a hash of the arrays and the transforms, so that a resume notices a change in either."""
        return hashlib.sha256(f"{super().fingerprint()} {self.steps}".encode()).hexdigest()[:32]


def _steps_for_batches(transform: Any) -> list[Transform] | None:
    """Return the steps of a transform if each can take a whole batch, or else None."""
    if type(transform) is Compose:
        parts = list(map(_steps_for_batches, transform.transforms))
        return None if None in parts else [step for part in parts for step in part or ()]
    is_ours = isinstance(transform, Transform) and type(transform).__call__ in (Transform.__call__, ToTensor.__call__)
    return [transform] if is_ours else None


def md5(content: bytes) -> str:
    """Return the kind of checksum that is published for the data sets' files."""
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def keep(path: Path, content: bytes) -> None:
    """Write a file that was downloaded."""
    try:
        write_bytes(path, content)
    except OSError as error:
        raise InputError(f"cannot write to {path.parent}: {error.strerror}; give another root") from None
