"""Applying a list of transforms to a batch, so that images and their masks stay together."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trainkit.core.determinism import guarding
from trainkit.core.dtypes import NDArray, as_array
from trainkit.core.random import Generator, drawing_from
from trainkit.core.tensor import wrap
from trainkit.data.transforms.base import Move, Transform, recording_moves, scaled
from trainkit.data.transforms.colour import Normalize
from trainkit.data.transforms.fusing import apply_fused
from trainkit.data.transforms.geometry import CenterCrop
from trainkit.data.transforms.mixing.in_training import mixers_in
from trainkit.errors import InputError, brief

Transforms = Sequence[Callable[..., Any]]
Rows = NDArray | list[NDArray]
"""An array for each of some samples. They stay a list while their shapes may still differ."""
MaskMover = Callable[[Rows, bool], Rows]
"""It moves masks as their images were moved. If its second argument is true, it makes the random moves alone."""


def with_augmentation(transforms: Transforms, augment: Transforms) -> list[Any]:
    """Return the transforms for training: augmentation goes before Normalize, and a random crop replaces CenterCrop.

    MixUp and CutMix are left out, since the step applies them.
    """
    augment = [item for item in augment if not mixers_in([item])]
    if any(getattr(item, "_is_crop", False) for item in augment):
        transforms = [item for item in transforms if not isinstance(item, CenterCrop)]
    place = next((i for i, item in enumerate(transforms) if isinstance(item, Normalize)), len(transforms))
    return [*transforms[:place], *augment, *transforms[place:]]


def transform_whole_batch(
    steps: Sequence[Any], images: NDArray, draws: Sequence[NDArray], as_floats: bool
) -> tuple[NDArray, MaskMover]:
    """Do as `transform_images` for several transforms that all take whole batches, in as few passes as can be."""

    def move(masks: Rows, only_random_moves: bool) -> Rows:
        for one in zip(steps, draws, strict=True):
            masks = _move_masks(one, masks, only_random_moves)
        return masks

    return apply_fused(steps, images, draws, as_floats), move


def transform_images(
    transform: Any, images: Rows, indices: NDArray, position: tuple[Any, ...]
) -> tuple[Rows, MaskMover]:
    """Transform a batch of images. Return them, and a function that moves their masks in the same way."""
    if isinstance(transform, Transform) and type(transform).__call__ is Transform.__call__:
        draws = transform._draws_for(indices, position)
        return _on_rows(transform._apply, images, draws), functools.partial(_move_masks, (transform, draws))
    results, moves_by_sample = [], []
    with guarding("the transform {}", transform):
        for image, index in zip(images, indices.tolist(), strict=True):
            with drawing_from(Generator(*position, index)), recording_moves() as moves:
                result = transform(wrap(np.array(scaled(image))))
            if result is None or isinstance(result, tuple):
                raise InputError(f"a transform takes one sample's input and returns the new input, got {brief(result)}")
            results.append(as_array(result))
            moves_by_sample.append(moves)
    return results, functools.partial(_replay_moves, moves_by_sample)


def _on_rows(apply: Callable[[NDArray, NDArray], NDArray], rows: Rows, draws: NDArray) -> Rows:
    if isinstance(rows, list):
        return [apply(row[None], own[None])[0] for row, own in zip(rows, draws, strict=True)]
    return apply(rows, draws)


def _move_masks(move: Move, masks: Rows, only_random_moves: bool) -> Rows:
    transform, draws = move
    if not transform._moves_pixels or (only_random_moves and not transform._draws):
        return masks
    return _on_rows(transform._apply_to_masks, masks, draws)


def _replay_moves(moves_by_sample: list[list[Move]], masks: Rows, only_random_moves: bool) -> Rows:
    results = []
    for mask, moves in zip(masks, moves_by_sample, strict=True):
        for move in moves:
            mask = _move_masks(move, [mask], only_random_moves)[0]
        results.append(mask)
    return results
